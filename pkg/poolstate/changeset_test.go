package poolstate_test

import (
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
)

type texts = map[string]string

func volumesOf(row *pb.PoolChangeset) texts {
	return columns(row, "volume0_in", "volume0_out", "volume1_in", "volume1_out", "last_swap_fee", "fees0", "fees1")
}

func TestOnlyWhatSurvivedInCanonicalPoolsCounts(t *testing.T) {
	fork := address{0xf0}
	b := newBlock().emit(fork, "v2_sync", 0, 1, 2).write(fork, 8, 0, 1).transfer(tokenA, alice, fork, 5)
	b.emit(fork, "v2_pair_created", 2, tokenA, tokenB, fork, 1).emit(fork, "v4_donate", 2, v4Pool, alice, 1, 1)
	b.transfer(tokenC, alice, pair, 5)             // not one of its tokens
	b.emit(tokenA, "v2_transfer", 3, bob, pair, 5) // ERC-721
	b.write(pair, 12, 1, 0).write(pair, 8, 9, 9)   // the lock, and no change
	b.tx.Receipt.Logs = append(b.tx.Receipt.Logs, &pb.Log{Address: tokenA[:]}, &pb.Log{Address: tokenA[:], Topics: [][]byte{{}}})
	b.newCall().write(pair, 8, 0, 1).call.StateReverted = true
	for _, status := range []int32{2, 3} {
		b.newTx(bob).emit(pair, "v2_sync", 0, 1, 2).write(pair, 8, 0, 1).tx.Status = status
	}

	rows := b.rows(t)
	assert.Empty(t, rows.GetChangesets())
	assert.Equal(t, map[string]listing{"all": {}, "pool_changeset": {}}, manifestOf(t, rows.GetManifest()))
}

func TestUnknownStatusIsNoFailure(t *testing.T) {
	b := newBlock().base().emit(pair, "v2_sync", 0, 1, 2)
	b.tx.Status = 0
	assert.Equal(t, texts{"reserve0": "1", "reserve1": "2"}, stateOf(b.only(t)))
}

func TestStateComesFromTheLastWrite(t *testing.T) {
	b := newBlock().emit(v3Pool, "v3_swap", 2, alice, bob, 1, -1, pow2(96), 999, -2).emit(v3Pool, "v3_set_fee_protocol", 0, 0, 0, 6, 4)
	outer := b.call
	b.newCall().write(v3Pool, 0, 1, 2)
	// The outer call is listed first and writes last.
	b.call = outer
	slot0 := wordHex(t, "01 46 0001 0001 0000 fffffe 0000000000000001000000000000000000000000")
	b.write(v3Pool, 0, 2, slot0)

	row := b.only(t)
	assert.Equal(t, texts{"sqrt_price_x96": pow2(96).String(), "tick": "-2", "protocol_fee": "70", "liquidity": "999"}, stateOf(row))
	requireSame(t, []*pb.Slot{
		{Name: "slot0", Source: "storage", Key: new(hex0x(abi(0))), Value: hex0x(slot0), Exact: true},
		{Name: "liquidity", Source: "event", Value: hex0x(abi(999)), Exact: true}, // It was not written, so the swap's stands.
	}, row.GetSlots())
}

func TestWritesThatCancelOutStillShowState(t *testing.T) {
	row := newBlock().write(v3Pool, 0, plus(unlocked, 9), 9).write(v3Pool, 0, 9, plus(unlocked, 9)).only(t)
	assert.Equal(t, texts{"sqrt_price_x96": "9", "tick": "0", "protocol_fee": "0"}, stateOf(row))
	assert.Zero(t, row.GetTxCount())
}

func TestSystemCallsCountOnceTheirOrdinalsCanBeRanked(t *testing.T) {
	for version, want := range map[int32]string{3: "5", 4: "6"} {
		b := newBlock()
		key := b.hash(abi(v4Pool, 6))
		b.write(manager, key, 0, shifted(5, lpFeeBit))
		b.Ver, b.call = version, &pb.Call{}
		b.SystemCalls = append(b.SystemCalls, b.write(manager, key, shifted(5, lpFeeBit), shifted(6, lpFeeBit)).call)
		assert.Equal(t, want, b.only(t).GetLpFee())
	}
}

func TestV4FeeChangeWithNoEvent(t *testing.T) {
	const rest = " 001002 000005 0000000000000000000000000000000000000009"
	slot0 := wordHex(t, "000bb8"+rest)
	b := newBlock()
	b.write(manager, b.hash(abi(v4Pool, 6)), wordHex(t, "0001f4"+rest), slot0)
	assert.Equal(t, texts{"sqrt_price_x96": "9", "tick": "5", "protocol_fee": "4098", "lp_fee": "3000"}, stateOf(b.only(t)))

	// Any contract can have a mapping at slot 6, and a read leaves a preimage too.
	b = newBlock()
	b.write(tokenC, b.hash(abi(v4Pool, 6)), 1, slot0).write(manager, 1, 0, 1)
	assert.Empty(t, b.rows(t).GetChangesets())
}

