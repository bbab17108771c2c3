package proof

import (
	"math/big"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/pkg/poolstate/curve"
)

// Withdrawing every position of every pool is slow, so it is done in one block of this many.
const payoutInterval = 50

// follower keeps one pool's curve and price from its rows alone.
type follower struct {
	curve.Curve
	price *big.Int
	tick  int
}

func TestTheCurveGivesTheContractsLiquidityAndPayout(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		followers, payouts := map[*testchain.Pool]*follower{}, 0
		integer := func(decimal string) int { return int(number(t, decimal).Int64()) }
		for _, b := range blocks(t) {
			rows := b.changesets(t, detail)
			for p, row := range rows {
				if row.Initialized != nil {
					followers[p] = &follower{}
				}
				if row.SqrtPriceX96 != nil {
					followers[p].price, followers[p].tick = number(t, row.GetSqrtPriceX96()), integer(row.GetTick())
				}
				for _, c := range row.GetLiquidityChanges() {
					require.NoError(t, followers[p].Apply(integer(c.GetTickLower()), integer(c.GetTickUpper()), number(t, c.GetLiquidityDelta())))
				}
			}
			withdraw := detail == testchain.Base && b.Number%payoutInterval == 0
			for p, f := range followers {
				if rows[p] == nil && !withdraw {
					require.Zero(t, b.states[p].Liquidity.Cmp(b.parent.states[p].Liquidity), "%s changed with no row", b.where(p))
					continue
				}
				reserves, err := f.Reserves(f.price, f.tick)
				require.NoError(t, err, b.where(p))
				require.Equal(t, b.states[p].Liquidity.String(), reserves.Active.String(), b.where(p))
				if withdraw {
					b.requirePayout(t, p, f, reserves)
					payouts++
				}
			}
		}
		t.Logf("%d curves, %d payouts compared", len(followers), payouts)
	})
}

// The contract rounds down once for each position, and the curve once for each interval.
func (b *block) requirePayout(t *testing.T, p *testchain.Pool, f *follower, reserves curve.Reserves) {
	t.Helper()
	intervals, err := f.Intervals()
	require.NoError(t, err)
	positions := 0
	for _, position := range b.Positions {
		if position.Pool == p {
			positions++
		}
	}
	paid0, paid1 := b.Payout(p)
	for _, excess := range []*big.Int{paid0.Sub(reserves.Amount0, paid0), paid1.Sub(reserves.Amount1, paid1)} {
		within := excess.IsInt64() && -int64(len(intervals)) <= excess.Int64() && excess.Int64() <= int64(positions)
		require.True(t, within, "%s: the curve holds %s more than %d positions pay", b.where(p), excess, positions)
	}
}
