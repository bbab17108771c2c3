package streamtest

import (
	"errors"
	"testing"
	"time"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

func TestFrozenHeadBehindProgressMessages(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 20, FinalityLag: 5, Heartbeat: 10 * time.Millisecond})
	p := harness.Start(t, d.sink("--stall-timeout", "500ms")...)
	p.Logs("head may be frozen")
	p.Until("a stream with no block at all is noticed too", func() bool { return len(d.Requests()) > 2 })
	d.Push(3)
	d.awaitChain(p, 0, 23)
}

func TestBusyServerIsNoStall(t *testing.T) {
	for name, c := range map[string]struct {
		handoff uint64
		report  func(i uint64) *pbrpc.ModulesProgress
	}{
		"output to prepare": {0, func(uint64) *pbrpc.ModulesProgress { return new(pbrpc.ModulesProgress) }},
		"stores to build": {1, func(uint64) *pbrpc.ModulesProgress {
			return &pbrpc.ModulesProgress{Stages: []*pbrpc.Stage{{Modules: []string{storeName}}}}
		}},
		"a job": {1, func(uint64) *pbrpc.ModulesProgress { return &pbrpc.ModulesProgress{RunningJobs: []*pbrpc.Job{{}}} }},
		"stores to merge": {1, func(uint64) *pbrpc.ModulesProgress {
			return &pbrpc.ModulesProgress{Stages: []*pbrpc.Stage{withFields(new(pbrpc.Stage), 4, 2)}}
		}},
		"blocks below the start": {1, func(i uint64) *pbrpc.ModulesProgress {
			return &pbrpc.ModulesProgress{ModulesStats: []*pbrpc.ModuleStats{{TotalProcessedBlockCount: i}}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, scripted.Options{Head: 20, Handoff: c.handoff}, func(c *stream.Config) {
				c.Modules.Modules, c.StallTimeout = append(c.Modules.Modules, store(0)), time.Second
			})
			r.Script(func(call *scripted.Call) (err error) {
				for i := range uint64(30) {
					time.Sleep(50 * time.Millisecond)
					err = errors.Join(err, call.SendProgress(c.report(i)))
				}
				return errors.Join(err, call.Serve())
			})
			require.NoError(t, r.client.Stream(t.Context(), extractor.Request{Start: 10, Stop: 21}, r))
			assert.Len(t, r.Requests(), 1)
		})
	}
}

func TestPrunedCacheIsRetried(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 100})
	d.FailAt(30, status.Error(codes.FailedPrecondition, "the cached file is gone; it may have been pruned"))
	harness.Run(t, d.sink("-t", "50")...)
	assert.Equal(t, d.canonical(0, 49), d.stored())
	assert.Len(t, sent(d.Server), 50)
}

func TestRefusedCursorGoesOnFromFinality(t *testing.T) {
	t.Run("at the head, after a restart", func(t *testing.T) {
		d := newDataset(t, scripted.Options{Head: 100, FinalityLag: 10})
		clickHouse := testdb.ClickHouse(t)
		sinks := []*harness.Process{harness.Start(t, d.sink()...), harness.Start(t, d.sink("--dsn", clickHouse)...)}
		await := func(last uint64) {
			d.awaitChain(sinks[0], 0, last)
			var want [][]string
			for n := range last + 1 {
				want = append(want, []string{string(label(n, d.Canonical(n).Fork))})
			}
			sinks[1].Until("ClickHouse has the chain", func() bool {
				got, _ := harness.TryQuery(t.Context(), clickHouse, "SELECT label FROM Note ORDER BY _block_number_")
				return assert.ObjectsAreEqual(want, got)
			})
		}
		await(100)
		for _, p := range sinks {
			p.Kill()
		}
		d.Reorg(7, 9)
		d.RefuseCursors()
		for i, p := range sinks {
			sinks[i] = p.Again()
			sinks[i].Logs("refuses the cursor")
		}
		await(102)
		d.Reorg(4, 5)
		await(103)
		last := d.Requests()[len(d.Requests())-1]
		assert.EqualValues(t, 91, last.From)
		assert.Empty(t, last.GetStartCursor())
	})
	t.Run("in a backfill", func(t *testing.T) {
		r := newRig(t, scripted.Options{Head: 100})
		r.RefuseCursors()
		r.FailAt(30, errUnavailable)
		require.NoError(t, r.backfill(0, 50))
		r.awaitChain(0, 49)
		assert.Empty(t, r.undos)
		assert.Len(t, sent(r.Server), 50)
	})
	t.Run("a module's failure is none", func(t *testing.T) {
		r := newRig(t, scripted.Options{Head: 100})
		r.FailAt(30, status.Error(codes.InvalidArgument, "wasm panicked: cursor out of bounds"))
		require.ErrorContains(t, r.backfill(0, 50), "wasm panicked")
	})
}

func TestUndoOfFinalBlocksIsRefusedAfterARestart(t *testing.T) {
	d := newDataset(t, scripted.Options{First: 1, Head: 101, FinalityLag: 1})
	undo := func(c *scripted.Call) error { return errors.Join(c.SendUndo(d.Canonical(50)), errors.New("no more")) }
	p := harness.Start(t, d.sink("--max-retries", "0")...)
	d.awaitChain(p, 1, 101)
	p.Kill()

	d.Script(undo)
	refusal := p.Again().Fails()
	assert.Contains(t, refusal, "undoes block 51, but blocks up to 100 are final")
	assert.Contains(t, refusal, "--final-blocks-only")
	require.Equal(t, d.canonical(1, 101), d.stored())

	d.Reorg(1, 10)
	cmd := harness.Command(t, d.sink("--final-blocks-only", "--spool-max-idle", "20ms")...)
	cmd.Dir = p.Dir()
	d.awaitChain(harness.StartCommand(t, cmd), 1, 109)
	assert.Empty(t, d.Requests()[2].GetStartCursor())
}