func TestV4PoolInAnEventNeedsNoPreimage(t *testing.T) {
	liquiditySlot := plus(new(big.Int).SetBytes(keccak(abi(v4Pool, 6))), 3)
	row := newBlock().emit(manager, "v4_modify_liquidity", 2, v4Pool, alice, -10, 10, 7, 0).write(manager, liquiditySlot, 0, 7).only(t)
	assert.Equal(t, texts{"liquidity": "7"}, stateOf(row))
}

func TestUnlistedV4PoolIsCountedAndHasNoRow(t *testing.T) {
	rows := newBlock().emit(manager, "v4_donate", 2, poolstate.PoolID{0x45}, alice, 1, 1).rows(t)
	assert.Empty(t, rows.GetChangesets())
	assert.EqualValues(t, 1, manifestOf(t, rows.GetManifest())["uniswap_v4_donate"].Count)
}

func TestSwapsAreInThePoolsView(t *testing.T) {
	swaps := map[string]func(b *builder, in0, in1 int){
		"v2": func(b *builder, in0, in1 int) {
			b.emit(pair, "v2_swap", 2, tokenC, tokenC, max(in0, 0), max(in1, 0), max(-in0, 0), max(-in1, 0))
		},
		"v3": func(b *builder, in0, in1 int) { b.emit(v3Pool, "v3_swap", 2, tokenC, tokenC, in0, in1, 1, 1, 1) },
		"v4": func(b *builder, in0, in1 int) {
			b.emit(manager, "v4_swap", 2, v4Pool, tokenC, -in0, -in1, 1, 1, 1, 3000)
		},
	}
	for protocol, swap := range swaps {
		t.Run(protocol, func(t *testing.T) {
			b := newBlock().base().newTx(bob)
			swap(b, 1000, -5)
			swap(b, 1001, -6)
			swap(b.newTx(alice), -40, 1)
			swap(b.newTx(address{0x01}), 0, 0)

			row := b.only(t)
			want := texts{"volume0_in": "2001", "volume0_out": "40", "volume1_in": "1", "volume1_out": "11"}
			if protocol == "v4" {
				want["last_swap_fee"], want["fees0"], want["fees1"] = "3000", "7", "1" // 3 + ceil(3.003), and ceil(0.003)
			}
			assert.Equal(t, want, volumesOf(row))
			assert.Equal(t, []uint32{4, 3}, []uint32{row.GetSwapCount(), row.GetTxCount()})
			assert.Equal(t, []string{address{0x01}.String(), alice.String(), bob.String()}, row.GetSwappers())
			assert.Equal(t, []string{alice.String()}, row.GetBuyers0())
			assert.Equal(t, []string{bob.String()}, row.GetBuyers1())
		})
	}
}

func TestSumsNeverWrap(t *testing.T) {
	most := plus(pow2(256), -1)
	b := newBlock()
	for range 2 {
		b.emit(pair, "v2_swap", 2, alice, alice, most, 1, 0, 0).transfer(pair, address{}, alice, pow2(254)).transfer(tokenA, pair, alice, most)
	}
	row := b.only(t)
	assert.Equal(t, texts{"volume0_out": "0", "volume1_in": "2", "volume1_out": "0"}, volumesOf(row))
	assert.Nil(t, row.TotalSupplyDelta)
	assert.Equal(t, plus(new(big.Int).Neg(pow2(257)), 2).String(), row.GetBalances()[0].GetAmount())

	row = newBlock().transfer(pair, pair, address{}, pow2(255)).only(t)
	assert.Equal(t, "-"+pow2(255).String(), row.GetTotalSupplyDelta())
}

// The transfers and the supply are those of a run of the real pair.
func TestSupplyDeltaTiesOut(t *testing.T) {
	var zero address
	b := newBlock().base().transfer(pair, zero, zero, 1000).transfer(pair, zero, alice, 999000)
	b.transfer(pair, alice, zero, 5000).transfer(pair, zero, zero, 2000)
	b.transfer(pair, alice, pair, 7000).transfer(pair, zero, bob, 9524).transfer(pair, pair, zero, 7000)
	assert.Equal(t, "1004524", b.only(t).GetTotalSupplyDelta())
	assert.Nil(t, newBlock().transfer(pair, alice, bob, 1).only(t).TotalSupplyDelta)
}

