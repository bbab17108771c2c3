package clickhousetest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
)

type (
	change = dbchanges.Change
	texts  = dbchanges.Texts
)

func create(table string, fields texts) change {
	return change{Op: dbchanges.Create, Table: table, Keys: texts{"ordinal": "1"}, Fields: fields}
}

// newScripted has a package with a schema.sql, and a chain whose blocks from 1 to 39 are final.
func newScripted(t *testing.T, dsn, script string, changes func(block uint64) []change) *rig {
	return &rig{t: t, pkg: dbchanges.WritePackage(t, script), dsn: dsn, chain: scripted.Start(t, scripted.Options{
		First: 1, Head: 39 + finalityLag, FinalityLag: finalityLag,
		Payload: func(number uint64, _ int) []byte { return dbchanges.Encode(changes(number)...) },
	})}
}

// shopScript has what real ones have: a template, a table that stores nothing, a TTL, a projection, and semicolons that end nothing.
const shopScript = `-- Sales; and their sums --
CREATE TABLE IF NOT EXISTS template (
    block UInt32, -- isn't a key; see below
    at DateTime('UTC') COMMENT 'it''s; a \' comment',
    minute UInt32 MATERIALIZED toRelativeMinuteNum(at)
) ENGINE = MergeTree ORDER BY block TTL at + INTERVAL 50 YEAR;
/* a comment; /* in a comment; */ still one; */
CREATE TABLE IF NOT EXISTS sales AS template;;
ALTER TABLE sales ADD COLUMN IF NOT EXISTS ` + "`item;`" + ` LowCardinality(String) DEFAULT $x$none;$x$, ADD COLUMN "price" UInt256, ADD COLUMN twice UInt256 ALIAS 2 * price;
ALTER TABLE sales ADD PROJECTION by_price (SELECT block, price ORDER BY price);
CREATE TABLE ticks (block UInt32) ENGINE = Null;
CREATE TABLE stock (item String, block UInt32, units UInt64) engine ReplacingMergeTree(block) ORDER BY item;
CREATE TABLE revenue (item String, sum UInt256, sales AggregateFunction(count)) ENGINE = SummingMergeTree ORDER BY item;
CREATE MATERIALIZED VIEW to_revenue TO revenue AS SELECT ` + "`item;`" + ` AS item, sum(price) AS sum, countState() AS sales FROM sales GROUP BY item;
CREATE MATERIALIZED VIEW tally ENGINE = SummingMergeTree ORDER BY () AS SELECT count() AS n FROM ticks;
CREATE VIEW best AS SELECT max(price) FROM sales
-- The end; with no semicolon.`

func shopChanges(block uint64) []change {
	b := fmt.Sprint(block)
	return []change{
		create("sales", texts{"block": b, "at": "1700000000", "price": b, "item;": "pen"}),
		create("sales", texts{"block": b, "at": "1700000000", "price": "100"}),
		create("ticks", texts{"block": b}),
		{Op: dbchanges.Upsert, Table: "stock", PK: "pen", Fields: texts{"block": b, "units": fmt.Sprint(100 - block)}},
	}
}

// requireShop checks blocks 1 to 39.
func (r *rig) requireShop() {
	r.t.Helper()
	require.Equal(r.t, "78 9360 28333333", r.value(`SELECT count(), sum(twice), any(minute) FROM sales`))
	require.Equal(r.t, "none; 3900 39 | pen 780 39", r.value(`SELECT item, sum(sum), countMerge(sales) FROM revenue GROUP BY item ORDER BY item`))
	require.Equal(r.t, "39", r.value(`SELECT sum(n) FROM tally`))
	require.Equal(r.t, "pen 39 61", r.value(`SELECT * FROM stock FINAL`))
	hash, at := scripted.Clock(39, 0)
	require.Equal(r.t, fmt.Sprint("39 156 ", hash, " ", at.Unix()), r.value(`SELECT count(), sum(row_count), argMax(hash, number), toUnixTimestamp(max(timestamp)) FROM _blocks_`))
}

