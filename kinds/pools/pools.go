// Package pools is the kind of the built-in package, pool-state. Package poolstate
// computes a block's rows; this one has all that goes with them:
//
//   - its input, from a provider or from block files (pools.go);
//   - which pools a dataset knows, and which blocks one came too late for (known.go);
//   - the views and indexes that fold rows into state, for each database (views.go, sql/);
//   - what verify checks (checks.go, compare.go), and what `weir pool` reports (state.go).
package pools

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/kinds/pools/blockfiles"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
	"github.com/weir-data/weir/substreams"
)

// Package is the name of the built-in package.
const Package = "pool-state"

// Kind returns the kind, for a run that is given list.
func Kind(list List) kinds.Kind {
	return kinds.Kind{
		Builtin: Package, Load: list.load,
		Fills:  func(d ledger.Dataset) bool { _, ok := moduleOf(d); return ok },
		Extras: extras, ReadBack: readBackQuery, Checks: newChecks,
	}
}

// moduleOf returns the module of pool state that fills a dataset, if one does.
func moduleOf(d ledger.Dataset) (poolstate.Module, bool) {
	m, err := poolstate.ParseModule(d.Module.Name)
	return m, err == nil && d.Message == string(m.Descriptor().FullName())
}

// HasState reports whether a dataset has the changeset, and so the views.
func HasState(d ledger.Dataset) bool {
	m, ok := moduleOf(d)
	return ok && !m.ReadsDigest()
}

// program is one of pool state's modules, on one chain.
type program struct {
	kinds.Program
	chain  *poolstate.Chain
	module poolstate.Module
	list   List
	log    *slog.Logger
}

// load takes the built-in package, or one that `weir package build` made.
func (list List) load(_ context.Context, req kinds.Request, pkg *spkg.Package) (_ *kinds.Program, err error) {
	if pkg != nil && !substreams.IsPoolState(pkg) {
		return nil, nil
	}
	p, typed := &program{list: list, log: req.Log}, req.Recipe.GetChain()
	if p.module, err = poolstate.ParseModule(cmp.Or(req.Module, poolstate.DBOut.String())); err != nil {
		return nil, err
	}
	if p.chain, err = loadChain(cmp.Or(typed, "mainnet")); err != nil {
		return nil, err
	}
	if p.list.pools, err = readList(list.File); err != nil {
		return nil, err
	}
	expected := stream.Chain{Name: p.chain.Name}
	if _, builtin := poolstate.BuiltinChain(typed); !builtin {
		typed, expected.Custom = kinds.Absolute(typed), true
	}
	if known := p.chain.KnownBlock; known != nil {
		expected.Number, expected.Hash = known.Number, hex.EncodeToString(known.Hash[:])
	}
	p.Program = kinds.Program{
		Module: extractor.Module{
			Identity:   &loaderv1.Module{Name: p.module.String(), Hash: p.chain.ModuleHash(p.module), Chain: p.chain.Name, Recipe: &loaderv1.Recipe{Chain: typed}},
			Output:     p.module.Descriptor(),
			Map:        p.compute(func(uint64) poolstate.Pools { return nil }),
			EveryBlock: true,
		},
		Provided: func() (*spkg.Output, error) { return p.provided(pkg, typed != "") },
		CheckEndpoint: func(ctx context.Context, client *stream.Client, info stream.Info) ([]string, error) {
			return info.Names, client.CheckChain(ctx, info, expected)
		},
		IfChainBegins: "give --chain a file with no start_block below %d",
		Prepare:       p.prepareEndpoint,
		OpenFiles:     p.openFiles,
	}
	return &p.Program, nil
}

func (p *program) provided(pkg *spkg.Package, chainNamed bool) (_ *spkg.Output, err error) {
	if !chainNamed {
		return nil, fmt.Errorf("pool-state with -e needs --chain, since another chain's addresses would give empty blocks that look complete: "+
			"name one of %v, or a file that describes yours", poolstate.ChainNames())
	}
	listed := *p.chain
	listed.Pools = slices.Concat(p.chain.Pools, p.list.pools)
	if pkg == nil {
		if pkg, err = substreams.Build(&listed, substreams.Options{}); err != nil {
			return nil, err
		}
	}
	return substreams.Output(pkg, &listed, p.module)
}

// compute maps a block to pool state, given the pools known at it.
func (p *program) compute(known func(block uint64) poolstate.Pools) func(extractor.Block) (extractor.Mapped, error) {
	return func(b extractor.Block) (extractor.Mapped, error) {
		out, err := poolstate.Compute(p.chain, p.module, b.Payload, known(b.Number))
		return extractor.Mapped{Message: out.Message, Parent: hex.EncodeToString(out.ParentHash[:])}, err
	}
}

func (p *program) openFiles(ctx context.Context, paths []string, bounds span.Bounds) (*kinds.Source, error) {
	files, err := blockfiles.Open(ctx, paths, p.chain)
	if err != nil {
		return nil, err
	}
	held := files.Spans()
	asked, err := bounds.Resolve(held[0].Start, func(uint64) (uint64, error) {
		return 0, errors.New("-s cannot be relative to the head with --blocks: give a block number")
	})
	if err != nil {
		return nil, err
	}
	if len(held.Within(asked)) == 0 {
		return nil, fmt.Errorf("the files hold none of blocks %s: theirs are from %d to %d", asked, held[0].Start, held.Hull().Stop-1)
	}
	if lacking := span.Union(asked).Minus(held); !asked.IsOpen() && len(lacking) > 0 {
		p.log.WarnContext(ctx, "the files lack some of the blocks asked for", "blocks", lacking.Len(), "first", lacking[0].String())
	}
	k := &known{chain: p.chain, list: p.list, files: files, stop: held.Within(asked).Hull().Stop}
	src := &kinds.Source{Source: files, Module: p.Module, Asked: asked, Available: held, Prepare: k.prepare, Noted: true, Learn: k.learn}
	src.Map = p.compute(k.at)
	return src, nil
}
