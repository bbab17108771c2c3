package e2e

import (
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/testenv"
)

func TestBadInputGetsOneClearMessage(t *testing.T) {
	t.Parallel()
	const password = "hunter2secret"
	block := filepath.Join(testenv.Mainnet(t), "provider", "mainnet-17686111.binpb.zst")
	pools := filepath.Join(filepath.Dir(block), "pools.jsonl")
	whole, err := os.ReadFile(block)
	require.NoError(t, err)
	truncated := writeTemp(t, "cut.binpb.zst", whole[:len(whole)/2])
	noBlock := writeTemp(t, "notes.binpb", []byte("these are my notes\n"))
	badPools := writeTemp(t, "pools.jsonl", []byte("\n{\"protocol\":\"v9\"}\n"))

	server, err := url.Parse(testdb.Postgres(t))
	require.NoError(t, err)
	server.User = url.UserPassword(server.User.Username(), password)
	dsn := server.String()
	nobody := harness.FreeAddr(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()

	sink := func(more ...string) []string { return append([]string{"sink", "pool-state"}, more...) }
	for name, c := range map[string]struct {
		args []string
		want string
	}{
		"truncated block":    {sink("--dsn", dsn, "--blocks", truncated), truncated},
		"no block":           {sink("--dsn", dsn, "--blocks", noBlock), noBlock},
		"bad pools line":     {sink("--dsn", dsn, "--blocks", block, "--pools", badPools), badPools + ": line 2"},
		"no server":          {sink("--blocks", block, "--dsn", "postgres://weir:"+password+"@"+nobody+"/db"), nobody},
		"no ClickHouse":      {sink("--blocks", block, "--dsn", "clickhouse://weir:"+password+"@"+nobody+"/db"), nobody},
		"no such database":   {sink("--blocks", block, "--dsn", strings.Replace(dsn, server.Path, "/nope", 1)), `database "nope" does not exist`},
		"bad option":         {sink("--blocks", block, "--dsn", "postgres://weir:"+password+"@"+nobody+"/db?sslmode=maybe"), "sslmode"},
		"other scheme":       {sink("--blocks", block, "--dsn", "mysql://weir:"+password+"@"+nobody+"/db"), "postgres://"},
		"DSN as an argument": {[]string{"loader", dsn}, "--dsn"},
		"DSN as the package": {[]string{"sink", dsn, "--dsn", dsn}, "postgres://"},
		"port in use":        {[]string{"loader", "--dsn", dsn, "--listen", taken.Addr().String()}, taken.Addr().String()},
		"no loader":          {[]string{"status", "--loader", nobody}, nobody},
		"no such dataset":    {[]string{"status", "--dsn", dsn, "--schema", "nope"}, `"nope" holds no dataset`},
		"no source":          {sink("--dsn", dsn), "-e ENDPOINT"},
		"two sources":        {sink("--dsn", dsn, "--blocks", block, "-e", nobody), "--endpoint has no effect with --blocks"},
		"no chain":           {sink("--dsn", dsn, "-e", nobody), "needs --chain"},
		"range upside down":  {sink("--dsn", dsn, "--blocks", block, "-s", "9", "-t", "3"), "-t is exclusive"},
		"range not in files": {sink("--dsn", dsn, "--blocks", block, "-s", "3", "-t", "9"), "none of blocks 3-8"},
		"open shard":         {sink("--dsn", dsn, "--blocks", block, "--pools", pools, "--shard", "0/2"), "--shard needs"},
		"long schema":        {sink("--dsn", dsn, "--blocks", block, "--pools", pools, "--schema", strings.Repeat("s", 64)), "at most 63 bytes"},
	} {
		t.Run(name, func(t *testing.T) {
			message := harness.Fail(t, c.args...)
			require.Contains(t, message, c.want)
			require.Equal(t, 1, strings.Count(message, "\n"), message)
			require.NotContains(t, message, password)
		})
	}
}

func TestADatasetTakesNothingElse(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, "setup", "pool-state", "--dsn", dsn)
		require.Contains(t, harness.Fail(t, "setup", "pool-state", "--chain", "base", "--dsn", dsn), `chain "mainnet", not "base"`)
		require.Contains(t, harness.Fail(t, "setup", "pool-state", "digest_out", "--dsn", dsn), `module "db_out", not "digest_out"`)
	})
}

func TestTablesThatWeirDidNotMake(t *testing.T) {
	t.Parallel()
	dsn := testdb.Postgres(t)
	for _, schema := range []string{"empty", "filled", "altered"} {
		harness.Query(t, dsn, harness.Run(t, "setup", "pool-state", "--print", "--schema", schema))
	}
	harness.Query(t, dsn, `INSERT INTO filled._blocks_ VALUES (1, 'h', now(), 0); ALTER TABLE altered._blocks_ ALTER row_count TYPE float8`)

	harness.Run(t, "setup", "pool-state", "--dsn", dsn, "--schema", "empty")
	require.Contains(t, harness.Fail(t, "setup", "pool-state", "--dsn", dsn, "--schema", "filled"), "rows that no ledger accounts for")
	require.Contains(t, harness.Fail(t, "setup", "pool-state", "--dsn", dsn, "--schema", "altered"), "no column row_count of type")
}