func TestASchemaLoadsUnchangedInPartsAndThroughAReplay(t *testing.T) {
	t.Parallel()
	r := newScripted(t, testdb.ClickHouse(t), strings.ReplaceAll(shopScript, "\n", "\r\n"), shopChanges)
	require.Contains(t, r.sink("-t", "5").Fails(), "it has no tables: run `weir setup`")
	r.setup().Succeeds()
	r.setup().Succeeds()
	r.interrupt(15)
	r.sink("-t", "30", "--lanes", "2", "--db-write-max-size", "2KB").Succeeds()
	r.await(r.sink(), 40)
	r.requireShop()
	require.NotContains(t, r.status(), "block order")
	checked := harness.Run(t, "verify", "--dsn", r.dsn)
	for _, leftOut := range []string{"stock, whose engine merges rows", "ticks, whose engine keeps no rows", "sales, whose TTL removes rows"} {
		require.Contains(t, checked, "Not checked: table "+leftOut)
	}
}

func TestAScriptThatFailsNamesItsLine(t *testing.T) {
	t.Parallel()
	r := newScripted(t, testdb.ClickHouse(t), "CREATE TABLE IF NOT EXISTS t (a Int8) ENGINE = MergeTree ORDER BY a;\n\nCREATE TABLE u (a Nonsense) ENGINE = Null", nil)
	require.Contains(t, r.setup().Fails(), "the package's schema.sql, line 3:")
	r.sql(`INSERT INTO t VALUES (1)`)
	mended := filepath.Join(t.TempDir(), "mended.sql")
	require.NoError(t, os.WriteFile(mended, []byte("CREATE TABLE u (a Int8) ENGINE = Null; INSERT INTO t VALUES (2)"), 0o600))
	require.Contains(t, r.setup("--script", mended).Fails(), "holds rows that no ledger accounts for")
	r.setup("--script", mended, "--keep-rows").Succeeds()
	require.Equal(t, "1 | 2", r.value(`SELECT a FROM t ORDER BY a`))
}

