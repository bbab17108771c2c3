package proof

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/pkg/poolstate"
)

func TestActivityEqualsTheGeneratorsTally(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		var rows, swaps uint32
		for _, b := range blocks(t) {
			for p, row := range b.changesets(t, detail) {
				// Other tests have these columns. Any column in neither place fails here.
				clearFields(row, sharedColumns...)
				clearFields(row, "slots", "balances")
				for _, c := range columns(row, testchain.State{}) {
					clearFields(row, c.name)
				}
				requireEqual(t, b.wantActivity(p, detail), row, b.where(p))
				rows, swaps = rows+1, swaps+row.GetSwapCount()
			}
		}
		t.Logf("%d rows, %d swaps", rows, swaps)
	})
}

func (b *block) wantActivity(p *testchain.Pool, detail testchain.Detail) *pb.PoolChangeset {
	a := b.Activity[p]
	want := &pb.PoolChangeset{
		OrderingKey: p.ID, Protocol: fmt.Sprint("v", p.Protocol), Pool: p.ID, Token0: hexOf(p.Token0.Address), Token1: hexOf(p.Token1.Address),
		SwapCount: uint32(a.Swaps), AddLiquidityCount: uint32(a.Adds), RemoveLiquidityCount: uint32(a.Removes),
		Volume0In: new(a.In[0].String()), Volume0Out: new(a.Out[0].String()), Volume1In: new(a.In[1].String()), Volume1Out: new(a.Out[1].String()),
		Swappers: a.Swappers, Buyers0: a.Buyers[0], Buyers1: a.Buyers[1],
		LiquidityChanges: b.wantLiquidityChanges(p, detail), Created: b.wantCreated(p),
	}
	want.TxCount = uint32(len(slices.CompactFunc(b.eventsOf(p), func(a, b testchain.Event) bool { return a.Tx == b.Tx })))
	if s := a.Initialized; s != nil {
		want.Initialized = &pb.Initialized{SqrtPriceX96: s.SqrtPriceX96.String(), Tick: s.Tick.String()}
	}
	if a.LastSwapFee != nil {
		want.LastSwapFee = new(a.LastSwapFee.String())
	}
	switch {
	case p.Protocol == 2 && a.Adds+a.Removes > 0:
		delta := new(big.Int).Set(b.states[p].TotalSupply)
		if before := b.parent.states[p].TotalSupply; before != nil {
			delta.Sub(delta, before)
		}
		want.TotalSupplyDelta = new(delta.String())
	case p.Protocol == 4:
		want.Fees0, want.Fees1 = new(a.Fees[0].String()), new(a.Fees[1].String())
	}
	return want
}

func (b *block) wantLiquidityChanges(p *testchain.Pool, detail testchain.Detail) []*pb.LiquidityChange {
	logs := slices.DeleteFunc(b.eventsOf(p), func(e testchain.Event) bool {
		return !slices.Contains([]string{"uniswap_v3_mint", "uniswap_v3_burn", "uniswap_v4_modify_liquidity"}, e.Type)
	})
	var changes []*pb.LiquidityChange
	for i, c := range b.Activity[p].LiquidityChanges {
		changes = append(changes, &pb.LiquidityChange{
			Ordinal: uint32(logs[i].Ordinal.At(detail)), TickLower: fmt.Sprint(c.TickLower), TickUpper: fmt.Sprint(c.TickUpper), LiquidityDelta: c.Liquidity.String(),
		})
	}
	return changes
}

func (b *block) wantCreated(p *testchain.Pool) *pb.Created {
	if p.CreatedIn != b.Number {
		return nil
	}
	created := &pb.Created{TxHash: p.CreatedBy.Hex(), Token0: hexOf(p.Token0.Address), Token1: hexOf(p.Token1.Address)}
	if p.Protocol != 2 {
		created.Fee, created.TickSpacing = new(fmt.Sprint(p.Fee)), new(fmt.Sprint(p.TickSpacing))
	}
	if p.Protocol == 4 {
		created.Hooks = new(hexOf(p.Hooks))
	}
	return created
}

func TestOnlyCanonicalPoolsAreDiscovered(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		for _, b := range blocks(t) {
			var want []poolstate.Pool
			for _, p := range b.Pools {
				if p.CreatedIn == b.Number {
					want = append(want, listed(p))
				}
			}
			_, got, err := poolstate.Created(description, b.input[detail])
			require.NoError(t, err)
			require.ElementsMatch(t, want, got, "block %d", b.Number)
		}
	})
}
