package streamtest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

func TestSparseBackfill(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100, Payload: func(n uint64, fork int) []byte {
		if n%20 != 0 {
			return nil
		}
		return label(n, fork)
	}})
	require.NoError(t, r.backfill(5, 50))
	var want []extractor.Block
	for _, n := range []uint64{20, 40} {
		hash, at := scripted.Clock(n, 0)
		want = append(want, extractor.Block{Number: n, Hash: hash, Time: at, Cursor: scripted.Ref{Number: n}.Cursor(), ReversibleFrom: n + 1, Payload: label(n, 0)})
	}
	assert.Equal(t, want, r.received())
	assert.True(t, r.Requests()[0].GetProductionMode())
	assert.Empty(t, r.Probes())
}

func TestCompressionAndLargeMessages(t *testing.T) {
	large := bytes.Repeat([]byte("a row "), 2<<20)
	for name, c := range map[string]struct {
		typed, want string
		server      []string
	}{
		"the fastest":     {"", "s2", nil},
		"the next":        {"auto", "zstd", []string{"gzip", "zstd"}},
		"an old server":   {"", "gzip", []string{"gzip"}},
		"one by its name": {"GZIP", "gzip", nil},
		"none":            {"none", "identity", nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, scripted.Options{Head: 9, Compressions: c.server, Payload: func(n uint64, _ int) []byte { return large[n:] }},
				func(config *stream.Config) { config.Compression = c.typed })
			require.NoError(t, r.backfill(0, 3))
			require.Len(t, r.received(), 3)
			for n, b := range r.received() {
				assert.True(t, bytes.Equal(large[n:], b.Payload))
			}
			assert.Equal(t, c.want, r.Requests()[0].Compression)
		})
	}
}

func TestResumesByCursorAndProgressResetsTheCount(t *testing.T) {
	retries := 0
	r := newRig(t, scripted.Options{Head: 100}, func(c *stream.Config) { c.OnRetry = func(error, time.Duration) { retries++ } })
	for i, code := range []codes.Code{codes.Unavailable, codes.Internal, codes.DeadlineExceeded, codes.ResourceExhausted, codes.Canceled} {
		r.FailAt(uint64(10+10*i), status.Error(code, "for now"))
	}
	require.NoError(t, r.backfill(0, 60))
	r.awaitChain(0, 59)
	assert.Equal(t, []uint64{0, 10, 20, 30, 40, 50}, r.starts())
	assert.Equal(t, "block-49-fork-0", r.Requests()[5].GetStartCursor())
	assert.Equal(t, 5, retries)
}

func TestGivesUpAfterMaxRetries(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100})
	for range 5 {
		r.FailAt(10, errUnavailable)
	}
	require.ErrorContains(t, r.backfill(0, 60), r.Address()+", after 2 retries (--max-retries): Unavailable: restarting")
	assert.Equal(t, []uint64{0, 10, 10}, r.starts())
}

func TestSendsNoRequestThatMustBeRefused(t *testing.T) {
	r := newRig(t, scripted.Options{First: 5, Head: 100})
	r.Script(func(c *scripted.Call) error { return errors.Join(c.Serve(), errUnavailable) })
	require.NoError(t, r.backfill(5, 10), "cut off after the last block")
	done := extractor.Request{Start: 10, Cursor: r.Canonical(9).Cursor(), Stop: 10}
	require.NoError(t, r.client.Stream(t.Context(), done, r))
	require.NoError(t, r.backfill(0, 0))
	require.ErrorContains(t, r.backfill(4, 10), "begins at block 5")
	assert.Len(t, r.Requests(), 1)
}

func TestStallReconnects(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100}, func(c *stream.Config) { c.StallTimeout = 500 * time.Millisecond })
	r.StallAt(10)
	require.NoError(t, r.backfill(0, 20))
	r.awaitChain(0, 19)
	assert.Contains(t, r.starts(), uint64(10))
	assert.Contains(t, r.logged(), "stalled")
}

func TestBlockedReceiverIsNoStall(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100}, func(c *stream.Config) { c.StallTimeout = time.Second })
	release := r.StallAt(6)
	r.before = func(b extractor.Block) error {
		if b.Number == 5 {
			time.Sleep(1500 * time.Millisecond)
			release()
		}
		return nil
	}
	require.NoError(t, r.backfill(0, 20))
	assert.Len(t, r.Requests(), 1)
}

func TestReceiverErrorIsReturnedAsItIs(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100})
	r.before = func(extractor.Block) error { return errUnavailable }
	assert.Equal(t, errUnavailable, r.backfill(0, 20))
	assert.Len(t, r.Requests(), 1)
}

func TestRandomReorgsAndOutages(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 50, FinalityLag: 10}, func(c *stream.Config) { c.MaxRetries = -1 })
	r.follow(extractor.Request{Start: 3})
	r.awaitChain(3, 50)
	assert.EqualValues(t, 41, r.firstLive())
	assert.EqualValues(t, 41, r.received()[47].ReversibleFrom)

	rng := rand.New(rand.NewPCG(4, 0))
	for range 60 {
		down := rng.IntN(8) == 0
		if down {
			r.Stop()
		}
		for range 1 + rng.IntN(3) {
			depth := rng.Uint64N(11)
			r.Reorg(depth, depth+1+rng.Uint64N(8))
		}
		if down {
			require.NoError(t, r.Restart())
		}
		r.awaitChain(3, r.Head())
	}
	assert.Greater(t, len(r.undos), 40)
	assert.Greater(t, len(r.Requests()), 3)
}

func TestFinalBlocksOnlyTurnsLiveAtFinality(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100, FinalityLag: 10, Handoff: 50})
	r.follow(extractor.Request{FinalOnly: true})
	r.awaitChain(0, 90)
	r.Reorg(5, 25)
	r.awaitChain(0, 110)
	assert.EqualValues(t, 90, r.firstLive())
	assert.Empty(t, r.undos)
	assert.Len(t, r.Probes(), 1)
}

func TestBoundedRangeIsLiveOnlyAtTheHead(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100, FinalityLag: 10}, func(c *stream.Config) { c.DevelopmentMode = true })
	require.NoError(t, r.backfill(0, 80))
	r.before = func(b extractor.Block) error {
		if b.Number == 90 {
			r.Push(20)
		}
		return nil
	}
	require.NoError(t, r.backfill(80, 105))
	r.awaitChain(0, 104)
	assert.EqualValues(t, 90, r.firstLive())
}

func TestFreshTailWaitsForFinality(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100, FinalityLag: 10})
	r.follow(extractor.Request{Start: 96})
	eventually(t, "the log line", func() bool { return r.hasLogged("waiting for the block before the start") })
	r.Reorg(8, 12) // from block 93, below the start; finality moves to 94
	eventually(t, "the fork", func() bool { return slices.Contains(r.Requests()[0].Sent, r.Canonical(104)) })
	assert.Empty(t, r.received())
	r.Push(1)
	r.awaitChain(96, 105)
	assert.Empty(t, r.undos)
	assert.EqualValues(t, 96, r.received()[0].ReversibleFrom)
}

func TestResolveStart(t *testing.T) {
	r := newRig(t, scripted.Options{First: 20, Head: 1000, FinalityLag: 64})
	for relative, want := range map[int64]uint64{-100: 900, -63: 937, -1: 937, -990: 20, -1 << 63: 20, 77: 77} {
		start, err := r.client.ResolveStart(t.Context(), relative)
		require.NoError(t, err)
		assert.Equal(t, want, start, relative)
	}
	assert.Empty(t, r.Requests(), "the user's module must not run")
}
