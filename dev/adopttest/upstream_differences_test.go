//go:build upstream

package adopttest

import (
	"os"
	"os/exec"
	"regexp"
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

func TestUpstreamHasNoFlagThatWeirDoesNotKnow(t *testing.T) {
	for _, command := range []string{"postgres", "postgres setup", "postgres constraints apply", "postgres constraints drop", "clickhouse", "clickhouse setup"} {
		words := strings.Fields("sink " + command)
		help, err := exec.Command(os.Getenv("UPSTREAM_SUBSTREAMS"), append(words, "--help")...).CombinedOutput()
		require.NoError(t, err)
		flags := regexp.MustCompile(`(?m)^ +(?:-\w, )?(--[a-z-]+)`).FindAllStringSubmatch(string(help), -1)
		require.Greater(t, len(flags), 5)
		for _, flag := range flags {
			p := harness.Start(t, append(words, flag[1]+"=1", "--help")...)
			p.Wait()
			assert.NotRegexp(t, "unknown flag|is a flag of", p.Stderr(), "%s %s", command, flag[1])
		}
	}
}

// stops stands for a run that fails.
const stops = "stops"

// TestUpstreamDiffers is the table of differences in the manual. Each sink loads block 5 on top of the old sink's block 1.
func TestUpstreamDiffers(t *testing.T) {
	type texts = dbchanges.Texts
	change := func(op dbchanges.Operation, fields texts) dbchanges.Change {
		return dbchanges.Change{Op: op, Table: "t", PK: "k", Fields: fields}
	}
	const onPostgres = `CREATE TABLE t (id text PRIMARY KEY, n numeric, at timestamp)`
	const onClickHouse = `CREATE TABLE t (id String, n UInt256) ENGINE = MergeTree ORDER BY id`
	for name, c := range map[string]struct {
		script  string
		changes []dbchanges.Change
		// message is the fields of one, if there is no script, and first and value its text in each block.
		message, first, value string
		query, theirs, ours   string
	}{
		"a delete and then a create": {
			script: onPostgres, changes: []dbchanges.Change{change(dbchanges.Delete, nil), change(dbchanges.Create, texts{"n": "1"})},
			query: `SELECT n FROM t`, theirs: stops, ours: "1",
		},
		"two additions": {
			script: onPostgres, changes: []dbchanges.Change{change(dbchanges.Upsert, texts{"add:n": "1"}), change(dbchanges.Upsert, texts{"add:n": "2"})},
			query: `SELECT n FROM t`, theirs: "3.000000000000000000", ours: "3",
		},
		"the least of NULL and 5": {script: onPostgres, changes: []dbchanges.Change{change(dbchanges.Upsert, texts{"min:n": "5"})}, query: `SELECT n FROM t`, theirs: "0", ours: "5"},
		"a value that is SQL":     {script: onPostgres, changes: []dbchanges.Change{change(dbchanges.Update, texts{"n": "1+1"})}, query: `SELECT n FROM t`, theirs: "2", ours: stops},
		"seconds, in Tokyo": {
			script: onPostgres, changes: []dbchanges.Change{change(dbchanges.Update, texts{"at": "0"})},
			query: `SELECT at FROM t`, theirs: "1970-01-01 09:00:00", ours: "1970-01-01 00:00:00",
		},
		"two creates of one key": {
			script: onClickHouse, changes: []dbchanges.Change{change(dbchanges.Create, texts{"n": "1"}), change(dbchanges.Create, texts{"n": "2"})},
			query: `SELECT sum(n) FROM t`, theirs: "2", ours: "3",
		},
		"an upsert":                   {script: onClickHouse, changes: []dbchanges.Change{change(dbchanges.Upsert, texts{"n": "1"})}, query: `SELECT sum(n) FROM t`, theirs: stops, ours: "1"},
		"a UInt256 that is no number": {script: onClickHouse, changes: []dbchanges.Change{change(dbchanges.Create, texts{"n": "x"})}, query: `SELECT sum(n) FROM t`, theirs: "0", ours: stops},
		"empty bytes":                 {message: `bytes b = 2;`, query: `SELECT b FROM t`, theirs: "NULL", ours: `\x`},
		"an unset Timestamp":          {message: `google.protobuf.Timestamp at = 2;`, first: `at {}`, query: `SELECT at FROM t`, theirs: stops, ours: "NULL"},
		"a text of 256 letters":       {message: `string s = 2;`, value: `s: "` + strings.Repeat("x", 256) + `"`, query: `SELECT s FROM t`, theirs: stops, ours: stops},
	} {
		t.Run(name, func(t *testing.T) {
			database, module, flags := testdb.Postgres, "db_out", []string(nil)
			if c.script == onClickHouse {
				database, flags = testdb.ClickHouse, []string{"--undo-buffer-size=1"}
			}
			first := change(dbchanges.Create, texts{"n": map[string]string{onPostgres: "NULL", onClickHouse: "0"}[c.script]})
			pkg, payloads := dbchanges.WritePackage(t, c.script), map[uint64][]byte{1: dbchanges.Encode(first), 5: dbchanges.Encode(c.changes...)}
			if c.script == "" {
				message := prototest.Message(t, `message T { option (schema.table) = {name: "t"}; uint32 block = 1; `+c.message+` }`, "T")
				module, pkg, c.query = scripted.Module, scripted.WritePackage(t, message, 1), c.query+` WHERE block = 5`
				payloads[1], payloads[5] = prototest.Wire(t, message, "block: 1 "+c.first), prototest.Wire(t, message, "block: 5 "+c.value)
			}
			chain := scripted.Start(t, scripted.Options{First: 1, Head: 10, RealCursors: true, Payload: func(number uint64, _ int) []byte { return payloads[number] }})
			outcome := func(goOn func(oldSink) *harness.Process) string {
				old := oldSink{rig: &rig{t: t, pkg: pkg, dsn: database(t), chain: chain}, flags: flags, zone: "Asia/Tokyo"}
				if c.script != "" {
					old.setUp(c.script)
				}
				old.sink(module, "-t=2").Succeeds()
				if p := goOn(old); p.Wait().ExitCode() != 0 {
					lines := strings.Split(strings.TrimSpace(p.Stderr()), "\n")
					t.Logf("%.250s", lines[len(lines)-1])
					return stops
				}
				return old.value(c.query)
			}
			assert.Equal(t, c.theirs, outcome(func(old oldSink) *harness.Process { return old.sink(module, "-t=6") }), "the old sink")
			assert.Equal(t, c.ours, outcome(func(old oldSink) *harness.Process {
				old.run("adopt")
				return old.with([]string{"TZ=Asia/Tokyo"}, "sink", pkg, "-e", chain.Endpoint(), "-t=6")
			}), "Weir")
		})
	}
}
