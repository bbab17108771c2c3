package wire_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-data/weir/pkg/wire"
)

// field is all that a scanner says of one.
type field struct {
	tag, value     uint64
	content, whole string
}

// anySize returns a number of up to so many bits, each length being as likely as any other.
func anySize(rng *rand.Rand, bits int) uint64 { return rng.Uint64() >> (64 - rng.IntN(bits+1)) }

// appendVarint sometimes pads the varint, which a writer may do.
func appendVarint(rng *rand.Rand, b []byte, v uint64) []byte {
	if b = protowire.AppendVarint(b, v); v < 1<<56 && rng.IntN(8) == 0 {
		b[len(b)-1] |= 0x80
		b = append(b, 0)
	}
	return b
}

func randomMessage(rng *rand.Rand, depth int) (message []byte, fields []field) {
	types := []protowire.Type{protowire.VarintType, protowire.Fixed32Type, protowire.Fixed64Type, protowire.BytesType, protowire.StartGroupType}
	for range rng.IntN(6 >> depth) {
		number, wireType := protowire.Number(max(anySize(rng, 4+25*rng.IntN(2)), 1)), types[rng.IntN(len(types))]
		f := field{tag: protowire.EncodeTag(number, wireType), value: anySize(rng, 64)}
		b := appendVarint(rng, nil, f.tag)
		switch wireType {
		case protowire.VarintType:
			b = appendVarint(rng, b, f.value)
		case protowire.Fixed32Type:
			f.value = uint64(uint32(f.value))
			b = protowire.AppendFixed32(b, uint32(f.value))
		case protowire.Fixed64Type:
			b = protowire.AppendFixed64(b, f.value)
		case protowire.BytesType:
			content := make([]byte, anySize(rng, 4+11*rng.IntN(2)))
			for i := range min(len(content), 20) {
				content[i] = byte(rng.Uint32())
			}
			f.value, f.content = uint64(len(content)), string(content)
			b = append(appendVarint(rng, b, f.value), content...)
		default:
			content, _ := randomMessage(rng, depth+1)
			f.value, f.content = uint64(len(content)), string(content)
			b = appendVarint(rng, append(b, content...), protowire.EncodeTag(number, protowire.EndGroupType))
		}
		f.whole = string(b)
		message, fields = append(message, b...), append(fields, f)
	}
	return message, fields
}

func scan(t *testing.T, message []byte) (fields []field, _ error) {
	s := wire.Scan(message)
	for s.Next() {
		number, wireType := protowire.DecodeTag(s.Tag)
		require.True(t, s.Number() == number && s.Is(number, s.Tag&7) && !s.Is(number+1, s.Tag&7) && !s.Is(number, s.Tag&7^2))
		f := field{tag: s.Tag, value: s.Value, whole: string(s.Field())}
		if wireType == protowire.BytesType || wireType == protowire.StartGroupType {
			f.content = string(s.Bytes())
			require.True(t, string(message[s.Offset():][:s.Value]) == f.content)
		}
		fields = append(fields, f)
	}
	return fields, s.Err
}

func TestScanFindsWhatTheLibraryWrote(t *testing.T) {
	for seed := range uint64(5000) {
		message, want := randomMessage(rand.New(rand.NewPCG(seed, 0)), 0)
		got, err := scan(t, message)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestScanRefusesJustWhatTheLibraryRefuses(t *testing.T) {
	outcomes := map[bool]int{}
	for seed := range uint64(30_000) {
		rng := rand.New(rand.NewPCG(seed, 1))
		message, _ := randomMessage(rng, 0)
		if len(message) == 0 {
			continue
		}
		if rng.IntN(4) == 0 {
			message = message[:1+rng.IntN(len(message))]
		}
		for range rng.IntN(3) {
			message[rng.IntN(min(len(message), 30))] ^= 1 << rng.IntN(8)
		}
		fields, err := scan(t, message)
		require.Equal(t, proto.Unmarshal(message, new(emptypb.Empty)) == nil, err == nil, "seed %d", seed)
		for _, f := range fields {
			number, wireType, size := protowire.ConsumeField(message)
			require.True(t, f.tag == protowire.EncodeTag(number, wireType) && f.whole == string(message[:size]), "seed %d", seed)
			message = message[size:]
		}
		require.Equal(t, err == nil, len(message) == 0, "seed %d", seed)
		outcomes[err == nil]++
	}
	assert.Greater(t, min(outcomes[true], outcomes[false]), 5000)
}

func TestTheCallersErrorEndsAScan(t *testing.T) {
	s, stop := wire.Scan([]byte{8, 1, 8, 2}), errors.New("stop")
	require.True(t, s.Next())
	s.Err = stop
	assert.False(t, s.Next())
	assert.Equal(t, stop, s.Err)
}

func TestTheLibraryReadsWhatIsAppended(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		number, text := wrapperspb.UInt64(anySize(rng, 64)), wrapperspb.String(string(make([]byte, anySize(rng, 15))))
		at := &timestamppb.Timestamp{Seconds: int64(rng.Uint64()) >> rng.IntN(64), Nanos: rng.Int32N(1e9)}
		atBytes := new(wrapperspb.BytesValue)
		require.NoError(t, proto.Unmarshal(wire.AppendTimestamp(nil, 1, at.GetSeconds(), int(at.GetNanos())), atBytes))
		for want, encoded := range map[proto.Message][]byte{
			number: wire.AppendVarint(nil, 1, number.GetValue()),
			text:   wire.AppendBytes(nil, 1, text.GetValue()),
			at:     atBytes.GetValue(),
		} {
			got := want.ProtoReflect().New().Interface()
			require.NoError(t, proto.Unmarshal(encoded, got))
			require.True(t, proto.Equal(want, got), "%v", want)
		}
	}
}
