package enginetest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/spkg"
)

// length is enough blocks for every kind of traffic, and for two segments of the engine's cache.
const length = 200

func TestMain(m *testing.M) { testdb.Main(m) }

func blockFiles(t *testing.T, chain *testchain.Chain, detail testchain.Detail) string {
	t.Helper()
	dir := t.TempDir()
	require.NoError(t, chain.WriteMerged(dir, detail))
	return dir
}

// requireSameRows compares what `weir inspect` prints, row by row.
func requireSameRows(t *testing.T, want, got string) {
	t.Helper()
	require.NotEmpty(t, want)
	if want != got {
		t.Fatalf("the rows differ (-files +engine):\n%.4000s", cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")))
	}
}

func TestBackfillGivesTheRowsOfBlockFiles(t *testing.T) {
	chain, description := testchain.New(t, length), testchain.DescriptionFile(t)
	for name, detail := range map[string]testchain.Detail{"extended": testchain.Extended, "no preimages": testchain.NoPreimages, "base": testchain.Base} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			engine := enginetest.Start(t, testchain.Name, enginetest.Bury(t, chain.Firehose(detail)))
			files := blockFiles(t, chain, detail)
			for _, m := range modules {
				inspect := []string{"inspect", "pool-state", m.String(), "--chain", description, "-t", strconv.Itoa(length)}
				requireSameRows(t, harness.Run(t, append(inspect, "--blocks", files)...), harness.Run(t, append(inspect, "-e", engine.Endpoint)...))
			}
		})
	}
}

// The stores start at different blocks, as on every real chain, and the v2 factory's start
// hides the creation of the first pairs, which only the list can then tell of.
func TestBuiltPackageWithListedPools(t *testing.T) {
	const v2Start, from = 50, "150"
	chain, dir := testchain.New(t, length), t.TempDir()
	description := filepath.Join(dir, "chain.yaml")
	require.NoError(t, os.WriteFile(description, []byte(strings.Replace(string(testchain.DescriptionYAML()),
		"start_block: 0", fmt.Sprint("start_block: ", v2Start), 1)), 0o600))
	var list []byte
	for _, pool := range chain.Blocks[v2Start-1].Pools {
		if pool.Protocol == 2 {
			list = fmt.Appendf(list, `{"protocol":"v2","id":%q,"token0":%q,"token1":%q}`+"\n",
				pool.ID, testchain.Hex(pool.Token0.Address[:]), testchain.Hex(pool.Token1.Address[:]))
		}
	}
	pools, parent, child := filepath.Join(dir, "pools.jsonl"), filepath.Join(dir, "parent.spkg"), filepath.Join(dir, "child.spkg")
	require.NoError(t, os.WriteFile(pools, list, 0o600))
	harness.Run(t, "package", "build", "--chain", description, "--pools", pools, "--parent-only", "-o", parent)
	harness.Run(t, "package", "build", "--chain", description, "--parent", parent, "--alias", "theirs", "-o", child)

	engine := enginetest.Start(t, testchain.Name, enginetest.Bury(t, chain.Firehose(testchain.Extended)))
	inspect := func(args ...string) string {
		return harness.Run(t, slices.Concat([]string{"inspect"}, args, []string{"--chain", description, "-s", from, "-t", strconv.Itoa(length)})...)
	}
	want := inspect("pool-state", "--blocks", blockFiles(t, chain, testchain.Extended))
	requireSameRows(t, want, inspect(child, "-e", engine.Endpoint))
	inspect(child, "digest_out", "-e", engine.Endpoint)

	var info spkg.Info
	require.NoError(t, json.Unmarshal([]byte(harness.Run(t, "package", "info", child, "--json")), &info))
	var hashes []string
	for _, m := range info.Modules {
		hashes = append(hashes, m.Hash)
	}
	assert.Subset(t, engine.CachedHashes(t), hashes, "the engine caches each module under the hash that Weir shows")
	assert.Len(t, hashes, 8)

	cached := engine.CachedHashes(t)
	requireSameRows(t, want, inspect("pool-state", "--pools", pools, "-e", engine.Endpoint))
	assert.Equal(t, cached, engine.CachedHashes(t), "under another alias, the same modules come from the cache")
	assert.NotEqual(t, want, inspect("pool-state", "-e", engine.Endpoint), "without the list, those pairs are unknown")
}

func TestOneChangedByteInTheParent(t *testing.T) {
	released := filepath.Join(harness.Root(), "substreams", "pools.spkg")
	p, err := spkg.Load(t.Context(), released)
	require.NoError(t, err)
	p.Proto().GetModules().GetBinaries()[0].GetContent()[1000] ^= 1
	data, err := p.Marshal()
	require.NoError(t, err)
	changed, child := filepath.Join(t.TempDir(), "changed.spkg"), filepath.Join(t.TempDir(), "child.spkg")
	require.NoError(t, os.WriteFile(changed, data, 0o600))

	assert.Contains(t, harness.Fail(t, "package", "build", "--chain", "base", "--parent", changed, "-o", child), "module hashes change")
	assert.NoFileExists(t, child)
	harness.Run(t, "package", "build", "--chain", "base", "--parent", released, "--alias", "renamed", "-o", child)
	assert.Contains(t, harness.Run(t, "package", "check-parents", child, released), "renamed:store_pools_v4_3")
	assert.Contains(t, harness.Fail(t, "package", "check-parents", child, changed), "renamed:store_pools_v4_3 has hash")
}
