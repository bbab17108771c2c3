package mendtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
)

func filesIn(t *testing.T, dir string) (names []string) {
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, f := range files {
		names = append(names, f.Name())
	}
	return names
}

func TestDropRemovesADatasetAndItsSpoolsAlone(t *testing.T) {
	t.Parallel()
	source := every(t, "v1", 7)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		spools, doomed, kept := t.TempDir(), schemaOf(t, dsn)+"_doomed", schemaOf(t, dsn)
		sink := func(schema string, flags ...string) []string {
			return source.command("sink", dsn, append(flags, "--schema", schema, "--spool-dir", spools)...)
		}
		drop := []string{"drop", "--dsn", dsn, "--schema", doomed, "--spool-dir", spools, "--yes"}
		harness.Run(t, sink(kept, "-t", "10")...)
		harness.Run(t, sink(doomed, "-s", "0", "-t", "20", "--shard", "0/2", "--lanes", "2")...)
		// The names say nothing.
		require.NoError(t, os.Rename(filepath.Join(spools, "schema-"+kept), filepath.Join(spools, "schema-"+doomed+",repair")))
		require.NoError(t, os.Rename(filepath.Join(spools, "schema-"+doomed+",shard-0-of-2"), filepath.Join(spools, "moved")))

		live := harness.Start(t, sink(doomed, "-s", "80")...)
		live.Until("it is at the head", func() bool { return harness.Status(t, "--dsn", dsn, "--schema", doomed)[0].Ranges.Contains(100) })
		require.Contains(t, harness.Fail(t, drop[:len(drop)-1]...), "confirm with --yes")
		require.Contains(t, harness.Fail(t, "drop", "--dsn", dsn, "--yes"), "--schema")
		require.Contains(t, harness.Fail(t, drop...), "is in use by another process: stop that extractor")
		require.Len(t, filesIn(t, spools), 3)
		live.Kill()

		theirs := filepath.Join(spools, "schema-"+doomed, "notes.txt")
		require.NoError(t, os.WriteFile(theirs, nil, 0o600))
		require.Equal(t, `Dropped the dataset in schema "`+doomed+`", and 2 spools.`+"\n", harness.Run(t, drop...))
		require.Equal(t, []string{"schema-" + doomed, "schema-" + doomed + ",repair"}, filesIn(t, spools))
		require.Equal(t, []string{"notes.txt"}, filesIn(t, filepath.Dir(theirs)))
		require.Empty(t, lines(t, dsn, "SELECT 1 FROM information_schema.schemata WHERE schema_name = '"+doomed+"'"))
		require.Contains(t, harness.Run(t, drop...), "has no dataset, so nothing was dropped")
		requireSound(t, dsn)

		harness.Run(t, sink(doomed, "-t", "10")...)
		harness.Run(t, drop...)
	})
}

func TestDropTakesPoolStatesViewsAndNobodyElses(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		schema := schemaOf(t, dsn)
		drop := []string{"drop", "--dsn", dsn, "--schema", schema, "--yes"}
		harness.Query(t, dsn, "CREATE VIEW tokens AS SELECT 'theirs' AS token")
		harness.Run(t, "setup", "pool-state", "events_out", "--chain", "mainnet", "--dsn", dsn)
		if !harness.IsClickHouse(dsn) {
			harness.Query(t, dsn, "CREATE VIEW dashboard AS SELECT * FROM current_pool_tvl")
			require.Contains(t, harness.Fail(t, drop...), "view dashboard depends on view current_pool_tvl")
			harness.Query(t, dsn, "SELECT FROM dashboard, pools; DROP VIEW dashboard")
		}
		harness.Run(t, drop...)
		require.Equal(t, []string{"tokens"}, lines(t, dsn, "SELECT table_name FROM information_schema.tables WHERE table_schema = '"+schema+"'"))
		if !harness.IsClickHouse(dsn) {
			require.Empty(t, lines(t, dsn, "SELECT proname FROM pg_proc WHERE pronamespace = 'public'::regnamespace"))
		}
	})
}
