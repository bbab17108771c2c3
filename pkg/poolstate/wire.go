package poolstate

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// A tag is field<<3 | wire type, so a case that names both also checks the type.
const (
	varint    = uint64(protowire.VarintType)
	delimited = uint64(protowire.BytesType)
)

// fields steps through the fields of one encoded message, in place. Most of a
// Firehose block is gas and balance changes, and stepping over them costs a
// small part of decoding them.
type fields struct {
	rest []byte
	err  error

	tag    uint64
	number uint64 // of a varint field
	bytes  []byte // of a delimited field
}

// next moves to the next field. It returns false at the end, or once err is set.
func (f *fields) next() bool {
	if len(f.rest) == 0 || f.err != nil {
		return false
	}
	f.tag = f.varint()
	switch {
	case f.err != nil:
	case f.tag>>3 == 0 || f.tag>>3 > uint64(protowire.MaxValidNumber):
		f.err = fmt.Errorf("invalid field number %d", f.tag>>3)
	case f.tag&7 == delimited:
		size := f.varint()
		if size > uint64(len(f.rest)) {
			f.err = fmt.Errorf("cut short: field %d has %d of its %d bytes", f.tag>>3, len(f.rest), size)
			break
		}
		f.bytes, f.rest = f.rest[:size], f.rest[size:]
	case f.tag&7 == varint:
		f.number = f.varint()
	default:
		number, wireType := protowire.DecodeTag(f.tag)
		f.advance(protowire.ConsumeFieldValue(number, wireType, f.rest))
	}
	return f.err == nil
}

func (f *fields) varint() uint64 {
	if len(f.rest) > 0 && f.rest[0] < 0x80 {
		value := uint64(f.rest[0])
		f.rest = f.rest[1:]
		return value
	}
	value, n := protowire.ConsumeVarint(f.rest)
	f.advance(n)
	return value
}

func (f *fields) advance(n int) {
	if n < 0 {
		f.err = protowire.ParseError(n)
		return
	}
	f.rest = f.rest[n:]
}

// padInto sets dst, which must be zeros, to the field's value as a big-endian number.
func (f *fields) padInto(dst []byte) {
	if len(f.bytes) > len(dst) {
		f.err = fmt.Errorf("field %d has %d bytes where %d are expected", f.tag>>3, len(f.bytes), len(dst))
		return
	}
	copy(dst[len(dst)-len(f.bytes):], f.bytes)
}
