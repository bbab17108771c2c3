package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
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
	flags.BoolVar(&f.dropExtra, "drop-extra-events", false, "with --repair, also replace blocks that have events which the source lacks")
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
	expected, typed := verify.Expected(d.Ledger), &f.run.source.blocks
	s, err := typed.resolve(expected.Start, func(blocks uint64) (uint64, error) {
		return max(expected.Stop-min(blocks, expected.Stop), expected.Start), nil
	})
	if s.IsOpen() {
		s.Stop = expected.Stop
	}
	return s, err
}

// openSource opens the dataset's package, at a module of it.
func (f *checkFlags) openSource(ctx context.Context, a *app, d *openDataset, module string) (*source, error) {
	flags := &f.run.source
	ref, err := flags.module.recall(d.Module)
	if _, poolState := verify.PoolModule(d.Dataset); poolState {
		_, err = flags.module.recallChain(d.Module)
	}
	if err != nil {
		return nil, err
	}
	whole := *flags
	whole.blocks = rangeFlags{}
	return whole.open(ctx, a, []string{cmp.Or(f.ref, ref), module})
}

// comparisonSource opens keys_out only if it is needed, since opening block files reads them all.
func (f *checkFlags) comparisonSource(ctx context.Context, a *app, d *openDataset) (*verify.Source, error) {
	opened := map[poolstate.Module]*source{}
	open := func(m poolstate.Module) (src *source, err error) {
		if opened[m] != nil {
			return opened[m], nil
		}
		if src, err = f.openSource(ctx, a, d, m.String()); err == nil {
			opened[m], err = src, f.recallPools(ctx, a, d, src)
		}
		return src, err
	}
	digest, err := open(poolstate.DigestOut)
	if err != nil {
		return nil, err
	}
	stream := func(ctx context.Context, m poolstate.Module, blocks span.Span, each func(uint64, []byte) error) error {
		src, err := open(m)
		if err != nil {
			return err
		}
		return src.Stream(ctx, extractor.Request{Start: blocks.Start, Stop: blocks.Stop, FinalOnly: true}, mapper{src.Module, each})
	}
	return &verify.Source{Available: digest.available, Stream: stream}, nil
}

func (f *checkFlags) recallPools(ctx context.Context, a *app, d *openDataset, src *source) error {
	if src.known == nil {
		return nil
	}
	return f.withNotes(ctx, a, d, func(book *notebook.Book) error { return src.known.Learn(ctx, book) })
}

// outdated is a verify.Checker's Outdated.
func (f *checkFlags) outdated(a *app, d *openDataset) func(context.Context) ([]verify.Finding, error) {
	return func(ctx context.Context) (findings []verify.Finding, err error) {
		err = f.withNotes(ctx, a, d, func(book *notebook.Book) error {
			outdated, err := pools.FindOutdated(ctx, book)
			for _, o := range outdated {
				findings = append(findings, verify.Finding{Blocks: o.Blocks, Problem: o.String()})
			}
			return err
		})
		return findings, err
	}
}

func (f *checkFlags) withNotes(ctx context.Context, a *app, d *openDataset, use func(*notebook.Book) error) error {
	conn, err := f.dataset.database.startLoader(ctx, a)
	if err != nil {
		return err
	}
	defer conn.Close()
	book, err := notebook.Read(ctx, loaderv1.NewLoaderServiceClient(conn), d.schema)
	if err != nil {
		return plainly(err)
	}
	return use(book)
}

// mapper is a Receiver that hands on a module's output.
type mapper struct {
	module extractor.Module
	each   func(block uint64, output []byte) error
}

func (m mapper) Block(b extractor.Block) error {
	mapped, err := m.module.Map(b)
	if err != nil {
		return fmt.Errorf("block %d: %w", b.Number, err)
	}
	return m.each(b.Number, mapped.Message)
}

func (mapper) Undo(extractor.Undo) error {
	return errors.New("the source undid a final block: use another")
}
