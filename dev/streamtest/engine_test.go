package streamtest

import (
	"encoding/hex"
	"log/slog"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
	"github.com/weir-data/weir/substreams"
)

func hashOf(number uint64, fork int) string {
	hash, _ := scripted.Clock(number, fork)
	return hash
}

// emptyBlocks returns Firehose blocks first to last of a fork, which grows from parentFork.
func emptyBlocks(t *testing.T, first, last uint64, parentFork, fork int) (blocks [][]byte) {
	parent, _ := hex.DecodeString(hashOf(first-1, parentFork))
	for n := first; n <= last; n++ {
		id, at := scripted.Clock(n, fork)
		hash, _ := hex.DecodeString(id)
		block, err := proto.Marshal(&poolstatev1.Block{Number: n, Hash: hash, Header: &poolstatev1.BlockHeader{ParentHash: parent, Timestamp: timestamppb.New(at)}})
		require.NoError(t, err)
		blocks, parent = append(blocks, block), hash
	}
	return blocks
}

// TestRealEngine checks what the client assumes of a server against the real one.
func TestRealEngine(t *testing.T) {
	t.Parallel()
	engine := enginetest.Start(t, "test", emptyBlocks(t, 1, 320, 0, 0))
	chain, _ := poolstate.BuiltinChain("mainnet")
	chain.V2Factory.StartBlock, chain.V3Factory.StartBlock, chain.PoolManager.StartBlock = 1, 1, 1
	pkg, err := substreams.Build(chain, substreams.Options{})
	require.NoError(t, err)
	output, err := substreams.Output(pkg, chain, poolstate.DigestOut)
	require.NoError(t, err)
	connect := func(t *testing.T) *rig {
		r := &rig{t: t}
		r.client, err = stream.New(stream.Config{
			Endpoint: engine.Endpoint, Modules: output.Modules, OutputModule: output.Name, MaxRetries: 5,
			Log: slog.New(slog.NewTextHandler(r, nil)),
		})
		require.NoError(t, err)
		return r
	}
	awaitBlock := func(r *rig, number uint64, fork int) {
		eventually(r.t, "a block", func() bool {
			return slices.ContainsFunc(r.received(), func(b extractor.Block) bool { return b.Hash == hashOf(number, fork) })
		})
	}

	t.Run("probes", func(t *testing.T) {
		r := connect(t)
		for relative, want := range map[int64]uint64{-100: 220, -2: 320 - enginetest.Finality + 1} {
			start, err := r.client.ResolveStart(t.Context(), relative)
			require.NoError(t, err)
			assert.Equal(t, want, start)
		}
		require.NoError(t, r.checkChain(stream.Chain{Name: "test"}))
		require.NoError(t, r.checkChain(stream.Chain{Name: "mine", Number: 77, Hash: hashOf(77, 0)}))
		require.ErrorIs(t, r.checkChain(stream.Chain{Name: "test", Number: 77, Hash: hashOf(77, 1)}), stream.ErrWrongChain)
		assert.Len(t, engine.CachedHashes(t), 1, "only the probe has run")
	})

	t.Run("final blocks only", func(t *testing.T) {
		r := connect(t)
		r.follow(extractor.Request{Start: 150, FinalOnly: true})
		awaitBlock(r, 320-enginetest.Finality, 0)
		assert.EqualValues(t, 320-enginetest.Finality, r.firstLive())
		assert.Contains(t, r.logged(), "for_stores=199 for_output=50")
	})

	var cursor string
	t.Run("a tail that starts above finality", func(t *testing.T) {
		r := connect(t)
		r.follow(extractor.Request{Start: 315})
		eventually(t, "the wait", func() bool { return r.hasLogged("waiting for the block before the start") })
		engine.Push(t, emptyBlocks(t, 313, 327, 0, 1)...)
		awaitBlock(r, 327, 1)
		require.Len(t, r.received(), 13)
		assert.Equal(t, hashOf(315, 1), r.received()[0].Hash)
		assert.Empty(t, r.undos)
		cursor = r.received()[12].Cursor
	})

	t.Run("back on a fork that ended long ago", func(t *testing.T) {
		r := connect(t)
		for batch := range slices.Chunk(emptyBlocks(t, 325, 520, 1, 2), 50) {
			engine.Push(t, batch...)
			var head poolstatev1.Block
			require.NoError(t, proto.Unmarshal(batch[len(batch)-1], &head))
			eventually(t, "the engine's head", func() bool {
				start, err := r.client.ResolveStart(t.Context(), -100)
				return err == nil && start == head.GetNumber()-100
			})
		}
		r.follow(extractor.Request{Start: 328, Cursor: cursor})
		awaitBlock(r, 520, 2)
		require.Len(t, r.undos, 1)
		require.LessOrEqual(t, r.undos[0], uint64(324))
		assert.Len(t, r.received(), int(520-r.undos[0]))
	})
}
