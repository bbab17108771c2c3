package testchain

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/poolstate"
)

// Name is the chain's name in its description.
const Name = "testchain"

// DescriptionYAML returns the chain file that --chain takes. It is the same for every seed and fork.
func DescriptionYAML() []byte {
	return fmt.Appendf(nil, `# A test chain. Its contracts have mainnet's addresses, and none of its data is mainnet's.
name: %s
id: %d
v2_factory: {address: %q, start_block: 0}
v3_factory: {address: %q, start_block: 0}
pool_manager: {address: %q, start_block: 0}
known_block: {number: 0, hash: %q}
`, Name, ID, Hex(V2Factory[:]), Hex(V3Factory[:]), Hex(PoolManager[:]), genesisHash)
}

// Description returns the parsed chain file.
func Description() *poolstate.Chain { return must(poolstate.ParseChain(DescriptionYAML())) }

// DescriptionFile writes the chain file and returns its path.
func DescriptionFile(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "chain.yaml")
	require.NoError(t, os.WriteFile(path, DescriptionYAML(), 0o644))
	return path
}
