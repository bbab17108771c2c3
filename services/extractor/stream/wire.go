package stream

import (
	"bytes"
	"errors"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weir-data/weir/pkg/wire"
)

// payloadPath is Response.block_scoped_data.output.map_output.value.
var payloadPath = []protowire.Number{3, 1, 2, 2}

// response is a server's message, with the module's output held apart.
type response struct {
	*pbrpc.Response
	payload []byte
}

// responseCodec copies a module's output once, out of the transport's buffers.
// The standard codec copies it twice: to join the frames, and to unmarshal.
type responseCodec struct{ encoding.CodecV2 }

func newResponseCodec() responseCodec { return responseCodec{encoding.GetCodecV2(grpcproto.Name)} }

func (responseCodec) Unmarshal(data mem.BufferSlice, v any) error {
	r, ok := v.(*response)
	if !ok {
		return errors.ErrUnsupported
	}
	frames := make([][]byte, len(data))
	for i, frame := range data {
		frames[i] = frame.ReadOnlyData()
	}
	b := bytes.Join(frames, nil) // unlike make, Join does not clear the memory first
	r.Response, r.payload = new(pbrpc.Response), takeField(b, payloadPath)
	// Beside a payload, to keep the unknown fields would copy it again.
	return proto.UnmarshalOptions{DiscardUnknown: r.payload != nil}.Unmarshal(b, r.Response)
}

// spareField is in no message at the end of payloadPath, and its tag is one byte long.
const spareField = 15

// takeField returns the bytes field at path, and renumbers it in b so that
// Unmarshal skips it. What is malformed is left for Unmarshal to refuse.
func takeField(b []byte, path []protowire.Number) (value []byte) {
	for f := wire.Scan(b); f.Next(); {
		if !f.Is(path[0], wire.Bytes) {
			continue
		}
		if len(path) == 1 {
			tag := f.Field()
			value, tag[0] = f.Bytes(), tag[0]&0x80|byte(spareField<<3|wire.Bytes)
		} else if found := takeField(f.Bytes(), path[1:]); found != nil {
			value = found
		}
	}
	return value
}
