package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/testenv"
	"github.com/weir-data/weir/pkg/span"
)

// onMainnet is a command over one folder of real blocks.
func onMainnet(t *testing.T, folder, command string, more ...string) []string {
	dir := filepath.Join(testenv.Mainnet(t), folder)
	return append([]string{command, "pool-state", "--blocks", dir, "--pools", filepath.Join(dir, "pools.jsonl")}, more...)
}

func TestMainnetLoadsAlikeInOneProcessAndInTwo(t *testing.T) {
	t.Parallel()
	for folder, blocks := range map[string]int{"provider": 27, "replayed": 9} {
		t.Run(folder, func(t *testing.T) {
			one, two := testdb.Postgres(t), testdb.Postgres(t)
			sink := harness.Start(t, onMainnet(t, folder, "sink", "--dsn", one)...)
			sink.Succeeds()
			want := harness.Dump(t, one, "")
			require.Len(t, want["_blocks_"], blocks)

			inspected := map[string]int{"_blocks_": blocks}
			for line := range strings.Lines(harness.Run(t, onMainnet(t, folder, "inspect")...)) {
				var row struct{ Table string }
				require.NoError(t, json.Unmarshal([]byte(line), &row))
				inspected[row.Table]++
			}
			require.Len(t, inspected, 3)
			for table, rows := range want {
				require.Len(t, rows, inspected[table], table)
			}

			harness.Run(t, onMainnet(t, folder, "extractor", "--loader", harness.StartLoader(t, two).Addr)...)
			harness.RequireSame(t, want, harness.Dump(t, two, ""))

			sink.Again().Succeeds()
			harness.Run(t, onMainnet(t, folder, "sink", "--dsn", one)...) // With a fresh spool.
			harness.RequireSame(t, want, harness.Dump(t, one, ""))
		})
	}
}

func TestEveryRealPoolThatSwappedHasItsLiquidity(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testenv.Mainnet(t), "replayed")
	files, err := filepath.Glob(filepath.Join(dir, "*.truth.jsonl"))
	require.NoError(t, err)
	truths := map[string]string{}
	for _, file := range files {
		for line := range strings.Lines(readText(t, file)) {
			var truth struct {
				Block           int
				Pool, Liquidity string
			}
			require.NoError(t, json.Unmarshal([]byte(line), &truth))
			truths[fmt.Sprint(truth.Pool, " ", truth.Block)] = truth.Liquidity
		}
	}

	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, onMainnet(t, "replayed", "sink", "--dsn", dsn)...)
		swapped, compared := 0, 0
		for _, block := range harness.Query(t, dsn, "SELECT number FROM _blocks_") {
			argument := map[bool]string{true: "block = "}[harness.IsClickHouse(dsn)] + block[0]
			for _, r := range harness.Query(t, dsn, `SELECT s.pool, s.liquidity, c.liquidity, s.fee, s.tick_spacing FROM all_pool_states(`+argument+`) s
				JOIN block_digest_pool_changeset c ON c.pool = s.pool WHERE c.block_num = `+block[0]+` AND c.swap_count > 0 AND c.protocol <> 'v2'`) {
				swapped++
				require.NotContains(t, r, "NULL", "block %s", block[0])
				if want, known := truths[r[0]+" "+block[0]]; known {
					compared++
					require.Equal(t, []string{want, want}, r[1:3], "pool %s in block %s", r[0], block[0])
				}
			}
		}
		require.Greater(t, compared, 40)
		t.Logf("%d states of pools that swapped, and %d of them compared with the contracts' answers", swapped, compared)
	})
}

