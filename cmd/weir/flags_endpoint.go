package main

import (
	"context"
	"encoding/hex"
	"fmt"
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
	if p.chain != nil {
		if err := client.CheckChain(ctx, expectedChain(p.chain, f.module.chain)); err != nil {
			return nil, err
		}
	}
	asked, err := f.blocks.resolve(provided.InitialBlock, func(blocks uint64) (uint64, error) { return client.ResolveStart(ctx, -int64(blocks)) })
	if err != nil {
		return nil, err
	}
	if asked.Start < provided.InitialBlock {
		return nil, fmt.Errorf("-s %d is below block %d, where module %s begins: start there or later", asked.Start, provided.InitialBlock, p.Identity.GetName())
	}
	return &source{Source: client, program: p, asked: asked, available: span.Union(asked)}, nil
}

func expectedChain(chain *poolstate.Chain, typed string) stream.Chain {
	_, builtin := poolstate.BuiltinChain(typed)
	expected := stream.Chain{Name: chain.Name, Custom: !builtin}
	if known := chain.KnownBlock; known != nil {
		expected.Number, expected.Hash = known.Number, hex.EncodeToString(known.Hash[:])
	}
	return expected
}
