package streamtest

import (
	"errors"
	"testing"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

// costRig streams blocks 9000 to 9999 of a module with a store from block 1000.
// The cache has the store up to 7000, and the output up to 9400.
func costRig(t *testing.T, limit uint64) (*rig, *[]stream.Progress) {
	var reports []stream.Progress
	r := newRig(t, scripted.Options{Head: 20_000}, func(c *stream.Config) {
		c.Modules.Modules = append(c.Modules.Modules, store(1000))
		c.LimitProcessedBlocks, c.OnProgress = limit, func(p stream.Progress) { reports = append(reports, p) }
	})
	progress := func(stored uint64, jobs ...*pbrpc.Job) *pbrpc.ModulesProgress {
		return &pbrpc.ModulesProgress{RunningJobs: jobs, Stages: []*pbrpc.Stage{
			{Modules: []string{storeName}, CompletedRanges: []*pbrpc.BlockRange{{StartBlock: 1000, EndBlock: stored}}},
			{Modules: []string{scripted.Module}, CompletedRanges: []*pbrpc.BlockRange{{StartBlock: 8000, EndBlock: 9400}}},
		}}
	}
	r.Script(func(c *scripted.Call) error {
		return errors.Join(c.SendProgress(progress(7000)), c.SendProgress(progress(8000, &pbrpc.Job{ProcessedBlocks: 250})), c.Serve())
	})
	return r, &reports
}

func TestCostIsStatedAndFollowed(t *testing.T) {
	r, reports := costRig(t, 3600)
	require.NoError(t, r.backfill(9000, 10_000))
	assert.Regexp(t, `at most.*for_stores=9000 for_output=1000 .*\n.*cache lacks" for_stores=3000 for_output=600`, r.logged())
	assert.Equal(t, []stream.Progress{
		{Handoff: 10_000},
		{Total: 3600, Stores: 3000, Handoff: 10_000},
		{Done: 1250, Total: 3600, Stores: 2000, Jobs: 1, Handoff: 10_000},
	}, *reports)
	assert.EqualValues(t, "\x60\x90\x1c", r.Requests()[0].ProtoReflect().GetUnknown(), "field 12 is 3600")
}

func TestCostOverTheLimit(t *testing.T) {
	t.Run("in parallel", func(t *testing.T) {
		r, _ := costRig(t, 3599)
		err := r.backfill(9000, 10_000)
		require.ErrorIs(t, err, stream.ErrOverLimit)
		require.ErrorContains(t, err, "3600 blocks, 3000 of them for stores")
		assert.Empty(t, r.received())
	})
	t.Run("in development mode", func(t *testing.T) {
		r := newRig(t, scripted.Options{Head: 500}, func(c *stream.Config) { c.DevelopmentMode, c.LimitProcessedBlocks = true, 100 })
		require.ErrorContains(t, r.backfill(0, 101), "101 blocks")
		require.ErrorContains(t, r.client.Stream(t.Context(), extractor.Request{Start: 200, Stop: span.Open}, r), "300 blocks")
		assert.Empty(t, r.received())
	})
}

// withFields gives m numbers that later servers send, from field first on.
func withFields[M proto.Message](m M, first protowire.Number, values ...uint64) M {
	var b []byte
	for i, value := range values {
		b = protowire.AppendVarint(protowire.AppendTag(b, first+protowire.Number(i), protowire.VarintType), value)
	}
	m.ProtoReflect().SetUnknown(b)
	return m
}

// warmCache reports as servers do from v1.23: a cached store is ready, and has no completed range.
func warmCache(c *scripted.Call) error {
	return errors.Join(c.SendProgress(&pbrpc.ModulesProgress{Stages: []*pbrpc.Stage{
		withFields(&pbrpc.Stage{Modules: []string{storeName}}, 3, 9100),
		withFields(&pbrpc.Stage{Modules: []string{scripted.Module}}, 3, 9000),
	}}), c.Serve())
}

func TestCostIsWhatTheServerSays(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 20_000, Session: func(s *pbrpc.SessionInit) { withFields(s, 7, 8000, 30, 200, 120) }})
	d.addStore(1000)
	d.Script(warmCache)
	d.Script(warmCache)
	refusal := harness.Fail(t, d.sink("-s", "9000", "-t", "9100", "--limit-processed-blocks", "149")...)
	assert.Contains(t, refusal, "must process 150 blocks, 30 of them for stores")
	assert.Empty(t, d.stored())

	p := harness.Start(t, d.sink("-s", "9000", "-t", "9100", "--limit-processed-blocks", "150")...)
	p.Succeeds()
	assert.Contains(t, p.Stderr(), `"for_stores":30,"for_output":120`)
	assert.NotContains(t, p.Stderr(), "at most")
	assert.Equal(t, d.canonical(9000, 9099), d.stored())
}

func TestWarmCacheIsNotShownAsWork(t *testing.T) {
	var last stream.Progress
	r := newRig(t, scripted.Options{Head: 20_000}, func(c *stream.Config) {
		c.Modules.Modules, c.OnProgress = append(c.Modules.Modules, store(1000)), func(p stream.Progress) { last = p }
	})
	r.Script(warmCache)
	require.NoError(t, r.backfill(9000, 9100))
	assert.Equal(t, stream.Progress{Total: 100, Handoff: 9100}, last)
}
