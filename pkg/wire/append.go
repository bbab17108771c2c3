package wire

import "google.golang.org/protobuf/encoding/protowire"

// AppendVarint adds a varint field to a message.
func AppendVarint(message []byte, number protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, number, protowire.VarintType), value)
}

// AppendBytes adds a length-delimited field to a message: bytes, a string or an encoded message.
func AppendBytes[T ~[]byte | string](message []byte, number protowire.Number, content T) []byte {
	if number < 16 && len(content) < 0x80 {
		return append(append(message, byte(number<<3)|byte(Bytes), byte(len(content))), content...)
	}
	return append(protowire.AppendVarint(protowire.AppendTag(message, number, protowire.BytesType), uint64(len(content))), content...)
}

// AppendTimestamp adds a google.protobuf.Timestamp field to a message.
func AppendTimestamp(message []byte, number protowire.Number, seconds int64, nanos int) []byte {
	var room [32]byte
	return AppendBytes(message, number, AppendVarint(AppendVarint(room[:0], 1, uint64(seconds)), 2, uint64(nanos)))
}