func TestEveryTypeTakesItsText(t *testing.T) {
	t.Parallel()
	const max256 = "115792089237316195423570985008687907853269984665640564039457584007913129639935"
	cases := []struct{ kind, text, stored string }{
		{"UInt8", "255", "255"}, {"Int8", "-128", "-128"}, {"Int16", "+7", "7"}, {"UInt32", "007", "7"}, {"Int64", "-9223372036854775808", "-9223372036854775808"},
		{"UInt64", "18446744073709551615", "18446744073709551615"}, {"Int128", "-1", "-1"}, {"UInt256", max256, max256}, {"Int256", "-" + max256[:70], "-" + max256[:70]},
		{"Float64", "1.2345678901234567e-20", "1.2345678901234567e-20"}, {"Float32", "-inf", "-inf"}, {"Bool", "true", "true"},
		{"String", "it's \\ \n ;", "it's \\ \n ;"}, {"String DEFAULT 'd'", "", ""}, {"FixedString(3)", "ab", "ab\x00"},
		{`Enum8('a' = -1, 'b\', (c' = 2)`, "b', (c", "b', (c"}, {"Enum16('1' = -300, '2' = 1)", "1", "1"},
		{"DateTime('UTC')", "5", "1970-01-01 00:00:05"}, {"DateTime(0, 'UTC')", "2023-11-14T22:13:20.5Z", "2023-11-14 22:13:20"},
		{"DateTime('Asia/Tokyo')", "2023-11-14 22:13:20", "2023-11-15 07:13:20"}, {"Date", "2023-11-14", "2023-11-14"}, {"Date32", "1969-12-31", "1969-12-31"},
		{"DateTime64(3, 'UTC')", "1700000000", "2023-11-14 22:13:20.000"}, {"DateTime64(6, 'UTC')", "1700000000.25", "2023-11-14 22:13:20.250000"},
		{"DateTime64(9, 'UTC')", "2023-11-14T23:13:20.123456789+01:00", "2023-11-14 22:13:20.123456789"},
		{"Decimal(9, 2)", "-1.50", "-1.5"}, {"Decimal(18, 4)", "1e3", "1000"}, {"Decimal(38, 0)", "12.000", "12"}, {"Decimal256(18)", "0.000000000000000001", "0.000000000000000001"},
		{"Array(UInt256)", `[1, "` + max256 + `"]`, "[1," + max256 + "]"}, {"Array(Array(Nullable(String)))", `[["a", null], []]`, "[['a',NULL],[]]"},
		{"Nullable(UInt32)", "0", "0"}, {"LowCardinality(Nullable(String))", "NULL", "NULL"}, {"SimpleAggregateFunction(sum, Decimal(38, 2))", "1.25", "1.25"},
		{"UUID", "61f0c404-5cb3-11e7-907b-a6006ad3dba0", "61f0c404-5cb3-11e7-907b-a6006ad3dba0"}, {"IPv4", "192.0.2.1", "192.0.2.1"}, {"IPv6", "2001:db8::1", "2001:db8::1"},
	}
	columns, fields, want := []string{"n UInt8"}, texts{"n": "1"}, []string{"1"}
	for i, c := range cases {
		name := fmt.Sprint("c", i)
		columns, fields[name], want = append(columns, name+" "+c.kind), c.text, append(want, c.stored)
	}
	r := newScripted(t, testdb.ClickHouse(t), "CREATE TABLE t ("+strings.Join(columns, ", ")+") ENGINE = MergeTree ORDER BY ()", func(uint64) []change {
		return []change{create("t", fields), create("t", texts{"n": "2"})}
	})
	r.setup().Succeeds()
	r.sink("-t", "2").Succeeds()
	require.Equal(t, [][]string{want}, harness.Query(t, r.dsn, `SELECT * FROM t WHERE n = 1`))
	r.sql(`INSERT INTO t (n) VALUES (3)`)
	require.Equal(t, r.value(`SELECT * EXCEPT n FROM t WHERE n = 3`), r.value(`SELECT * EXCEPT n FROM t WHERE n = 2`), "what a row leaves out is as in any insert")
}

func TestADefaultMayDependOnAnother(t *testing.T) {
	t.Parallel()
	r := newScripted(t, testdb.ClickHouse(t), "CREATE TABLE t (n UInt8, a UInt8 DEFAULT 7, b UInt8 DEFAULT a + 1) ENGINE = MergeTree ORDER BY n", func(uint64) []change {
		return []change{create("t", texts{"n": "1"}), create("t", texts{"n": "2", "a": "2"}), create("t", texts{"n": "3", "b": "3"}), create("t", texts{"n": "4", "a": "4", "b": "4"})}
	})
	r.setup().Succeeds()
	r.interrupt(2).Again().Succeeds()
	require.Equal(t, "1 7 8 | 2 2 3 | 3 7 3 | 4 4 4", r.value(`SELECT * FROM t ORDER BY n`))
}

func TestAChangeThatCannotBeAppliedStopsTheRunAndWritesNothing(t *testing.T) {
	t.Parallel()
	cases := []struct {
		change
		says string
	}{
		{create("t", texts{"amount": "12abc"}), `column "amount" of type UInt256 cannot take "12abc"`},
		{create("t", texts{"other": "1"}), `no column "other"`},
		{create("missing", texts{"amount": "1"}), "no such table"},
		{create("_weir_ledger_", texts{"slot": "1"}), "no such table"},
		{create("_blocks_", texts{"number": "1"}), "no such table"},
		{change{Op: dbchanges.Update, Table: "t", PK: "a", Fields: texts{"amount": "1"}}, "inserts and upserts only"},
		{change{Op: dbchanges.Delete, Table: "t", PK: "a"}, "inserts and upserts only"},
		{change{Op: dbchanges.Upsert, Table: "t", PK: "a", Fields: texts{"add:amount": "1"}}, "would not combine"},
	}
	r := newScripted(t, testdb.ClickHouse(t), "CREATE TABLE t (id String, amount UInt256) ENGINE = MergeTree ORDER BY id", func(block uint64) []change {
		return []change{create("t", texts{"id": "good"}), cases[int(block-1)%len(cases)].change}
	})
	r.setup().Succeeds()
	var last *harness.Process
	for i, c := range cases {
		p := r.sink("-s", fmt.Sprint(i+1), "-t", "+1")
		stopped := p.Fails()
		require.Contains(t, stopped, fmt.Sprintf("block %d: ", i+1))
		require.Contains(t, stopped, c.says)
		if i == 1 {
			last = p
		}
	}
	require.Equal(t, "0", r.value(`SELECT count() FROM t`))
	r.sql(`ALTER TABLE t ADD COLUMN other UInt8`)
	last.Again().Succeeds()
	require.Equal(t, " 0 1 | good 0 0", r.value(`SELECT * FROM t ORDER BY id`))
}

