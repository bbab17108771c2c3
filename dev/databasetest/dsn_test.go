package databasetest

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

// fill puts a database's address and name into a DSN.
func fill(t *testing.T, template, dsn string) string {
	address, name := parts(t, dsn)
	_, port, err := net.SplitHostPort(address)
	require.NoError(t, err)
	return strings.NewReplacer("ADDRESS", address, "PORT", port, "NAME", name).Replace(template)
}

func TestADSNLeadsWherePsqlGoes(t *testing.T) {
	t.Parallel()
	psql, pkg := testdb.Psql(t), startChain(t, 1).pkg
	for _, c := range []struct{ dsn, env, before string }{
		{dsn: "host=127.0.0.1 port=PORT user=weir dbname=NAME"},
		{dsn: `host = 127.0.0.1 port=PORT user='weir' password='a b\'' dbname=NAME options='-c search_path=one'`},
		{dsn: "postgresql://weir:a^b|c@ADDRESS/NAME?options=-csearch_path%3Dmissing,two,one"},
		{dsn: `postgres://weir@ADDRESS/NAME?options=--search_path%3D%22Three%22`},
		{dsn: "postgres:///?host=127.0.0.1&port=PORT&dbname=NAME&user=weir", env: "PGOPTIONS=-c search_path=TWO"},
		{dsn: "postgres://weir@ADDRESS/NAME", before: "ALTER DATABASE NAME SET search_path = two"},
		{dsn: "postgres://weir@" + harness.FreeAddr(t) + ",ADDRESS/NAME?target_session_attrs=read-write&keepalives=1&keepalives_idle=30&gssencmode=disable"},
		{dsn: "hostaddr=127.0.0.1 port=PORT user=weir dbname=NAME fallback_application_name=x ssl_min_protocol_version=TLSv1.3"},
		{dsn: "host=db.invalid hostaddr=127.0.0.1 port=PORT user=weir dbname=NAME"},
	} {
		t.Run(c.dsn, func(t *testing.T) {
			admin := testdb.Postgres(t)
			harness.Query(t, admin, `CREATE SCHEMA one; CREATE SCHEMA two; CREATE SCHEMA "Three";`+fill(t, c.before, admin))
			dsn := fill(t, c.dsn, admin)
			weir, client := harness.Command(t, "setup", pkg, "--dsn", dsn), exec.Command(psql, "-X", "-c", "CREATE TABLE by_psql ()", dsn)
			weir.Env = append(weir.Env, c.env)
			client.Env = weir.Env
			out, err := client.CombinedOutput()
			require.NoError(t, err, "%s", out)
			harness.StartCommand(t, weir).Succeeds()

			const schemaOf = "SELECT schemaname FROM pg_tables WHERE tablename = '%s'"
			require.Equal(t, harness.Value(t, admin, fmt.Sprintf(schemaOf, "by_psql")), harness.Value(t, admin, fmt.Sprintf(schemaOf, "items")))
		})
	}
}

func TestASearchPathsSchemaIsMade(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"search_path=Fresh", "options=-c%20search_path%3D$user,fresh", "search_path=other&schemaName=fresh"} {
		admin, chain := testdb.Postgres(t), startChain(t, 20)
		chain.sink(admin+"&"+option, "-t", "10").Succeeds()
		require.True(t, chain.isIn(admin, "fresh.items", 10), option)
		require.Contains(t, harness.Run(t, "setup", chain.pkg, "--print", "--dsn", admin+"&"+option), `"fresh"."items"`)
	}
}

