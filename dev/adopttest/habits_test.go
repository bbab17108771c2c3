package adopttest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
)

func newNotes(t *testing.T) *rig {
	message := prototest.Message(t, `message Output { string text = 1; }`, "Output")
	r := &rig{t: t, dsn: testdb.Postgres(t), pkg: scripted.WritePackage(t, message, 1)}
	r.chain = scripted.Start(t, scripted.Options{First: 1, Head: 100, Payload: func(uint64, int) []byte { return prototest.Wire(t, message, `text: "a"`) }})
	return r
}

// with runs a whole command line, with more variables.
func (r *rig) with(variables []string, args ...string) *harness.Process {
	cmd := harness.Command(r.t, args...)
	cmd.Dir, cmd.Env = r.folder(), append(append(cmd.Env, "SUBSTREAMS_SINK_DSN="+r.dsn), variables...)
	return harness.StartCommand(r.t, cmd)
}

func TestTheOldSinksCommandLineLoads(t *testing.T) {
	t.Parallel()
	r := &rig{t: t, dsn: testdb.Postgres(t), pkg: dbchanges.WritePackage(t, dbchanges.Schema)}
	r.chain = scripted.Start(t, scripted.Options{First: 1, Head: 100, Payload: dbchanges.Payload(dbchanges.Generator{Rows: 3, Keys: 20}.Mixed)})
	r.with(nil, "sink", "postgres", "setup", r.pkg, "--ignore-duplicate-table-errors", "--on-module-hash-mismatch=warn").Succeeds()
	sink := func(flags ...string) *harness.Process {
		return r.with(nil, append([]string{"sink", "postgres", r.pkg, "db_out", "-e", r.chain.Address(), "--plaintext"}, flags...)...)
	}
	p := sink("-t", "11", "--batch-block-flush-interval", "1", "--infinite-retry", "--delay-before-start=1ms", "--prometheus-addr=")
	p.Succeeds()
	assert.Equal(t, 1, strings.Count(p.Stderr(), "--batch-block-flush-interval is not needed: "))
	assert.Equal(t, "30", r.value(`SELECT count(*) FROM transfers`))
	assert.Contains(t, sink("--noop-mode").Fails(), "use `substreams sink noop`")
	assert.Contains(t, sink("--on-module-hash-mismatch=maybe").Fails(), "error, warn or ignore")
	assert.Contains(t, r.with(nil, "sink", "clickhouse", r.pkg).Fails(), "the DSN is not for clickhouse")
	assert.Contains(t, r.with(nil, "sink", "postgres", "tools", "cursor", "delete", "-a").Fails(), "`weir status`")
	assert.Contains(t, r.with(nil, "sink", r.pkg, "--cursors-table=c").Fails(), "`weir sink postgres`")
	r.with(nil, "sink", "postgres", "constraints", "apply", r.pkg, "--bytes-encoding=hex").Succeeds()

	// Another version of the module.
	packed, err := os.ReadFile(r.pkg)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(r.pkg, []byte(strings.Replace(string(packed), "scripted", "SCRIPTED", 1)), 0o600))
	assert.Contains(t, sink("-t=21", "--on-module-hash-mismatch=error").Fails(), "but the dataset was filled by")
	sink("-t=21", "--on-module-hash-mistmatch=warn").Succeeds()
	assert.Equal(t, "60", r.value(`SELECT count(*) FROM transfers`))
}

func TestTheStandaloneSinksCommandGetsItsEquivalent(t *testing.T) {
	t.Parallel()
	said := harness.Fail(t, "run", "clickhouse://me:hunter2@host:9000/db", "my.spkg", "5:+10", "-e", "host:443", "--infinite-retry", "-H", "Key: hunter2")
	assert.Contains(t, said, `weir sink clickhouse my.spkg --dsn "$DSN" -s 5 -t +10 --endpoint=host:443 --infinite-retry=true --header='[hidden]'`)
	assert.NotContains(t, said, "hunter2")
}

func TestTheEndpointComesFromTheNetwork(t *testing.T) {
	t.Parallel()
	r := newNotes(t)
	assert.Contains(t, r.with(nil, "sink", r.pkg).Fails(), "name a source")
	assert.Contains(t, r.with(nil, "sink", r.pkg, "--network=eth").Fails(), "set SUBSTREAMS_ENDPOINTS_CONFIG_ETH")

	configured := []string{"SUBSTREAMS_ENDPOINTS_CONFIG_ETH=" + r.chain.Endpoint()}
	assert.Contains(t, r.with(configured, "sink", r.pkg, "--network=eth", "-t=3", "-e", "").Fails(), "-e is empty")
	assert.Contains(t, r.with(nil, "adopt", "--hand-back=false").Fails(), "give a package")

	p := r.with(configured, "sink", r.pkg, "--network=eth", "-t=3")
	p.Succeeds()
	assert.Contains(t, p.Stderr(), `"endpoint":"`+r.chain.Endpoint()+`","from":"SUBSTREAMS_ENDPOINTS_CONFIG_ETH"`)

	registry := filepath.Join(t.TempDir(), "networks.json")
	require.NoError(t, os.WriteFile(registry, fmt.Appendf(nil, `{"networks": [{"id": "mainnet", "aliases": ["eth"], "services": {"substreams": [%q]}}]}`, r.chain.Endpoint()), 0o600))
	p = r.with(nil, "sink", r.pkg, "--network=eth", "-t=5", "--networks-registry", registry)
	p.Succeeds()
	assert.Contains(t, p.Stderr(), `"from":"the networks registry"`)
	r.with(nil, "sink", "postgres", r.pkg, "-e", "mainnet", "-t=7", "--no-constraints", "--networks-registry", registry).Succeeds()
	assert.Equal(t, "6", r.value(`SELECT count(*) FROM output`))
}

func TestAManifestIsPackedByTheCommandOnPath(t *testing.T) {
	t.Parallel()
	r, bin := newNotes(t), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(r.folder(), "substreams.yaml"), nil, 0o600))
	path, flags := []string{"PATH=" + bin}, []string{"-e", r.chain.Endpoint(), "-t=3"}
	assert.Contains(t, r.with(path, append([]string{"sink", "."}, flags...)...).Fails(), "run `substreams pack substreams.yaml`")

	script := fmt.Sprintf("#!/bin/sh\n[ \"$1 $3\" = 'pack --output-file' ] && [ -f \"$2\" ] && /bin/cp '%s' \"$4\"\n", r.pkg)
	// A file that this process had open for writing might be busy in a child that another test has just forked.
	require.NoError(t, exec.Command("sh", "-c", `printf %s "$1" > "$0" && chmod +x "$0"`, filepath.Join(bin, "substreams"), script).Run())
	r.with(path, append([]string{"sink", "postgres"}, flags...)...).Succeeds()
	assert.Equal(t, "2", r.value(`SELECT count(*) FROM output`))
}
