package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/span"
)

// holdSnapshot keeps every concurrent index build in the database from finishing, until it is released.
func holdSnapshot(t *testing.T, dsn string) (release func()) {
	conn, err := pgx.Connect(t.Context(), dsn)
	require.NoError(t, err)
	_, err = conn.Exec(t.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1`)
	require.NoError(t, err)
	return func() { require.NoError(t, conn.Close(t.Context())) }
}

func buildsUnderWay(t *testing.T, dsn string, n int) func() bool {
	return func() bool {
		return n == countOf(t, dsn, `pg_stat_progress_create_index WHERE datname = current_database() AND phase = 'waiting for old snapshots'`)
	}
}

func TestAPassOutlivesItsCallerAndLetsBlocksLand(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startOrders(t, 30)
	loader, other := harness.StartLoader(t, dsn), harness.StartLoader(t, dsn)
	live := chain.extract(loader, "--apply-constraints", "manual")
	chain.awaitHead(live, dsn)

	release := holdSnapshot(t, dsn)
	caller := harness.Start(t, "constraints", "apply", "--loader", loader.Addr, "--constraints-parallelism", "3")
	caller.Until("three tables are worked on at once", buildsUnderWay(t, dsn, 3))
	caller.Kill()
	second := harness.Start(t, "constraints", "apply", "--loader", other.Addr)
	second.Until("it waits its turn", func() bool { return strings.Contains(second.Stdout(), "waiting for another loader's pass") })
	following := harness.Start(t, "constraints", "status", "--loader", other.Addr, "--follow")
	following.Until("it sees the pass", func() bool { return strings.Contains(following.Stdout(), "a pass is under way") })
	chain.Reorg(2, 3)
	chain.awaitHead(live, dsn)

	release()
	for !second.Exited() {
		chain.Reorg(1, 2)
		chain.awaitHead(live, dsn)
	}
	second.Succeeds()
	require.Contains(t, second.Stdout(), "0 done", "the first pass did it all")
	following.Succeeds()
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
	chain.requireAsOneRun(dsn)
}

func TestTheNextPassClearsWhatAKilledOneLeft(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startOrders(t, 30)
	harness.Run(t, "sink", chain.pkg, "-e", chain.Endpoint(), "--dsn", dsn, "-t", "20")
	harness.Run(t, "constraints", "apply", "--dsn", dsn, "--disable-unique-constraints", "all")
	kept := harness.Value(t, dsn, `SELECT 'orders_pk'::regclass::oid`)
	harness.Query(t, dsn, `ALTER TABLE fills DROP CONSTRAINT fk_orders, ADD CONSTRAINT fk_orders FOREIGN KEY (order_id) REFERENCES orders NOT VALID`)

	release := holdSnapshot(t, dsn)
	killed := harness.Start(t, "constraints", "apply", "--dsn", dsn, "--disable-unique-constraints=")
	killed.Until("it builds", buildsUnderWay(t, dsn, 1))
	killed.Kill()
	require.Equal(t, []string{"orders_transaction_unique"}, indexesIn(t, dsn, "NOT indisvalid"))
	orphan := harness.Value(t, dsn, `SELECT pid FROM pg_stat_progress_create_index WHERE datname = current_database()`)

	next := harness.Start(t, "constraints", "apply", "--dsn", dsn)
	next.Until("the killed pass's statement has ended", func() bool { return countOf(t, dsn, "pg_stat_activity WHERE pid = "+orphan) == 0 })
	release()
	next.Succeeds()
	require.Contains(t, next.Stdout(), "2 done")
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
	require.Empty(t, indexesIn(t, dsn, "NOT indisvalid"))
	require.Equal(t, kept, harness.Value(t, dsn, `SELECT 'orders_pk'::regclass::oid`))
}

func TestAnUnfinishedConstraintOnlyDelaysTheRowsThatViolateIt(t *testing.T) {
	t.Parallel()
	output := prototest.Message(t, `message Row { option (schema.table) = {name: "rows"}; string id = 1 [(schema.field).primary_key = true]; }`, "Row")
	server := scripted.Start(t, scripted.Options{Head: 9, FinalityLag: 5, Payload: func(number uint64, _ int) []byte {
		return prototest.Wire(t, output, fmt.Sprintf(`id: "%d"`, number%10))
	}})
	dsn, chain := testdb.Postgres(t), &endpoint{server, t, scripted.WritePackage(t, output, 0)}
	live := chain.extract(harness.StartLoader(t, dsn), "--apply-constraints", "manual")
	chain.awaitHead(live, dsn)
	harness.Query(t, dsn, `CREATE UNIQUE INDEX rows_pk ON rows (id); UPDATE pg_index SET indisvalid = false WHERE indexrelid = 'rows_pk'::regclass`)
	chain.Push(1)
	live.Logs("The constraint is unfinished")
	harness.Run(t, "constraints", "drop", "--dsn", dsn, "--yes")
	chain.awaitHead(live, dsn)

	chain.Reorg(1, 0)
	live.Until("the duplicate is undone", func() bool { return countOf(t, dsn, "rows") == 10 })
	harness.Run(t, "constraints", "apply", "--dsn", dsn)
	chain.Push(1)
	require.Regexp(t, `\(id\)=\(0\) already exists.*weir constraints drop`, live.Fails())
}

func TestEverythingWorksBehindPgBouncer(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startOrders(t, 60)
	pooled := testdb.PgBouncer(t, dsn)
	loader := harness.StartLoader(t, pooled, "--constraints-work-mem", "77MiB", "--constraints-parallelism", "2")
	harness.Run(t, "setup", chain.pkg, "--loader", loader.Addr, "-s", "0")
	harness.Query(t, dsn, `CREATE SCHEMA spy; CREATE TABLE spy.seen (work_mem text);
		CREATE FUNCTION spy.note() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO spy.seen VALUES (current_setting('maintenance_work_mem')); END $$;
		CREATE EVENT TRIGGER note ON ddl_command_end WHEN TAG IN ('CREATE INDEX') EXECUTE FUNCTION spy.note()`)

	live := chain.extract(loader, "-s", "50")
	chain.awaitHead(live, dsn)
	chain.extract(loader, "-t", "50", "--lanes", "3").Succeeds()
	loader.Logs("the pass has ended")
	chain.Reorg(3, 4)
	chain.awaitHead(live, dsn)
	require.Equal(t, orderConstraints, constraintsIn(t, dsn))
	chain.requireAsOneRun(dsn)
	require.Equal(t, []string{"77MB"}, column(t, dsn, `SELECT DISTINCT work_mem FROM spy.seen`))
	require.Equal(t, "64MB", harness.Value(t, pooled, `SHOW maintenance_work_mem`), "no setting is left on a shared session")
}

func TestShardsFillTheHistoryBehindTheHead(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		chain := startOrders(t, 180)
		loaders := []*harness.Loader{harness.StartLoader(t, dsn), harness.StartLoader(t, dsn)}
		harness.Run(t, "setup", chain.pkg, "-s", "0", "--loader", loaders[0].Addr)
		live := chain.extract(loaders[0], "-s", "160")
		chain.awaitHead(live, dsn)

		shard := func(i int) *harness.Process {
			return chain.extract(loaders[i%2], "-s", "0", "-t", "160", "--shard", fmt.Sprintf("%d/8", i), "--spool-max-idle", "10ms")
		}
		chain.StallAt(10)
		for i := 0; i < 8; i += 2 {
			require.NotContains(t, loaders[0].Stderr()+loaders[1].Stderr(), "building", "a shard that has not started is a gap")
			pair := []*harness.Process{shard(i), shard(i + 1)}
			if i == 0 {
				pair[0].Until("it is midway", func() bool { return countOf(t, dsn, "_blocks_ WHERE number < 20") == 10 })
				pair[0].Kill()
				pair[0] = pair[0].Again()
			}
			chain.Reorg(2, 3)
			pair[0].Succeeds()
			pair[1].Succeeds()
		}
		chain.awaitHead(live, dsn)
		chain.requireAsOneRun(dsn)
		require.Equal(t, span.Set{{Stop: chain.Head() + 1}}, harness.DatasetIn(t, dsn).Ranges)
		if !harness.IsClickHouse(dsn) {
			loaders[0].Logs("the pass has ended: 11 done")
			require.Equal(t, orderConstraints, constraintsIn(t, dsn))
			require.Equal(t, 1, strings.Count(loaders[0].Stderr()+loaders[1].Stderr(), "the pass has ended"))
		}
	})
}
