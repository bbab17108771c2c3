package codec

import (
	"encoding/binary"
	"math"
	"strconv"
)

// elementOIDs are the types' numbers in PostgreSQL's catalog, which every array must state.
var elementOIDs = map[string]uint32{
	"BOOLEAN": 16, "BYTEA": 17, "BIGINT": 20, "INTEGER": 23, "TEXT": 25, "VARCHAR": 1043,
	"DOUBLE PRECISION": 701, "TIMESTAMP": 1114, "NUMERIC": 1700, "JSONB": 3802,
}

// What a binary COPY has before and after its rows.
const (
	CopyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	CopyTrailer = "\xff\xff"
)

const (
	postgresNull = math.MaxUint32
	// postgresEpoch is the year 2000, in microseconds since 1970.
	postgresEpoch = 946684800e6
	jsonbVersion  = 1
)

// What a NUMERIC has in place of a sign.
const (
	numericNegative         = 0x4000
	numericNaN              = 0xc000
	numericInfinity         = 0xd000
	numericNegativeInfinity = 0xf000
)

var bigEndian = binary.BigEndian

func appendPostgresPrefix(out []byte, block Block, upstream bool) []byte {
	return appendField64(appendCounter(out, block.Number, upstream), uint64(block.Time.UnixMicro()-postgresEpoch))
}

func appendCounter(out []byte, n uint64, upstream bool) []byte {
	if upstream {
		return bigEndian.AppendUint32(append(out, 0, 0, 0, 4), uint32(n))
	}
	return appendField64(out, n)
}

func appendField64(out []byte, bits uint64) []byte {
	return bigEndian.AppendUint64(bigEndian.AppendUint32(out, 8), bits)
}

func appendField(out, data []byte) []byte {
	return append(bigEndian.AppendUint32(out, uint32(len(data))), data...)
}

// closeField fills in the length of the field that begins at start.
func closeField(out []byte, start int) []byte {
	bigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return out
}

func (b *Batch) postgresRow(r *rows, t *table, fr frame) (err error) {
	out := r.streams[0]
	if t.index == 0 {
		out = bigEndian.AppendUint16(out, uint16(len(t.columns)))
	} else {
		out = append(bigEndian.AppendUint16(out, uint16(len(t.columns)+2)), b.prefix...)
	}
	start := len(out)
	for i := range t.columns {
		f := &t.columns[i].field
		b.at = t.columns[i].place
		switch v, set := fr.get(f); {
		case f.List:
			out, err = b.postgresArray(out, f, fr)
		case f.kind == mapKind:
			out, err = b.postgresJSON(out, f, fr, 0)
		case !set, f.Upstream && f.chained && fr[f.slot].count == 0: // Upstream stops at an unset message.
			out = bigEndian.AppendUint32(out, postgresNull)
		case f.kind == stringKind:
			var text []byte
			text, err = b.storedText(f, v)
			out = appendField(out, text)
		default:
			out, err = b.postgresValue(out, f, v)
		}
		if err != nil {
			return t.columns[i].blame(err)
		}
	}
	r.streams[0] = out
	if len(out)-start > longRowSize {
		return t.checkPostgresRow(out[start:])
	}
	return nil
}

func (b *Batch) postgresArray(out []byte, f *field, fr frame) (_ []byte, err error) {
	start, list := len(out), fr.list(f)
	const length, hasNull, lowerBound = 0, 0, 1
	dimensions := uint32(min(list.left, 1))
	for _, word := range [...]uint32{length, dimensions, hasNull, f.elementOID} {
		out = bigEndian.AppendUint32(out, word)
	}
	if dimensions > 0 {
		out = bigEndian.AppendUint32(bigEndian.AppendUint32(out, uint32(list.left)), lowerBound)
	}
	for list.left > 0 {
		if out, err = b.postgresValue(out, f, b.next(&list, f)); err != nil {
			return nil, err
		}
		if len(out)-start > MaxBlockSize {
			return nil, errTooLarge
		}
	}
	return closeField(out, start), nil
}

