// Package wire reads and writes protobuf fields one at a time, for code that
// cannot afford to decode a whole message, or has no type to decode it into.
//
//	f := wire.Scan(message)
//	for f.Next() {
//		switch f.Tag {
//		case 1<<3 | wire.Varint:
//			number = f.Value
//		case 2<<3 | wire.Bytes:
//			f.Err = scanHeader(f.Bytes())
//		}
//	}
//	return f.Err
//
// A scan copies and allocates nothing. It refuses just those bytes that the
// protobuf library refuses for a message none of whose fields it knows.
package wire

import (
	"cmp"
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

// The wire types that a [Scanner.Tag] is usually compared with.
const (
	Varint = uint64(protowire.VarintType)
	Bytes  = uint64(protowire.BytesType)
)

var errNumber = errors.New("a protobuf field's number is out of range")

// Scanner steps through the fields of one encoded message, in place.
type Scanner struct {
	// Tag is the field's number<<3 | wire type, so a case that names both also checks the type.
	Tag uint64
	// Value is a scalar's bits, or the size of what Bytes returns.
	Value uint64
	// Err ends the scan. Next sets it at a malformed field, and the caller may set it too.
	Err error

	message []byte
	// The field is message[start:end], and its content begins at content.
	start, content, end int
}

// Scan returns a scanner that is before the first field of message.
func Scan(message []byte) Scanner { return Scanner{message: message} }

// Next moves to the next field. It returns false at the end, or once Err is set.
func (s *Scanner) Next() bool {
	if s.start = s.end; s.start >= len(s.message) || s.Err != nil {
		return false
	}
	// Nearly every tag and size fits one or two bytes.
	tag, afterTag := shortVarint(s.message, s.start)
	value, content := shortVarint(s.message, afterTag)
	end := content
	if tag&7 == Bytes {
		end += int(value)
	} else if tag&7 != Varint {
		return s.nextOfAnySize()
	}
	if tag < 8 || content == afterTag || end > len(s.message) {
		return s.nextOfAnySize()
	}
	s.Tag, s.Value, s.content, s.end = tag, value, content, end
	return true
}

// shortVarint reads a varint of one or two bytes. If b has none at that offset, it returns 0 and does not advance.
func shortVarint(b []byte, at int) (value uint64, next int) {
	switch {
	case uint(at) < uint(len(b)) && b[at] < 0x80:
		return uint64(b[at]), at + 1
	case uint(at+1) < uint(len(b)) && b[at+1] < 0x80:
		return uint64(b[at]&0x7f) | uint64(b[at+1])<<7, at + 2
	}
	return 0, at
}

func (s *Scanner) nextOfAnySize() bool {
	rest := s.message[s.start:]
	number, wireType, tagSize := protowire.ConsumeTag(rest)
	if tagSize < 0 || number > protowire.MaxValidNumber {
		s.Err = cmp.Or(protowire.ParseError(tagSize), errNumber)
		return false
	}
	var (
		content []byte
		size    int
	)
	switch rest, s.content = rest[tagSize:], s.start+tagSize; wireType {
	case protowire.BytesType:
		content, size = protowire.ConsumeBytes(rest)
		s.Value, s.content = uint64(len(content)), s.content+size-len(content)
	case protowire.StartGroupType:
		content, size = protowire.ConsumeGroup(number, rest)
		s.Value = uint64(len(content))
	default:
		s.Value, size = Scalar(rest, wireType)
	}
	if size < 0 {
		s.Err = protowire.ParseError(size)
		return false
	}
	s.Tag, s.end = protowire.EncodeTag(number, wireType), s.start+tagSize+size
	return true
}

// Number is the field's number.
func (s *Scanner) Number() protowire.Number { return protowire.Number(s.Tag >> 3) }

// Is reports whether the field has that number and wire type.
func (s *Scanner) Is(number protowire.Number, wireType uint64) bool {
	return s.Tag == uint64(number)<<3|wireType
}

// Bytes is the content of a length-delimited field or a group. It is a part of the message.
func (s *Scanner) Bytes() []byte { return s.message[s.content : s.content+int(s.Value)] }

// Field is the whole field, from its tag on. It is a part of the message.
func (s *Scanner) Field() []byte { return s.message[s.start:s.end] }

// Offset is where in the message Bytes begins.
func (s *Scanner) Offset() int { return s.content }

// Scalar reads the value that b starts with, as in a packed list. The size is
// negative if it is malformed, or if wireType is no scalar's.
func Scalar(b []byte, wireType protowire.Type) (bits uint64, size int) {
	switch wireType {
	case protowire.VarintType:
		return protowire.ConsumeVarint(b)
	case protowire.Fixed32Type:
		bits, size := protowire.ConsumeFixed32(b)
		return uint64(bits), size
	case protowire.Fixed64Type:
		return protowire.ConsumeFixed64(b)
	default:
		return 0, protowire.ConsumeFieldValue(0, wireType, nil) // Of no bytes, it says only why not.
	}
}
