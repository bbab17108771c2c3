package adopttest

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// rig is a package, a chain, and a database that the old sink has filled. Its commands share a folder, and so a spool.
type rig struct {
	t                     *testing.T
	pkg, dsn, schema, dir string
	chain                 *scripted.Server
}

func (r *rig) start(command string, flags ...string) *harness.Process {
	r.t.Helper()
	args := append(strings.Fields(command), "--dsn", r.dsn)
	if r.schema != "" {
		args = append(args, "--schema", r.schema)
	}
	switch command {
	case "adopt":
		args = append(args, r.pkg, "--watch=0s")
	case "sink":
		args = append(args, r.pkg, "-e", r.chain.Endpoint())
	}
	cmd := harness.Command(r.t, append(args, flags...)...)
	cmd.Dir = r.folder()
	return harness.StartCommand(r.t, cmd)
}

func (r *rig) folder() string {
	if r.dir == "" {
		r.dir = r.t.TempDir()
	}
	return r.dir
}

func (r *rig) run(command string, flags ...string) string {
	r.t.Helper()
	p := r.start(command, flags...)
	p.Succeeds()
	return p.Stdout()
}

func (r *rig) fail(command string, flags ...string) string {
	r.t.Helper()
	return r.start(command, flags...).Fails()
}

func (r *rig) sql(statement string) [][]string {
	r.t.Helper()
	if r.schema != "" {
		statement = `SET search_path = ` + r.schema + `; ` + statement
	}
	return harness.Query(r.t, r.dsn, statement)
}

func (r *rig) value(query string) string { r.t.Helper(); return r.sql(query)[0][0] }

// await waits until a range ends with the block that has a hash.
func (r *rig) await(p *harness.Process, hash string) {
	r.t.Helper()
	query := fmt.Sprintf(`SELECT 1 FROM %s._weir_ranges_ WHERE last_hash = '%s'`, cmp.Or(r.schema, "public"), hash)
	if harness.IsClickHouse(r.dsn) {
		query = `SELECT 1 FROM _weir_ledger_ WHERE position(record, '"last_hash":"` + hash + `') > 0`
	}
	p.Until("the ledger ends with block "+hash, func() bool {
		rows, _ := harness.TryQuery(r.t.Context(), r.dsn, query)
		return len(rows) > 0
	})
}

// awaitBlock is await for the block that is canonical now, on a chain with the usual hashes.
func (r *rig) awaitBlock(p *harness.Process, number uint64) {
	r.t.Helper()
	r.await(p, r.hashOf(number))
}

func (r *rig) hashOf(number uint64) string {
	hash, _ := scripted.Clock(number, r.chain.Canonical(number).Fork)
	return hash
}

func stop(p *harness.Process) {
	p.Signal(os.Interrupt)
	p.Succeeds()
}

// despiteKills runs a command, and kills it a little later each time, until it gets to its end.
func (r *rig) despiteKills(command string) {
	r.t.Helper()
	for delay := 20 * time.Millisecond; ; delay += delay / 2 {
		p := r.start(command)
		time.Sleep(delay)
		if p.Kill(); p.Wait().Exited() {
			if !strings.Contains(p.Stderr(), "nothing to hand back") { // The one before had finished.
				p.Succeeds()
			}
			return
		}
	}
}

// upgrade goes on up to a block with another version of the module's messages.
func (r *rig) upgrade(messages string, stop uint64) {
	r.t.Helper()
	r.pkg = scripted.WritePackage(r.t, prototest.Message(r.t, messages, "Output"), 1)
	require.NoError(r.t, os.RemoveAll(filepath.Join(r.folder(), "localdata")))
	r.chain.Push(10)
	r.run("sink", "--allow-additions", fmt.Sprint("-t=", stop))
}

func (r *rig) cursorFile() string { return filepath.Join(r.folder(), "cursor.txt") }

// shape lists every column, with all that an adoption may give it, and on PostgreSQL every trigger and function.
func (r *rig) shape() [][]string {
	r.t.Helper()
	if harness.IsClickHouse(r.dsn) {
		return r.sql(`SELECT table, name, type, default_expression, countSubstrings(create_table_query, 'CONSTRAINT') + countSubstrings(create_table_query, 'non_replicated_dedup')
			FROM system.columns c JOIN system.tables t ON (t.database, t.name) = (c.database, c.table) WHERE database = currentDatabase() ORDER BY 1, 2`)
	}
	return r.sql(`SELECT table_name::text, column_name::text, udt_name::text FROM information_schema.columns WHERE table_schema = current_schema()
		UNION ALL SELECT tgrelid::regclass::text, tgname::text, '' FROM pg_trigger WHERE NOT tgisinternal
		UNION ALL SELECT proname::text, '', '' FROM pg_proc WHERE pronamespace = current_schema()::regnamespace ORDER BY 1, 2`)
}

// requireNoneStreamed fails if a request since the first few has been sent a block of those up to last.
func (r *rig) requireNoneStreamed(since int, last scripted.Ref) {
	r.t.Helper()
	requests := r.chain.Requests()[since:]
	require.NotEmpty(r.t, requests)
	for _, request := range requests {
		require.False(r.t, slices.ContainsFunc(request.Sent, func(b scripted.Ref) bool { return b.Number <= last.Number && b.Fork <= last.Fork }), "sent %v", request.Sent)
	}
}
