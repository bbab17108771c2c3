package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/blockfiles"
)

// sourceFlags say where a module's blocks come from, and which.
type sourceFlags struct {
	module      moduleFlags
	blocks      rangeFlags
	stream      streamFlags
	streamGroup *pflag.FlagSet
	files       []string
	list        pools.List
	workers     int
}

func (f *sourceFlags) register(flags *pflag.FlagSet) {
	f.streamGroup = flagGroup(flags, f.stream.register)
	flags.StringArrayVar(&f.files, "blocks", nil, "for pool-state, read Firehose blocks from this file or folder (`path`) in place of an endpoint; repeatable")
	f.blocks.register(flags)
	f.module.register(flags)
	flags.BoolVar(&f.list.Replace, "replace-pools", false, "for pool-state, forget the pools of the dataset's earlier lists that --pools does not have")
	flags.BoolVar(&f.list.NewOnly, "new-pools-only", false, "with --blocks, do without the pools that were created in blocks which Weir has not seen")
	flags.IntVar(&f.workers, "decode-workers", 0, "blocks encoded at once; 0 is one for each core but one, up to 8")
}

func (f *sourceFlags) decodeWorkers() int {
	if f.workers > 0 {
		return f.workers
	}
	return min(max(runtime.GOMAXPROCS(0)-1, 1), 8)
}

// source is an opened source, with the module that it feeds.
type source struct {
	extractor.Source
	*program
	// asked is -s and -t, and available the blocks that the source can give.
	asked     span.Span
	available span.Set
	// prepare is set for pool state, and known for that from files.
	prepare func(context.Context, *notebook.Book) (span.Set, error)
	known   *pools.Known
}

func (f *sourceFlags) open(ctx context.Context, a *app, args []string) (*source, error) {
	if f.workers < 0 || f.workers > 256 {
		return nil, errors.New("--decode-workers must be from 0 to 256")
	}
	p, err := f.module.load(ctx, a, args)
	if err != nil {
		return nil, err
	}
	f.list.Pools = p.list
	// A typed -e wins over WEIR_BLOCKS, and a typed --blocks over WEIR_ENDPOINT.
	filesTyped := f.module.flags.Changed("blocks")
	switch {
	case filesTyped || len(f.files) > 0 && f.stream.Endpoint == "":
		return f.openFiles(ctx, a, p)
	case f.stream.Endpoint != "":
		src, err := f.openEndpoint(ctx, a, p)
		if err != nil {
			return nil, err
		}
		if p.chain == nil {
			return src, refuseTyped(f.module.flags, "on a package other than pool-state", "replace-pools", "new-pools-only")
		}
		src.prepare = func(ctx context.Context, book *notebook.Book) (span.Set, error) {
			return pools.PrepareEndpoint(ctx, book, p.chain, f.list)
		}
		return src, refuseTyped(f.module.flags, "with an endpoint, which knows every pool", "new-pools-only")
	}
	return nil, errors.New("name a source: -e ENDPOINT, or for pool-state --blocks PATH")
}

func (f *sourceFlags) openFiles(ctx context.Context, a *app, p *program) (*source, error) {
	if p.chain == nil {
		return nil, errors.New("--blocks feeds pool-state alone: other packages run at a provider, named with -e")
	}
	if err := errors.Join(refuseTyped(f.streamGroup, "with --blocks"), refuseTyped(f.module.flags, "with --blocks", "final-blocks-only")); err != nil {
		return nil, err
	}
	files, err := blockfiles.Open(ctx, f.files, p.chain)
	if err != nil {
		return nil, err
	}
	held := files.Spans()
	asked, err := f.blocks.resolve(held[0].Start, func(uint64) (uint64, error) {
		return 0, errors.New("-s cannot be relative to the head with --blocks: give a block number")
	})
	if err != nil {
		return nil, err
	}
	if len(held.Within(asked)) == 0 {
		return nil, fmt.Errorf("the files hold none of blocks %s: theirs are from %d to %d", asked, held[0].Start, held[len(held)-1].Stop-1)
	}
	if lacking := span.Union(asked).Minus(held); f.blocks.stop.set && !asked.IsOpen() && len(lacking) > 0 {
		a.log.WarnContext(ctx, "the files lack some of the blocks asked for", "blocks", lacking.Len(), "first", lacking[0].String())
	}
	known := &pools.Known{Chain: p.chain, List: f.list, ReadList: readPools, Files: held, Created: files.Created, Stop: held.Within(asked).Hull().Stop}
	p.Map = p.compute(known.At)
	return &source{Source: files, program: p, asked: asked, available: held, prepare: known.Prepare, known: known}, nil
}
