//go:build upstream

package adopttest

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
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

// everyType has every type and annotation that the old sink takes.
const everyType = `
	message Output { repeated Pool pools = 1; }
	enum Side { BUY = 0; SELL = 1; }
	message Fee { uint32 bps = 1; string label = 2; uint64 paid = 3; bytes to = 4; }
	message Pool {
		option (schema.table) = {name: "pools"};
		string id = 1 [(schema.field).primary_key = true];
		Fee fee = 2 [(schema.field).inline = true];
		repeated Swap swaps = 3;
		optional string memo = 4;
		optional int64 depth = 5;
		google.protobuf.Timestamp at = 6;
		repeated string tags = 7;
		repeated uint64 sizes = 8;
		bytes raw = 9;
	}
	message Swap {
		option (schema.table) = {name: "swaps" child_of: "pools on id" %s};
		string traderName = 1;
		string amount = 2 [(schema.field).convertTo.uint256 = {}];
		string price = 3 [(schema.field).convertTo.decimal128 = {scale: 4}];
		Side side = 4;
		bool exact = 5;
		double ratio = 6;
		float share = 7;
		int32 tick = 8;
		uint32 hops = 9;
	}`

const everyValue = `pools {
	id: "%[1]d/%[2]d" fee {bps: 30 paid: %[1]d to: "\x01\x02"} at {seconds: 1700000%03[1]d} tags: "a" tags: "it's" sizes: 18446744073709551615 raw: "\x00\xff0123456789012345678901"
	swaps {traderName: "t%[3]d" amount: "123456789012345678901234567890" price: "1.25" side: SELL exact: true ratio: 0.1 share: 0.5 tick: -%[1]d hops: 4000000000}
	swaps {traderName: "u%[1]d" amount: "0" price: "0"}
} pools {id: "%[1]d/%[2]d/bare" fee {} at {seconds: 1} memo: "m" depth: 0 raw: "r"}`

// oldSink runs the binary on a rig.
type oldSink struct {
	*rig
	flags []string
	zone  string
}

func (o oldSink) start(args ...string) *harness.Process {
	binary, database := os.Getenv("UPSTREAM_SUBSTREAMS"), "postgres"
	require.NotEmpty(o.t, binary, "set UPSTREAM_SUBSTREAMS to a build of substreams v1.22.0")
	if harness.IsClickHouse(o.dsn) {
		database = "clickhouse"
	}
	cmd := exec.Command(binary, slices.Concat([]string{"sink", database}, args, []string{"--dsn", o.dsn})...)
	cmd.Dir, cmd.Env = o.folder(), append(os.Environ(), "TZ="+cmp.Or(o.zone, "UTC"))
	return harness.StartCommand(o.t, cmd)
}

// setUp runs a script for ClickHouse itself, since not every build has the parser with which the old sink would.
func (o oldSink) setUp(forClickHouse string, flags ...string) {
	if harness.IsClickHouse(o.dsn) {
		if slices.Contains(flags, "--cluster=default") {
			forClickHouse = regexp.MustCompile(`EXISTS \w+`).ReplaceAllString(forClickHouse, "$0 ON CLUSTER default")
			forClickHouse = strings.ReplaceAll(forClickHouse, "ENGINE = ", "ENGINE = Replicated")
		}
		for statement := range strings.SplitSeq(forClickHouse, ";") {
			o.sql(statement)
		}
		flags = append(flags, "--system-tables-only")
	}
	o.start(append([]string{"setup", o.pkg}, flags...)...).Succeeds()
}

func (o oldSink) sink(module string, flags ...string) *harness.Process {
	return o.start(slices.Concat([]string{o.pkg, module, "-e", o.chain.Address(), "--plaintext", "--prometheus-addr="}, o.flags, flags)...)
}

// rows is what a reader gets, without the versions and the old sink's own bookkeeping.
func (r *rig) rows(tables map[string]string) map[string][][]string {
	all := map[string][][]string{}
	for table, query := range tables {
		all[table] = r.sql(query)
		slices.SortFunc(all[table], slices.Compare)
		require.NotEmpty(r.t, all[table], table)
	}
	return all
}

