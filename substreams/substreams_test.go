package substreams_test

import (
	"slices"
	"strings"
	"testing"

	pb "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/substreams"
)

func builtin(name string, pools ...poolstate.Pool) *poolstate.Chain {
	chain, _ := poolstate.BuiltinChain(name)
	chain.Pools = append(chain.Pools, pools...)
	return chain
}

func pool(protocol poolstate.Protocol, id byte) poolstate.Pool {
	return poolstate.Pool{Protocol: protocol, ID: poolstate.Address{id}.PoolID(), Token1: poolstate.Address{1}}
}

// released loads the committed parent, after edit has changed it.
func released(t *testing.T, edit func(*pb.Package)) *spkg.Package {
	t.Helper()
	p, err := spkg.Load(t.Context(), "pools.spkg")
	require.NoError(t, err)
	if edit != nil {
		edit(p.Proto())
	}
	return p
}

func flipOneByte(p *pb.Package) { p.Modules.Binaries[0].Content[1000] ^= 1 }

func TestEveryChainImportsTheReleasedParentUnchanged(t *testing.T) {
	for _, name := range poolstate.ChainNames() {
		p, err := substreams.Build(builtin(name), substreams.Options{})
		require.NoError(t, err)
		parent := released(t, nil)
		require.NoError(t, parent.Configure(name, nil))
		compared, err := p.CheckParent(parent)
		require.NoError(t, err, "%s: run make packages", name)
		assert.Len(t, compared, 6)
		assert.True(t, substreams.IsPoolState(p))
		assert.False(t, substreams.IsPoolState(parent))
	}
}

// A provider's cache is kept under these hashes.
func TestCachedStoresKeepTheirHashes(t *testing.T) {
	for chain, want := range map[string]map[string]string{
		"base":     {"map_state_input": "abb15b4272c5d0bd1c4f090b123e4e9c86dfd959"},
		"optimism": {"pools:store_pools_v2": "8d6736494847671028040ae262b3fee13fd8439a", "pools:store_pools_v4_3": "e7ae77dcd4901ee02805e08e3243018334f47563"},
	} {
		p, err := substreams.Build(builtin(chain), substreams.Options{})
		require.NoError(t, err)
		assert.Subset(t, p.Hashes(), want)
	}
}

// A provider counts the bytes of keys and values, and by default allows a store 1 GiB.
func TestTheStoresHaveRoomForTwentyMillionV4Pools(t *testing.T) {
	id, address := make([]byte, 32), make([]byte, 20)
	largest := 2*len(id) + proto.Size(&poolstatev1.Pool{
		Protocol: 4, Id: id, Token0: address, Token1: address, Fee: poolstate.DynamicFee, TickSpacing: poolstate.MaxTickSpacing, Hooks: address,
	})
	stores := 0
	for name := range released(t, nil).Hashes() {
		if strings.HasPrefix(name, "store_pools_v4") {
			stores++
		}
	}
	assert.Greater(t, stores*(1<<30/largest), 20_000_000)
}

func TestTheReleasedParentKnowsOptimismsOldPools(t *testing.T) {
	parent := released(t, nil)
	require.NoError(t, parent.Configure("optimism", nil))
	store, _ := parent.Info().Module("store_pools_v3")
	const wethAndDAI = "0x03af20bdaaffb4cc0a521796a223f7d85e2aac31:0x4200000000000000000000000000000000000006:0xda10009cbd5d07dd0cecc66161fc93d7c9000da1"
	assert.Contains(t, store.Params, wethAndDAI)
}

func TestAnotherAliasOrSourceChangesNoHash(t *testing.T) {
	usual, err := substreams.Build(builtin("base"), substreams.Options{})
	require.NoError(t, err)
	renamed, err := substreams.Build(builtin("base"), substreams.Options{Parent: released(t, nil), Source: "here.spkg", Alias: "up"})
	require.NoError(t, err)
	assert.NotEmpty(t, renamed.Hashes()["up:store_pools_v4_0"])
	assert.Equal(t, usual.Hashes()["pools:store_pools_v4_0"], renamed.Hashes()["up:store_pools_v4_0"])

	for _, m := range []poolstate.Module{poolstate.DBOut, poolstate.KeysOut} {
		want, err := substreams.Output(usual, builtin("base"), m)
		require.NoError(t, err)
		got, err := substreams.Output(renamed, builtin("base"), m)
		require.NoError(t, err)
		assert.Equal(t, want.Hash, got.Hash)
		assert.EqualValues(t, 1371680, got.InitialBlock)
		info, _ := renamed.Info().Module(got.Name)
		assert.Contains(t, info.Doc, "here.spkg")
		assert.Contains(t, info.Doc, "0x498581ff718922c3f8e6a244956af099b2652b2b")
	}
}

