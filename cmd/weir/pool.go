package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

func newPoolCommand(a *app) *cobra.Command {
	var dataset readerFlags
	var block span.Bound
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "pool POOL --dsn DSN",
		Short: "Show one pool's state, reserves and liquidity curve at a block",
		Long: `Show one pool's state, reserves and liquidity curve at the end of a block. POOL is
its address, or the id of a v4 pool. Amounts are in the tokens' smallest units, and
also in whole tokens once a snapshot has read the tokens' decimals.`,
		Example: "  weir pool 0x88e6a0c2ddd26feeb64f039a2c41296fcb3f5640 --block 20000000 --dsn postgres://weir@localhost/weir",
		RunE: func(cmd *cobra.Command, args []string) error {
			id, err := poolArgument(args)
			if err != nil {
				return err
			}
			d, err := dataset.open(cmd.Context(), a)
			if err != nil {
				return err
			}
			defer d.close()
			at, err := heldBlock(d.Held(), block)
			if err = cmp.Or(d.requireState(), err); err != nil {
				return err
			}
			report, err := pools.ReadReport(cmd.Context(), d.rows, d.Dataset, id, at)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(cmd.OutOrStdout(), report)
			}
			return printPool(cmd.OutOrStdout(), report)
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

func heldBlock(held span.Set, typed span.Bound) (uint64, error) {
	switch {
	case len(held) == 0:
		return 0, errors.New("the dataset holds no block yet")
	case !typed.Given:
		return held[len(held)-1].Stop - 1, nil
	case typed.Sign != 0:
		return 0, errors.New("--block takes a block number, with no sign")
	case !held.Contains(typed.Number):
		return 0, fmt.Errorf("the dataset does not hold block %d: `weir status` lists those that it does", typed.Number)
	}
	return typed.Number, nil
}
