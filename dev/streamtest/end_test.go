package streamtest

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

const waitingForChain = "waiting for the endpoint's chain"

func noRetries(c *stream.Config) { c.MaxRetries = 0 }

// sent is the number of each block that the server has sent of the user's module.
func sent(s *scripted.Server) (numbers []uint64) {
	for _, req := range s.Requests() {
		for _, block := range req.Sent {
			numbers = append(numbers, block.Number)
		}
	}
	return numbers
}

func TestCleanEndAtTheHeadClaimsNoMore(t *testing.T) {
	d := newDataset(t, scripted.Options{First: 1, Head: 50, EndsAtHead: true})
	p := harness.Start(t, d.sink("-t", "101", "--max-retries", "0", "--spool-max-idle", "20ms")...)
	p.Logs(waitingForChain)
	d.awaitChain(p, 1, 50)
	p.Until("it has asked several times", func() bool { return len(d.Probes()) > 3 })
	assert.Equal(t, []string{"1..51"}, d.held())
	assert.Len(t, d.Requests(), 1, "the user's module does not run while there is no block")

	d.Push(60)
	p.Succeeds()
	assert.Equal(t, d.canonical(1, 100), d.stored())
	assert.Equal(t, []string{"1..101"}, d.held())
	assert.Len(t, sent(d.Server), 100)
}

func TestRangeWhoseLastNumbersAreSkipped(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100, Handoff: 10, Skips: func(n uint64) bool { return n >= 17 && n < 30 }}, noRetries)
	require.NoError(t, r.backfill(0, 20))
	require.NoError(t, r.backfill(20, 25), "a range with no block at all")
	r.awaitChain(0, 16)
	assert.Len(t, r.Requests(), 2)
}

func TestCleanEndsThatBringNothingAreFailures(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100, Handoff: 1})
	for range 9 {
		r.Script(func(*scripted.Call) error { return nil })
	}
	require.ErrorContains(t, r.backfill(5, 20), "after 2 retries (--max-retries): the server ended the stream before block 5, which it has")
}

func TestTailOutlastsAServerThatEndsAtItsHead(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 20, FinalityLag: 5, EndsAtHead: true}, noRetries)
	r.follow(extractor.Request{Start: 18})
	eventually(t, "the wait", func() bool { return r.hasLogged("waiting for finality") })
	r.Push(2)
	r.awaitChain(18, 22)
	eventually(t, "the wait", func() bool { return r.hasLogged(waitingForChain) })
	r.Reorg(3, 5)
	r.awaitChain(18, 24)
}

// The chain grows only when the client has run out of blocks, so every case meets some early ends.
func TestRandomEarlyEnds(t *testing.T) {
	for seed := range uint64(24) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(8, seed))
			var skipped, empty [200]bool
			for n := range skipped {
				skipped[n], empty[n] = rng.IntN(3) == 0, rng.IntN(2) == 0
			}
			start, stop := rng.Uint64N(10), 30+rng.Uint64N(10)
			r := newRig(t, scripted.Options{
				Head: 5 + rng.Uint64N(20), FinalityLag: rng.Uint64N(5), Handoff: rng.Uint64N(45), EndsAtHead: true,
				Skips: func(n uint64) bool { return skipped[n] },
				Payload: func(n uint64, fork int) []byte {
					if empty[n] {
						return nil
					}
					return label(n, fork)
				},
			}, noRetries)
			done := make(chan error, 1)
			go func() { done <- r.backfill(start, stop) }()
			probes := 0
			eventually(t, "the end", func() bool {
				if now := len(r.Probes()); now > probes {
					probes = now
					r.Push(1 + rng.Uint64N(12))
				}
				return len(done) > 0
			})
			require.NoError(t, <-done)

			var want, got []uint64
			for n := start; n < stop; n++ {
				if !skipped[n] && !empty[n] {
					want = append(want, n)
				}
			}
			for _, b := range r.received() {
				if len(b.Payload) > 0 {
					got = append(got, b.Number)
				}
			}
			assert.Equal(t, want, got)
			assert.IsIncreasing(t, sent(r.Server), "no block is sent twice")
		})
	}
}
