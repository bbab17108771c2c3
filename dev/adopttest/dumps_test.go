package adopttest

import (
	"crypto/sha256"
	"fmt"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/internal/testenv"
	"github.com/weir-data/weir/pkg/cursor"
	"github.com/weir-data/weir/pkg/wire"
)

// The dumps are databases that v1.22.0 left with its cursor on block 24, while 21 was final.
const dumpedHash = "--module-hash=6ffe55205f7c690097e79bd61b42d694f096d5ea"

var dumped = scripted.Ref{Number: 24}

// dumpedName is a block's, on the chain of the dumps: 1 to 20, 21a, 22b and so on, and c and d after each reorg.
func dumpedName(number uint64, fork int) (name string, letter int) {
	switch {
	case number <= 20:
		return fmt.Sprint(number), 0
	case number == 21:
		return "21a", 0
	}
	return fmt.Sprintf("%d%c", number, 'b'+fork), 1 + fork
}

func dumpedClock(number uint64, fork int) (string, time.Time) {
	name, letter := dumpedName(number, fork)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(name))), time.Unix(1.7e9+12*int64(number)+600*int64(letter), 0)
}

const dumpedMessages = `
	message Output { repeated Change changes = 1; }
	message Change { string note = 1; string contract = 2; string owner = 3; string tx = 4; uint64 amount = 5; string memo = 6; }`

func restore(t *testing.T, dump string) *rig {
	t.Helper()
	file, generator := filepath.Join(testenv.UpstreamDumps(t), dump), dbchanges.Generator{Seed: 1, Rows: 3, Keys: 20}
	r := &rig{t: t, dsn: testdb.Postgres(t), schema: "changes", pkg: dbchanges.WritePackage(t, dbchanges.Schema)}
	payload := func(number uint64, name string) []byte { return dbchanges.Encode(generator.Mixed(number, name)...) }
	if dump == "relational.sql" {
		r.schema, r.pkg = "relational", scripted.WritePackage(t, prototest.Message(t, dumpedMessages, "Output"), 1)
		payload = func(number uint64, name string) (output []byte) {
			for _, c := range generator.Inserts(number, name) {
				amount, _ := strconv.ParseUint(c.Fields["amount"], 10, 64)
				row := wire.AppendBytes(wire.AppendVarint(nil, 5, amount), 6, c.Fields["memo"])
				row = wire.AppendBytes(wire.AppendBytes(row, 1, c.PK), 2, c.Fields["contract"])
				output = wire.AppendBytes(output, 1, wire.AppendBytes(wire.AppendBytes(row, 3, c.Fields["owner"]), 4, c.Fields["tx"]))
			}
			return output
		}
	}
	r.chain = scripted.Start(t, scripted.Options{First: 1, Head: 24, FinalityLag: 3, RealCursors: true, Clock: dumpedClock, Payload: func(number uint64, fork int) []byte {
		name, _ := dumpedName(number, fork)
		return payload(number, name)
	}})
	said, err := exec.Command(testdb.Psql(t), "-qX", "-v", "ON_ERROR_STOP=1", "-f", file, r.dsn).CombinedOutput()
	require.NoError(t, err, "%s", said)
	return r
}

func (r *rig) awaitDumped(p *harness.Process, number uint64, fork int) {
	r.t.Helper()
	hash, _ := dumpedClock(number, fork)
	r.await(p, hash)
}

func (r *rig) digests(tables ...string) (all []string) {
	for _, table := range tables {
		all = append(all, r.value(`SELECT count(*) || ' ' || md5(string_agg(x::text, chr(10) ORDER BY x::text COLLATE "C")) FROM `+table+` x`))
	}
	return all
}

var changedTables = []string{"transfers", "balances", "orders"}