func TestBuildRefusesAParent(t *testing.T) {
	base := func(p *pb.Package) *pb.NetworkParams { return p.GetNetworks()["base"] }
	for want, edit := range map[string]func(*pb.Package){
		"the wasm is not that of the released": flipOneByte,
		"has no store store_pools_v3":          func(p *pb.Package) { p.Modules.Modules[1].GetKindStore().ValueType = "string" },
		"would miss the pools":                 func(p *pb.Package) { base(p).InitialBlocks["store_pools_v2"]++ },
		"and the chain needs":                  func(p *pb.Package) { p.Networks["base"] = p.GetNetworks()["optimism"] },
		`is for network "mainnet"`:             func(p *pb.Package) { p.Networks = nil },
		"it is for arbitrum, bnb":              func(p *pb.Package) { delete(p.Networks, "base") },
		"Pool.token0 is renumbered": func(p *pb.Package) {
			for _, m := range p.GetProtoFiles()[1].GetMessageType() {
				if m.GetName() == "Pool" {
					m.Field[2].Number = proto.Int32(9)
				}
			}
		},
	} {
		_, err := substreams.Build(builtin("base"), substreams.Options{Parent: released(t, edit)})
		assert.ErrorContains(t, err, want)
	}
	_, err := substreams.Build(builtin("base", pool(poolstate.V3, 1)), substreams.Options{Parent: released(t, nil)})
	assert.ErrorContains(t, err, "would change its hash")
}

func TestAParentOfAnotherVersionMayHaveOtherCode(t *testing.T) {
	other := released(t, func(p *pb.Package) {
		flipOneByte(p)
		p.PackageMeta[0].Version = "v9.0.0"
	})
	p, err := substreams.Build(builtin("mainnet"), substreams.Options{Parent: other})
	require.NoError(t, err)
	_, err = substreams.Output(p, builtin("mainnet"), poolstate.DBOut)
	require.NoError(t, err)
	_, err = p.CheckParent(released(t, nil))
	require.ErrorContains(t, err, "compute it again from block 10000834")
}

func TestReleaseRefusesOtherCode(t *testing.T) {
	_, err := substreams.Release(released(t, nil).Proto().GetModules().GetBinaries()[0].GetContent())
	require.NoError(t, err)
	_, err = substreams.Release(released(t, flipOneByte).Proto().GetModules().GetBinaries()[0].GetContent())
	require.ErrorContains(t, err, "module hashes change")
}

func TestListedPoolsChangeOnlyTheirOwnStore(t *testing.T) {
	hashes := func(pools ...poolstate.Pool) map[string]string {
		parent, err := substreams.Parent(builtin("optimism", pools...))
		require.NoError(t, err)
		return parent.Hashes()
	}
	a, b := pool(poolstate.V3, 1), pool(poolstate.V3, 2)
	assert.Equal(t, hashes(a, b), hashes(b, a, b))
	assert.NotEqual(t, hashes()["store_pools_v3"], hashes(a)["store_pools_v3"])
	assert.Equal(t, hashes()["store_pools_v2"], hashes(a)["store_pools_v2"])

	_, err := substreams.Parent(builtin("optimism", slices.Repeat([]poolstate.Pool{a}, substreams.MaxListedPools+1)...))
	require.ErrorContains(t, err, "list only those that have none")
}

func TestOutputRefusesAPackageForSomethingElse(t *testing.T) {
	p, err := substreams.Build(builtin("base"), substreams.Options{})
	require.NoError(t, err)
	moved := builtin("base")
	moved.PoolManager.Address[0]++
	for want, chain := range map[string]*poolstate.Chain{
		`it is for "base"`:    builtin("mainnet"),
		"and the chain needs": moved,
		"these listed pools":  builtin("base", pool(poolstate.V2, 1)),
	} {
		_, err := substreams.Output(p, chain, poolstate.DBOut)
		require.ErrorContains(t, err, want)
	}
	p.Proto().Modules.Binaries[0] = &pb.Binary{Content: []byte("older")}
	_, err = substreams.Output(p, builtin("base"), poolstate.DBOut)
	require.ErrorContains(t, err, "another version of Weir")
}
