package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/mend"
	"github.com/weir-data/weir/services/verify"
)

// checkFlags are what verify and audit share: a dataset, some of its blocks, and a source to repair them from.
type checkFlags struct {
	flags   *pflag.FlagSet
	dataset readerFlags
	// run keeps its defaults but for the source and the spool's folder.
	run         runFlags
	sourceGroup *pflag.FlagSet
	ref         string

	repair, dropExtra bool
}

func (f *checkFlags) register(flags *pflag.FlagSet) {
	f.flags = flags
	f.dataset.register(flags)
	all := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.run.register(all)
	borrow := func(into *pflag.FlagSet, name, usage string) {
		flag := all.Lookup(name)
		flag.Usage = usage
		into.AddFlag(flag)
	}
	borrow(flags, "start-block", "first block (default: the lowest that the dataset should hold)")
	borrow(flags, "stop-block", "stop before this block; +N is N after the start (default: after the highest that it should hold)")
	flags.BoolVar(&f.repair, "repair", false, "load the damaged blocks again, from the source")
	flags.BoolVar(&f.dropExtra, "drop-extra-events", false, "with --repair, also replace blocks in which the source lacks or contradicts what Weir wrote")
	borrow(flags, "spool-dir", "with --repair, the `folder` for segments on their way; a repair has a sub-folder of its own")
	borrow(flags, "chain", "for pool-state, the chain's `name` or file (default: the dataset's)")
	f.sourceGroup = flagGroup(flags, func(group *pflag.FlagSet) {
		group.AddFlagSet(f.run.source.streamGroup)
		group.AddFlag(all.Lookup("blocks"))
		group.StringVar(&f.ref, "package", "", "the `package` that filled the dataset, if it has moved or its URL has a key")
		group.AddFlag(all.Lookup("pools"))
		group.AddFlag(all.Lookup("new-pools-only"))
		for _, name := range []string{"network", "params", "proto-file-override"} {
			borrow(group, name, all.Lookup(name).Usage+" (default: the dataset's)")
		}
		for _, name := range exceptionFlags {
			borrow(group, name, all.Lookup(name).Usage+", and added to the dataset's")
		}
	})
}

func (f *checkFlags) hasSource() bool {
	return f.run.source.stream.Endpoint != "" || len(f.run.source.files) > 0
}

func (f *checkFlags) check() error {
	switch {
	case f.repair && !f.hasSource():
		return errors.New("--repair needs a source: -e ENDPOINT, or for pool-state --blocks PATH")
	case f.repair:
		return nil
	case !f.hasSource():
		if err := refuseTyped(f.sourceGroup, "without a source"); err != nil {
			return err
		}
	}
	return refuseTyped(f.flags, "without --repair", "spool-dir", "drop-extra-events")
}

// blocks returns -s and -t, within which the default is all that the dataset should hold.
func (f *checkFlags) blocks(d *openDataset) (span.Span, error) {
	expected, typed := d.Expected(), f.run.source.blocks
	s, err := typed.Resolve(expected.Start, func(blocks uint64) (uint64, error) {
		return max(expected.Stop-min(blocks, expected.Stop), expected.Start), nil
	})
	if s.IsOpen() {
		s.Stop = expected.Stop
	}
	return s, err
}

// openSource opens the dataset's package, at a module of it. What the user has not typed is as it was when the dataset was filled.
func (f *checkFlags) openSource(ctx context.Context, a *app, d *openDataset, module string) (*kinds.Source, error) {
	whole := f.run.source
	whole.module.recipe.BytesEncoding = ""
	whole.blocks, whole.module.recipe = span.Bounds{}, ledger.Complete(whole.module.recipe, d.Module.Recipe)
	if pools.Kind(pools.List{}).Fills(d.Dataset) {
		if _, err := pools.ChainOf(d.Dataset, whole.module.recipe.GetChain()); err != nil {
			return nil, err
		}
		whole.module.recipe.Chain = cmp.Or(whole.module.recipe.GetChain(), d.Module.Chain)
	}
	return whole.open(ctx, a, []string{cmp.Or(f.ref, d.Module.Recipe.GetPackageFile(), d.Module.Package), module})
}

// checker has the checks of the dataset's kind, and if it is to compare, the source.
func (f *checkFlags) checker(ctx context.Context, a *app, d *openDataset, compare bool, out io.Writer) (verify.Checker, error) {
	in := kinds.Inspection{Dataset: d.Dataset, Notes: d.readNotes}
	in.Open = func(ctx context.Context, module string) (*kinds.Source, error) {
		src, err := f.openSource(ctx, a, d, module)
		if err != nil || src.Learn == nil {
			return src, err
		}
		book, err := d.readNotes(ctx)
		if err != nil {
			return nil, err
		}
		return src, src.Learn(ctx, book)
	}
	checker := verify.Checker{Database: d.loader.database, Schema: d.schema, Rows: d.rows, Report: printFinding(out)}
	if checks := allKinds(pools.List{}).Of(d.Dataset).Checks; checks != nil {
		checker.Checks = checks(in)
	}
	if !compare {
		return checker, nil
	}
	src, err := in.Open(ctx, d.Module.Name)
	if err != nil {
		return checker, err
	}
	inspection := extractor.Inspection{Source: src.Source, Module: src.Module, Workers: f.run.source.decodeWorkers()}
	checker.Source = &verify.Source{Inspection: inspection, Available: src.Available}
	return checker, nil
}

// mend is --repair.
func (f *checkFlags) mend(ctx context.Context, a *app, d *openDataset, damaged, disputed span.Set, out io.Writer,
	recheck func(context.Context, *ledger.Ledger, span.Set) (uint64, error),
) error {
	src, err := f.openSource(ctx, a, d, d.Module.Name)
	if err != nil {
		return err
	}
	f.run.dataset.schema = d.schema
	config, err := f.run.config(a, src, d.loader)
	if err != nil {
		return err
	}
	outcome, err := mend.Repair{
		Config: config, Available: src.Available, ReadLedger: d.readLedger, Recheck: recheck, Report: printFinding(out), DropExtra: f.dropExtra, Run: a.runner,
	}.Mend(ctx, damaged, disputed)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "Reloaded and checked %s: %s.\n", countOf(outcome.Reloaded.Len(), "block"), countOf(outcome.Findings, "finding"))
	return outcome.Err()
}
