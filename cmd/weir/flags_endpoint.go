package main

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor/stream"
)

func (f *sourceFlags) openEndpoint(ctx context.Context, a *app, p *program) (*source, error) {
	if p.chain != nil && f.module.chain == "" {
		return nil, fmt.Errorf("pool-state with -e needs --chain, since another chain's addresses would give empty blocks that look complete: "+
			"name one of %v, or a file that describes yours", poolstate.ChainNames())
	}
	if p.chain != nil {
		if err := refuseTyped(f.streamGroup, "on pool-state, whose --chain says what the chain is", "endpoint-chain", "first-block"); err != nil {
			return nil, err
		}
		f.stream.FirstBlock = 0 // Nor does WEIR_FIRST_BLOCK count.
	}
	provided, err := p.provided()
	if err != nil {
		return nil, err
	}
	config, err := f.stream.config()
	if err != nil {
		return nil, err
	}
	config.Modules, config.OutputModule, config.Log, config.UserAgent = provided.Modules, provided.Name, a.log, userAgent()
	config.OnProgress = func(p stream.Progress) { a.provider.Store(&p) }
	config.OnRetry = func(error, time.Duration) { streamRetries.Add(ctx, 1) }
	streamRetries.Add(ctx, 0) // So that the first retry is a rise.
	client, err := stream.New(config)
	if err != nil {
		return nil, err
	}
	info, err := client.Info(ctx)
	if err != nil {
		return nil, err
	}
	if err := f.checkEndpoint(ctx, client, info, p); err != nil {
		return nil, err
	}
	// Block 0 means the endpoint's first, and the dataset must not claim those that it lacks.
	start := provided.InitialBlock
	if start == 0 && f.blocks.start.number == 0 && !f.blocks.fromHead() && info.First > max(config.FirstBlock, 1) {
		start = info.First
		a.log.WarnContext(ctx, "starting where the endpoint's history begins", "block", start)
	}
	asked, err := f.blocks.resolve(start, func(blocks uint64) (uint64, error) { return client.ResolveStart(ctx, -int64(blocks)) })
	if err != nil {
		return nil, err
	}
	if asked.Start < provided.InitialBlock {
		return nil, fmt.Errorf("-s %d is below block %d, where module %s begins: start there or later", asked.Start, provided.InitialBlock, p.Identity.GetName())
	}
	return &source{Source: client, program: p, asked: asked, available: span.Union(asked)}, nil
}

// checkEndpoint refuses another chain or too short a history, and notes in p what the endpoint serves.
func (f *sourceFlags) checkEndpoint(ctx context.Context, client *stream.Client, info stream.Info, p *program) (err error) {
	ifChainBegins := "say so with --first-block %d"
	if p.chain != nil {
		ifChainBegins = "give --chain a file with no start_block below %d"
		p.Identity.ServedChain, err = info.Names, client.CheckChain(ctx, info, expectedChain(p.chain, f.module.chain))
	} else {
		p.Identity.ServedChain, err = servedChain(info, f.module.network, f.stream.chain)
		f.stream.noteChain(p.Identity.Settings)
	}
	if err != nil {
		return err
	}
	err = client.CheckHistory(ctx, info)
	if short, ok := errors.AsType[*stream.ShortHistoryError](err); ok {
		return fmt.Errorf("%w: use an endpoint with the full history, or if the chain itself begins there, %s", err, fmt.Sprintf(ifChainBegins, short.First))
	}
	return err
}

// servedChain returns the names of the endpoint's chain, unless what the user typed contradicts them.
func servedChain(info stream.Info, network, endpointChain string) ([]string, error) {
	switch {
	case len(info.Names) == 0:
		return nil, nil
	case endpointChain != "" && !info.Serves(endpointChain):
		return nil, fmt.Errorf("%w: the endpoint serves %q, not %q: change --endpoint or --endpoint-chain", stream.ErrWrongChain, info.Names[0], endpointChain)
	case network == "" || info.Serves(network):
		return info.Names, nil
	case endpointChain != "":
		return append(slices.Clone(info.Names), stream.ChainName(network)), nil
	}
	return nil, fmt.Errorf("%w: the endpoint serves %q, not %q: change --endpoint or --network, or if these are two names for one chain, add --endpoint-chain %[2]s",
		stream.ErrWrongChain, info.Names[0], network)
}

func expectedChain(chain *poolstate.Chain, typed string) stream.Chain {
	_, builtin := poolstate.BuiltinChain(typed)
	expected := stream.Chain{Name: chain.Name, Custom: !builtin}
	if known := chain.KnownBlock; known != nil {
		expected.Number, expected.Hash = known.Number, hex.EncodeToString(known.Hash[:])
	}
	return expected
}
