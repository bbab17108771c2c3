package poolstate_test

import (
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
)

// requireStop requires an error that has each of the texts. It is the extractor that names the block.
func requireStop(t *testing.T, m poolstate.Module, b *builder, texts ...string) {
	t.Helper()
	_, err := poolstate.Compute(mainnet, m, encode(t, b.Block), known)
	for _, text := range append(texts, "in the chain's file") {
		require.ErrorContains(t, err, text, m)
	}
}

func TestALogThatUniswapCannotEmitStopsEveryModule(t *testing.T) {
	v2Factory, v3Factory := mainnet.V2Factory.Address, mainnet.V3Factory.Address
	ofPair, ofV3Pool := "v2 pool "+pair.String(), "v3 pool "+v3Pool.String()
	raw := func(emitter address, topics ...[]byte) func(*builder) {
		return func(b *builder) { b.tx.Receipt.Logs = []*pb.Log{{Address: emitter[:], Topics: topics}} }
	}
	for name, c := range map[string]struct {
		emit       func(*builder)
		who, cause string
	}{
		"v3 listed as v2":  {func(b *builder) { b.emit(pair, "v3_swap", 2, alice, bob, 1, -1, 9, 5, 1) }, ofPair, "like uniswap_v3_swap"},
		"v2 listed as v3":  {func(b *builder) { b.emit(v3Pool, "v2_swap", 2, alice, bob, 1, 0, 0, 1) }, ofV3Pool, "like uniswap_v2_swap"},
		"an unknown topic": {raw(v3Pool, wordHex(t, "19b47279256b2a23a1665c810c8d55a1758940ee09377d4f8d26497a3577dc83")), ofV3Pool, "0x19b47279"},
		"no topic":         {raw(pair), ofPair, "unknown log"},
		"too short":        {func(b *builder) { b.emit(pair, "v2_sync", 0, 1) }, ofPair, "unknown log"},
		"a topic too many": {func(b *builder) { b.emit(pair, "v2_sync", 1, 1, 2, 3) }, ofPair, "unknown log"},
		"another manager":  {raw(manager, abi(1)), "pool_manager " + manager.String(), "unknown log"},
		"factories changed over": {
			func(b *builder) { b.emit(v2Factory, "v3_pool_created", 3, tokenA, tokenB, 500, 10, address{0x53}) },
			"v2_factory " + v2Factory.String(), "like uniswap_v3_pool_created",
		},
		"tokens out of order": {
			func(b *builder) { b.emit(v3Factory, "v3_pool_created", 3, tokenB, tokenA, 500, 10, address{0x53}) },
			"created pool " + address{0x53}.String(), "must be the lower address",
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, b := range []*builder{newBlock(), newBlock().base()} {
				c.emit(b)
				for _, m := range modules {
					requireStop(t, m, b, c.who, c.cause)
				}
				requireStop(t, poolstate.DigestOut, b.outline(), c.who, c.cause)
			}
		})
	}
}

func TestValuesThatUniswapCannotEmit(t *testing.T) {
	requireStop(t, poolstate.DBOut, newBlock().base().emit(pair, "v2_sync", 0, pow2(112), 2), pair.String())
	b := newBlock().base().emit(v3Pool, "v3_swap", 2, alice, bob, 1, -1, 9, 5, 0).emit(v3Pool, "v3_burn", 3, alice, -10, 10, 6, 0, 0)
	requireStop(t, poolstate.DBOut, b, v3Pool.String(), "a liquidity of -1")
}

func TestStorageThatUniswapCannotWrite(t *testing.T) {
	priced := func(price int64) *big.Int { return plus(unlocked, price) }
	swapTo := func(price, liquidity int) *builder {
		return newBlock().emit(v3Pool, "v3_swap", 2, alice, bob, 1, -1, price, liquidity, 0)
	}
	v4Write := func(before, after any) *builder {
		b := newBlock()
		return b.write(manager, b.hash(abi(v4Pool, 6)), before, after)
	}
	ofPair, ofV3Pool, ofV4Pool := pair.String(), v3Pool.String(), v4Pool.String()
	for name, c := range map[string]struct {
		block       *builder
		pool, cause string
	}{
		"left locked":             {swapTo(9, 5).write(v3Pool, 0, priced(8), 9), ofV3Pool, "left its slot0 locked"},
		"a field above the lock":  {swapTo(9, 5).write(v3Pool, 0, priced(8), plus(shifted(0x0101, 240), 9)), ofV3Pool, "lays it out in another way"},
		"a price with no Swap":    {newBlock().write(v3Pool, 0, priced(8), priced(9)), ofV3Pool, "sqrt_price_x96 of 9 where its events give 8"},
		"not the Swap's price":    {swapTo(7, 5).write(v3Pool, 0, priced(8), priced(9)), ofV3Pool, "sqrt_price_x96 of 9 where its events give 7"},
		"not its liquidity":       {swapTo(9, 5).write(v3Pool, 0, priced(8), priced(9)).write(v3Pool, 4, 5, 6), ofV3Pool, "liquidity of 6 where its events give 5"},
		"liquidity with no Mint":  {newBlock().write(v3Pool, 4, 5, 6), ofV3Pool, "liquidity of 6 where its events give 5"},
		"slot0 elsewhere":         {swapTo(9, 5).write(v3Pool, 6, priced(8), priced(9)), ofV3Pool, "no write to its slot0"},
		"initialized elsewhere":   {newBlock().emit(v3Pool, "v3_initialize", 0, 9, 0), ofV3Pool, "no write to its slot0"},
		"reserves elsewhere":      {newBlock().emit(pair, "v2_swap", 2, alice, bob, 1, 0, 0, 1).write(pair, 9, 0, 1), ofPair, "no write to its reserves"},
		"reserves with no Sync":   {newBlock().write(pair, 8, 1, 2), ofPair, "reserve0 of 2 where its events give 1"},
		"supply with no mint":     {newBlock().write(pair, 0, 1, 2).write(pair, 0, 2, 1), ofPair, "neither minted nor burned"},
		"not the mint's supply":   {newBlock().transfer(pair, address{}, alice, 5).write(pair, 0, 1, 7), ofPair, "total_supply of 7 where its events give 6"},
		"a v4 price with no Swap": {v4Write(8, 9), ofV4Pool, "sqrt_price_x96 of 9 where its events give 8"},
		"a v4 tick with no Swap":  {v4Write(9, plus(shifted(3, tickBit), 9)), ofV4Pool, "tick of 3 where its events give 0"},
	} {
		t.Run(name, func(t *testing.T) {
			requireStop(t, poolstate.DBOut, c.block, c.pool, c.cause, "correct or remove that entry")
			requireStop(t, poolstate.EventsOut, c.block, c.pool, c.cause)
		})
	}
}

// A v4 hook may fill the whole order, and a dust amount may all go to fees.
func TestASwapThatPaysNothingOutNeedsNoWrite(t *testing.T) {
	b := newBlock().emit(manager, "v4_swap", 2, v4Pool, alice, 0, 0, 9, 5, 0, 500).emit(manager, "v4_swap", 2, v4Pool, alice, -1, 0, 9, 5, 0, 500)
	assert.EqualValues(t, 2, b.only(t).GetSwapCount())
}

func TestTheFirstWriteIsFoundByItsOrdinal(t *testing.T) {
	b := newBlock()
	outer := b.call
	b.newCall().transfer(pair, address{}, alice, 5).write(pair, 0, 10, 15)
	b.call = outer
	b.transfer(pair, address{}, alice, 1).write(pair, 0, 15, 16)
	assert.Equal(t, "16", b.only(t).GetTotalSupply())
}
