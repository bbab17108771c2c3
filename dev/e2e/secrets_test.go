package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestASlipOfTheHandPrintsNoSecret(t *testing.T) {
	t.Parallel()
	const (
		secret = "3f1c0e5b9a7d42c68e0b1d2f4a6c8e01"
		stray  = "postgres://weir:" + secret + "@127.0.0.1:1/db"
		// This one would pass for a path.
		slashed = "k3/Qx+9/" + secret
	)
	dsn := testdb.Postgres(t)
	registry := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(registry.Close)
	sink := func(more ...string) []string { return onDemo("sink", "", append([]string{"--dsn", dsn}, more...)...) }

	for name, c := range map[string]struct {
		args      []string
		env, want string
	}{
		"one dash":                  {args: []string{"status", "-dsn=" + stray}, want: "write --dsn with two dashes"},
		"one dash, read as -t":      {args: sink("-token=" + secret), want: "--stop-block"},
		"a flag of another command": {args: []string{"package", "info", "pool-state", "-dsn=" + stray}, want: "unknown flag: -d"},
		"three dashes":              {args: []string{"loader", "---token=" + secret}, want: "two dashes"},
		"no space":                  {args: []string{"loader", "--token" + secret}, want: "unknown flag: --token…"},
		"one word":                  {args: []string{"status", "--dsn " + stray}, want: "unknown flag: --dsn…"},
		"a value left out":          {args: sink("--lanes", "--dsn="+stray), want: "--lanes is not a valid int"},
		"a DSN as the schema":       {args: []string{"status", "--dsn", dsn, "--schema", stray}, want: "--schema looks like a DSN"},
		"a DSN as the chain":        {args: []string{"setup", "pool-state", "--dsn", dsn}, env: "WEIR_CHAIN=" + stray, want: "WEIR_CHAIN looks like a DSN"},
		"a token as a number":       {args: sink(), env: "WEIR_LANES=" + secret, want: "WEIR_LANES"},
		"a token as the level":      {args: sink(), env: "WEIR_LOG_LEVEL=" + secret, want: "WEIR_LOG_LEVEL is not a valid level"},
		"a token as its file":       {args: []string{"loader"}, env: "WEIR_TOKEN_FILE=" + slashed, want: "--token-file must name a file"},
		"a token as the command":    {args: []string{secret}, want: "has no command"},
		"a token as the module":     {args: sink(secret), want: "has no module"},
		"a token as the package":    {args: []string{"package", "info", secret}, want: "[hidden]"},
		"a token as the pools":      {args: sink("--pools", secret), want: "--pools"},
		"the token, as a file":      {args: sink("--pools", slashed), env: "WEIR_LOADER_TOKEN=" + slashed, want: "--pools"},
		"a key in place of a file":  {args: []string{"loader", "--tls-cert", "c", "--tls-key", "-----BEGIN PRIVATE KEY-----\n" + secret}, want: "--tls-key"},
		"an argument of cobra's":    {args: []string{"completion", "bash", stray}, want: "unknown command"},
	} {
		cmd := harness.Command(t, c.args...)
		cmd.Env = append(cmd.Env, "SUBSTREAMS_DOWNLOAD_ENDPOINT="+registry.URL)
		if c.env != "" {
			cmd.Env = append(cmd.Env, c.env)
		}
		p := harness.StartCommand(t, cmd)
		assert.Contains(t, p.Fails(), c.want, name)
		assert.NotContains(t, p.Stdout()+p.Stderr(), secret, name)
	}
}
