package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/audit"
)

const maxSample = 100_000

type auditFlags struct {
	checkFlags
	node   nodeFlags
	sample uint64
	all    bool
}

func newAuditCommand(a *app) *cobra.Command {
	var f auditFlags
	cmd := &cobra.Command{
		Use:   "audit --dsn DSN --rpc URL",
		Short: "Compare stored pool state with a node's",
		Long: `Compare the raw slots that a dataset stores with eth_getStorageAt, and its absolute
balances with balanceOf, each at its own block. It prints a line for each finding,
and exits 0 only if there is none and the node had the state of every block.`,
		Example: `  WEIR_RPC=https://node.example/KEY weir audit --dsn postgres://weir@localhost/weir
  weir audit --dsn postgres://weir@localhost/weir --rpc http://localhost:8545 -s -100 --all`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.audit(cmd.Context(), a, cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	f.node.register(flags, 25)
	flags.Uint64Var(&f.sample, "sample", 25, "how many random `blocks` to audit, spread over the range")
	flags.BoolVar(&f.all, "all", false, "audit every block of the range")
	f.register(flags)
	return cmd
}

func (f *auditFlags) checkMode() error {
	if f.sample < 1 || f.sample > maxSample {
		return fmt.Errorf("--sample must be from 1 to %d", maxSample)
	}
	var withAll, withoutRepair error
	if f.all {
		withAll = refuseTyped(f.flags, "with --all", "sample")
	}
	if !f.repair {
		withoutRepair = refuseTyped(f.sourceGroup, "without --repair")
	}
	return cmp.Or(withAll, withoutRepair, f.check())
}

func (f *auditFlags) audit(ctx context.Context, a *app, out io.Writer) error {
	if err := f.checkMode(); err != nil {
		return err
	}
	node, err := f.node.open(a)
	if err != nil {
		return err
	}
	d, err := f.dataset.open(ctx, a)
	if err != nil {
		return err
	}
	defer d.close()
	if err := d.requireState(); err != nil {
		return err
	}
	chain, err := pools.ChainOf(d.Dataset, f.run.source.module.recipe.GetChain())
	if err != nil {
		return err
	}
	blocks, err := f.choose(ctx, d)
	if err != nil {
		return err
	}

	auditor := audit.Auditor{Rows: d.rows, Chain: chain, Node: node, Report: printFinding(out)}
	r, err := auditor.Audit(ctx, blocks)
	fmt.Fprintf(out, "Compared %s and %s in %s with the node: %s.\n",
		countOf(r.Slots, "slot"), countOf(r.Balances, "balance"), countOf(r.Blocks, "block"), countOf(r.Findings, "finding"))
	switch {
	case err != nil:
		return err
	case r.Findings > 0 && f.repair:
		err = f.repairAudited(ctx, a, d, auditor, r.Damaged, out)
	case r.Findings > 0:
		err = failOn(r.Findings)
	case r.Blocks == 0 && r.Unavailable == 0:
		err = errors.New("nothing was compared: those blocks have no raw slot or absolute balance, which only final, extended blocks give")
	}
	if r.Unavailable > 0 {
		err = errors.Join(err, fmt.Errorf("the node lacks the state for %s, within blocks %s, which is no mismatch: "+
			"use an archive node that is in sync, or leave them out with -s and -t", countOf(r.Unavailable, "value"), r.UnavailableIn))
	}
	return err
}

func (f *auditFlags) choose(ctx context.Context, d *openDataset) (span.Set, error) {
	asked, err := f.blocks(d)
	final := d.Final().Within(asked)
	if err != nil || f.all {
		return final, err
	}
	return audit.Sample(ctx, d.rows, final, f.sample)
}

// repairAudited first sees that the source has all the events of the blocks that it is to replace.
// It may contradict their values: the node has already.
func (f *auditFlags) repairAudited(ctx context.Context, a *app, d *openDataset, auditor audit.Auditor, damaged span.Set, out io.Writer) error {
	checker, err := f.checker(ctx, a, d, true, out)
	if err != nil {
		return err
	}
	compared, err := checker.Check(ctx, d.Ledger, damaged)
	if err != nil {
		return err
	}
	return f.mend(ctx, a, d, damaged, compared.Disputed, out, func(ctx context.Context, _ *ledger.Ledger, reloaded span.Set) (uint64, error) {
		again, err := auditor.Audit(ctx, reloaded)
		return again.Findings, err
	})
}
