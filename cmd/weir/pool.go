package main

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/spf13/cobra"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/reader"
)

func newPoolCommand() *cobra.Command {
	var dataset readerFlags
	var block blockFlag
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "pool POOL --dsn DSN",
		Short: "Show one pool's state, reserves and liquidity curve at a block",
		Long: `Show one pool's state, reserves and liquidity curve at the end of a block. POOL is
its address, or the id of a v4 pool. Amounts are in the tokens' smallest units.`,
		Example: "  weir pool 0x88e6a0c2ddd26feeb64f039a2c41296fcb3f5640 --block 20000000 --dsn postgres://weir@localhost/weir",
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := poolArgument(args)
			if err != nil {
				return err
			}
			d, err := dataset.open(cmd.Context())
			if err != nil {
				return err
			}
			defer d.close()
			report, err := readPool(cmd.Context(), d, id, block)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), report)
			}
			return report.print(cmd.OutOrStdout())
		},
	}
	dataset.register(cmd.Flags())
	cmd.Flags().Var(&block, "block", "the block (default: the highest that the dataset holds)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with the whole curve")
	return cmd
}

// poolArgument does not repeat a wrong argument, which may be a DSN.
func poolArgument(args []string) (poolstate.PoolID, error) {
	if len(args) == 1 {
		if id, err := poolstate.ParsePoolID(args[0]); err == nil {
			return id, nil
		}
	}
	return poolstate.PoolID{}, errors.New("give one pool: an address of 40 hex digits, or a v4 pool's id of 64")
}

// poolReport is what `weir pool` prints.
type poolReport struct {
	reader.PoolState
	// Curve is nil for a v2 pool, and unless the state is complete.
	Curve *curveReport `json:"curve"`
}

type curveReport struct {
	ActiveLiquidity string           `json:"active_liquidity"`
	Amount0         string           `json:"amount0"`
	Amount1         string           `json:"amount1"`
	Intervals       []intervalReport `json:"intervals"`

	intervals []curve.Interval
}

type intervalReport struct {
	TickLower int    `json:"tick_lower"`
	TickUpper int    `json:"tick_upper"`
	Liquidity string `json:"liquidity"`
}

func readPool(ctx context.Context, d *openDataset, id poolstate.PoolID, typed blockFlag) (report poolReport, err error) {
	if err := d.requireChangeset(); err != nil {
		return report, err
	}
	block, err := heldBlock(d.Held(), typed)
	if err != nil {
		return report, err
	}
	report.PoolState, err = d.rows.PoolState(ctx, id, block)
	if errors.Is(err, reader.ErrNoPool) {
		return report, fmt.Errorf("the dataset has no row of pool %s up to block %d: its `pools` view lists those that it has seen", id, block)
	}
	if err != nil {
		return report, fmt.Errorf("%w; if the views were dropped, `weir setup` makes them again", err)
	}
	if !report.Complete || report.SqrtPriceX96 == nil {
		return report, nil
	}
	c, err := d.rows.PoolCurve(ctx, id, block)
	if err != nil {
		return report, err
	}
	if report.Curve, err = describeCurve(c, report.PoolState); err != nil {
		return report, fmt.Errorf("the pool's rows contradict each other, so run `weir verify`: %w", err)
	}
	return report, nil
}

func heldBlock(held span.Set, typed blockFlag) (uint64, error) {
	switch {
	case len(held) == 0:
		return 0, errors.New("the dataset holds no block yet")
	case !typed.set:
		return held[len(held)-1].Stop - 1, nil
	case typed.sign != 0:
		return 0, errors.New("--block takes a block number, with no sign")
	case !slices.ContainsFunc(held, func(s span.Span) bool { return s.Contains(typed.number) }):
		return 0, fmt.Errorf("the dataset does not hold block %d: `weir status` lists those that it does", typed.number)
	}
	return typed.number, nil
}

func describeCurve(c *curve.Curve, state reader.PoolState) (*curveReport, error) {
	intervals, err := c.Intervals()
	if err != nil {
		return nil, err
	}
	report := &curveReport{ActiveLiquidity: "0", Amount0: "0", Amount1: "0", Intervals: []intervalReport{}, intervals: intervals}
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
		report.Intervals = append(report.Intervals, intervalReport{in.Lower, in.Upper, in.Liquidity.String()})
	}
	return report, nil
}
