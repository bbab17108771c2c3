package sqltest

import (
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

type (
	change = dbchanges.Change
	texts  = dbchanges.Texts
)

func create(table, key string, fields texts) change {
	return change{Op: dbchanges.Create, Table: table, PK: key, Fields: fields}
}

func update(table, key string, fields texts) change {
	return change{Op: dbchanges.Update, Table: table, PK: key, Fields: fields}
}

func upsert(table, key string, fields texts) change {
	return change{Op: dbchanges.Upsert, Table: table, PK: key, Fields: fields}
}

func remove(table, key string) change { return change{Op: dbchanges.Delete, Table: table, PK: key} }

const finalityLag = 6

// rig is a package, a chain that a test adds blocks to, and a database. The dataset is in schema s.
type rig struct {
	t   *testing.T
	pkg string
	// admin is the superuser's DSN, and dsn is Weir's.
	admin, dsn string
	chain      *scripted.Server

	payloads sync.Map // scripted.Ref -> []byte
	fork     int
}

// newRig has a chain whose blocks are all final, but for those that are added later.
func newRig(t *testing.T, script string, history ...[]change) *rig {
	t.Helper()
	r := &rig{t: t, pkg: dbchanges.WritePackage(t, script), admin: testdb.Postgres(t)}
	r.dsn = r.admin
	for i, changes := range history {
		r.payloads.Store(scripted.Ref{Number: uint64(i + 1)}, dbchanges.Encode(changes...))
	}
	r.chain = scripted.Start(t, scripted.Options{
		First: 1, Head: uint64(len(history)) + finalityLag, FinalityLag: finalityLag, RealCursors: true,
		Payload: func(number uint64, fork int) []byte {
			payload, _ := r.payloads.Load(scripted.Ref{Number: number, Fork: fork})
			bytes, _ := payload.([]byte)
			return bytes
		},
	})
	return r
}

var roles atomic.Int64

// asOwner has Weir log in as a role that may create schemas, and is no superuser.
func (r *rig) asOwner() (role string) {
	role = r.login()
	r.sql(`GRANT CREATE ON DATABASE ` + r.value(`SELECT current_database()`) + ` TO ` + role)
	return role
}

// login has Weir log in as a new role with no rights.
func (r *rig) login() (role string) {
	role = fmt.Sprint("role_", roles.Add(1))
	r.sql(`CREATE ROLE ` + role + ` LOGIN`)
	dsn, err := url.Parse(r.admin)
	require.NoError(r.t, err)
	dsn.User = url.User(role)
	r.dsn = dsn.String()
	return role
}

func (r *rig) args(command string, flags ...string) []string {
	args := strings.Fields(command)
	switch command {
	case "setup":
		args = append(args, r.pkg)
	case "sink":
		args = append(args, r.pkg, "-e", r.chain.Endpoint())
	}
	return append(append(args, "--dsn", r.dsn, "--schema", "s"), flags...)
}

func (r *rig) run(command string, flags ...string) string {
	r.t.Helper()
	return harness.Run(r.t, r.args(command, flags...)...)
}

func (r *rig) fail(command string, flags ...string) string {
	r.t.Helper()
	return harness.Fail(r.t, r.args(command, flags...)...)
}

func (r *rig) start(flags ...string) *harness.Process {
	r.t.Helper()
	return harness.Start(r.t, r.args("sink", flags...)...)
}

// toFinality is the flag that stops a run after the last final block.
func (r *rig) toFinality() string { return fmt.Sprint("--stop-block=", r.chain.Final()+1) }

// follow sets the dataset up, and returns a run that has reached the head.
func (r *rig) follow(flags ...string) *harness.Process {
	r.t.Helper()
	r.run("setup")
	p := r.start(flags...)
	r.awaitHead(p)
	return p
}

func (r *rig) push(blocks ...[]change) { r.reorg(0, blocks...) }

// reorg replaces the top depth blocks.
func (r *rig) reorg(depth uint64, blocks ...[]change) {
	if depth > 0 {
		r.fork++
	}
	for i, changes := range blocks {
		r.payloads.Store(scripted.Ref{Number: r.chain.Head() - depth + 1 + uint64(i), Fork: r.fork}, dbchanges.Encode(changes...))
	}
	r.chain.Reorg(depth, uint64(len(blocks)))
}

// finalize adds empty blocks until all others are final.
func (r *rig) finalize() { r.push(make([][]change, finalityLag)...) }

func (r *rig) awaitHead(p *harness.Process) { r.t.Helper(); r.await(p, r.chain.Head()) }

// await waits until the dataset ends with a block of the canonical chain.
func (r *rig) await(p *harness.Process, block uint64) {
	r.t.Helper()
	hash, _ := scripted.Clock(block, r.chain.Canonical(block).Fork)
	p.Until(fmt.Sprint("the dataset ends with block ", block), func() bool {
		rows, _ := harness.TryQuery(r.t.Context(), r.admin, `SELECT FROM s._weir_ranges_ WHERE stop_block IS NULL AND last_hash = '`+hash+`'`)
		return len(rows) > 0
	})
}

// sql runs statements in schema s, as the superuser.
func (r *rig) sql(statements string) [][]string {
	r.t.Helper()
	return harness.Query(r.t, r.admin, `SET search_path = s; `+statements)
}

func (r *rig) value(query string) string { r.t.Helper(); return r.sql(query)[0][0] }

// rows returns a table's rows as the server writes them, sorted.
func (r *rig) rows(table string) string {
	r.t.Helper()
	return r.value(`SELECT coalesce(string_agg((t.*)::text, ' ' ORDER BY (t.*)::text), '') FROM ` + table + ` t`)
}
