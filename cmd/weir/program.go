package main

import (
	"cmp"
	"encoding/hex"
	"slices"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/substreams"
)

// program is a module, with what a source needs to run it.
type program struct {
	extractor.Module
	// provided returns what an endpoint runs.
	provided func() (*spkg.Output, error)

	// These are for pool state alone.
	chain      *poolstate.Chain
	poolModule poolstate.Module
	list       []poolstate.Pool
}

// poolState takes the built-in package, unless pkg is one that `weir package build` made.
func (f *moduleFlags) poolState(pkg *spkg.Package, name string) (*program, error) {
	if err := refuseTyped(f.flags, "on pool-state, which takes --chain", "network", "params", "proto-file-override"); err != nil {
		return nil, err
	}
	module, err := poolstate.ParseModule(cmp.Or(name, poolstate.DBOut.String()))
	if err != nil {
		return nil, err
	}
	chain, err := loadChain(cmp.Or(f.chain, "mainnet"), "")
	if err != nil {
		return nil, err
	}
	p := &program{chain: chain, poolModule: module}
	if f.pools != "" {
		if p.list, err = readPools(f.pools); err != nil {
			return nil, err
		}
	}
	p.Module = extractor.Module{
		Identity:   &loaderv1.Module{Name: module.String(), Hash: chain.ModuleHash(module), Chain: chain.Name},
		Output:     module.Descriptor(),
		Map:        p.compute(func(uint64) poolstate.Pools { return nil }),
		EveryBlock: true,
	}
	p.provided = func() (*spkg.Output, error) {
		listed := *chain
		listed.Pools = slices.Concat(chain.Pools, p.list)
		if pkg == nil {
			if pkg, err = substreams.Build(&listed, substreams.Options{}); err != nil {
				return nil, err
			}
		}
		return substreams.Output(pkg, &listed, module)
	}
	return p, nil
}

// compute maps a block to pool state, given the pools known at it.
func (p *program) compute(known func(block uint64) poolstate.Pools) func(extractor.Block) (extractor.Mapped, error) {
	return func(b extractor.Block) (extractor.Mapped, error) {
		out, err := poolstate.Compute(p.chain, p.poolModule, b.Payload, known(b.Number))
		return extractor.Mapped{Message: out.Message, Parent: hex.EncodeToString(out.ParentHash[:])}, err
	}
}
