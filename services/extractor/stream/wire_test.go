package stream

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

func blockResponse(t *testing.T, payload []byte) []byte {
	t.Helper()
	output := &pbrpc.MapModuleOutput{Name: "map", MapOutput: &anypb.Any{TypeUrl: "type", Value: payload}}
	b, err := proto.Marshal(&pbrpc.Response{Message: &pbrpc.Response_BlockScopedData{BlockScopedData: &pbrpc.BlockScopedData{
		Output: output, Clock: &pbsubstreams.Clock{Id: "id", Number: 7}, Cursor: "cursor", FinalBlockHeight: 5,
	}}})
	require.NoError(t, err)
	return b
}

func TestCodecAgreesWithProtobufOnMangledMessages(t *testing.T) {
	rng, accepted := rand.New(rand.NewPCG(1, 0)), 0
	for range 20_000 {
		b := blockResponse(t, []byte("some rows")[:rng.IntN(10)])
		for range rng.IntN(3) {
			b[rng.IntN(len(b))] ^= 1 << rng.IntN(8)
		}
		var want pbrpc.Response
		var got response
		cut := rng.IntN(len(b))
		err := responseCodec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(b[:cut]), mem.SliceBuffer(b[cut:])}, &got)
		wantErr := proto.UnmarshalOptions{DiscardUnknown: got.payload != nil}.Unmarshal(b, &want)
		require.Equal(t, wantErr == nil, err == nil, "%x", b)
		if err != nil {
			continue
		}
		if output := got.GetBlockScopedData().GetOutput().GetMapOutput(); output != nil {
			output.Value = got.payload
		}
		require.True(t, proto.Equal(&want, got.Response), "%x", b)
		accepted++
	}
	assert.Greater(t, accepted, 5000)
}

func TestCodecCopiesAPayloadOnce(t *testing.T) {
	payload := slices.Repeat([]byte("row "), 1<<20)
	encoded := blockResponse(t, payload)
	var before, after runtime.MemStats
	var r response
	runtime.ReadMemStats(&before)
	require.NoError(t, responseCodec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(encoded)}, &r))
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(len(payload))*5/4)
	clear(encoded) // as the transport reuses its buffers
	assert.True(t, slices.Equal(payload, r.payload))
}