func TestStatusShowsSeparateRanges(t *testing.T) {
	t.Parallel()
	dsn := testdb.Postgres(t)
	harness.Run(t, onMainnet(t, "provider", "sink", "--dsn", dsn, "-s", "17686120", "-t", "17686312")...)
	status := harness.Status(t, "--dsn", dsn)
	require.Len(t, status, 1)
	require.Equal(t, span.Set{{Start: 17686120, Stop: 17686133}, {Start: 17686164, Stop: 17686165}}, status[0].Ranges)
	require.Equal(t, span.Set{{Start: 17686133, Stop: 17686164}}, status[0].Gaps)
	require.Regexp(t, `^public: pool-state db_out on mainnet
  held     17686120-17686132     13 blocks
  gap      17686133-17686163     31 blocks
  held     17686164              1 block
  version  17686120-17686132     \w{8} pool-state
  version  17686164              \w{8} pool-state
  rows     `+harness.Value(t, dsn, `SELECT (SELECT count(*) FROM block_digest_event_manifest) + count(*) FROM block_digest_pool_changeset`)+`
  last     2023-07-13T17:49:11Z  .* behind
$`, harness.Run(t, "status", "--loader", harness.StartLoader(t, dsn).Addr))
}

// gate lets a dataset take only the blocks below a limit: the next one waits in mid-transaction.
type gate struct {
	t   *testing.T
	dsn string
}

func newGate(t *testing.T, dsn string, limit uint64) gate {
	harness.Query(t, dsn, fmt.Sprintf(`CREATE SCHEMA gate; CREATE TABLE gate.below AS SELECT %d::bigint AS block;
		CREATE FUNCTION gate.wait() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			WHILE NEW.number >= (SELECT block FROM gate.below) LOOP PERFORM pg_sleep(0.01); END LOOP;
			RETURN NEW;
		END $$;
		CREATE TRIGGER wait BEFORE INSERT ON _blocks_ FOR EACH ROW EXECUTE FUNCTION gate.wait()`, limit))
	return gate{t, dsn}
}

func (g gate) raise(limit uint64) {
	harness.Query(g.t, g.dsn, fmt.Sprint("UPDATE gate.below SET block = ", limit))
}

func (g gate) writersHeld() int {
	return countOf(g.t, g.dsn, `pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'`)
}

func (g gate) holdsAWriter() bool { return g.writersHeld() > 0 }

func countOf(t *testing.T, dsn, table string) int {
	n, err := strconv.Atoi(harness.Value(t, dsn, "SELECT count(*) FROM "+table))
	require.NoError(t, err)
	return n
}

// segmentFiles returns the sealed segments under a process's directory, oldest first, and their size.
func segmentFiles(t *testing.T, dir string) (paths []string, size int64) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".weirseg") {
			if info, err := entry.Info(); err == nil {
				paths, size = append(paths, path), size+info.Size()
			}
		}
		return nil
	}))
	slices.Sort(paths)
	return paths, size
}

func TestMainnetSurvivesKillsAndAnOutage(t *testing.T) {
	t.Parallel()
	undisturbed, dsn := testdb.Postgres(t), testdb.Postgres(t)
	harness.Run(t, onMainnet(t, "provider", "sink", "--dsn", undisturbed)...)
	harness.Run(t, "setup", "pool-state", "--dsn", dsn)
	gate := newGate(t, dsn, 17686112)

	const budget, largestBlock = 300_000, 150_000
	loader := harness.StartLoader(t, dsn)
	extractor := harness.Start(t, onMainnet(t, "provider", "extractor", "--loader", loader.Addr, "--db-write-max-size", "1KB", "--spool-max-size", fmt.Sprint(budget))...)
	stuckAt := func(blocks int) func() bool {
		return func() bool { return countOf(t, dsn, "_blocks_") == blocks && gate.holdsAWriter() }
	}
	extractor.Until("a commit is under way", stuckAt(4))
	extractor.Kill()
	gate.raise(17686115)
	extractor = extractor.Again()
	extractor.Until("a commit is under way", stuckAt(7))

	loader.Kill()
	extractor.Logs("trying again")
	extractor.Until("the spool is at its budget", func() bool { _, size := segmentFiles(t, extractor.Dir()); return size >= budget })
	_, size := segmentFiles(t, extractor.Dir())
	require.Less(t, size, int64(budget+largestBlock))

	gate.raise(1 << 40)
	loader.Restart()
	extractor.Succeeds()
	harness.RequireSame(t, harness.Dump(t, undisturbed, ""), harness.Dump(t, dsn, ""))
	left, _ := segmentFiles(t, extractor.Dir())
	require.Empty(t, left)
}

func writeTemp(t *testing.T, name string, data []byte) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}
