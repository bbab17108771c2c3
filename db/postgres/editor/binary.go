package editor

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/weir-data/weir/pkg/codec"
)

// Inserts go in the server's binary format where they can, since it reads that in three quarters of the time.

// postgresEpoch is the year 2000, in seconds since 1970.
const postgresEpoch = 946684800

var bigEndian = binary.BigEndian

// appendBinaryRow fails unless every value is one that the server would surely read as the same.
func (s *shape) appendBinaryRow(r row, block uint64, values [][]byte) (_ row, ok bool) {
	r = bigEndian.AppendUint64(r, block)
	for i, slot := range s.slots {
		if values[i] == nil || slot.class == textClass {
			r = appendValue(r, values[i])
			continue
		}
		start := len(r) + 4
		if r, ok = slot.appendBinary(append(r, 0, 0, 0, 0), values[i]); !ok {
			return r, false
		}
		bigEndian.PutUint32(r[start-4:], uint32(len(r)-start))
	}
	return r, true
}

func (c *column) appendBinary(out, value []byte) (_ []byte, ok bool) {
	switch c.class {
	case boolClass:
		return append(out, byte(bytes.Count(value, []byte("true")))), c.isPlain(value)
	case bytesClass:
		digits, isHex := bytes.CutPrefix(value, []byte(`\x`))
		out, err := hex.AppendDecode(out, digits)
		return out, isHex && err == nil
	case uuidClass:
		out, _ = hex.AppendDecode(out, bytes.ReplaceAll(value, []byte("-"), nil))
		return out, c.isPlain(value)
	case timestampClass:
		at, ok := parseTime(value, c.class)
		return bigEndian.AppendUint64(out, uint64((at.Unix()-postgresEpoch)*int64(time.Second/time.Microsecond))), ok
	case dateClass:
		at, ok := parseTime(value, c.class)
		return bigEndian.AppendUint32(out, uint32((at.Unix()-postgresEpoch)/int64(24*time.Hour/time.Second))), ok
	case integerClass:
		number, err := strconv.ParseInt(string(value), 10, c.bits)
		return bigEndian.AppendUint64(out, uint64(number)<<(64-c.bits))[:len(out)+c.bits/8], err == nil
	case numericClass:
		if !isNumber(value, maxDigits, maxDigits) {
			return out, false
		}
		return codec.AppendNumeric(out, value), true
	case floatClass:
		const neverOutOfRange = 30
		number, _ := strconv.ParseFloat(string(value), c.bits)
		if ok = isNumber(value, neverOutOfRange, neverOutOfRange); c.bits == 32 {
			return bigEndian.AppendUint32(out, math.Float32bits(float32(number))), ok
		}
		return bigEndian.AppendUint64(out, math.Float64bits(number)), ok
	default:
		if c.Builtin == "jsonb" {
			const version = 1
			return append(append(out, version), value...), true
		}
		return append(out, value...), c.Builtin == "json" || c.Builtin == "bpchar" || len(c.Labels) > 0
	}
}

// copyReader gives binary rows as the body of a COPY.
type copyReader struct {
	rows         []row
	width        int
	body, unread []byte
}

func (r *copyReader) Read(p []byte) (int, error) {
	if len(r.unread) == 0 {
		for r.body = r.body[:0]; len(r.rows) > 0 && len(r.body) <= len(p)*7/8; r.rows = r.rows[1:] {
			r.body = append(bigEndian.AppendUint16(r.body, uint16(r.width)), r.rows[0][blockSize:]...)
		}
		if r.unread = r.body; len(r.unread) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
