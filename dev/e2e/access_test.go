package e2e

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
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

	require.Contains(t, as("", extract...).Fails(), "set WEIR_LOADER_TOKEN")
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

// user is somebody with a home folder of their own.
type user struct {
	t    *testing.T
	home string
}

func (u user) tokenFile() string { return filepath.Join(u.home, ".config", "weir", "token") }

func (u user) start(args ...string) *harness.Process {
	cmd := harness.Command(u.t, args...)
	cmd.Env = append(cmd.Env, "HOME="+u.home, "XDG_CONFIG_HOME=", "NO_PROXY=*")
	return harness.StartCommand(u.t, cmd)
}

func (u user) startLoader(dsn string, args ...string) *harness.Loader {
	addr := harness.FreeAddr(u.t)
	return &harness.Loader{Addr: addr, Process: u.start(append([]string{"loader", "--dsn", dsn, "--listen", addr}, args...)...)}
}

func TestADefaultLoaderLetsInOnlyItsOwnUser(t *testing.T) {
	t.Parallel()
	dsn, owner, stranger := testdb.Postgres(t), user{t, t.TempDir()}, user{t, t.TempDir()}
	// These race to make the token.
	loaders := []*harness.Loader{owner.startLoader(dsn), owner.startLoader(dsn), owner.startLoader(dsn)}
	for _, loader := range loaders {
		loader.Logs("listening")
		owner.start("status", "--loader", loader.Addr).Succeeds()
		require.Contains(t, stranger.start("constraints", "drop", "--yes", "--loader", loader.Addr).Fails(), "needs a token")
	}
	loader := loaders[0]
	drop, err := loaderv1.NewConstraintsServiceClient(harness.Dial(t, loader.Addr)).Drop(t.Context(), &loaderv1.ConstraintsServiceDropRequest{Confirm: true})
	require.NoError(t, err)
	_, err = drop.Recv()
	require.Equal(t, codes.Unauthenticated, status.Code(err))

	stranger.startLoader(dsn).Logs("listening")
	require.Contains(t, stranger.start("status", "--loader", loader.Addr).Fails(), "does not know this token")

	info, err := os.Stat(owner.tokenFile())
	require.NoError(t, err)
	require.Equal(t, fs.FileMode(0o600), info.Mode())
	token := strings.TrimSpace(readText(t, owner.tokenFile()))
	require.Contains(t, loader.Stderr(), owner.tokenFile())
	require.NotContains(t, loader.Stderr(), token)

	loader.Restart()
	_, port, _ := strings.Cut(loader.Addr, ":")
	stranger.start("status", "--loader", loader.Addr, "--loader-token", token).Succeeds()
	owner.start("status", "--loader", "localhost:"+port).Succeeds()

	// 0.0.0.0 is no loopback address, and yet the kernel takes it to this same loader.
	elsewhere := []string{"status", "--loader", "0.0.0.0:" + port, "--loader-plaintext"}
	require.Contains(t, owner.start(elsewhere...).Fails(), "needs a token")
	owner.start(append(elsewhere, "--loader-token", token)...).Succeeds()
}

func TestAnExtractorMayStartBeforeTheTokenIsMade(t *testing.T) {
	t.Parallel()
	dsn, chain, owner, addr := testdb.Postgres(t), startCounting(t, 20), user{t, t.TempDir()}, harness.FreeAddr(t)
	extractor := owner.start("extractor", chain.pkg, "-e", chain.Endpoint(), "-t", "10", "--loader", addr)
	extractor.Logs("connection refused")
	owner.start("loader", "--dsn", dsn, "--listen", addr)
	extractor.Succeeds()
	require.FileExists(t, owner.tokenFile())
	require.True(t, chain.isIn(dsn, span.Span{Stop: 10}))
}

func TestALoaderThatCannotKeepAPrivateTokenDoesNotStart(t *testing.T) {
	t.Parallel()
	dsn := testdb.Postgres(t)
	// Not even root can make a folder under a file.
	for _, homeless := range []user{{t, ""}, {t, writeTemp(t, "home", nil)}} {
		require.Contains(t, homeless.startLoader(dsn).Fails(), "set WEIR_TOKEN")
		loader := homeless.startLoader(dsn, "--token", adminToken)
		loader.Logs("listening")
		require.Contains(t, homeless.start("status", "--loader", loader.Addr).Fails(), "set WEIR_LOADER_TOKEN")
		homeless.start("status", "--loader", loader.Addr, "--loader-token", adminToken).Succeeds()
	}

	owner := user{t, t.TempDir()}
	owner.startLoader(dsn).Logs("listening")
	require.NoError(t, os.Chmod(owner.tokenFile(), 0o644))
	require.Contains(t, owner.startLoader(dsn).Fails(), "other users have access to it: delete that file")
	require.NoError(t, errors.Join(os.Chmod(owner.tokenFile(), 0o600), os.Truncate(owner.tokenFile(), 0)))
	require.Contains(t, owner.startLoader(dsn).Fails(), "delete that file")
	require.NoError(t, os.Remove(owner.tokenFile()))
	owner.startLoader(dsn).Logs("listening")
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
