package loader

import (
	"slices"

	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	"github.com/weir-data/weir/pkg/wire"
)

// pieceField is the number of ApplyRequest.piece.
const pieceField = 3

// pieceMessage is an ApplyRequest as it came, in memory that the next one reuses.
type pieceMessage []byte

// piece is nil unless the message is a piece and nothing else.
func (m pieceMessage) piece() []byte {
	if f := wire.Scan(m); f.Next() && f.Is(pieceField, wire.Bytes) && len(f.Field()) == len(m) {
		return f.Bytes()
	}
	return nil
}

// wireCodec is protobuf, but spares rows the second copy and the garbage that decoding them would cost.
type wireCodec struct{ encoding.CodecV2 }

func newWireCodec() wireCodec { return wireCodec{encoding.GetCodecV2(proto.Name)} }

func (c wireCodec) Unmarshal(data mem.BufferSlice, v any) error {
	m, ok := v.(*pieceMessage)
	if !ok {
		return c.CodecV2.Unmarshal(data, v)
	}
	*m = slices.Grow((*m)[:0], data.Len())[:data.Len()]
	data.CopyTo(*m)
	return nil
}
