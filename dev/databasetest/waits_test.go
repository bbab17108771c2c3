package databasetest

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/span"
)

const (
	silence = "went silent"
	// slowly is longer than a silent connection is kept.
	slowly = 24 * time.Second
)

// ownPostgres is for a test that stalls a COPY, which holds up every DROP DATABASE on its server.
func ownPostgres(t testing.TB) string {
	return testdb.New(t, testdb.StartPostgres, testdb.Options{NoSync: true}).Database(t)
}

func behindPgBouncer(t testing.TB) string { return testdb.PgBouncer(t, ownPostgres(t)) }

func TestLoadingGoesOnAfterAProxyFallsSilent(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		database func(testing.TB) string
		after    string
	}{
		"postgres, idle":           {testdb.Postgres, ""},
		"postgres, in a COPY":      {ownPostgres, `COPY "public"."items"`},
		"postgres, at the commit":  {testdb.Postgres, "commit"},
		"pgbouncer, in a COPY":     {behindPgBouncer, `COPY "public"."items"`},
		"clickhouse, idle":         {testdb.ClickHouse, ""},
		"clickhouse, in a SELECT":  {testdb.ClickHouse, "SELECT slot"},
		"clickhouse, in an INSERT": {testdb.ClickHouse, "`items` ("},
		"clickhouse, in a DELETE":  {testdb.ClickHouse, "DELETE FROM"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn, chain := c.database(t), startChain(t, 20)
			proxy := startProxy(t, dsn)
			sink := chain.sink(proxy.dsn, "--apply-constraints", "manual")
			chain.awaitHead(sink, dsn)

			if c.after == "" {
				proxy.fallSilent()
			} else {
				proxy.fallSilentAfter(c.after)
			}
			began := time.Now()
			chain.Reorg(2, 3)
			sink.Logs(silence)
			chain.Push(2)
			chain.awaitHead(sink, dsn)
			t.Log("loading went on after", time.Since(began).Round(time.Second))
		})
	}
}

// A firewall forgets the connection that an index is being built on, and keeps the others.
func TestAPassGoesOnAfterOneConnectionFallsSilent(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startChain(t, 20)
	proxy := startProxy(t, dsn)
	proxy.alone = true
	proxy.fallSilentAfter("INDEX CONCURRENTLY")
	sink := chain.sink(proxy.dsn)
	sink.Logs(silence)
	harness.Run(t, "constraints", "apply", "--dsn", proxy.dsn)
	require.Equal(t, "1", harness.Value(t, dsn, `SELECT count(*) FROM pg_constraint WHERE conname = 'items_pk'`))
}

func TestASlowStatementIsNeverCut(t *testing.T) {
	t.Parallel()
	slowRow := func(t *testing.T, dsn string) {
		onInsert(t, dsn, fmt.Sprintf(`IF NEW.n = 3 THEN PERFORM pg_sleep(%v); END IF`, slowly.Seconds()))
	}
	for name, prepare := range map[string]func(*testing.T, chain) (dsn string){
		"pgbouncer": func(t *testing.T, c chain) string {
			dsn := behindPgBouncer(t)
			c.setUp(dsn)
			slowRow(t, dsn)
			return dsn
		},
		"postgres, as a role that cannot see the session": func(t *testing.T, c chain) string {
			dsn := testdb.Postgres(t)
			_, name := parts(t, dsn)
			harness.Query(t, dsn, fmt.Sprintf(`CREATE ROLE %s; GRANT ALL ON SCHEMA public TO %[1]s; ALTER DATABASE %[1]s SET role = %[1]s`, name))
			c.setUp(dsn)
			slowRow(t, dsn)
			return dsn
		},
		"clickhouse": func(t *testing.T, c chain) string {
			dsn := testdb.ClickHouse(t) + "?function_sleep_max_microseconds_per_block=0&max_execution_time=5"
			c.setUp(dsn)
			harness.Query(t, dsn, fmt.Sprintf(`CREATE MATERIALIZED VIEW slow ENGINE = Null AS SELECT sleepEachRow(%v) AS s FROM items WHERE n = 3`, slowly.Seconds()))
			return dsn
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain := startChain(t, 20)
			dsn := prepare(t, chain)
			sink := chain.sink(dsn, "-t", "10")
			sink.Succeeds()
			require.NotContains(t, sink.Stderr(), `"WARN"`)
			require.True(t, chain.isIn(dsn, "items", 10))
		})
	}
}