// freshChanges is the tables of a load with no adoption, up to a block of r's chain as it is now.
func (r *rig) freshChanges(last uint64) []string {
	fresh := &rig{t: r.t, dsn: testdb.Postgres(r.t), schema: r.schema, pkg: r.pkg, chain: r.chain}
	fresh.run("setup", r.pkg)
	fresh.run("sink", fmt.Sprint("-t=", last+1))
	return fresh.digests(changedTables...)
}

func TestTablesFromAMessageGoOnThroughAReorgBelowTheCursor(t *testing.T) {
	t.Parallel()
	r := restore(t, "relational.sql")
	asLeft := r.shape()
	assert.Contains(t, r.fail("sink"), "run `weir adopt`")
	r.sql(`INSERT INTO change SELECT 25, _block_timestamp_, 'above the cursor' FROM change LIMIT 2`)
	assert.Contains(t, r.run("adopt", "--print"), `delete the rows above the cursor from table "relational"."change", which has 2`)
	require.Equal(t, asLeft, r.shape())
	const files = `SELECT pg_relation_filenode('change')`
	file := r.value(files)
	assert.Contains(t, r.run("adopt"), "goes on from block 25")
	assert.Contains(t, r.run("adopt"), "adopted already")
	assert.Equal(t, file, r.value(files), "the table was rewritten")
	assert.Regexp(t, `adopted +1-24 .*on trust`, r.run("status"))

	r.chain.Reorg(2, 3)
	p := r.start("sink")
	r.awaitDumped(p, 25, 1)
	assert.Equal(t, []string{"75 7a9a9c6400f40fa7aba5a9967071cc2b"}, r.digests("change"), "what upstream gives")
	r.requireNoneStreamed(0, dumped)
	r.chain.Push(5)
	r.awaitDumped(p, 30, 1)
	stop(p)
	assert.Equal(t, uint64(30), parse(t, r.value(`SELECT cursor FROM _cursor_`)).Block)
	assert.Contains(t, r.run("verify"), "blocks 1-22, which were adopted from `substreams sink` and are taken on trust")
	assert.Contains(t, r.run("constraints apply"), "declares no keys")

	// With a source, adopted rows are compared and repaired like any others.
	r.sql(`DELETE FROM change WHERE note IN ('7:1', '25c:1')`)
	assert.Contains(t, r.run("verify", "-e", r.chain.Endpoint(), "--repair", "--add-checksums"), "Reloaded and checked 2 blocks: 0 findings")
	assert.NotContains(t, r.run("status"), "on trust")

	assert.Contains(t, r.run("adopt --hand-back"), "goes on from block 28")
	assert.Equal(t, asLeft, r.shape())
	assert.Equal(t, [][]string{{"27", "81"}}, r.sql(`SELECT max(_block_number_), count(*) FROM change`))
	assert.Equal(t, uint64(27), parse(t, r.value(`SELECT cursor FROM _cursor_`)).Block)
	_, err := harness.TryQuery(t.Context(), r.dsn, `INSERT INTO relational._segments_ VALUES (25, 26, '')`)
	assert.ErrorContains(t, err, "weir_loaded_blocks_25_to_27", "a spool that the old sink has left")
}

func parse(t *testing.T, text string) cursor.Cursor {
	c, err := cursor.Parse(text)
	require.NoError(t, err)
	return c
}

