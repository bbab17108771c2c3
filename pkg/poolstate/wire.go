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
	message []byte
	err     error

	tag    uint64
	number uint64 // a varint field's value, or a delimited field's size
	end    int    // of the field
}

// next moves to the next field. It returns false at the end, or once err is set.
func (f *fields) next() bool {
	rest := f.message[f.end:]
	if len(rest) == 0 || f.err != nil {
		return false
	}
	// Nearly every tag and size fits one or two bytes.
	tag, tagSize := shortVarint(rest)
	number, numberSize := shortVarint(rest[tagSize:])
	size := tagSize + numberSize
	if tag&7 == delimited {
		size += int(number)
	}
	if tag < 8 || numberSize == 0 || size > len(rest) || tag&7 != delimited && tag&7 != varint {
		return f.nextOfAnySize(rest)
	}
	f.tag, f.number, f.end = tag, number, f.end+size
	return true
}

// shortVarint returns zeros unless b starts with a varint of one or two bytes.
func shortVarint(b []byte) (value uint64, size int) {
	switch {
	case len(b) > 0 && b[0] < 0x80:
		return uint64(b[0]), 1
	case len(b) > 1 && b[1] < 0x80:
		return uint64(b[0]&0x7f) | uint64(b[1])<<7, 2
	}
	return 0, 0
}

func (f *fields) nextOfAnySize(rest []byte) bool {
	_, _, size := protowire.ConsumeField(rest)
	if size < 0 {
		f.err = protowire.ParseError(size)
		return false
	}
	tag, tagSize := protowire.ConsumeVarint(rest)
	f.number, _ = protowire.ConsumeVarint(rest[tagSize:])
	f.tag, f.end = tag, f.end+size
	return true
}

// bytes is a delimited field's value.
func (f *fields) bytes() []byte { return f.message[f.end-int(f.number) : f.end] }

// padInto sets dst, which must be zeros, to the field's value as a big-endian number.
func (f *fields) padInto(dst []byte) {
	value := f.bytes()
	if len(value) > len(dst) {
		f.err = fmt.Errorf("field %d has %d bytes where %d are expected", f.tag>>3, len(value), len(dst))
		return
	}
	copy(dst[len(dst)-len(value):], value)
}
