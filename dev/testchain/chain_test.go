package testchain

import (
	"bytes"
	"encoding/hex"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const short = 200

func TestAShortChainHasEveryCase(t *testing.T) {
	want := []Case{
		EmptyBlock, RevertedTx, CrashedTx, Synced, Skimmed, LPSentToZero, LPMintedToZero, PoolToPool, ApprovedAndGiven,
		OpenedLater, SilentLock, SilentFeeChange, FeeOverridden, NativeSwap, Claims, Impersonated, FlagToggled, Rebased,
		AbsurdTransfers, HugeBalance, FlashLoan.On(2), FlashLoan.On(3),
	}
	for _, c := range []Case{SellToken0, SellToken1, ExactIn, ExactOut, Donation, ProtocolFeeSet, ProtocolFeeTaken, OpenedInOneBlock, RevertedInSuccess, ForkTraded} {
		want = append(want, c.On(2), c.On(3), c.On(4))
	}
	for _, c := range []Case{CrossedTick, StoppedOnTick, EmptySwap, AddInRange, AddOutOfRange, RemoveInRange, RemoveOutOfRange, ChangeOfNothing, ChangeAfterSwap} {
		want = append(want, c.On(3), c.On(4))
	}
	seen := map[Case]int{}
	for _, b := range New(t, short).Blocks {
		for _, c := range b.Cases {
			seen[c]++
		}
	}
	for _, c := range want {
		assert.Positive(t, seen[c], c)
	}
	assert.Len(t, seen, len(want))
}

func TestAShortChainHasEveryEventAndTradesEveryToken(t *testing.T) {
	types, traded := map[string]bool{}, map[*Token]bool{}
	for _, b := range New(t, short).Blocks {
		for _, e := range b.Events {
			types[e.Type] = true
		}
		for p, a := range b.Activity {
			for i, token := range p.Tokens() {
				traded[token] = traded[token] || a.In[i].Sign() > 0 && a.Out[i].Sign() > 0
			}
		}
	}
	declared := 0
	for _, kind := range []string{"UniswapV2Factory", "UniswapV2Pair", "UniswapV3Factory", "UniswapV3Pool", "PoolManager"} {
		declared += len(must(loadContracts())[kind].ABI.Events)
	}
	assert.Len(t, types, declared)
	for _, token := range append([]*Token{Native}, Tokens...) {
		assert.True(t, traded[token], token.Name)
	}
}

func TestRevertedSwapsAreInTheTraceButNotTheReceipt(t *testing.T) {
	var inFailed, inSuccessful int
	for _, b := range New(t, short).Blocks {
		for _, tx := range b.Txs {
			for _, call := range tx.calls {
				for _, log := range call.logs {
					require.Equal(t, !call.stateReverted(), slices.Contains(tx.Logs, log))
				}
				switch {
				case !call.stateReverted() || len(call.logs) == 0 || len(call.writes) == 0:
				case tx.calls[0].err != nil:
					inFailed++
				default:
					inSuccessful++
				}
			}
		}
	}
	assert.Positive(t, inFailed)
	assert.Positive(t, inSuccessful)
}

func TestTracedWritesLeadFromOneStateToTheNext(t *testing.T) {
	type slot struct {
		address common.Address
		key     common.Hash
	}
	storage := map[slot]common.Hash{}
	chain := New(t, short)
	for _, b := range chain.Blocks {
		var writes []write
		for _, tx := range b.Txs {
			for _, call := range tx.calls {
				if !call.stateReverted() {
					writes = append(writes, call.writes...)
				}
			}
		}
		slices.SortFunc(writes, func(a, b write) int { return int(a.ordinal) - int(b.ordinal) })
		for _, w := range writes {
			require.Equal(t, storage[slot{w.address, w.key}], w.old, "block %d", b.Number)
			storage[slot{w.address, w.key}] = w.new
		}
	}
	for s, value := range storage {
		require.Equal(t, value, chain.Head().Storage(s.address, s.key))
	}
}

// The init code hashes are those from which mainnet's pool addresses derive.
func TestPoolsRunMainnetsBytecode(t *testing.T) {
	for _, p := range New(t, short).Head().Pools {
		a, b := p.Token0.Address, p.Token1.Address
		switch p.Protocol {
		case 2:
			code := common.FromHex("96e8ac4277198ff8b6f785478aa9a39f403cb768dd02cbee326c3e7da348845f")
			assert.Equal(t, crypto.CreateAddress2(V2Factory, crypto.Keccak256Hash(a[:], b[:]), code), p.Address)
		case 3:
			code := common.FromHex("e34f199b19b2b4f47f68442619d555527d244f78a3297ea89325f843f87b8b54")
			salt := crypto.Keccak256Hash(common.LeftPadBytes(a[:], 32), common.LeftPadBytes(b[:], 32), common.BigToHash(p.key().Fee).Bytes())
			assert.Equal(t, crypto.CreateAddress2(V3Factory, salt, code), p.Address)
		}
	}
}

func TestBlocksHoldNoBytecode(t *testing.T) {
	// Shorter pieces, and those that are mostly one byte, are constants that the contracts also hash or emit.
	const size = 192
	pieces := map[[size]byte]string{}
	for name, c := range must(loadContracts()) {
		code := common.FromHex(c.Code)
		for piece := range slices.Chunk(code[:len(code)/size*size], size) {
			if bytes.Count(piece, []byte{0})+bytes.Count(piece, []byte{0xff}) < size/2 {
				pieces[[size]byte(piece)] = name
				pieces[[size]byte([]byte(hex.EncodeToString(piece)))] = name // as in a preimage
			}
		}
	}
	require.Greater(t, len(pieces), 1000)
	for file := Dbin(New(t, short).Blocks, Extended); len(file) >= size; file = file[1:] {
		if name, found := pieces[[size]byte(file)]; found {
			t.Fatalf("a block holds %x, of %s", file[:size], name)
		}
	}
}

func TestASeedAlwaysGivesTheSameBytes(t *testing.T) {
	again, err := Generate(DefaultSeed, 60)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(Dbin(New(t, 60).Blocks, Extended), Dbin(again.Blocks, Extended)))
}