func TestChangesGoOnThroughAReorgAboveTheCursor(t *testing.T) {
	t.Parallel()
	for _, dump := range []string{"changes.sql", "changes-history-lost.sql"} {
		t.Run(dump, func(t *testing.T) {
			t.Parallel()
			r := restore(t, dump)
			asLeft := r.shape()
			assert.Contains(t, r.fail("adopt"), "--module-hash 6ffe55205f7c")
			r.run("adopt", dumpedHash)
			assert.Contains(t, r.fail("sink", "-t=30"), "adopted blocks 22-24 are not known to be final")

			since, p := len(r.chain.Requests()), r.start("sink")
			r.chain.Push(2)
			r.awaitDumped(p, 26, 0)
			r.chain.Reorg(2, 3)
			r.awaitDumped(p, 27, 1)
			p.Kill()
			r.chain.Push(3)
			p = p.Again()
			r.awaitDumped(p, 30, 1)
			r.requireNoneStreamed(since, dumped)
			hash, _ := dumpedClock(30, 1)
			assert.Equal(t, [][]string{{"30", hash}, {"30", hash}}, r.sql(`SELECT block_num, block_id FROM cursors`), "of both module hashes")
			atHead := r.digests(changedTables...)
			assert.Contains(t, r.run("verify"), "blocks 1-24, which were adopted")

			// It is still running, and must not write again.
			assert.Contains(t, r.run("adopt --hand-back --print"), "undo 3 blocks")
			r.run("adopt --hand-back")
			r.chain.Push(3)
			assert.Contains(t, p.Fails(), "vanished")
			assert.Equal(t, asLeft, r.shape())
			assert.Equal(t, "27", r.value(`SELECT DISTINCT block_num FROM cursors`))
			left := parse(t, r.value(`SELECT DISTINCT cursor FROM cursors`))
			assert.Less(t, left.Final, left.Block, "it is the endpoint's own, from when the block was new")
			assert.Equal(t, r.freshChanges(27), r.digests(changedTables...))
			assert.Equal(t, r.freshChanges(30), atHead)
		})
	}
}

func TestAReorgBelowTheCursorOfChangesStopsWeir(t *testing.T) {
	t.Parallel()
	for dump, own := range map[string]uint64{"changes.sql": 0, "changes-history-lost.sql": 1} {
		t.Run(dump, func(t *testing.T) {
			t.Parallel()
			r := restore(t, dump)
			asLeft, left := r.digests(changedTables...), r.sql(`SELECT * FROM cursors`)
			r.run("adopt", dumpedHash)
			p := r.start("sink")
			if r.chain.Push(own); own > 0 {
				r.awaitDumped(p, 24+own, 0)
				require.NotEqual(t, asLeft, r.digests(changedTables...))
			}
			r.chain.Reorg(2+own, 3+own)
			for _, run := range []func() *harness.Process{func() *harness.Process { return p }, p.Again} {
				assert.Contains(t, run().Fails(), "takes back blocks 23-24, which `substreams sink` applied")
				assert.Equal(t, asLeft, r.digests(changedTables...))
			}
			r.run("adopt --hand-back")
			assert.Equal(t, asLeft, r.digests(changedTables...))
			assert.Contains(t, r.sql(`SELECT * FROM cursors`), left[0])
		})
	}
}

func TestNobodyElseWritesAnAdoptedDataset(t *testing.T) {
	t.Parallel()
	r := restore(t, "changes.sql")
	left := r.value(`SELECT cursor FROM cursors`)
	watching := r.start("adopt", dumpedHash, "--watch=1h")
	watching.Logs("watching")
	r.sql(`UPDATE cursors SET cursor = '` + cursor.AfterFinal(25, "moved").Text + `'`)
	assert.Contains(t, watching.Fails(), "still writing")
	r.sql(`UPDATE cursors SET cursor = '` + left + `'`)
	r.run("adopt", dumpedHash)

	_, err := harness.TryQuery(t.Context(), r.dsn, `DELETE FROM changes.orders; UPDATE changes.cursors SET block_num = 25`)
	require.ErrorContains(t, err, "Weir has adopted schema changes")
	p := r.start("sink")
	r.chain.Push(1)
	r.awaitDumped(p, 25, 0)
	r.sql(`UPDATE cursors SET cursor = '` + left + `'`)
	r.chain.Push(1)
	assert.Contains(t, p.Fails(), "somebody else has moved the cursor")
	assert.Contains(t, p.Again().Fails(), "somebody else has moved the cursor")
	assert.Equal(t, "25", r.value(`SELECT max(block_num) FROM transfers`))
	r.run("adopt --restore-cursor")
	r.awaitDumped(p.Again(), 26, 0)
}

