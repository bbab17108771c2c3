package main

import (
	"cmp"
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/snapshot"
)

// snapshotBatch is low, since each of a snapshot's calls is up to 100 KB of JSON.
const snapshotBatch = 5

type snapshotFlags struct {
	dataset readerFlags
	node    nodeFlags
	chain   string
	block   span.Bound
	again   bool
}

func newSnapshotCommand(a *app) *cobra.Command {
	var f snapshotFlags
	cmd := &cobra.Command{
		Use:   "snapshot [POOL...] --dsn DSN --rpc URL",
		Short: "Read from a node what a dataset's blocks do not show of its pools",
		Long: `Read each pool's state, balances and ticks from a node, at the highest block that the
dataset holds, and each token's decimals and symbol. From that block on, the pool's
state, curve and reserves are complete.

It takes every pool that the dataset has a row of, or the POOLs named, and passes over
those that are complete. So run it again to resume it, or for pools that are new.`,
		Example: `  WEIR_RPC=https://node.example/KEY weir snapshot --dsn postgres://weir@localhost/weir
  weir snapshot 0x88e6a0c2ddd26feeb64f039a2c41296fcb3f5640 --dsn postgres://weir@localhost/weir --rpc http://localhost:8545`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.snapshot(cmd.Context(), a, args, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.dataset.register(flags)
	f.dataset.database.loads = true
	f.node.register(flags, snapshotBatch)
	flags.Var(&f.block, "block", "the block to read at (default: the highest that both the dataset and the node have)")
	flags.BoolVar(&f.again, "again", false, "also read the pools that are complete, and the tokens that have been read")
	flags.StringVar(&f.chain, "chain", "", "the chain's `name` or file (default: the dataset's)")
	return cmd
}

func (f *snapshotFlags) snapshot(ctx context.Context, a *app, args []string, out io.Writer) (err error) {
	config := snapshot.Config{Again: f.again, Log: a.log}
	for i, arg := range args {
		id, err := poolstate.ParsePoolID(arg)
		if err != nil { // It is not repeated, since it may be a secret.
			return fmt.Errorf("argument %d is no pool: give an address of 40 hex digits, or a v4 pool's id of 64", i+1)
		}
		config.Pools = append(config.Pools, id)
	}
	if config.Node, err = f.node.open(a); err != nil {
		return err
	}
	d, err := f.dataset.open(ctx, a)
	if err != nil {
		return err
	}
	defer d.close()
	block, err := heldBlock(d.Held(), f.block)
	if err = cmp.Or(d.requireState(), err); err != nil {
		return err
	}
	if f.block.Given {
		config.Block = &block
	}
	if config.Chain, err = pools.ChainOf(d.Dataset, f.chain); err != nil {
		return err
	}
	if err := config.Node.CheckChain(ctx, config.Chain.Name, config.Chain.ID); err != nil {
		return err
	}
	if err := d.upgrade(ctx); err != nil {
		return err
	}
	config.Schema, config.Rows, config.Store, config.ReadLedger = d.schema, d.rows, d.loader.database, d.readLedger

	r, err := snapshot.Take(ctx, config)
	fmt.Fprintln(out, describeSnapshot(r, err == nil))
	if err == nil && r.Unreadable > 0 {
		return fmt.Errorf("%s did not answer as Uniswap's pools do, and the log names each: "+
			"if a list of pools has it, correct that entry, and else try another node", countOf(r.Unreadable, "pool"))
	}
	return err
}

func describeSnapshot(r snapshot.Result, finished bool) string {
	text := fmt.Sprintf("Read %s and %s in %s", countOf(r.Pools, "pool"), countOf(r.Tokens, "token"), countOf(r.Calls, "call"))
	switch {
	case !finished:
		text += ", and did not finish: the next run goes on from there"
	case r.Pools > 0:
		text += fmt.Sprintf(": those pools are complete from block %d on", r.Block)
	}
	return text + "."
}
