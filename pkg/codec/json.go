package codec

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-data/weir/pkg/schema"
)

// The JSON here serves both the JSON format and the databases' documents. A document follows the protobuf JSON
// mapping, as upstream's do: 64-bit integers are strings and bytes are base64. A line is for people, and has them as
// numbers and 0x hex. Both show a zero that the mapping would leave out.

func jsonKey(name string) []byte {
	clean, _, _ := appendClean(nil, []byte(name))
	return append(appendJSONString(nil, clean), ':')
}

func (t *table) planLine() {
	t.jsonPrefix = appendJSONString([]byte(`{"table":`), []byte(t.Name))
	for i := range t.columns {
		name := t.columns[i].Name
		if name == "table" {
			for slices.ContainsFunc(t.Columns, func(c schema.Column) bool { return c.Name == name }) {
				name += "_"
			}
		}
		t.columns[i].key = jsonKey(name)
	}
}

func appendJSONPrefix(out []byte, block Block) []byte {
	out = strconv.AppendUint(append(out, `,"`+schema.BlockNumberColumn+`":`...), block.Number, 10)
	return appendJSONTime(append(out, `,"`+schema.BlockTimestampColumn+`":`...), block.Time.UnixMicro())
}

func (b *Batch) jsonRow(r *rows, t *table, fr frame) (err error) {
	out := append(r.streams[0], t.jsonPrefix...) //nolint:gocritic // Stored back once the row is whole.
	if t.index != 0 {
		out = append(out, b.prefix...)
	}
	for i := range t.columns {
		c := &t.columns[i]
		b.at = c.place
		if out, err = b.jsonField(append(append(out, ','), c.key...), &c.field, fr); err != nil {
			return c.blame(err)
		}
	}
	r.streams[0] = append(out, "}\n"...)
	return nil
}

// jsonField writes all that a field holds.
func (b *Batch) jsonField(out []byte, f *field, fr frame) (_ []byte, err error) {
	if !f.List && f.kind != mapKind {
		if v, set := fr.get(f); set {
			return b.jsonValue(out, f, v)
		}
		return append(out, "null"...), nil
	}
	brackets, start := "[]", len(out)
	if f.kind == mapKind {
		brackets = "{}"
		if err := b.settleMap(f, fr, true); err != nil {
			return nil, err
		}
	}
	out = append(out, brackets[0])
	for list := fr.list(f); list.left > 0; {
		if out, err = b.jsonValue(out, f, b.next(&list, f)); err != nil {
			return nil, err
		}
		if len(out)-start > MaxBlockSize {
			return nil, errTooLarge
		}
		if list.left > 0 {
			out = append(out, ',')
		}
	}
	return append(out, brackets[1]), nil
}

// jsonValue writes one value. For a map that is an entry, as a member of the map's object.
func (b *Batch) jsonValue(out []byte, f *field, v value) ([]byte, error) {
	b.jsonValues++
	line := b.plan.format == JSON
	kind, chosen := f.kind, f.Encoding
	if b.plan.upstream { // Its documents follow no annotation and no flag.
		if chosen = schema.Raw; kind == numberKind {
			kind = stringKind
		}
	}
	switch kind {
	case stringKind:
		text, err := b.storedText(f, v)
		return appendJSONString(out, text), err
	case bytesKind:
		encoding := schema.Base64
		if line {
			encoding = schema.PrefixedHex
		}
		return append(appendBytes(append(out, '"'), b.text(v), cmp.Or(chosen, encoding)), '"'), nil
	case floatKind:
		return appendJSONFloat(out, float64(math.Float32frombits(uint32(v))), 32), nil
	case doubleKind:
		return appendJSONFloat(out, math.Float64frombits(uint64(v)), 64), nil
	case enumKind:
		if name, known := f.enum[int32(v)]; known {
			return appendJSONString(out, name), nil
		}
		return appendInteger(out, f, v), nil
	case timestampKind:
		micros, err := b.timestamp(v)
		return appendJSONTime(out, micros), err
	case numberKind:
		d, err := b.number(f, v)
		if err != nil {
			return nil, err
		}
		return append(d.appendText(append(out, '"'), f.Scale), '"'), nil
	case structKind, mapKind:
		return b.jsonMessage(out, f, v)
	default:
		if f.width == 8 && !line {
			return append(appendInteger(append(out, '"'), f, v), '"'), nil
		}
		return appendInteger(out, f, v), nil
	}
}

func (b *Batch) jsonMessage(out []byte, f *field, v value) ([]byte, error) {
	defer b.release(b.mark())
	fr, err := b.open(f.message, v, 0)
	if err != nil {
		return nil, err
	}
	if f.kind == mapKind {
		keyField, valueField := f.message.fields[0], f.message.fields[1]
		if key, _ := fr.get(keyField); keyField.kind == stringKind {
			text, err := b.storedText(keyField, key)
			if err != nil {
				return nil, err
			}
			out = appendJSONString(out, text)
		} else {
			out = append(appendInteger(append(out, '"'), keyField, key), '"')
		}
		return b.jsonField(append(out, ':'), valueField, fr)
	}
	out = append(out, '{')
	start := len(out)
	for _, member := range f.message.fields {
		if _, set := fr.get(member); !set || b.plan.upstream && b.isDefault(member, fr) {
			continue
		}
		if len(out) > start {
			out = append(out, ',')
		}
		if out, err = b.jsonField(append(out, member.key...), member, fr); err != nil {
			return nil, err
		}
	}
	return append(out, '}'), nil
}

// isDefault reports whether the protobuf JSON mapping leaves a field out.
func (b *Batch) isDefault(f *field, fr frame) bool {
	switch v, _ := fr.get(f); {
	case f.Nullable:
		return false
	case f.chained:
		return fr[f.slot].count == 0
	case f.wireType == protowire.BytesType:
		return len(b.text(v)) == 0
	default:
		return v == 0
	}
}

// appendInteger also takes a bool, which can be a map's key as an integer can.
func appendInteger(out []byte, f *field, v value) []byte {
	switch f.kind {
	case boolKind:
		return strconv.AppendBool(out, v != 0)
	case uint64Kind, counterKind:
		return strconv.AppendUint(out, uint64(v), 10)
	default:
		return strconv.AppendInt(out, int64(v), 10)
	}
}

func appendJSONFloat(out []byte, x float64, size int) []byte {
	switch {
	case math.IsNaN(x):
		return append(out, `"NaN"`...)
	case math.IsInf(x, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(x, -1):
		return append(out, `"-Infinity"`...)
	case x != 0 && (math.Abs(x) < 1e-6 || math.Abs(x) >= 1e21):
		return strconv.AppendFloat(out, x, 'e', -1, size)
	default:
		return strconv.AppendFloat(out, x, 'f', -1, size)
	}
}

func appendJSONTime(out []byte, micros int64) []byte {
	layout := `"2006-01-02T15:04:05.000000Z"`
	if micros%1e6 == 0 {
		layout = `"2006-01-02T15:04:05Z"`
	} else if micros%1e3 == 0 {
		layout = `"2006-01-02T15:04:05.000Z"`
	}
	return time.UnixMicro(micros).UTC().AppendFormat(out, layout)
}

// appendJSONString takes text that is valid UTF-8.
func appendJSONString(out, text []byte) []byte {
	const hexDigits = "0123456789abcdef"
	out = append(out, '"')
	plain := 0
	for i, c := range text {
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		out, plain = append(out, text[plain:i]...), i+1
		if c < ' ' {
			out = append(out, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		} else {
			out = append(out, '\\', c)
		}
	}
	return append(append(out, text[plain:]...), '"')
}