func TestADatasetIsNotStartedAgainWhereTheSearchPathNowLeads(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ first, path string }{
		"the path was ignored":    {"public", "chain"},
		"a schema was made since": {"older", "chain,older"},
	} {
		t.Run(name, func(t *testing.T) {
			admin, chain := testdb.Postgres(t), startChain(t, 30)
			dsn := admin + "&search_path=" + c.path
			chain.sink(dsn, "-t", "10", "--schema", c.first).Succeeds()
			harness.Query(t, admin, "CREATE SCHEMA chain")

			refusal, loader := `give --schema "`+c.first+`"`, harness.StartLoader(t, dsn)
			require.Contains(t, chain.sink(dsn, "-t", "20").Fails(), refusal)
			require.Contains(t, harness.Fail(t, "setup", chain.pkg, "--loader", loader.Addr), refusal)
			require.Contains(t, harness.Fail(t, "verify", "--dsn", dsn), refusal)
			require.Len(t, harness.Status(t, "--dsn", dsn), 1)

			chain.sink(dsn, "-t", "15", "--schema", c.first).Succeeds()
			chain.sink(dsn+"&schemaName="+c.first, "-t", "20").Succeeds()
			require.True(t, chain.isIn(admin, c.first+".items", 20))
			require.Equal(t, 20, chain.blocksSent())

			chain.setUp(dsn, "--schema", "chain")
			require.Contains(t, harness.Run(t, "setup", chain.pkg, "--loader", loader.Addr), `"chain" is ready`)
		})
	}
}

// Every host here is loopback, or is refused before it is looked up.
func TestAMistypedDSNNeverShowsItsPassword(t *testing.T) {
	t.Parallel()
	const password = "hunter2"
	logins := []string{"weir;hunter2", "weir hunter2", "weir.hunter2", "weirhunter2", "weir%3Ahunter2", "hunter2:weir", "hunter2", "weir@hunter2", "weir/hunter2"}
	options := []string{
		"pasword=hunter2", "password:hunter2", "passwordhunter2", "password=x&hunter2=1", "password=x&hunter2", "password=hunter2%",
		"sslmode=hunter2", "target_session_attrs=hunter2", "connect_timeout=hunter2", "sslmode=verify-ca&sslrootcert=/hunter2", "service=hunter2",
		"port=hunter2", "work_mem=hunter2", "options=hunter2", "pool_max_conns=hunter2", "user=hunter2", "min_protocol_version=hunter2",
		"username=hunter2", "dial_timeout=hunter2", "secure=hunter2", "max_threads=hunter2", "block_buffer_size=hunter2", "join_algorithm=hunter2",
	}
	settings := []string{
		"user=weir,password=hunter2", "user= password=hunter2", "user=weir:hunter2", "user=weir password hunter2", "user=weir password='hunter2",
		"user=weir password=x hunter2=1", "user=weir pasword=hunter2", "user=weir dbname=NAME:hunter2", "user=weir dbname=NAMEpassword=hunter2",
	}
	try := func(t *testing.T, template, dsn string) (refused bool) {
		p := harness.Start(t, "status", "--log-level", "debug", "--dsn", fill(t, template, dsn))
		code := p.Wait().ExitCode()
		require.NotContains(t, p.Stdout()+p.Stderr(), password, template)
		require.Contains(t, []int{0, 1}, code, template)
		return code == 1
	}
	for name, c := range map[string]struct {
		database     func(testing.TB) string
		scheme, user string
	}{
		"postgres":   {testdb.Postgres, "postgres", "weir"},
		"pgbouncer":  {behindPgBouncer, "postgres", "weir"},
		"clickhouse": {testdb.ClickHouse, "clickhouse", "default"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			templates := []string{c.scheme + "://127.0.0.1:hunter2/NAME", c.scheme + "://ADDRESS/NAME&password=hunter2"}
			for _, login := range logins {
				templates = append(templates, c.scheme+"://"+login+"@ADDRESS/NAME")
			}
			for _, option := range options {
				templates = append(templates, c.scheme+"://"+c.user+"@ADDRESS/NAME?"+option)
			}
			for _, setting := range settings {
				if c.scheme == "postgres" {
					templates = append(templates, "host=127.0.0.1 port=PORT "+setting)
				}
			}
			dsn, refusals := c.database(t), 0
			for _, template := range templates {
				if try(t, template, dsn) {
					refusals++
				}
			}
			require.Greater(t, refusals, len(templates)*2/3, "most of these must fail, or they show nothing")
		})
	}
}
