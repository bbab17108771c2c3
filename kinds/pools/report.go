package pools

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
)

// Report is what `weir pool` prints.
type Report struct {
	State
	// Curve is nil for a v2 pool, and unless the state is complete.
	Curve *CurveReport `json:"curve"`
}

// CurveReport is a pool's liquidity, and the tokens that it stands for.
type CurveReport struct {
	ActiveLiquidity string           `json:"active_liquidity"`
	Amount0         string           `json:"amount0"`
	Amount1         string           `json:"amount1"`
	Intervals       []IntervalReport `json:"intervals"`

	// Exact is Intervals in numbers.
	Exact []curve.Interval `json:"-"`
}

// IntervalReport is the liquidity between two ticks.
type IntervalReport struct {
	TickLower int    `json:"tick_lower"`
	TickUpper int    `json:"tick_upper"`
	Liquidity string `json:"liquidity"`
}

// ReadReport returns a pool's state and curve at the end of a block.
func ReadReport(ctx context.Context, rows *db.Reader, id poolstate.PoolID, block uint64) (report Report, err error) {
	if report.State, err = ReadState(ctx, rows, id, block); err != nil {
		return report, fmt.Errorf("%w; if the views were dropped, `weir setup` makes them again", err)
	}
	if report.Pool == "" {
		return report, fmt.Errorf("the dataset has no row of pool %s up to block %d: its `pools` view lists those that it has seen", id, block)
	}
	if !report.Complete || report.SqrtPriceX96 == nil {
		return report, nil
	}
	c, err := readCurve(ctx, rows, id, block)
	if err != nil {
		return report, err
	}
	if report.Curve, err = describeCurve(c, report.State); err != nil {
		return report, fmt.Errorf("the pool's rows contradict each other, so run `weir verify`: %w", err)
	}
	return report, nil
}

func describeCurve(c *curve.Curve, state State) (*CurveReport, error) {
	intervals, err := c.Intervals()
	if err != nil {
		return nil, err
	}
	report := &CurveReport{ActiveLiquidity: "0", Amount0: "0", Amount1: "0", Intervals: []IntervalReport{}, Exact: intervals}
	if len(intervals) == 0 {
		return report, nil // The pool may have no price yet.
	}
	price, ok := new(big.Int).SetString(*state.SqrtPriceX96, 10)
	if !ok || state.Tick == nil {
		return nil, errors.New("its price is no whole number, or has no tick")
	}
	reserves, err := c.Reserves(price, *state.Tick)
	if err != nil {
		return nil, err
	}
	report.ActiveLiquidity, report.Amount0, report.Amount1 = reserves.Active.String(), reserves.Amount0.String(), reserves.Amount1.String()
	for _, in := range intervals {
		report.Intervals = append(report.Intervals, IntervalReport{in.Lower, in.Upper, in.Liquidity.String()})
	}
	return report, nil
}
