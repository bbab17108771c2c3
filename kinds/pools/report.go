package pools

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"strconv"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
)

// Report is what `weir pool` prints.
type Report struct {
	State
	// Symbols and decimals are nil until a snapshot has read them.
	Symbol0   *string `json:"symbol0"`
	Symbol1   *string `json:"symbol1"`
	Decimals0 *int    `json:"decimals0"`
	Decimals1 *int    `json:"decimals1"`
	// Price is how many whole token1 one whole token0 is worth.
	Price *float64 `json:"price"`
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
func ReadReport(ctx context.Context, rows *db.Reader, d ledger.Dataset, id poolstate.PoolID, block uint64) (report Report, err error) {
	if report.State, err = ReadState(ctx, rows, id, block); err != nil {
		return report, fmt.Errorf("%w; if the views were dropped, `weir setup` makes them again", err)
	}
	if report.Pool == "" {
		return report, fmt.Errorf("the dataset has no row of pool %s up to block %d: its `pools` view lists those that it has seen", id, block)
	}
	if d.LayoutRules > 0 { // One of format 1 has no tokens until a run upgrades it.
		if err := report.readTokens(ctx, rows); err != nil {
			return report, err
		}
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

func (r *Report) readTokens(ctx context.Context, rows *db.Reader) error {
	var (
		token    string
		symbol   *string
		decimals *int
	)
	query := `SELECT token, symbol, decimals FROM ` + rows.Table("_weir_latest_tokens_") + ` WHERE token IN ($1, $2)`
	err := rows.Each(ctx, query, []any{r.Token0, r.Token1}, []any{&token, &symbol, &decimals}, func() error {
		if token == r.Token0 {
			r.Symbol0, r.Decimals0 = symbol, decimals
		} else {
			r.Symbol1, r.Decimals1 = symbol, decimals
		}
		return nil
	})
	price := math.Pow(asFloat(r.SqrtPriceX96)/0x1p96, 2)
	if reserve0 := asFloat(r.Reserve0); reserve0 > 0 {
		price = asFloat(r.Reserve1) / reserve0
	}
	if scale, known := r.PriceScale(); known && price > 0 {
		r.Price = new(price * scale)
	}
	return err
}

// PriceScale turns a price in the tokens' smallest units into one in whole tokens. It is 1 unless their decimals are known.
func (r Report) PriceScale() (scale float64, known bool) {
	if r.Decimals0 == nil || r.Decimals1 == nil {
		return 1, false
	}
	return math.Pow10(*r.Decimals0 - *r.Decimals1), true
}

// asFloat is 0 for a number that is not known.
func asFloat(decimal *string) (f float64) {
	if decimal != nil {
		f, _ = strconv.ParseFloat(*decimal, 64)
	}
	return f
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
