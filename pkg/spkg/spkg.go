// Package spkg reads and assembles Substreams packages (.spkg files).
//
// To stream a package, load it, configure it and pick its output:
//
//	p, err := spkg.Load(ctx, "erc20-transfers@v0.4.0")
//	err = p.Configure("base", []string{"map_events=0xa0b8"})
//	out, err := p.Output("") // out.Modules goes into the request
//	message, err := out.Descriptor()
//
// Fields that later Substreams versions add are kept, and reach the endpoint.
package spkg

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"google.golang.org/protobuf/proto"
)

// maxModules is well above the 100 modules that an endpoint takes in a request.
const maxModules = 500

// Package is a package whose modules are known to form a graph with no loose end.
type Package struct {
	pb    *pbsubstreams.Package
	index map[string]int // position in the module list, by name
}

// Parse decodes the bytes of an .spkg file.
func Parse(data []byte) (*Package, error) {
	pb := new(pbsubstreams.Package)
	if err := proto.Unmarshal(data, pb); err != nil {
		return nil, fmt.Errorf("not an .spkg file, or a damaged one: %w", err)
	}
	return New(pb)
}

// New checks pb and takes it over.
func New(pb *pbsubstreams.Package) (*Package, error) {
	p := &Package{pb: pb, index: map[string]int{}}
	switch n := len(p.modules()); {
	case n == 0:
		return nil, errors.New("it holds no module")
	case n > maxModules:
		return nil, fmt.Errorf("it holds %d modules, and the limit is %d", n, maxModules)
	}
	for i, m := range p.modules() {
		if _, taken := p.index[m.GetName()]; taken {
			return nil, fmt.Errorf("two modules are named %q", m.GetName())
		}
		p.index[m.GetName()] = i
	}
	for _, m := range p.modules() {
		if err := p.checkModule(m); err != nil {
			return nil, fmt.Errorf("module %q: %w", m.GetName(), err)
		}
	}
	return p, p.checkAcyclic()
}

// Proto returns the package's message, which the caller must not change.
func (p *Package) Proto() *pbsubstreams.Package { return p.pb }

// Marshal returns the bytes of an .spkg file, the same for equal packages.
func (p *Package) Marshal() ([]byte, error) {
	return proto.MarshalOptions{Deterministic: true}.Marshal(p.pb)
}

// Name returns the package's own name, as against those of its imports.
func (p *Package) Name() string { return p.meta().GetName() }

// Network returns the network that the package is configured for, if it names one.
func (p *Package) Network() string { return p.pb.GetNetwork() }

// Configure applies a network's params and initial blocks, and then params of
// the form module=value. An empty network is the package's own. Call it before
// asking for an output or a hash, also when there is nothing to override.
func (p *Package) Configure(network string, params []string) error {
	if err := p.applyNetwork(cmp.Or(network, p.Network())); err != nil {
		return err
	}
	for i, param := range params {
		module, value, ok := strings.Cut(param, "=")
		if !ok {
			return fmt.Errorf("param %d has no '=': write it as module=value", i+1)
		}
		if err := p.setParams(module, value); err != nil {
			return err
		}
	}
	return p.checkAcyclic()
}

func (p *Package) applyNetwork(network string) error {
	p.pb.Network = network
	networks := p.pb.GetNetworks()
	if len(networks) == 0 {
		return nil
	}
	overrides, ok := networks[network]
	if !ok {
		names := strings.Join(slices.Sorted(maps.Keys(networks)), ", ")
		return fmt.Errorf("the package has no network %q: give --network one of %s", network, names)
	}
	for module, value := range overrides.GetParams() {
		if err := p.setParams(module, value); err != nil {
			return fmt.Errorf("network %q: %w", network, err)
		}
	}
	// Like the substreams CLI, ignore an initial block that names no module.
	for module, block := range overrides.GetInitialBlocks() {
		if m := p.module(module); m != nil {
			m.InitialBlock = block
		}
	}
	return nil
}

func (p *Package) setParams(module, value string) error {
	if params := paramsOf(p.module(module)); params != nil {
		params.Value = value
		return nil
	}
	takers := p.names(func(m *pbsubstreams.Module) bool { return paramsOf(m) != nil })
	if len(takers) == 0 {
		return fmt.Errorf("params for %q: no module of this package takes params", module)
	}
	return fmt.Errorf("params for %q: the modules that take params are %s", module, strings.Join(takers, ", "))
}

// paramsOf returns nil for a nil module, and for one that takes no params.
func paramsOf(m *pbsubstreams.Module) *pbsubstreams.Module_Input_Params {
	return at(m.GetInputs(), 0).GetParams()
}

func (p *Package) meta() *pbsubstreams.PackageMetadata { return at(p.pb.GetPackageMeta(), 0) }

// at returns nil past the end of a list, which a message's getters take for an empty message.
func at[M any](list []*M, i uint64) *M {
	if i >= uint64(len(list)) {
		return nil
	}
	return list[i]
}

func (p *Package) modules() []*pbsubstreams.Module { return p.pb.GetModules().GetModules() }

func (p *Package) module(name string) *pbsubstreams.Module {
	if i, ok := p.index[name]; ok {
		return p.modules()[i]
	}
	return nil
}

func (p *Package) names(keep func(*pbsubstreams.Module) bool) []string {
	var names []string
	for _, m := range p.modules() {
		if keep(m) {
			names = append(names, m.GetName())
		}
	}
	return names
}
