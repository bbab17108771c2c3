package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

const adminToken, teamToken = "admin-0123456789abcdef", "team-0123456789abcdef"

func TestTokens(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 20)
	file := writeTemp(t, "tokens", []byte(adminToken+"\n"+teamToken+" schemas=team load-only\n"))
	loader := harness.StartLoader(t, dsn, "--token-file", file)
	as := func(token string, args ...string) *harness.Process {
		cmd := harness.Command(t, append(args, "--loader", loader.Addr)...)
		cmd.Env = append(cmd.Env, "WEIR_LOADER_TOKEN="+token)
		return harness.StartCommand(t, cmd)
	}
	extract := []string{"extractor", chain.pkg, "-e", chain.Endpoint(), "-t", "10"}

	require.Contains(t, as("", extract...).Fails(), "needs a token")
	wrong := as("wrong-"+teamToken, extract...).Fails()
	require.Contains(t, wrong, "does not know this token")
	require.Contains(t, as(teamToken, extract...).Fails(), `may not use schema "public"`)
	require.Empty(t, chain.Requests(), "nothing is paid for before the loader has let it in")

	as(adminToken, extract...).Succeeds()
	as(teamToken, append(extract, "--schema", "team")...).Succeeds()
	require.Len(t, harness.Status(t, "--loader", loader.Addr, "--loader-token", adminToken), 2)
	visible := harness.Status(t, "--loader", loader.Addr, "--loader-token", teamToken)
	require.Len(t, visible, 1)
	require.Equal(t, "team", visible[0].Schema)

	require.Contains(t, as(teamToken, "constraints", "status").Fails(), `may not use schema "public"`)
	require.Contains(t, as(teamToken, "constraints", "drop", "--schema", "team", "--yes").Fails(), "load-only")
	as(adminToken, "constraints", "drop", "--schema", "team", "--yes").Succeeds()
	require.NotContains(t, wrong+loader.Stderr(), "0123456789abcdef")
}

// The loader refuses before it binds, so nothing here leaves loopback.
func TestALoaderIsNotExposedByAccident(t *testing.T) {
	t.Parallel()
	exposed := []string{"loader", "--dsn", "postgres://127.0.0.1:1/none", "--listen", ":7474"}
	require.Contains(t, harness.Fail(t, exposed...), "needs WEIR_TOKEN or --token-file")
	require.Contains(t, harness.Fail(t, append(exposed, "--plaintext")...), "needs WEIR_TOKEN or --token-file")
	require.Contains(t, harness.Fail(t, append(exposed, "--token", adminToken)...), "needs --tls-cert")
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 20)
	serverCert, serverKey := harness.Certificate(t)
	clientCert, clientKey := harness.Certificate(t)
	loader := harness.StartLoader(t, dsn, "--tls-cert", serverCert, "--tls-key", serverKey, "--tls-client-ca", clientCert)

	for _, flags := range [][]string{
		{},
		{"--loader-ca", serverCert},
		{"--loader-ca", serverCert, "--loader-cert", serverCert, "--loader-key", serverKey},
		{"--loader-ca", clientCert, "--loader-cert", clientCert, "--loader-key", clientKey},
	} {
		harness.Fail(t, append([]string{"status", "--loader", loader.Addr}, flags...)...)
	}
	chain.extract(loader, "-t", "10", "--loader-ca", serverCert, "--loader-cert", clientCert, "--loader-key", clientKey).Succeeds()
	require.True(t, chain.isIn(dsn, span.Span{Stop: 10}))
}
