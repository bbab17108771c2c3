package testdb_test

import (
	"net"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func TestKillKeepsDataAndRestoreGoesBack(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *testdb.Server{
		"postgres":   testdb.NewPostgres,
		"clickhouse": testdb.NewClickHouse,
	} {
		t.Run(name, func(t *testing.T) {
			server, ctx := start(t), t.Context()
			require.NoError(t, server.Exec(ctx, "CREATE DATABASE early"))
			snapshot, err := server.Snapshot()
			require.NoError(t, err)
			require.NoError(t, server.Exec(ctx, "CREATE DATABASE late"))
			require.Positive(t, server.CPU())

			server.Kill()
			require.Error(t, server.Exec(ctx, "SELECT 1"))
			require.NoError(t, server.Start())
			require.ErrorContains(t, server.Exec(ctx, "CREATE DATABASE late"), "already exists")

			require.NoError(t, server.Restore(snapshot))
			require.ErrorContains(t, server.Exec(ctx, "CREATE DATABASE early"), "already exists")
			require.NoError(t, server.Exec(ctx, "CREATE DATABASE late"))
		})
	}
}

func TestPgBouncerSharesOneSessionBetweenClients(t *testing.T) {
	dsn := testdb.PgBouncer(t, testdb.Postgres(t))
	backend := func() string {
		conn, err := pgconn.Connect(t.Context(), dsn)
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Conn().Close() })
		results, err := conn.Exec(t.Context(), "SELECT pg_backend_pid()").ReadAll()
		require.NoError(t, err)
		return string(results[0].Rows[0][0])
	}
	require.Equal(t, backend(), backend())
}

func TestStopDetached(t *testing.T) {
	dir := t.TempDir()
	server, err := testdb.StartClickHouse(testdb.Options{Dir: dir, Detached: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = testdb.StopDetached(dir) })

	require.NoError(t, testdb.StopDetached(dir))
	_, err = net.Dial("tcp", server.Addr())
	require.Error(t, err)
	require.NoError(t, testdb.StopDetached(dir), "stopping twice")
}
