package streamtest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

const waitingForTurn = "waiting for a turn"

// holdStreams keeps the streams that come to the blocks open, until the plan's limit has refused several others.
func (d *dataset) holdStreams(blocks ...uint64) (release func(*harness.Process)) {
	var releases []func()
	for _, number := range blocks {
		releases = append(releases, d.StallAt(number))
	}
	return func(p *harness.Process) {
		p.Until("others are turned away", func() bool { return d.TurnedAway() >= 6 })
		for _, release := range releases {
			release()
		}
	}
}

func TestLanesTakeTurns(t *testing.T) {
	for _, limit := range []int{1, 2} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			// Past the handoff, each lane also probes for finality.
			d := newDataset(t, scripted.Options{Head: 1000, FinalityLag: 10, Handoff: 50, MaxStreams: limit})
			release := d.holdStreams(0, 100, 200, 300)
			p := harness.Start(t, d.sink("-t", "400", "--lanes", "4", "--max-retries", "0")...)
			release(p)
			p.Succeeds()
			assert.Contains(t, p.Stderr(), waitingForTurn)
			assert.Equal(t, d.canonical(0, 399), d.stored())
			assert.Len(t, d.Requests(), 4, "no stream was ended and opened again")
		})
	}
}

func TestShardsTakeTurns(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 1000, MaxStreams: 1})
	release := d.holdStreams(0, 100, 200)
	var shards []*harness.Process
	for i := range 3 {
		shards = append(shards, harness.Start(t, d.sink("-s", "0", "-t", "300", "--shard", fmt.Sprintf("%d/3", i), "--max-retries", "0")...))
	}
	release(shards[0])
	for _, p := range shards {
		p.Succeeds()
	}
	assert.Equal(t, d.canonical(0, 299), d.stored())
	assert.Len(t, d.Requests(), 3)
}

func TestProbesWaitTheirTurn(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100, MaxStreams: 1}, noRetries)
	release := r.StallAt(3)
	done := make(chan error, 3)
	go func() { done <- r.backfill(0, 10) }()
	eventually(t, "the stream", func() bool { return len(r.received()) == 3 })
	go func() {
		done <- r.client.CheckChain(t.Context(), stream.Info{}, stream.Chain{Number: 50, Hash: hashOf(50, 0)})
	}()
	go func() {
		start, err := r.client.ResolveStart(t.Context(), -30)
		assert.EqualValues(t, 70, start)
		done <- err
	}()
	eventually(t, "both wait", func() bool { return strings.Count(r.logged(), waitingForTurn) >= 2 })
	release()
	for range 3 {
		require.NoError(t, <-done)
	}
}

func TestOneStreamIsEnoughToFollowFinality(t *testing.T) {
	for name, c := range map[string]struct {
		development bool
		firstLive   uint64
	}{"from the end of the cache": {false, 80}, "in development mode": {true, 90}} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, scripted.Options{Head: 100, FinalityLag: 10, Handoff: 80, MaxStreams: 1}, noRetries,
				func(config *stream.Config) { config.DevelopmentMode, config.LimitProcessedBlocks = c.development, 1000 })
			r.follow(extractor.Request{FinalOnly: true})
			r.awaitChain(0, 90)
			r.Push(5)
			r.awaitChain(0, 95)
			assert.Equal(t, c.firstLive, r.firstLive())
			assert.Len(t, r.Requests(), 1)
		})
	}
}