func TestUpstreamLoadsWeirGoesOnAndUpstreamResumes(t *testing.T) {
	generator := dbchanges.Generator{Seed: 1, Rows: 3, Keys: 20}
	fromMessage := func(options string) func(*testing.T) (string, func(uint64, int) []byte) {
		return func(t *testing.T) (string, func(uint64, int) []byte) {
			message := prototest.Message(t, fmt.Sprintf(everyType, options), "Output")
			return scripted.WritePackage(t, message, 1), func(number uint64, fork int) []byte {
				if number%7 == 0 {
					return nil
				}
				return prototest.Wire(t, message, fmt.Sprintf(everyValue, number, fork, number%3))
			}
		}
	}
	fromChanges := func(script string, changes func(uint64, string) []dbchanges.Change) func(*testing.T) (string, func(uint64, int) []byte) {
		return func(t *testing.T) (string, func(uint64, int) []byte) {
			return dbchanges.WritePackage(t, script), dbchanges.Payload(changes)
		}
	}
	plain := func(tables ...string) map[string]string {
		queries := map[string]string{}
		for _, table := range tables {
			queries[table] = `SELECT * FROM ` + table
		}
		return queries
	}
	final := map[string]string{
		"_blocks_": `SELECT * EXCEPT version FROM _blocks_ FINAL`,
		"pools":    `SELECT * EXCEPT _version_ FROM pools FINAL`,
		"swaps":    `SELECT * EXCEPT _version_ FROM swaps FINAL`,
	}
	inserted := map[string]string{"transfers": `SELECT * FROM transfers`, "totals": `SELECT contract, sum(transfers) FROM totals GROUP BY 1`}
	buffering := []string{"--undo-buffer-size=3", "--batch-block-flush-interval=1"}
	var cluster *testdb.Cluster
	var databases int
	onReplicas := func(t testing.TB) string {
		if databases++; cluster == nil {
			cluster = testdb.NewCluster(t)
		}
		name := fmt.Sprint("replicated_", databases)
		require.NoError(t, cluster.Replicas[0].Exec(t.Context(), `CREATE DATABASE `+name+` ON CLUSTER default`))
		return cluster.Replicas[0].DSN(name)
	}
	for name, c := range map[string]struct {
		database func(testing.TB) string
		module   func(*testing.T) (pkg string, payload func(uint64, int) []byte)
		tables   map[string]string
		// both are flags of each sink, and behind is how far from the head Weir stays.
		flags, both []string
		behind      uint64
	}{
		"postgres/message":     {database: testdb.Postgres, module: fromMessage(""), tables: plain("_blocks_", "pools", "swaps")},
		"postgres/message/hex": {database: testdb.Postgres, module: fromMessage(""), tables: plain("_blocks_", "pools", "swaps"), both: []string{"--bytes-encoding=0xhex"}},
		// With larger flushes it pads sums, and its own loads differ from each other.
		"postgres/changes":   {database: testdb.Postgres, module: fromChanges(dbchanges.Schema, generator.Mixed), tables: plain(changedTables...), flags: []string{"--batch-block-flush-interval=1"}},
		"clickhouse/message": {database: testdb.ClickHouse, module: fromMessage(""), tables: final},
		"clickhouse/message/ordered": {
			database: testdb.ClickHouse, module: fromMessage(`clickhouse_table_options: {order_by_fields: {name: "traderName"}}`), tables: final, behind: 6,
		},
		"clickhouse/changes": {database: testdb.ClickHouse, module: fromChanges(transfersOnClickHouse, generator.Inserts), behind: 6, flags: buffering, tables: inserted},
		"replicas/changes": {
			database: onReplicas, module: fromChanges(transfersOnClickHouse, generator.Inserts), behind: 6, flags: buffering, tables: inserted, both: []string{"--cluster=default"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pkg, payload := c.module(t)
			chain := scripted.Start(t, scripted.Options{First: 1, Head: 30, FinalityLag: 6, RealCursors: true, Payload: payload})
			module, ofChanges := scripted.Module, strings.HasSuffix(name, "changes")
			begin := func() oldSink {
				old := oldSink{rig: &rig{t: t, pkg: pkg, dsn: c.database(t), chain: chain}, flags: slices.Concat(c.flags, c.both)}
				if ofChanges {
					module = "db_out"
					old.setUp(transfersOnClickHouse, c.both...)
				}
				return old
			}
			old := begin()
			r, p := old.rig, old.sink(module)
			awaitOld := func(block uint64) {
				p.Until(fmt.Sprint("its cursor is on block ", block), func() bool {
					text, _ := os.ReadFile(r.cursorFile())
					if table := map[bool]string{true: "cursors", false: "_cursor_"}[ofChanges]; len(text) == 0 {
						query := `SELECT cursor FROM ` + table + map[bool]string{true: " FINAL"}[harness.IsClickHouse(r.dsn)]
						if rows, _ := harness.TryQuery(t.Context(), r.dsn, query); len(rows) > 0 {
							text = []byte(rows[0][0])
						}
					}
					return len(text) > 0 && parse(t, string(text)).Block == block && parse(t, string(text)).Hash == r.hashOf(block)
				})
			}
			var buffered uint64
			if ofChanges && harness.IsClickHouse(r.dsn) {
				buffered = 3
			}
			awaitOld(30 - buffered)
			if c.behind == 0 { // Its undo leaves tombstones and history behind.
				chain.Reorg(2, 2)
			}
			watching := r.start("adopt", append(c.both, "--watch=1h")...)
			watching.Logs("watching")
			chain.Push(1)
			assert.Contains(t, watching.Fails(), "still writing")
			awaitOld(31 - buffered)
			p.Kill()

			asLeft, since := r.shape(), len(chain.Requests())
			t.Log(r.run("adopt", c.both...))
			weir := r.start("sink", c.both...)
			if chain.Push(3); c.behind == 0 {
				r.awaitBlock(weir, 34)
			}
			chain.Reorg(2, 14)
			r.awaitBlock(weir, 46-c.behind)
			stop(weir)
			r.requireNoneStreamed(since, chain.Canonical(31-buffered))
			r.run("verify")

			before := r.rows(c.tables)
			chain.Push(1)
			intruder := old.sink(module, "-t=48")
			assert.NotZero(t, intruder.Wait().ExitCode())
			assert.Regexp(t, "Weir has adopted|_weir_|primary key in every table", intruder.Stdout()+intruder.Stderr(), "started with no hand-back")
			require.Equal(t, before, r.rows(c.tables))

			assert.Contains(t, r.run("adopt --hand-back"), "goes on from block 41")
			assert.Equal(t, asLeft, r.shape())
			chain.Reorg(2, 30)
			since = len(chain.Requests())
			old.sink(module, "-t=56").Succeeds()
			r.requireNoneStreamed(since, chain.Canonical(40))

			whole := begin()
			whole.sink(module, "-t=56").Succeeds()
			require.Equal(t, whole.rows(c.tables), r.rows(c.tables))

			require.NoError(t, os.RemoveAll(filepath.Join(r.folder(), "localdata")))
			r.run("adopt", c.both...)
			r.run("sink", append(c.both, fmt.Sprint("-t=", 62+buffered))...) // The old sink adds its buffer to the stop block.
			whole.sink(module, "-t=62").Succeeds()
			require.Equal(t, whole.rows(c.tables), r.rows(c.tables))
		})
	}
}
