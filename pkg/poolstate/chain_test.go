package poolstate_test

import (
	"encoding/hex"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/poolstate"
)

func TestBuiltinChains(t *testing.T) {
	ids, hashes := map[string]uint64{}, map[string]bool{}
	for _, name := range poolstate.ChainNames() {
		chain, ok := poolstate.BuiltinChain(strings.ToUpper(name))
		require.True(t, ok, name)
		require.NotNil(t, chain.KnownBlock, name)
		ids[chain.Name] = chain.ID
		for _, m := range modules {
			hashes[chain.ModuleHash(m)] = true
		}
	}
	assert.Equal(t, map[string]uint64{"mainnet": 1, "optimism": 10, "bnb": 56, "unichain": 130, "polygon": 137, "base": 8453, "arbitrum": 42161}, ids)
	assert.Len(t, hashes, len(ids)*len(modules))
	_, ok := poolstate.BuiltinChain("./mainnet")
	assert.False(t, ok)
}

func TestModuleHashFollowsOnlyTheContracts(t *testing.T) {
	same, other := *mainnet, *mainnet
	same.Name, same.V3Factory.StartBlock, same.KnownBlock = "ethereum", 0, nil
	other.V3Factory.Address = tokenA
	assert.Equal(t, mainnet.ModuleHash(poolstate.DBOut), same.ModuleHash(poolstate.DBOut))
	assert.NotEqual(t, mainnet.ModuleHash(poolstate.DBOut), other.ModuleHash(poolstate.DBOut))
}

// These are in the ledgers of datasets that the first release filled.
func TestModuleHashesNeverChange(t *testing.T) {
	optimism, _ := poolstate.BuiltinChain("optimism")
	assert.Equal(t, "9cb3b96840bcff5a85a91f0de2b582a7cf367603", mainnet.ModuleHash(poolstate.DBOut))
	assert.Equal(t, "bcd174b36e193fc81ea465f9bb1dcba0b196f11d", mainnet.ModuleHash(poolstate.DigestOut))
	assert.Equal(t, "d167fd5985dff9f2f83fdef1798af33ae2301e4e", optimism.ModuleHash(poolstate.DBOut))
}

func TestOptimismListsThePoolsOlderThanItsRegenesis(t *testing.T) {
	optimism, _ := poolstate.BuiltinChain("optimism")
	require.Len(t, optimism.Pools, 103)
	poolCodeHash, err := hex.DecodeString("e34f199b19b2b4f47f68442619d555527d244f78a3297ea89325f843f87b8b54")
	require.NoError(t, err)

	for _, pool := range optimism.Pools {
		salt := keccak(abi(pool.Token0, pool.Token1, int(pool.Fee)))
		create2 := keccak(slices.Concat([]byte{0xff}, optimism.V3Factory.Address[:], salt, poolCodeHash))
		assert.Equal(t, hex0x(create2[12:]), pool.ID.String())
		assert.Equal(t, poolstate.V3, pool.Protocol)
	}
}
