package substreams

import (
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	pb "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/spkg"
)

const (
	parentName = "pools"
	// parentVersion must rise with any change to a hash of the parent. See Release.
	parentVersion = "v0.2.0"

	// MaxListedPools bounds a chain's pool list, which the provider hands to the stores with every block.
	MaxListedPools = 20_000

	changedHashes = "so module hashes change and providers compute every store again: undo the change, or give the parent a new version"
)

//go:embed pools.spkg
var releasedParent []byte

var poolMessage = (*poolstatev1.Pool)(nil).ProtoReflect().Descriptor()

func networkOf(chain *poolstate.Chain) *pb.NetworkParams {
	network := &pb.NetworkParams{InitialBlocks: map[string]uint64{}, Params: map[string]string{}}
	for _, s := range storesOf(chain) {
		network.InitialBlocks[s.name], network.Params[s.name] = s.start, s.allParams()
	}
	return network
}

// Parent returns the released parent with the chain's addresses, start blocks and listed pools.
func Parent(chain *poolstate.Chain) (*spkg.Package, error) {
	if len(chain.Pools) > MaxListedPools {
		return nil, fmt.Errorf("%d pools are listed, and an endpoint takes at most %d: it finds pools by their creation logs, so list only those that have none",
			len(chain.Pools), MaxListedPools)
	}
	parent := released()
	parent.Networks = map[string]*pb.NetworkParams{chain.Name: networkOf(chain)}
	return configured(parent, chain.Name)
}

// Release packs the parent's wasm for the built-in chains. It fails if that
// changes a hash of the released parent while the version stays the same.
func Release(wasm []byte) (*spkg.Package, error) {
	parent := newPackage(parentName, parentVersion, "The pools that Uniswap v2, v3 and v4 have created.", wasm)
	for _, s := range storesOf(new(poolstate.Chain)) {
		addModule(parent, s.doc(), &pb.Module{Name: s.name, BinaryEntrypoint: storeName(s.protocol), Kind: &pb.Module_KindStore_{KindStore: &pb.Module_KindStore{
			UpdatePolicy: pb.Module_KindStore_UPDATE_POLICY_SET_IF_NOT_EXISTS,
			ValueType:    "proto:" + string(poolMessage.FullName()),
		}}}, "")
	}
	parent.Networks = map[string]*pb.NetworkParams{}
	for _, name := range poolstate.ChainNames() {
		chain, _ := poolstate.BuiltinChain(name)
		parent.Networks[name] = networkOf(chain)
	}
	fresh, err := configured(parent, "mainnet")
	if err != nil {
		return nil, err
	}
	if err := checkRelease(fresh); err != nil {
		return nil, err
	}
	old := released()
	for name, network := range old.GetNetworks() {
		if versionOf(old) == parentVersion && !proto.Equal(network, parent.GetNetworks()[name]) {
			return nil, fmt.Errorf("the addresses, start blocks or pools of %s are not those of the released parent, %s", name, changedHashes)
		}
	}
	return fresh, nil
}

// checkRelease fails for a parent with the released one's name and version, and other code.
func checkRelease(parent *spkg.Package) error {
	old := released()
	sameCode := func(a, b *pb.Binary) bool { return proto.Equal(a, b) }
	if parent.Name() == parentName && versionOf(parent.Proto()) == versionOf(old) &&
		!slices.EqualFunc(parent.Proto().GetModules().GetBinaries(), old.GetModules().GetBinaries(), sameCode) {
		return fmt.Errorf("the wasm is not that of the released %s %s, %s", parentName, versionOf(old), changedHashes)
	}
	return nil
}

func released() *pb.Package {
	parent := new(pb.Package)
	if err := proto.Unmarshal(releasedParent, parent); err != nil {
		panic("the embedded pools.spkg is damaged: " + err.Error())
	}
	return parent
}

// versionOf takes a package that has a name, and so metadata.
func versionOf(p *pb.Package) string { return p.GetPackageMeta()[0].GetVersion() }

func configured(message *pb.Package, network string) (*spkg.Package, error) {
	p, err := spkg.New(message)
	if err != nil {
		return nil, err
	}
	return p, p.Configure(network, nil)
}

// adopt configures a parent that the user named, and checks that it serves the chain as it is.
func adopt(parent *spkg.Package, chain *poolstate.Chain) error {
	if own := parent.Network(); len(parent.Proto().GetNetworks()) == 0 && own != "" && own != chain.Name {
		return fmt.Errorf("it is for network %q, and the chain is %q", own, chain.Name)
	}
	networks := parent.Proto().GetNetworks()
	if _, ok := networks[chain.Name]; !ok && len(networks) > 0 {
		return fmt.Errorf("it is for %s, and the chain is %q", strings.Join(slices.Sorted(maps.Keys(networks)), ", "), chain.Name)
	}
	if err := parent.Configure(chain.Name, nil); err != nil {
		return err
	}
	return errors.Join(checkRelease(parent), checkStores(parent.Info(), "", chain))
}

// checkStores checks the parent's stores, whose names begin with prefix, against the chain.
func checkStores(info spkg.Info, prefix string, chain *poolstate.Chain) error {
	var faults []error
	for _, s := range storesOf(chain) {
		m, ok := info.Module(prefix + s.name)
		params, _, _ := strings.Cut(m.Params, "&pools=")
		// Another implementation's params cannot be judged.
		familiar := strings.HasPrefix(params, "start=")
		switch {
		case !ok || m.Kind != "store" || m.Type != poolMessage.FullName():
			faults = append(faults, fmt.Errorf("it has no store %s of %s", s.name, poolMessage.FullName()))
		case familiar && params != s.params:
			faults = append(faults, fmt.Errorf("%s has params %q, and the chain needs %q", s.name, params, s.params))
		case m.InitialBlock > s.start:
			faults = append(faults, fmt.Errorf("%s starts at block %d, and would miss the pools created from block %d", s.name, m.InitialBlock, s.start))
		case len(s.listed) > 0 && m.Params != s.allParams():
			faults = append(faults, fmt.Errorf("%s was not built with these listed pools, and adding them would change its hash", s.name))
		}
	}
	return errors.Join(faults...)
}
