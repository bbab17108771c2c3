package streamtest

import (
	"context"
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
	"github.com/weir-data/weir/pkg/span"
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

// engineRig is a client of the real engine, for a package whose stores begin at initialBlock.
func engineRig(t *testing.T, engine *enginetest.Engine, initialBlock uint64, configure ...func(*stream.Config)) *rig {
	chain, _ := poolstate.BuiltinChain("mainnet")
	chain.V2Factory.StartBlock, chain.V3Factory.StartBlock, chain.PoolManager.StartBlock = initialBlock, initialBlock, initialBlock
	pkg, err := substreams.Build(chain, substreams.Options{})
	require.NoError(t, err)
	output, err := substreams.Output(pkg, chain, poolstate.DigestOut)
	require.NoError(t, err)
	r := &rig{t: t}
	config := stream.Config{
		Endpoint: engine.Endpoint, Modules: output.Modules, OutputModule: output.Name, MaxRetries: 5,
		Log: slog.New(slog.NewTextHandler(r, nil)),
	}
	for _, change := range configure {
		change(&config)
	}
	r.client, err = stream.New(config)
	require.NoError(t, err)
	return r
}

// TestRealEngine checks what the client assumes of a server against the real one.
func TestRealEngine(t *testing.T) {
	t.Parallel()
	engine := enginetest.Start(t, "test", emptyBlocks(t, 1, 320, 0, 0))
	connect := func(t *testing.T, configure ...func(*stream.Config)) *rig {
		return engineRig(t, engine, 1, configure...)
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
		// The engine counts whole segments of 100, for each of two stages, and then the blocks from 200 to its head.
		assert.Contains(t, r.logged(), "for_stores=100 for_output=320")
	})

	t.Run("a warm cache costs nothing", func(t *testing.T) {
		r := connect(t, func(c *stream.Config) { c.LimitProcessedBlocks = 1 })
		require.NoError(t, r.backfill(150, 200))
		assert.Contains(t, r.logged(), "for_stores=0 for_output=0")
		require.ErrorIs(t, r.backfill(150, 250), stream.ErrOverLimit)
	})

	t.Run("compression", func(t *testing.T) {
		for _, name := range stream.Compressions() {
			r := connect(t, noRetries, func(c *stream.Config) { c.Compression = name })
			if err := r.backfill(150, 160); name == "none" {
				require.ErrorContains(t, err, "leave out --compression")
			} else {
				require.NoError(t, err, name)
				assert.Len(t, r.received(), 10)
			}
		}
	})

	t.Run("a cursor that it cannot read", func(t *testing.T) {
		r := connect(t)
		r.follow(extractor.Request{Start: 310, ReversibleFrom: 305, Cursor: "of another provider"})
		awaitBlock(r, 320, 0)
		assert.Equal(t, []uint64{304}, r.undos)
		assert.Len(t, r.received(), 16)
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
		r.follow(extractor.Request{Start: 328, Cursor: cursor, ReversibleFrom: 327 - enginetest.Finality + 1})
		awaitBlock(r, 520, 2)
		require.Len(t, r.undos, 1)
		require.LessOrEqual(t, r.undos[0], uint64(324))
		assert.Len(t, r.received(), int(520-r.undos[0]))
	})
}

func TestRealEngineWithOneStreamAndAShortHistory(t *testing.T) {
	t.Parallel()
	engine := enginetest.Start(t, "test", emptyBlocks(t, 100, 420, 0, 0), "-streams", "1")

	short := engineRig(t, engine, 0)
	info, err := short.client.Info(t.Context())
	require.NoError(t, err)
	for _, info := range []stream.Info{info, {}} {
		require.ErrorContains(t, short.client.CheckHistory(t.Context(), info), "history begins at block 100")
	}

	holder, waiter := engineRig(t, engine, 100, noRetries), engineRig(t, engine, 100, noRetries)
	following, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 2)
	go func() {
		done <- holder.client.Stream(following, extractor.Request{Start: 400, Stop: span.Open, FinalOnly: true}, holder)
	}()
	eventually(t, "finality", func() bool { return len(holder.received()) == 21-enginetest.Finality })
	go func() { done <- waiter.backfill(150, 160) }()
	eventually(t, "the wait", func() bool { return waiter.hasLogged(waitingForTurn) })
	stop()
	assert.ElementsMatch(t, []error{context.Canceled, nil}, []error{<-done, <-done})
	assert.Len(t, waiter.received(), 10)
}
