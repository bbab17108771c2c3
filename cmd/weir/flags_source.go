package main

import (
	"cmp"
	"context"
	"errors"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/span"
)

// sourceFlags say where a module's blocks come from, and which.
type sourceFlags struct {
	module      moduleFlags
	blocks      span.Bounds
	stream      streamFlags
	streamGroup *pflag.FlagSet
	registry    string
	files       []string
	workers     int
}

func (f *sourceFlags) register(flags *pflag.FlagSet) {
	f.module.register(flags)
	f.streamGroup = flagGroup(flags, func(group *pflag.FlagSet) { f.stream.register(group, f.module.recipe) })
	flags.StringVar(&f.registry, "networks-registry", "", "without -e, the `file` or URL of a networks registry in which to find the endpoint (default: The Graph's)")
	flags.StringArrayVar(&f.files, "blocks", nil, "for pool-state, read Firehose blocks from this file or folder (`path`) in place of an endpoint; repeatable")
	flags.VarP(&f.blocks.Start, "start-block", "s", "first block; -N is N behind the head (default: the module's initial block, or the files' first)")
	flags.VarP(&f.blocks.Stop, "stop-block", "t", "stop before this block; +N is N after the start (default: follow the head)")
	flags.BoolVar(&f.module.list.Replace, "replace-pools", false, "for pool-state, forget the pools of the dataset's earlier lists that --pools does not have")
	flags.BoolVar(&f.module.list.NewOnly, "new-pools-only", false, "with --blocks, do without the pools that were created in blocks which Weir has not seen")
	flags.IntVar(&f.workers, "decode-workers", 0, "blocks encoded at once; 0 is one for each core but one, up to 8")
}

func (f *sourceFlags) decodeWorkers() int {
	if f.workers > 0 {
		return f.workers
	}
	return min(max(runtime.GOMAXPROCS(0)-1, 1), 8)
}

func (f *sourceFlags) open(ctx context.Context, a *app, args []string) (*kinds.Source, error) {
	if f.workers < 0 || f.workers > 256 {
		return nil, errors.New("--decode-workers must be from 0 to 256")
	}
	p, err := f.module.load(ctx, a, args)
	if err != nil {
		return nil, err
	}
	// A typed -e wins over WEIR_BLOCKS, and a typed --blocks over WEIR_ENDPOINT.
	fromFiles := f.module.flags.Changed("blocks") || len(f.files) > 0 && f.stream.Endpoint == ""
	switch {
	case fromFiles && p.OpenFiles == nil:
		return nil, errors.New("--blocks feeds pool-state alone: other packages run at a provider, named with -e")
	case fromFiles:
		if err := errors.Join(refuseTyped(f.streamGroup, "with --blocks"), refuseTyped(f.module.flags, "with --blocks", "final-blocks-only")); err != nil {
			return nil, err
		}
		return p.OpenFiles(ctx, f.files, f.blocks)
	case f.stream.Endpoint == "" && f.streamGroup.Changed("endpoint"):
		return nil, errors.New("-e is empty: name an endpoint, or leave it out to use the network's")
	case f.stream.Endpoint == "":
		if f.stream.Endpoint, err = endpointOf(ctx, a, cmp.Or(p.Network, f.module.recipe.GetChain()), f.registry); err != nil {
			return nil, err
		}
	}
	config, err := f.stream.config(ctx, a)
	if err = cmp.Or(err, refuseTyped(f.module.flags, "with an endpoint, which knows every pool", "new-pools-only")); err != nil {
		return nil, err
	}
	return p.OpenEndpoint(ctx, config, f.blocks)
}
