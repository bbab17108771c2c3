package span

import (
	"math/bits"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

// mask is the model: block n is bit n.
func mask(spans ...Span) (m uint64) {
	for _, s := range spans {
		for n := s.Start; n < s.Stop; n++ {
			m |= 1 << n
		}
	}
	return m
}

func TestSetsAgreeWithBitmaps(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	some := func() []Span {
		spans := make([]Span, random.IntN(6))
		for i := range spans {
			start := 2 + random.Uint64N(48)
			spans[i] = Span{start, start + random.Uint64N(14) - 2}
		}
		return spans
	}
	for range 2000 {
		a, b, window := some(), some(), Span{random.Uint64N(64), random.Uint64N(64)}
		for want, got := range map[uint64]Set{
			mask(a...):                Union(a...),
			mask(a...) &^ mask(b...):  Union(a...).Minus(Union(b...)),
			mask(a...) & mask(window): Union(a...).Within(window),
		} {
			require.Equal(t, want, mask(got...), "%v %v %v", a, b, window)
			require.EqualValues(t, bits.OnesCount64(want), got.Len())
			require.Len(t, got, bits.OnesCount64(want&^(want<<1)), "one span for each run of blocks")
		}
	}
}

func TestShardsCoverTheSpanOnce(t *testing.T) {
	for _, whole := range []Span{{10, 13}, {100, 200}, {0, 1 << 62}} {
		for n := uint64(1); n <= 9; n++ {
			next := whole.Start
			for i := range n {
				part := whole.Shard(i, n)
				require.Equal(t, next, part.Start)
				require.LessOrEqual(t, part.Len()-whole.Len()/n, uint64(1))
				next = part.Stop
			}
			require.Equal(t, whole.Stop, next)
		}
	}
}

func TestString(t *testing.T) {
	for want, s := range map[string]Span{"none": {5, 5}, "5": {5, 6}, "5-9": {5, 10}, "5 onwards": {5, Open}} {
		require.Equal(t, want, s.String())
	}
}