func TestTheCursorStaysBelowAGap(t *testing.T) {
	t.Parallel()
	r := restore(t, "relational.sql")
	r.run("adopt")
	r.chain.Push(40)
	block := func() uint64 { return parse(t, r.value(`SELECT cursor FROM _cursor_`)).Block }
	r.run("sink", "-t=30")
	assert.Equal(t, uint64(29), block())
	r.run("sink", "-s=40", "-t=60", "--lanes=2")
	assert.Equal(t, uint64(29), block())
	assert.Contains(t, r.fail("adopt --hand-back"), "block 30 is missing")
	_, err := harness.TryQuery(t.Context(), r.dsn, `DELETE FROM relational.change WHERE _block_number_ > 29; DELETE FROM relational._blocks_ WHERE number > 29`)
	require.ErrorContains(t, err, "Weir has adopted", "what the old sink begins with")
	r.run("sink", "-t=60")
	assert.Equal(t, uint64(59), block())
	assert.Equal(t, [][]string{{"177", "177"}}, r.sql(`SELECT count(*), count(DISTINCT note) FROM change`))

	r.upgrade(strings.Replace(dumpedMessages, "string memo = 6;", "string memo = 6; repeated string tags = 7;", 1), 65)
	assert.Equal(t, "15", r.value(`SELECT count(tags) FROM change`))
	r.run("verify")
	assert.Contains(t, r.fail("drop", "--yes"), "weir adopt --hand-back")
}

func TestTablesThatDoNotFitAreRefused(t *testing.T) {
	t.Parallel()
	r := restore(t, "relational.sql")
	asLeft, own := r.shape(), r.pkg
	for messages, why := range map[string]string{
		`message Output { repeated Swap swaps = 1; } message Swap { string note = 1; }`:         `lacks the package's table "swap"`,
		`message Output { repeated Change all = 1; } message Change { string note = 1; }`:       `does not fill column "change.contract"`,
		strings.Replace(dumpedMessages, "uint64 amount", "int64 amount", 1):                     `no column amount of type BIGINT`,
		strings.Replace(dumpedMessages, "string memo = 6;", "string memo = 6; bool ok = 7;", 1): `no column ok of type BOOLEAN`,
		strings.Replace(dumpedMessages, "string tx", "bytes tx", 1):                             `"Change.tx" look like 0xhex`,
	} {
		r.pkg = scripted.WritePackage(t, prototest.Message(t, messages, "Output"), 1)
		assert.Contains(t, r.fail("adopt"), why)
	}
	r.pkg = dbchanges.WritePackage(t, dbchanges.Schema)
	assert.Contains(t, r.fail("adopt"), `no table "cursors"`)
	r.pkg = own
	assert.Contains(t, r.fail("adopt", "-s=5"), "rows of block 1, below the start")
	assert.Contains(t, r.fail("adopt --hand-back"), "nothing to hand back")
	assert.Equal(t, asLeft, r.shape())
	r.sql(`CREATE TABLE mine (LIKE change)`)
	assert.Contains(t, r.fail("adopt"), "--leave mine")
	r.sql(`CREATE UNIQUE INDEX ON change (_block_number_, memo, contract, tx, amount)`)
	r.sql(`ALTER TABLE mine ADD CONSTRAINT follows FOREIGN KEY (_block_number_, memo, contract, tx, amount)
		REFERENCES change (_block_number_, memo, contract, tx, amount) ON DELETE CASCADE`)
	assert.Contains(t, r.fail("adopt", "--leave=mine"), "DROP CONSTRAINT follows")
	r.sql(`ALTER TABLE mine DROP CONSTRAINT follows`)
	r.run("adopt", "--leave=mine")

	r = restore(t, "changes.sql")
	r.sql(`DROP TABLE orders`)
	assert.Contains(t, r.fail("adopt", dumpedHash), `lacks table "orders"`)
}
