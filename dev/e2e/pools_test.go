package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

// exportPools returns the pools view as each of the database's own tools writes it, by file name.
func exportPools(t *testing.T, dsn string) map[string]string {
	if harness.IsClickHouse(dsn) {
		exported := func(format string) string {
			harness.Query(t, dsn, fmt.Sprintf("INSERT INTO FUNCTION file(currentDatabase() || '.%[1]s', %[1]s) SELECT * FROM pools", format))
			return harness.Value(t, dsn, fmt.Sprintf("SELECT * FROM file(currentDatabase() || '.%s', RawBLOB)", format))
		}
		return map[string]string{"pools.csv": exported("CSVWithNames"), "pools.tsv": exported("TSVWithNames"), "pools.json": exported("JSONEachRow")}
	}
	psql := func(command string) string {
		out, err := exec.Command(filepath.Join(filepath.Dir(testdb.Tool(t, "postgres")), "psql"), "-XAt", dsn, "-c", command).Output()
		require.NoError(t, err)
		return string(out)
	}
	return map[string]string{
		"POOLS.CSV":   psql(`\copy (SELECT * FROM pools) TO STDOUT csv header`),
		"pools.json":  psql(`SELECT json_agg(pools) FROM pools`),
		"pools.jsonl": psql(`SELECT to_json(pools) FROM pools`),
	}
}

func TestAnExportOfThePoolsViewIsAList(t *testing.T) {
	t.Parallel()
	later := []string{"-s", "100", "-t", "130"}
	want := harness.Run(t, onDemo("inspect", "", later...)...)
	require.Greater(t, strings.Count(want, `"swap_count"`), 100)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, onDemo("sink", "0000000000.dbin.zst", "--dsn", dsn)...)
		for name, export := range exportPools(t, dsn) {
			list := writeTemp(t, name, []byte(export))
			require.True(t, want == harness.Run(t, onDemo("inspect", "0000000100.dbin.zst", append(later, "--pools", list)...)...), name)
		}
	})
}

// bothSources returns the flags for a chain's blocks as files, and from the real engine.
func bothSources(t *testing.T, chain *testchain.Chain, detail testchain.Detail) map[string][]string {
	dir, stop := t.TempDir(), fmt.Sprint(len(chain.Blocks))
	require.NoError(t, chain.WriteMerged(dir, detail))
	engine := enginetest.Start(t, testchain.Name, enginetest.Bury(t, chain.Firehose(detail)))
	return map[string][]string{"files": {"--blocks", dir, "-t", stop}, "provider": {"-e", engine.Endpoint, "-t", stop}}
}

func TestAnotherExchangesFactoryStopsTheRun(t *testing.T) {
	t.Parallel()
	const deployed, initialized, traded = 10, 11, 12
	chain, pool := testchain.New(t, deployed).WithPancakeSwap()
	mistaken := writeTemp(t, "chain.yaml", fmt.Appendf(nil, "name: %s\nid: %d\nv3_factory: {address: %s}", testchain.Name, testchain.ID, testchain.PancakeFactory))
	ofPool := "v3 pool " + testchain.Hex(pool[:])

	for _, detail := range []testchain.Detail{testchain.Extended, testchain.Base} {
		for name, source := range bothSources(t, chain, detail) {
			t.Run(detail.String()+" "+name, func(t *testing.T) {
				from := func(start int, module string) string {
					return harness.Fail(t, append([]string{"inspect", "pool-state", module, "--chain", mistaken, "-s", fmt.Sprint(start)}, source...)...)
				}
				require.Contains(t, from(0, "digest_out"), fmt.Sprintf("block %d: v3_factory", deployed))
				require.Contains(t, from(initialized, "digest_out"), fmt.Sprintf("block %d: %s emitted an unknown log", traded, ofPool))
				want := fmt.Sprintf("block %d: %s left its slot0 locked", initialized, ofPool)
				if detail == testchain.Base {
					want = fmt.Sprintf("block %d: %s emitted an unknown log", traded, ofPool)
				}
				require.Contains(t, from(initialized, "db_out"), want)
			})
		}
	}
}

func TestARunStopsAtAPoolUnderTheWrongProtocolAndGoesOnOnceItIsCorrected(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, 200)
	var right, wrong []byte
	var mislisted *testchain.Pool
	for _, p := range chain.Blocks[99].Pools {
		line := func(protocol int) []byte {
			text, err := json.Marshal(map[string]any{"protocol": fmt.Sprint("v", protocol), "id": p.ID, "token0": p.Token0.Address, "token1": p.Token1.Address})
			require.NoError(t, err)
			return append(text, '\n')
		}
		right = append(right, line(p.Protocol)...)
		if a := chain.Blocks[100].Activity[p]; mislisted == nil && p.Protocol != 4 && a != nil && a.Swaps > 0 {
			mislisted, wrong = p, append(wrong, line(2+3-p.Protocol)...)
		} else {
			wrong = append(wrong, line(p.Protocol)...)
		}
	}
	require.NotNil(t, mislisted)

	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		sink := func(dsn string, list []byte) []string {
			return onDemo("sink", "0000000100.dbin.zst", "--dsn", dsn, "-t", "120", "--pools", writeTemp(t, "pools.jsonl", list))
		}
		require.Regexp(t, "block 100: v[23] pool "+mislisted.ID+" emitted a log like .* correct or remove that entry", harness.Fail(t, sink(dsn, wrong)...))
		straight := emptyLike(t, dsn)
		harness.Run(t, sink(straight, right)...)
		harness.Run(t, sink(dsn, right)...)
		harness.RequireSame(t, harness.Dump(t, straight, ""), harness.Dump(t, dsn, ""))
	})
}