func TestBaseLiquidityIsTheLastSwapsPlusLaterChangesInRange(t *testing.T) {
	b := newBlock().base().emit(v3Pool, "v3_mint", 3, alice, -10, 10, alice, 1, 0, 0)
	assert.Empty(t, stateOf(b.only(t)), "with no swap")

	b.emit(v3Pool, "v3_swap", 2, alice, alice, 1, -1, 9, 1000, -1)
	b.emit(v3Pool, "v3_mint", 3, alice, -1, 5, alice, 200, 0, 0)  // its lower tick is in range
	b.emit(v3Pool, "v3_mint", 3, alice, -5, -1, alice, 400, 0, 0) // its upper tick is not
	b.emit(v3Pool, "v3_burn", 3, alice, -10, 10, 30, 0, 0).emit(v3Pool, "v3_burn", 3, alice, -10, 10, 0, 0, 0)
	b.emit(v3Pool, "v3_set_fee_protocol", 0, 0, 0, 4, 6)

	row := b.only(t)
	assert.Equal(t, texts{"sqrt_price_x96": "9", "tick": "-1", "liquidity": "1170", "protocol_fee": "100"}, stateOf(row))
	requireSame(t, []*pb.Slot{
		{Name: "slot0", Source: "event", Value: hex0x(wordHex(t, "ffffff 0000000000000000000000000000000000000009")), Exact: true},
		{Name: "liquidity", Source: "event", Value: hex0x(abi(1170))},
		{Name: "protocol_fee", Source: "event", Value: hex0x(abi(0x64)), Exact: true},
	}, row.GetSlots())
	assert.Equal(t, []uint32{3, 1}, []uint32{row.GetAddLiquidityCount(), row.GetRemoveLiquidityCount()})
	require.Len(t, row.GetLiquidityChanges(), 5)
	requireSame(t, &pb.LiquidityChange{Ordinal: 6, TickLower: "-10", TickUpper: "10", LiquidityDelta: "-30"}, row.GetLiquidityChanges()[3])
}

func TestPoolsCountFromTheBlockThatCreatesThem(t *testing.T) {
	newPair, newV3, static, dynamic, hooks := address{0x52}, address{0x53}, poolstate.PoolID{0x54}, poolstate.PoolID{0x55}, address{0x99}
	b := newBlock().base().transfer(tokenC, alice, newPair, 5)
	b.emit(mainnet.V2Factory.Address, "v2_pair_created", 2, tokenA, tokenC, newPair, 1)
	b.emit(mainnet.V3Factory.Address, "v3_pool_created", 3, tokenA, tokenC, 500, 10, newV3).emit(newV3, "v3_initialize", 0, 9, -3)
	b.emit(manager, "v4_initialize", 3, static, address{}, tokenC, 100, 1, address{}, 8, 2)
	b.emit(manager, "v4_initialize", 3, dynamic, tokenA, tokenC, 0x800000, 60, hooks, 7, 1)

	rows := b.rows(t).GetChangesets()
	require.Len(t, rows, 4)
	tx, a, c, zero := hex0x(b.tx.GetHash()), tokenA.String(), tokenC.String(), address{}.String()
	requireSame(t, &pb.Created{TxHash: tx, Token0: a, Token1: c}, rows[0].GetCreated())
	requireSame(t, []*pb.Balance{{Token: c, Kind: "delta", Amount: "5"}}, rows[0].GetBalances())
	requireSame(t, &pb.Created{TxHash: tx, Token0: a, Token1: c, Fee: new("500"), TickSpacing: new("10")}, rows[1].GetCreated())
	requireSame(t, &pb.Initialized{SqrtPriceX96: "9", Tick: "-3"}, rows[1].GetInitialized())
	requireSame(t, &pb.Created{TxHash: tx, Token0: zero, Token1: c, Fee: new("100"), TickSpacing: new("1"), Hooks: &zero}, rows[2].GetCreated())
	assert.Equal(t, texts{"sqrt_price_x96": "8", "tick": "2", "lp_fee": "100"}, stateOf(rows[2]))
	assert.Equal(t, texts{"sqrt_price_x96": "7", "tick": "1"}, stateOf(rows[3]), "the hook may have set any fee")

	_, created, err := poolstate.Created(mainnet, encode(t, b.Block))
	require.NoError(t, err)
	assert.Equal(t, []poolstate.Pool{
		{poolstate.V2, newPair.PoolID(), tokenA, tokenC, poolstate.Parameters{}},
		{poolstate.V3, newV3.PoolID(), tokenA, tokenC, poolstate.Parameters{Fee: 500, TickSpacing: 10}},
		{poolstate.V4, static, address{}, tokenC, poolstate.Parameters{Fee: 100, TickSpacing: 1}},
		{poolstate.V4, dynamic, tokenA, tokenC, poolstate.Parameters{Fee: 0x800000, TickSpacing: 60, Hooks: hooks}},
	}, created)
}