func TestBlocksGoInOrderWhereATableOrAViewDependsOnIt(t *testing.T) {
	const source = "CREATE TABLE t (id String, n UInt64) ENGINE = MergeTree ORDER BY id;"
	for why, script := range map[string]string{
		"ReplacingMergeTree with no version": "CREATE TABLE t (id String, n UInt64) ENGINE = ReplacingMergeTree() ORDER BY id",
		"aggregates with anyLast": source + `CREATE TABLE last (id String, n SimpleAggregateFunction(anyLast, UInt64)) ENGINE = AggregatingMergeTree ORDER BY id;
			CREATE MATERIALIZED VIEW v TO last AS SELECT * FROM t`,
		"looks into table": source + `CREATE TABLE names (id String, name String) ENGINE = MergeTree ORDER BY id;
			CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY n AS SELECT n, name FROM t LEFT JOIN names USING id`,
	} {
		t.Run(why, func(t *testing.T) {
			t.Parallel()
			r := newScripted(t, testdb.ClickHouse(t), script, func(block uint64) []change {
				return []change{{Op: dbchanges.Create, Table: "t", PK: "a", Fields: texts{"n": fmt.Sprint(block)}}}
			})
			r.setup().Succeeds()
			require.Contains(t, r.sink("-t", "30", "--lanes", "2").Fails(), why)
			r.interrupt(10)
			require.Contains(t, r.sink("-s", "20", "-t", "30").Fails(), "would leave out blocks 1-19")
			r.sink("-t", "30").Succeeds()
			r.sql(`OPTIMIZE TABLE t FINAL`)
			require.Equal(t, "29", r.value(`SELECT max(n) FROM t`))
		})
	}
}

func TestALoaderThatStallsAfterItsIntentCannotWriteMuchLater(t *testing.T) {
	t.Parallel()
	r := newScripted(t, testdb.ClickHouse(t), `CREATE TABLE slow (n UInt64) ENGINE = Null; CREATE TABLE late (n UInt64) ENGINE = MergeTree ORDER BY n;
		CREATE MATERIALIZED VIEW pause ENGINE = Null AS SELECT sleep(2) AS x FROM slow`, func(uint64) []change {
		return []change{create("slow", texts{"n": "1"}), create("late", texts{"n": "1"})}
	})
	r.setup().Succeeds()
	stalled := r.sink("-t", "2")
	inserting := func() bool {
		return r.value(`SELECT count() FROM system.processes WHERE query LIKE concat('INSERT INTO _', currentDatabase(), '_._slow%')`) == "1"
	}
	stalled.Until("it is in its first insert", inserting)
	stalled.Signal(syscall.SIGSTOP)
	stalled.Until("there is no insert for a takeover to kill", func() bool { return !inserting() })
	closed := time.After(35 * time.Second)
	r.sink("-t", "2").Succeeds()
	r.sql(`TRUNCATE TABLE late`) // It forgets its tokens, as after many inserts.
	<-closed
	stalled.Signal(syscall.SIGCONT)
	require.Contains(t, stalled.Fails(), "fenced")
	require.Equal(t, "0", r.value(`SELECT count() FROM late`))
}
