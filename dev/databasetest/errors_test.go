package databasetest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestWhatNoRetryCanMendStopsTheRunAndKeepsTheSpool(t *testing.T) {
	t.Parallel()
	trigger := func(body string) string {
		return `CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + body + `; END $$;
			CREATE TRIGGER meddle BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION meddle()`
	}
	for name, c := range map[string]struct {
		database          func(testing.TB) string
		fault, mend, want string
	}{
		"a trigger that raises": {
			testdb.Postgres, trigger(`RAISE 'not today'`), `DROP TRIGGER meddle ON items`,
			`table "public"."items".*not today.*meddle\(\).*change or drop the trigger`,
		},
		"a code that nobody knows": {
			testdb.Postgres, trigger(`RAISE SQLSTATE 'ZZ123'`), `DROP TRIGGER meddle ON items`,
			`table "public"."items".*ZZ123.*mend or remove`,
		},
		"a view that divides by zero": {
			testdb.ClickHouse, `CREATE MATERIALIZED VIEW ratio ENGINE = Null AS SELECT intDiv(1, n) AS r FROM items`, `DROP VIEW ratio`,
			"`items`.*Division by zero.*ratio.*mend or drop that materialized view",
		},
		"a view that throws": {
			testdb.ClickHouse, `CREATE MATERIALIZED VIEW picky ENGINE = Null AS SELECT throwIf(n = 7) AS r FROM items`, `DROP VIEW picky`,
			"`items`.*picky.*mend or drop that materialized view",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn, chain := c.database(t), startChain(t, 20)
			chain.setUp(dsn)
			harness.Query(t, dsn, c.fault)
			sink := chain.sink(dsn, "-t", "10")
			require.Regexp(t, `(?m)^weir: .*blocks 0-9 stay in the spool: .*`+c.want, sink.Fails())
			require.Regexp(t, c.want, sink.Again().Fails())

			harness.Query(t, dsn, c.mend)
			sink.Again().Succeeds()
			require.True(t, chain.isIn(dsn, "items", 10))
			require.Equal(t, 10, chain.blocksSent(), "no block is paid for twice")
		})
	}
}

func TestAnUndoThatIsRefusedStopsTheRun(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startChain(t, 20)
	sink := chain.sink(dsn, "--apply-constraints", "manual")
	chain.awaitHead(sink, dsn)
	harness.Query(t, dsn, `CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'rows stay'; END $$;
		CREATE TRIGGER keep BEFORE DELETE ON items FOR EACH ROW EXECUTE FUNCTION keep()`)
	chain.Reorg(2, 3)
	require.Regexp(t, `the undo of blocks 19-20 stays in the spool: .*rows stay.*keep\(\)`, sink.Fails())
	harness.Query(t, dsn, `DROP TRIGGER keep ON items`)
	chain.awaitHead(sink.Again(), dsn)
}

func TestWhatPassesIsRetriedWithItsCause(t *testing.T) {
	t.Parallel()
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		dsn, chain := testdb.Postgres(t), startChain(t, 20)
		chain.setUp(dsn)
		harness.Query(t, dsn, `CREATE SEQUENCE tries`)
		onInsert(t, dsn, `CASE nextval('tries')
			WHEN 1 THEN RAISE serialization_failure;
			WHEN 2 THEN RAISE disk_full;
			WHEN 3 THEN PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(10);
			WHEN 4 THEN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10);
			ELSE NULL; END CASE`)
		sink := chain.sink(dsn, "-t", "10")
		sink.Succeeds()
		// A session that is ended in a COPY may close its socket before its last words are read.
		for _, cause := range []string{"SQLSTATE 40001", "SQLSTATE 53100", "SQLSTATE 57014", "(SQLSTATE 57P01|broken pipe|connection reset)"} {
			require.Regexp(t, `"WARN".*blocks 0-9 .*items.*`+cause, sink.Stderr())
		}
		require.True(t, chain.isIn(dsn, "items", 10))
	})
	t.Run("clickhouse", func(t *testing.T) {
		t.Parallel()
		dsn, chain := testdb.ClickHouse(t), startChain(t, 20)
		chain.sink(dsn, "-t", "5").Succeeds()
		harness.Query(t, dsn, `ALTER TABLE items MODIFY SETTING parts_to_throw_insert = 1`)
		sink := chain.sink(dsn, "-t", "10")
		sink.Logs("trying again")
		require.Regexp(t, "\"WARN\".*blocks 5-9 .*`items`.*Too many parts", sink.Stderr())
		harness.Query(t, dsn, `ALTER TABLE items RESET SETTING parts_to_throw_insert`)
		sink.Succeeds()
		require.True(t, chain.isIn(dsn, "items", 10))
	})
}

func TestAStandbyIsRefusedAtTheStartAndWaitedForInMidRun(t *testing.T) {
	t.Parallel()
	server, chain := testdb.New(t, testdb.StartPostgres, testdb.Options{NoSync: true}), startChain(t, 20)
	dsn := server.Database(t)
	harness.Run(t, onDemo("sink", "--dsn", dsn, "--schema", "pools")...)
	running := chain.sink(dsn, "--apply-constraints", "manual")
	chain.awaitHead(running, dsn)

	server.Kill()
	require.NoError(t, os.WriteFile(filepath.Join(server.DataDir(), "standby.signal"), nil, 0o644))
	require.NoError(t, server.Start())
	chain.Push(3)
	running.Logs("the server has turned read-only")

	const refusal = "the server is read-only"
	require.Contains(t, chain.sink(dsn, "--schema", "other").Fails(), refusal)
	require.Contains(t, harness.Fail(t, "setup", chain.pkg, "--dsn", dsn, "--schema", "other"), refusal)
	require.Contains(t, harness.Fail(t, "loader", "--dsn", dsn, "--listen", harness.FreeAddr(t)), refusal)
	require.Len(t, harness.Status(t, "--dsn", dsn), 2)
	harness.Run(t, "verify", "--dsn", dsn, "--schema", "pools")

	harness.Query(t, dsn, `SELECT pg_promote()`)
	chain.awaitHead(running, dsn)
}

// The sessions that began while the database was read-only stay so.
func TestReadOnlySessionsAreNotUsedAgain(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startChain(t, 20)
	_, name := parts(t, dsn)
	sink := chain.sink(dsn, "--apply-constraints", "manual")
	chain.awaitHead(sink, dsn)
	harness.Query(t, dsn, fmt.Sprintf(`ALTER DATABASE %s SET default_transaction_read_only = on`, name))
	harness.Query(t, dsn, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'weir'`)
	chain.Push(1)
	sink.Logs("the server has turned read-only")
	harness.Query(t, dsn+"&default_transaction_read_only=off", fmt.Sprintf(`ALTER DATABASE %s RESET ALL`, name))
	chain.awaitHead(sink, dsn)
}
