package databasetest

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestAServerThatIsTooOldIsRefusedAtTheStart(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		start         func(testdb.Options) (*testdb.Server, error)
		version, want string
	}{
		{testdb.StartPostgres, "13", "PostgreSQL 13, and Weir needs " + testdb.OldestPostgres + " or later"},
		{testdb.StartClickHouse, "24.8", "ClickHouse 24.8, and Weir needs " + testdb.OldestClickHouse + " or later"},
	} {
		t.Run(c.version, func(t *testing.T) {
			t.Parallel()
			dsn := testdb.New(t, c.start, testdb.Options{Version: c.version, NoSync: true}).Database(t)
			require.Contains(t, harness.Fail(t, onDemo("sink", "--dsn", dsn)...), c.want)
		})
	}
}

const awkwardPassword = "k3/Qx+9= %41^|@#?&"

// exercise does all that needs a right: it loads, takes a range over, undoes, reads back and repairs.
func exercise(t *testing.T, dsn, admin string, env ...string) {
	start := func(args ...string) *harness.Process {
		cmd := harness.Command(t, args...)
		cmd.Env = append(append(cmd.Env, env...), "WEIR_DSN="+dsn, "PASSWORD="+awkwardPassword)
		return harness.StartCommand(t, cmd)
	}
	chain := startChain(t, 20)
	live := start("sink", chain.pkg, "-e", chain.Endpoint())
	chain.awaitHead(live, admin)
	live.Kill()
	live = live.Again()
	chain.Reorg(2, 3)
	chain.awaitHead(live, admin)
	start("constraints", "apply").Succeeds()
	require.NotContains(t, live.Stderr(), `"WARN"`)

	start(onDemo("sink", "--schema", "pools")...).Succeeds()
	start("status").Succeeds()
	start("pool", harness.Value(t, admin, "SELECT min(pool) FROM pools.pools"), "--schema", "pools").Succeeds()
	harness.Query(t, admin, "DELETE FROM pools._blocks_ WHERE number = 50")
	start("verify", "--schema", "pools").Fails()
	start(append([]string{"verify", "--schema", "pools", "--repair"}, onDemo("")[2:]...)...).Succeeds()
}

func TestTheOldestClickHouseOverTLSWithTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	cert, key := harness.Certificate(t)
	server := testdb.New(t, testdb.StartClickHouse, testdb.Options{Version: testdb.OldestClickHouse, Certificate: cert, Key: key})
	script := strings.Replace(documented(t, "clickhouse.md", "CREATE USER"), "'secret'", "'"+awkwardPassword+"'", 1)
	for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n") {
		require.NoError(t, server.Exec(t.Context(), statement))
		if strings.Contains(statement, " chain.*") {
			require.NoError(t, server.Exec(t.Context(), strings.Replace(statement, " chain.*", " pools.*", 1)))
		}
	}
	require.NoError(t, server.Exec(t.Context(), "ALTER USER weir SETTINGS max_execution_time = 600 MAX 600"))
	dsn := "clickhouse://weir:${PASSWORD}@" + server.Addr() + "/chain?secure=true"
	exercise(t, dsn, server.DSN("chain"), "SSL_CERT_FILE="+cert)

	dsn = edited(t, server.DSN("chain"), func(u *url.URL) { u.User = url.UserPassword("weir", awkwardPassword) })
	require.Contains(t, harness.Fail(t, "status", "--dsn", strings.Replace(dsn, "skip_verify=true", "", 1)), "certificate signed by unknown authority")
	require.Contains(t, harness.Fail(t, onDemo("sink", "--dsn", dsn, "--schema", "other")...), "give the user the grants")
	harness.Query(t, dsn, "CREATE OR REPLACE VIEW pools.held_blocks AS SELECT 1") // As an upgrade does.
	t.Run("a takeover kills an insert", func(t *testing.T) {
		chain := startChain(t, 20)
		require.NoError(t, server.Exec(t.Context(), "DROP DATABASE chain"))
		chain.setUp(dsn)
		admin := server.DSN("chain")
		harness.Query(t, admin, `CREATE MATERIALIZED VIEW slow ENGINE = Null AS SELECT sleepEachRow(3) AS s FROM items WHERE n = 3`)
		first := chain.sink(dsn, "-t", "10")
		first.Until("it inserts", func() bool {
			return harness.Value(t, admin, "SELECT count() FROM system.processes WHERE startsWith(query, 'INSERT INTO `chain`.`items`')") == "1"
		})
		chain.sink(dsn, "-t", "10").Succeeds()
		require.True(t, chain.isIn(admin, "items", 10))
	})
	for _, level := range []string{"1", "2"} {
		require.NoError(t, server.Exec(t.Context(), "ALTER USER weir SETTINGS readonly = "+level))
		require.Contains(t, harness.Fail(t, onDemo("sink", "--dsn", dsn, "--schema", "pools")...), "readonly=0")
	}
}

func TestTheOldestPostgresOverTLSWithTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	cert, key := harness.Certificate(t)
	server := testdb.New(t, testdb.StartPostgres, testdb.Options{Version: testdb.OldestPostgres, Certificate: cert, Key: key, NoSync: true})
	require.NoError(t, server.Exec(t.Context(), "CREATE DATABASE chain"))
	admin := server.DSN("chain")
	harness.Query(t, admin, "REVOKE ALL ON SCHEMA public FROM PUBLIC")
	harness.Query(t, admin, strings.NewReplacer("'secret'", "'"+awkwardPassword+"'").Replace(documented(t, "databases.md", "CREATE ROLE")))
	rules := "hostssl all weir 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n"
	require.NoError(t, os.WriteFile(filepath.Join(server.DataDir(), "pg_hba.conf"), []byte(rules), 0o600))
	server.Kill()
	require.NoError(t, server.Start())

	exercise(t, "postgres://loader:${PASSWORD}@"+server.Addr()+"/chain?sslmode=verify-full&channel_binding=require&pool_max_conns=5&sslrootcert="+cert, admin)
	require.Contains(t, harness.Fail(t, "status", "--dsn", "postgres://loader:wrong@"+server.Addr()+"/chain"), "password authentication failed")
}