func TestForksDivergeAndLeaveTheChainAlone(t *testing.T) {
	chain := New(t, short)
	before := chain.Head().States()
	fork := chain.Fork(short-13, 15, 7)

	require.Len(t, fork.Blocks, short+3)
	assert.Same(t, chain.Blocks[short-13], fork.Blocks[short-13])
	for n := short - 12; n < short; n++ {
		assert.NotEqual(t, chain.Blocks[n].Hash, fork.Blocks[n].Hash)
		assert.Equal(t, fork.Blocks[n-1].Hash, fork.Blocks[n].Parent)
	}
	assert.NotEqual(t, before, fork.Blocks[short-1].States())
	assert.Equal(t, before, chain.Head().States())
}

func TestPayoutIsCoveredByThePoolsBalance(t *testing.T) {
	head := New(t, short).Head()
	for p, state := range head.States() {
		if p.Protocol == 2 || state.Liquidity.Sign() == 0 {
			continue
		}
		amount0, amount1 := head.Payout(p)
		assert.Positive(t, amount0.Sign()+amount1.Sign(), p.ID)
		if p.Protocol == 3 {
			assert.LessOrEqual(t, amount0.Cmp(state.Balances[0]), 0, p.ID)
			assert.LessOrEqual(t, amount1.Cmp(state.Balances[1]), 0, p.ID)
		}
		assert.Equal(t, state, head.State(p), "a payout must not change the block")
	}
}

func BenchmarkGenerate(b *testing.B) {
	chain := New(b, short)
	for b.Loop() {
		chain = chain.Extend(1)
		chain.Head().States()
	}
}
