// Package substreams holds the packages that run at a Substreams provider.
//
// The parent, pools, keeps the pools of each version of Uniswap in stores. Its child,
// pool-state, imports it unchanged and cuts each block down to what package poolstate
// reads. The Rust beside this file is built by `make packages`; what that writes is
// committed and embedded, and [Build] makes of it the package for any chain.
package substreams

import (
	"bytes"
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	pb "github.com/streamingfast/substreams/pb/sf/substreams/v1"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/spkg"
)

const (
	childVersion = "v0.2.0"
	stateModule  = "map_state_input"
	digestModule = "map_digest_input"
)

//go:embed pool-state.wasm
var childWasm []byte

var inputMessage = (*poolstatev1.Block)(nil).ProtoReflect().Descriptor()

// Options say which parent a package imports. The zero value is the released one.
type Options struct {
	// Parent is imported with the params and initial blocks that it has for the chain.
	Parent *spkg.Package
	// Source is where Parent came from, for the module docs.
	Source string
	// Alias prefixes the imported modules' names, and decides no hash.
	Alias string
}

// Build returns the pool-state package for a chain. It fails unless the parent
// serves that chain as it is, and keeps its hashes and field numbers.
func Build(chain *poolstate.Chain, o Options) (*spkg.Package, error) {
	var err error
	if o.Parent == nil {
		o.Source = "built into Weir"
		if o.Parent, err = Parent(chain); err != nil {
			return nil, err
		}
	} else if err := adopt(o.Parent, chain); err != nil {
		return nil, fmt.Errorf("parent %s: %w", o.Source, err)
	}
	alias := cmp.Or(o.Alias, parentName)
	manager := "none"
	if address := chain.PoolManager.Address; address != (poolstate.Address{}) {
		manager = address.String()
	}
	origin := fmt.Sprintf("\nParent: %s %s, %s\nPoolManager: %s", o.Parent.Name(), o.Parent.Info().Version, o.Source, manager)

	child := newPackage("pool_state", childVersion, "Each block, cut down to what Weir's pool state reads.", childWasm)
	var stores []string
	for _, s := range storesOf(chain) {
		stores = append(stores, alias+":"+s.name)
	}
	addModule(child, "The input of db_out and events_out."+origin, mapModule(stateModule, chain), paramsOf(chain), stores...)
	addModule(child, "The input of digest_out and keys_out."+origin, mapModule(digestModule, chain), paramsOf(chain), stores[:len(stores)-v4Stores]...)
	if err := spkg.Import(child, alias, o.Parent); err != nil {
		return nil, err
	}
	p, err := configured(child, chain.Name)
	if err != nil {
		return nil, err
	}
	if _, err := p.CheckParent(o.Parent); err != nil {
		return nil, fmt.Errorf("parent %s: %w", o.Source, err)
	}
	return p, nil
}

// IsPoolState reports whether p is a package that Build made.
func IsPoolState(p *spkg.Package) bool {
	out, err := p.Output(stateModule)
	return err == nil && out.Type == inputMessage.FullName()
}

// Output returns the module of p that emits m's input. It refuses a package built
// for another chain, whose empty blocks would look complete, or with other code,
// which may leave out what this version's rules read.
func Output(p *spkg.Package, chain *poolstate.Chain, m poolstate.Module) (*spkg.Output, error) {
	name := stateModule
	if m.ReadsDigest() {
		name = digestModule
	}
	out, err := p.Output(name)
	if err != nil {
		return nil, err
	}
	info := p.Info()
	module, _ := info.Module(name)
	alias := slices.IndexFunc(module.Inputs, func(input string) bool { return strings.HasSuffix(input, storeName(poolstate.V2)) })
	switch {
	case alias < 0 || !slices.ContainsFunc(out.Modules.GetBinaries(), func(b *pb.Binary) bool { return bytes.Equal(b.GetContent(), childWasm) }):
		err = errors.New("another version of Weir built it")
	case p.Network() != chain.Name:
		err = fmt.Errorf("it is for %q", p.Network())
	case module.Params != paramsOf(chain):
		err = fmt.Errorf("it has params %q, and the chain needs %q", module.Params, paramsOf(chain))
	default:
		err = checkStores(info, strings.TrimSuffix(module.Inputs[alias], storeName(poolstate.V2)), chain)
	}
	if err != nil {
		return nil, fmt.Errorf("the package cannot serve chain %q: %w; make one with `weir package build`", chain.Name, err)
	}
	return out, nil
}

// contract is the factory or PoolManager of one version.
type contract struct {
	poolstate.Contract
	protocol poolstate.Protocol
	param    string
}

func (c contract) deployed() bool { return c.Address != poolstate.Address{} }

func contractsOf(chain *poolstate.Chain) []contract {
	return []contract{
		{chain.V2Factory, poolstate.V2, "v2_factory"},
		{chain.V3Factory, poolstate.V3, "v3_factory"},
		{chain.PoolManager, poolstate.V4, "pool_manager"},
	}
}

func firstBlock(chain *poolstate.Chain) uint64 {
	var starts []uint64
	for _, c := range contractsOf(chain) {
		if c.deployed() {
			starts = append(starts, c.StartBlock)
		}
	}
	if len(starts) == 0 {
		return 0
	}
	return slices.Min(starts)
}

func paramsOf(chain *poolstate.Chain) string {
	var params []string
	for _, c := range contractsOf(chain) {
		if c.deployed() {
			params = append(params, c.param+"="+c.Address.String())
		}
	}
	return strings.Join(params, "&")
}

func newPackage(name, version, description string, wasm []byte) *pb.Package {
	return &pb.Package{
		Version:     1,
		PackageMeta: []*pb.PackageMetadata{{Name: name, Version: version, Description: description}},
		ProtoFiles:  schema.Files(inputMessage).GetFile(),
		Modules:     &pb.Modules{Binaries: []*pb.Binary{{Type: "wasm/rust-v1", Content: wasm}}},
	}
}

func mapModule(name string, chain *poolstate.Chain) *pb.Module {
	output := "proto:" + string(inputMessage.FullName())
	return &pb.Module{
		Name:         name,
		InitialBlock: firstBlock(chain),
		Kind:         &pb.Module_KindMap_{KindMap: &pb.Module_KindMap{OutputType: output}},
		Output:       &pb.Module_Output{Type: output},
	}
}

// addModule adds m with the inputs that its Rust function takes: params, the block, then stores.
func addModule(p *pb.Package, doc string, m *pb.Module, params string, stores ...string) {
	m.BinaryEntrypoint = cmp.Or(m.GetBinaryEntrypoint(), m.GetName())
	m.Inputs = []*pb.Module_Input{
		{Input: &pb.Module_Input_Params_{Params: &pb.Module_Input_Params{Value: params}}},
		{Input: &pb.Module_Input_Source_{Source: &pb.Module_Input_Source{Type: "sf.ethereum.type.v2.Block"}}},
	}
	for _, name := range stores {
		store := &pb.Module_Input_Store{ModuleName: name, Mode: pb.Module_Input_Store_GET}
		m.Inputs = append(m.Inputs, &pb.Module_Input{Input: &pb.Module_Input_Store_{Store: store}})
	}
	p.Modules.Modules = append(p.Modules.Modules, m)
	p.ModuleMeta = append(p.ModuleMeta, &pb.ModuleMetadata{Doc: doc})
}
