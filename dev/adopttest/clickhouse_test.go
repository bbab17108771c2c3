package adopttest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/streamingfast/opaque"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
)

// These tests make the old sink's tables themselves. Those behind the tag upstream have its binary do so.

func cursorOn(block, final uint64) string {
	hash, _ := scripted.Clock(block, 0)
	return opaque.EncodeString(fmt.Sprintf("c1:1:%d:%s:%d:final", block, hash, final))
}

// oldNotes is a table Note with two rows in each block up to 10, of which the second in block 3 is undone. Block 11 was undone
// after the cursor was stored, and 12 is half written. The versions are from a clock that is far ahead.
func oldNotes(t *testing.T, options, rowID, order string) *rig {
	message := prototest.Message(t, `message Output { repeated Note notes = 1; }
		message Note { option (schema.table) = {name: "Note" `+options+`}; uint32 slot = 1; string text = 2; }`, "Output")
	r := &rig{t: t, dsn: testdb.ClickHouse(t), pkg: scripted.WritePackage(t, message, 1)}
	r.chain = scripted.Start(t, scripted.Options{First: 1, Head: 10, FinalityLag: 4, RealCursors: true, Payload: func(number uint64, fork int) []byte {
		return prototest.Wire(t, message, fmt.Sprintf(`notes {slot: 0 text: "%d/%d"} notes {slot: 1 text: "%[1]d/%[2]d"}`, number, fork))
	}})
	r.sql(`CREATE TABLE _blocks_ (number UInt64, hash String, timestamp DateTime, version Int64, deleted Bool)
		ENGINE = ReplacingMergeTree(version, deleted) PARTITION BY toYYYYMM(timestamp) ORDER BY number`)
	r.sql(`CREATE TABLE Note (_block_number_ UInt64, _block_timestamp_ DateTime, _version_ Int64, _deleted_ Bool, slot UInt32, text String` + rowID + `)
		ENGINE = ReplacingMergeTree(_version_, _deleted_) PARTITION BY toYYYYMM(_block_timestamp_) ORDER BY ` + order)
	r.sql(`SYSTEM STOP MERGES Note`)
	const columns = `INSERT INTO Note (_block_number_, _block_timestamp_, _version_, _deleted_, slot, text) SELECT b, 1700000000 + 12 * b, 4000000000000000000 + `
	for _, rows := range []string{
		`b, false, s, concat(b, '/0') FROM (SELECT arrayJoin(range(1, 13)) AS b, arrayJoin([0, 1]) AS s)`,
		`b, true, 1, '' FROM (SELECT 3 AS b)`,
		`1000000000000000, true, s, '' FROM (SELECT 11 AS b, arrayJoin([0, 1]) AS s)`,
	} {
		r.sql(columns + rows + ` SETTINGS optimize_on_insert = 0`)
	}
	r.sql(`SYSTEM START MERGES Note`)
	r.sql(`INSERT INTO _blocks_ SELECT number, lower(hex(SHA256(concat('block-', number, '-fork-0')))), 1700000000 + 12 * number, 4000000000000000000, false FROM numbers(1, 12)`)
	require.NoError(t, os.WriteFile(r.cursorFile(), []byte(cursorOn(10, 6)+"\r\n"), 0o600))
	return r
}

func TestTombstonesNeitherHideNorReviveARow(t *testing.T) {
	t.Parallel()
	r := oldNotes(t, ``, `, _row_id_ UInt32 DEFAULT slot`, `(_block_number_, _row_id_)`)
	asLeft := r.shape()
	assert.Contains(t, r.fail("adopt", "--cursor-file-path=elsewhere"), "--cursor-file-path")
	r.despiteKills("adopt")
	_, err := harness.TryQuery(t.Context(), r.dsn, `INSERT INTO Note SELECT * FROM Note`)
	require.ErrorContains(t, err, "_weir_adopted_", "the old sink's first statement")

	p := r.start("sink")
	r.chain.Push(2)
	r.awaitBlock(p, 12)
	r.chain.Reorg(4, 8)
	r.awaitBlock(p, 16)
	stop(p)
	r.requireNoneStreamed(0, scripted.Ref{Number: 10})
	requireRows := func(last uint64) {
		var want [][]string
		for n := uint64(1); n <= last; n++ {
			for slot := range 2 {
				if n != 3 || slot != 1 {
					want = append(want, []string{fmt.Sprint(n, "/", r.chain.Canonical(n).Fork), fmt.Sprint(slot), fmt.Sprint(1700000000 + 12*n)})
				}
			}
		}
		for range 2 {
			require.Equal(t, want, r.sql(`SELECT text, _row_id_, toUInt32(_block_timestamp_) FROM Note FINAL ORDER BY _block_number_, _row_id_`))
			r.sql(`OPTIMIZE TABLE Note FINAL`)
		}
	}
	requireRows(16)
	assert.Contains(t, r.run("verify"), "blocks 1-8, which were adopted")
	compared := r.start("verify", "-e", r.chain.Endpoint())
	compared.Fails()
	assert.Contains(t, compared.Stdout(), "block 3: table Note has 1 row, and the source gives 2\nChecked 12 blocks")

	assert.Contains(t, r.fail("adopt --hand-back", "--cursor-file-path=elsewhere"), "--cursor-file-path")
	another := filepath.Join(t.TempDir(), "cursor.txt")
	require.NoError(t, os.WriteFile(another, []byte("another sink's"), 0o600))
	assert.Contains(t, r.fail("adopt --hand-back", "--cursor-file-path="+another), "does not have the cursor that was adopted")
	r.despiteKills("adopt --hand-back")
	requireRows(12)
	assert.Equal(t, asLeft, r.shape())
	text, err := os.ReadFile(r.cursorFile())
	require.NoError(t, err)
	assert.Equal(t, r.hashOf(12), parse(t, string(text)).Hash)
}