func (b *Batch) postgresValue(out []byte, f *field, v value) ([]byte, error) {
	start := len(out)
	switch f.kind {
	case stringKind:
		text, err := b.storedText(f, v)
		return appendField(out, text), err
	case bytesKind:
		return closeField(appendBytes(append(out, 0, 0, 0, 0), b.text(v), f.Encoding), start), nil
	case boolKind:
		return append(out, 0, 0, 0, 1, byte(v)), nil
	case int32Kind:
		return bigEndian.AppendUint32(append(out, 0, 0, 0, 4), uint32(v)), nil
	case counterKind:
		return appendCounter(out, uint64(v), f.Upstream), nil
	case int64Kind, doubleKind:
		return appendField64(out, uint64(v)), nil
	case uint32Kind, uint64Kind:
		return appendUnsignedNumeric(out, uint64(v)), nil
	case floatKind:
		return b.appendFloatNumeric(out, float64(math.Float32frombits(uint32(v)))), nil
	case enumKind:
		if name, known := f.enum[int32(v)]; known {
			return appendField(out, name), nil
		}
		return closeField(strconv.AppendInt(append(out, 0, 0, 0, 0), int64(v), 10), start), nil
	case timestampKind:
		micros, err := b.timestamp(v)
		return appendField64(out, uint64(micros-postgresEpoch)), err
	case numberKind:
		d, err := b.number(f, v)
		if err != nil {
			return nil, err
		}
		return appendNumeric(out, d), nil
	default:
		return b.postgresJSON(out, f, nil, v)
	}
}

// postgresJSON writes the map f of the frame, or else the message v.
func (b *Batch) postgresJSON(out []byte, f *field, fr frame, v value) (_ []byte, err error) {
	start := len(out)
	out, b.jsonValues = append(out, 0, 0, 0, 0, jsonbVersion), 0
	if f.kind == mapKind {
		out, err = b.jsonField(out, f, fr)
	} else {
		out, err = b.jsonValue(out, f, v)
	}
	if err != nil {
		return nil, err
	}
	if len(out)-start > maxJSONBSize || b.jsonValues > maxJSONBValues {
		return nil, errJSONBTooLarge
	}
	return closeField(out, start), nil
}

// appendNumericHeader begins a NUMERIC field of count digits in base 10,000, the first being worth 10,000^weight.
func appendNumericHeader(out []byte, count, weight int, sign uint16, scale int) []byte {
	header := uint64(uint16(count))<<48 | uint64(uint16(weight))<<32 | uint64(sign)<<16 | uint64(uint16(scale))
	return bigEndian.AppendUint64(bigEndian.AppendUint32(out, uint32(8+2*count)), header)
}

func appendUnsignedNumeric(out []byte, n uint64) []byte {
	var groups [5]uint16
	count := 0
	for ; n > 0; n /= 1e4 {
		groups[count] = uint16(n % 1e4)
		count++
	}
	out = appendNumericHeader(out, count, max(count-1, 0), 0, 0)
	for i := count - 1; i >= 0; i-- {
		out = bigEndian.AppendUint16(out, groups[i])
	}
	return out
}

func appendNumeric(out []byte, d decimal) []byte {
	digits, scale, sign := d.digits, max(-d.exponent, 0), uint16(0)
	if len(digits) == 0 {
		return appendNumericHeader(out, 0, 0, 0, scale)
	}
	if d.negative {
		sign = numericNegative
	}
	// Groups of four are counted from the point, so the first and the last may be short.
	power := len(digits) + d.exponent - 1
	size := power&3 + 1
	out = appendNumericHeader(out, 1+(len(digits)-size+3)/4, power>>2, sign, scale)
	for len(digits) > 0 {
		taken := min(size, len(digits))
		out = bigEndian.AppendUint16(out, uint16(uint64(smallNumber(digits[:taken]))*powersOfTen[size-taken]))
		for digits, size = digits[taken:], 4; len(digits) >= 4; digits = digits[4:] {
			out = bigEndian.AppendUint16(out, uint16(fourDigits(digits)))
		}
	}
	return out
}

// AppendNumeric appends a NUMERIC's binary form, without its size. text must be a decimal number that a NUMERIC holds.
func AppendNumeric(out, text []byte) []byte {
	var scratch []byte
	d, _ := parseDecimal(text, &scratch)
	field := appendNumeric(out, d)
	return append(out, field[len(out)+4:]...)
}

// appendFloatNumeric writes the shortest decimal that reads back as the same float.
func (b *Batch) appendFloatNumeric(out []byte, x float64) []byte {
	switch {
	case math.IsNaN(x):
		return appendNumericHeader(out, 0, 0, numericNaN, 0)
	case math.IsInf(x, 1):
		return appendNumericHeader(out, 0, 0, numericInfinity, 0)
	case math.IsInf(x, -1):
		return appendNumericHeader(out, 0, 0, numericNegativeInfinity, 0)
	}
	b.document = strconv.AppendFloat(b.document[:0], x, 'f', -1, 32)
	d, _ := parseDecimal(b.document, &b.scratch)
	return appendNumeric(out, d)
}