// dawdler is an extractor's connection that stops for a while after a segment's first chunk.
type dawdler struct {
	loaderv1.LoaderServiceClient
	applies atomic.Int64
}

type dawdlingStream struct {
	loaderv1.LoaderService_ApplyClient
	once *sync.Once
}

func (d *dawdler) Apply(ctx context.Context, options ...grpc.CallOption) (loaderv1.LoaderService_ApplyClient, error) {
	d.applies.Add(1)
	stream, err := d.LoaderServiceClient.Apply(ctx, options...)
	return dawdlingStream{stream, new(sync.Once)}, err
}

func (s dawdlingStream) Send(request *loaderv1.ApplyRequest) error {
	if request.GetChunk().GetTable() > 0 {
		s.once.Do(func() { time.Sleep(slowly) })
	}
	return s.LoaderService_ApplyClient.Send(request)
}

func TestASlowExtractorIsNotTakenForASilentDatabase(t *testing.T) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) string{"postgres": ownPostgres, "clickhouse": testdb.ClickHouse} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dsn, item := database(t), prototest.Message(t, itemProto, "Item")
			client := &dawdler{LoaderServiceClient: harness.Serve(t, dsn, db.WriteAuto)}
			source := harness.Payloads(prototest.Wire(t, item, `id: "a"`))
			require.NoError(t, harness.Extract(t.Context(), harness.Config(t, client, item, source, span.Span{Stop: 1})))
			require.EqualValues(t, 1, client.applies.Load())
			require.Equal(t, "a", harness.Value(t, dsn, "SELECT id FROM items"))
		})
	}
}

func TestALongWaitForALockIsReportedWithItsHolder(t *testing.T) {
	t.Parallel()
	t.Run("a load", func(t *testing.T) {
		t.Parallel()
		dsn, chain := testdb.Postgres(t), startChain(t, 20)
		chain.setUp(dsn)
		pid, release := hold(t, dsn, `LOCK items IN SHARE MODE; SELECT 'hunter2'`)
		loader := harness.StartLoader(t, dsn+"&lock_timeout=1s")
		extractor := harness.Start(t, "extractor", chain.pkg, "-e", chain.Endpoint(), "-t", "10", "--loader", loader.Addr)
		loader.Logs("waiting for a lock")
		require.Regexp(t, fmt.Sprintf(`process %d of user weir \(report, idle in transaction, for 00:00:\d\d\), on table items`, pid), loader.Stderr())
		require.NotContains(t, loader.Stderr(), "hunter2")
		release()
		extractor.Succeeds()
	})
	t.Run("a pass", func(t *testing.T) {
		t.Parallel()
		dsn, chain := testdb.Postgres(t), startChain(t, 20)
		chain.setUp(dsn)
		pid, release := hold(t, dsn, `LOCK items IN ACCESS SHARE MODE`)
		loader := harness.StartLoader(t, dsn+"&statement_timeout=1s")
		pass := harness.Start(t, "constraints", "apply", "--loader", loader.Addr)
		loader.Logs(fmt.Sprintf("still waiting to lock items, which is in use by process %d of user weir (report", pid))
		release()
		pass.Succeeds()
	})
	t.Run("clickhouse", func(t *testing.T) {
		t.Parallel()
		dsn, chain := testdb.ClickHouse(t), startChain(t, 20)
		sink := chain.sink(dsn)
		chain.awaitHead(sink, dsn)
		// Only an undo of so many rows is a mutation itself.
		harness.Query(t, dsn, fmt.Sprintf(`INSERT INTO items (_block_number_, _row_id_) SELECT %d, 100 + number FROM numbers(1000001)`, chain.Head()))
		harness.Query(t, dsn, `SYSTEM STOP MERGES items`)
		harness.Query(t, dsn, `ALTER TABLE items DELETE WHERE n < 0 SETTINGS mutations_sync = 0`)
		mutation := harness.Value(t, dsn, `SELECT mutation_id FROM system.mutations WHERE database = currentDatabase()`)
		chain.Reorg(2, 3)
		until(sink, "it names the mutation", func() bool { return strings.Contains(sink.Stderr(), `"holder":"`+mutation+" of table") })
		harness.Query(t, dsn, `SYSTEM START MERGES items`)
		chain.awaitHead(sink, dsn)
	})
}