func TestNewRowsReplaceOldOnesOfTheSameOrder(t *testing.T) {
	t.Parallel()
	r := oldNotes(t, `clickhouse_table_options: {order_by_fields: {name: "slot"}}`, ``, `slot`)
	r.run("adopt")
	r.chain.Push(10)
	p := r.start("sink")
	r.awaitBlock(p, 16)
	stop(p)
	assert.Equal(t, [][]string{{"16/0"}, {"16/0"}}, r.sql(`SELECT text FROM Note FINAL`))
	assert.Contains(t, r.run("status"), "takes final blocks only, because table")
	r.sql(`OPTIMIZE TABLE Note FINAL`)
	assert.Contains(t, r.run("verify"), "table Note, which keeps only the latest row")
	r.upgrade(`message Output { repeated Note notes = 1; repeated Tag tags = 2; }
		message Note { option (schema.table) = {name: "Note" clickhouse_table_options: {order_by_fields: {name: "slot"}}}; uint32 slot = 1; string text = 2; int64 more = 3; }
		message Tag { option (schema.table) = {name: "Tag"}; string name = 1; }`, 20)
	assert.Equal(t, [][]string{{"19/0", "0"}, {"19/0", "0"}}, r.sql(`SELECT text, more FROM Note FINAL`))
	r.run("adopt --hand-back")
	assert.Empty(t, r.sql(`SELECT * FROM Tag`))
}

const transfersOnClickHouse = `
CREATE TABLE IF NOT EXISTS transfers (
    id String, block_num UInt32, timestamp DateTime('UTC'), contract String, owner String, tx String, amount UInt256, memo String
) ENGINE = MergeTree ORDER BY id;
CREATE TABLE IF NOT EXISTS totals (contract String, transfers SimpleAggregateFunction(sum, UInt64)) ENGINE = AggregatingMergeTree ORDER BY contract;
CREATE MATERIALIZED VIEW IF NOT EXISTS totals_feed TO totals AS SELECT contract, count() AS transfers FROM transfers GROUP BY contract`

// oldTransfers has blocks 1 to 10, of which 6 were final.
func oldTransfers(t *testing.T, head uint64) *rig {
	r := &rig{t: t, dsn: testdb.ClickHouse(t), pkg: dbchanges.WritePackage(t, transfersOnClickHouse)}
	r.chain = scripted.Start(t, scripted.Options{
		First: 1, Head: head, FinalityLag: 4, RealCursors: true, Payload: dbchanges.Payload(dbchanges.Generator{Rows: 3, Keys: 20}.Inserts),
	})
	for statement := range strings.SplitSeq(transfersOnClickHouse, ";") {
		r.sql(statement)
	}
	r.sql(`CREATE TABLE cursors (id String, cursor String, block_num Int64, block_id String) ENGINE = ReplacingMergeTree ORDER BY id`)
	r.sql(`INSERT INTO transfers (id, block_num) SELECT concat('old ', number), 1 + intDiv(number, 3) FROM numbers(30)`)
	r.sql(`INSERT INTO cursors SELECT 'old', '` + cursorOn(10, 6) + `', 10, ''`)
	return r
}

func TestAReorgBelowTheCursorOfChangesIsADoubtOnClickHouse(t *testing.T) {
	t.Parallel()
	r := oldTransfers(t, 10)
	r.run("adopt", "--module-hash=old")
	r.chain.Reorg(2, 10)
	p := r.start("sink")
	assert.Contains(t, p.Fails(), "blocks 9-10 are in doubt")
	assert.Contains(t, p.Again().Fails(), "blocks 9-10 are in doubt")
	assert.Contains(t, r.fail("adopt --hand-back"), "blocks 9-10 are in doubt")
	assert.Equal(t, "30", r.value(`SELECT count() FROM transfers`))
}

func TestChangesGoOnAndComeBackOnClickHouse(t *testing.T) {
	t.Parallel()
	r := oldTransfers(t, 20)
	asLeft := r.shape()
	r.run("adopt", "--module-hash=old")
	assert.Contains(t, r.fail("drop", "--yes", "--schema", r.value(`SELECT currentDatabase()`)), "weir adopt --hand-back")

	p := r.start("sink")
	r.awaitBlock(p, 16)
	p.Until("the cursor follows", func() bool { return r.value(`SELECT min(block_num) FROM cursors FINAL`) == "16" })
	r.requireNoneStreamed(0, scripted.Ref{Number: 10})
	// A sink beside Weir would write the very same cursor.
	r.sql(`INSERT INTO cursors SELECT * FROM cursors FINAL`)
	r.chain.Push(2)
	assert.Contains(t, p.Fails(), "somebody else has moved the cursor")
	assert.Equal(t, "16", r.value(`SELECT max(block_num) FROM transfers`))
	r.run("adopt --restore-cursor")
	r.run("sink", "-t=19")

	r.run("adopt --hand-back")
	assert.Equal(t, asLeft, r.shape())
	assert.Equal(t, [][]string{{"18", r.hashOf(18)}}, r.sql(`SELECT DISTINCT block_num, block_id FROM cursors FINAL`))
	assert.Equal(t, [][]string{{"54", "54", "54"}}, r.sql(`SELECT count(), uniqExact(id), (SELECT sum(transfers) FROM totals) FROM transfers`))
}
