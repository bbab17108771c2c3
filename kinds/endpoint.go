package kinds

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor/stream"
)

// OpenEndpoint runs the program at an endpoint, unless that serves another chain or too short a history.
func (p *Program) OpenEndpoint(ctx context.Context, config stream.Config, bounds span.Bounds) (*Source, error) {
	provided, err := p.Provided()
	if err != nil {
		return nil, err
	}
	config.Modules, config.OutputModule, config.FirstBlock, config.Log = provided.Modules, provided.Name, p.Identity.GetRecipe().GetFirstBlock(), p.log
	client, err := stream.New(config)
	if err != nil {
		return nil, err
	}
	info, err := client.Info(ctx)
	if err != nil {
		return nil, err
	}
	if p.Identity.ServedChain, err = p.CheckEndpoint(ctx, client, info); err != nil {
		return nil, err
	}
	err = client.CheckHistory(ctx, info)
	if short, ok := errors.AsType[*stream.ShortHistoryError](err); ok {
		err = fmt.Errorf("%w: use an endpoint with the full history, or if the chain itself begins there, %s", err, fmt.Sprintf(p.IfChainBegins, short.First))
	}
	if err != nil {
		return nil, err
	}

	// Block 0 means the endpoint's first, and the dataset must not claim those that it lacks.
	start := provided.InitialBlock
	if start == 0 && bounds.Start.Number == 0 && !bounds.FromHead() && info.First > max(config.FirstBlock, 1) {
		start = info.First
		p.log.WarnContext(ctx, "starting where the endpoint's history begins", "block", start)
	}
	asked, err := bounds.Resolve(start, func(blocks uint64) (uint64, error) { return client.ResolveStart(ctx, -int64(blocks)) })
	if err != nil {
		return nil, err
	}
	if asked.Start < provided.InitialBlock {
		return nil, fmt.Errorf("-s %d is below block %d, where module %s begins: start there or later", asked.Start, provided.InitialBlock, p.Identity.GetName())
	}
	return &Source{Source: client, Module: p.Module, Asked: asked, Available: span.Union(asked), Prepare: p.Prepare}, nil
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
