package clickhousetest

import (
	"encoding/binary"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/clickhouse"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
)

func TestMergesLoseNothingAndUndoBringsBackTheLatest(t *testing.T) {
	dsn := testdb.ClickHouse(t)
	w, r := startTail(t, startLoader(t, dsn), balances(t)), newReader(t, dsn)
	const latest = `SELECT account, amount FROM balance_latest ORDER BY account`
	// Somebody may have told the tables to drop repeated inserts.
	r.exec(`ALTER TABLE balance MODIFY SETTING non_replicated_deduplication_window = 100`)
	merge := func() { r.exec(`OPTIMIZE TABLE balance FINAL`, `OPTIMIZE TABLE _blocks_ FINAL`) }

	w.advance(102, 0)
	w.advance(105, 1)
	merge()
	r.requireBalances(stretch{100, 102, 0}, stretch{102, 105, 1})
	require.Equal(t, []string{"ann 104/1/2", "bob 104/1/1", "cat 101/0/3"}, r.lines(latest))

	w.advance(102, 0)
	r.requireBalances(stretch{100, 102, 0})
	require.Equal(t, []string{"ann 101/0/2", "bob 101/0/1", "cat 101/0/3"}, r.lines(latest))

	w.advance(105, 1) // The very same rows again.
	require.Equal(t, []string{"17"}, r.lines(`SELECT count() FROM balance FINAL`))
	merge()
	r.requireBalances(stretch{100, 102, 0}, stretch{102, 105, 1})
}

func TestKeysAndIndexes(t *testing.T) {
	m := compile(t, `
		message Out { Plain plain = 1; Keyed keyed = 2; Declared declared = 3; }
		message Plain { option (schema.table) = {name: "plain"}; string a = 1; }
		message Keyed { option (schema.table) = {name: "keyed"}; string id = 1 [(schema.field) = {primary_key: true}]; }
		message Declared {
			option (schema.table) = {name: "declared", clickhouse_table_options: {
				order_by_fields: [{name: "pool"}, {name: "at", function: toDate, descending: true}, {name: "_block_number_"}],
				partition_fields: [{name: "kind"}],
				index_fields: [{name: "by_note", field_name: "note", type: tokenbf_v1, granularity: 4}]
			}};
			string id = 1 [(schema.field) = {primary_key: true}];
			optional string pool = 2;
			google.protobuf.Timestamp at = 3;
			int32 kind = 4;
			string note = 5;
		}`, func(uint64, int) string {
		return `{"plain": {"a": "x"}, "keyed": {"id": "k"}, "declared": {"id": "d", "at": "2024-01-02T03:04:05Z"}}`
	})
	dsn := testdb.ClickHouse(t)
	w, r := startTail(t, startLoader(t, dsn), m), newReader(t, dsn)
	w.advance(103, 0)
	w.advance(102, 0)

	// Versions differ in whether they keep the brackets around a key.
	require.Equal(t, []string{
		"_blocks_ | toYYYYMM(timestamp) | number | number",
		"declared | toYYYYMM(_block_timestamp_), kind | pool, toDate(at), _block_number_, _row_id_ | pool, toDate(at), _block_number_, _row_id_",
		"keyed | toYYYYMM(_block_timestamp_) | id | id, _block_number_, _row_id_",
		"plain | toYYYYMM(_block_timestamp_) | _block_number_ | _block_number_, _row_id_",
	}, r.lines(`SELECT arrayStringConcat(arrayMap(k -> if(startsWith(k, '('), substring(k, 2, -1), k), [name, partition_key, primary_key, sorting_key]), ' | ') FROM system.tables
		WHERE database = currentDatabase() AND engine = 'ReplacingMergeTree' AND NOT startsWith(name, '_weir_') ORDER BY name`))
	require.Contains(t, r.lines(`SHOW CREATE TABLE declared`)[0], "toDate(at) DESC")
	require.Equal(t, []string{"declared _weir_block_ minmax 1", "declared by_note tokenbf_v1 4", "keyed _weir_block_ minmax 1"},
		r.lines(`SELECT table, name, type, granularity FROM system.data_skipping_indices WHERE database = currentDatabase() ORDER BY 1, 2`))
	require.Equal(t, []string{"_weir_ranges_", "declared_latest"}, r.lines(`SELECT name FROM system.tables WHERE database = currentDatabase() AND engine = 'View' ORDER BY name`))
	require.Equal(t, []string{"100 0 false 0 x", "101 0 false 0 x"},
		r.lines(`SELECT * EXCEPT _block_timestamp_ REPLACE (0 AS _version_) FROM plain FINAL ORDER BY 1`), "the lease stays out of SELECT *")
	require.Equal(t, []string{"100", "101"}, r.lines(`SELECT _block_number_ FROM declared_latest ORDER BY 1`))
	require.Equal(t, []string{"7"}, r.lines(`SELECT count() FROM system.tables WHERE database = currentDatabase()
		AND engine_full LIKE '%fsync_after_insert = 1%fsync_part_directory = 1%min_rows_to_fsync_after_merge = 1%'`))
}

func TestHostileNamesStayNames(t *testing.T) {
	const name = "a`b\\'; DROP TABLE x; -- CONSTRAINT _weir_fence_9 CHECK {p:String}"
	m := compile(t, fmt.Sprintf(`message Out {
		option (schema.table) = {name: %[1]q, clickhouse_table_options: {order_by_fields: [{name: "a"}]}};
		string a = 1 [(schema.field) = {name: %[1]q}];
		string select = 2;
	}`, name[:60]), func(uint64, int) string { return `{"a": "it's \\", "select": "s"}` })
	const database = "my `db`'s \\ name"
	dsn := testdb.ClickHouse(t)
	w, r := startTail(t, startLoader(t, dsn+"?schemaName="+url.QueryEscape(database)), m), newReader(t, dsn)
	w.advance(103, 0)
	require.NoError(t, w.open())
	w.advance(101, 0)
	table := clickhouse.Driver.Quote(database) + "." + clickhouse.Driver.Quote(name[:60])
	require.Equal(t, []string{"it's \\ s"}, r.lines(`SELECT `+clickhouse.Driver.Quote(name[:60])+`, "select" FROM `+table))
	r.exec(`DROP DATABASE ` + clickhouse.Driver.Quote(database))
}

func TestFirstRunCreatesTheDatabase(t *testing.T) {
	dsn := edited(t, testdb.ClickHouse(t), func(u *url.URL) { u.Path, u.RawQuery = u.Path+"_new", "compress=true" })
	startTail(t, startLoader(t, dsn), balances(t)).advance(102, 0)
	newReader(t, dsn).requireBalances(stretch{100, 102, 0})
}

func TestOtherPeoplesTablesAndViewsAreLeftAlone(t *testing.T) {
	dsn := testdb.ClickHouse(t)
	r := newReader(t, dsn)
	for _, r := range []reader{r, newReader(t, testdb.ClickHouse(t))} {
		r.exec(`CREATE TABLE gone (a Int8) ENGINE = Memory`, `CREATE VIEW broken AS SELECT a FROM gone`, `DROP TABLE gone`,
			`CREATE TABLE theirs ENGINE = MergeTree ORDER BY () AS SELECT 500 AS _block_number_`,
			`CREATE VIEW balance_latest AS SELECT 'theirs'`)
	}
	w := startTail(t, startLoader(t, dsn), balances(t))
	w.advance(103, 0)
	w.advance(101, 0)
	_, err := w.loader.Status(t.Context(), &loaderv1.StatusRequest{})
	require.NoError(t, err)
	require.Equal(t, []string{"500 theirs"}, r.lines(`SELECT * FROM theirs, balance_latest`))
}

func TestTablesInTheWay(t *testing.T) {
	m := balances(t)
	// ddl is the statement for the table balance, as `weir setup --print` shows it.
	ddl := func(t *testing.T, r reader) string {
		statements, err := clickhouse.Driver.DDL(r.lines(`SELECT currentDatabase()`)[0], ledger.Dataset{Layout: m.layout}, db.Extras{})
		require.NoError(t, err)
		return statements[2]
	}
	for reason, prepare := range map[string]func(*testing.T, reader){
		"has engine Memory": func(_ *testing.T, r reader) { r.exec(`CREATE TABLE balance (a Int8) ENGINE = Memory`) },
		"no column `amount` of type String": func(t *testing.T, r reader) {
			r.exec(strings.Replace(ddl(t, r), "`amount` String", "`amount` Int64", 1))
		},
		"would lose rows in merges": func(t *testing.T, r reader) { r.exec(strings.Replace(ddl(t, r), ", `_row_id_`)", ")", 1)) },
	} {
		t.Run(reason, func(t *testing.T) {
			dsn := testdb.ClickHouse(t)
			r := newReader(t, dsn)
			prepare(t, r)
			requireRefused(t, newWriter(t, startLoader(t, dsn), m).open(), reason)
			require.Equal(t, []string{"balance"}, r.lines(`SHOW TABLES`), "a refusal creates nothing")
		})
	}
	t.Run("an empty one that fits is taken", func(t *testing.T) {
		dsn := testdb.ClickHouse(t)
		r := newReader(t, dsn)
		r.exec(strings.Replace(ddl(t, r), "`amount` String", "`amount` String CODEC(ZSTD)", 1))
		w := startTail(t, startLoader(t, dsn), m)
		w.advance(102, 0)
		r.requireBalances(stretch{100, 102, 0})
	})
}

func TestAdditiveUpgrade(t *testing.T) {
	const source = `
		message Out { repeated Balance balances = 1; %s }
		message Balance {
			option (schema.table) = {name: "balance", clickhouse_table_options: {order_by_fields: [{name: "account"}]}};
			string account = 1;
			Token token = 2 [(schema.field) = {inline: true}];
			%s
		}
		message Token { string symbol = 1; %s }
		message Note { option (schema.table) = {name: "note"}; string text = 1; }`
	before := compile(t, fmt.Sprintf(source, "", "", ""), func(uint64, int) string {
		return `{"balances": [{"account": "ann", "token": {"symbol": "A"}}]}`
	})
	after := compile(t, fmt.Sprintf(source, "Note note = 2;", "optional int32 rank = 3;", "int32 decimals = 2;"), func(uint64, int) string {
		return `{"balances": [{"account": "bob", "token": {"symbol": "B", "decimals": 6}, "rank": 7}], "note": {"text": "hi"}}`
	})
	dsn := testdb.ClickHouse(t)
	w, r := startTail(t, startLoader(t, dsn), before), newReader(t, dsn)
	w.advance(101, 0)

	w.module = after
	requireRefused(t, w.open(), "--allow-additions")
	w.allowAdditions = true
	require.NoError(t, w.open())
	w.advance(102, 0)
	require.Equal(t, []string{"ann [A] [NULL] -1", "bob [B] [6] 7"},
		r.lines(`SELECT account, token.symbol, toString(token.decimals), ifNull(rank, -1) FROM balance_latest ORDER BY account`))
	require.Equal(t, []string{"101 hi"}, r.lines(`SELECT _block_number_, text FROM note`))
}

func TestMalformedChunksAreRefused(t *testing.T) {
	dsn := testdb.ClickHouse(t)
	w := startTail(t, startLoader(t, dsn), balances(t))
	for i, damage := range []func(columns [][]byte) [][]byte{
		func(c [][]byte) [][]byte { return c[1:] },
		func(c [][]byte) [][]byte { c[1] = append(c[1], 0); return c },
		func(c [][]byte) [][]byte { c[6] = append(c[6], 2, 0, 1); return c },
		func(c [][]byte) [][]byte { c[6] = c[6][:len(c[6])-1]; return c },
		func(c [][]byte) [][]byte { c[0][0] = 99; return c }, // A row of another block.
	} {
		s := w.step(102, 0)
		columns, err := codec.SplitColumns(s.chunks[1].data)
		require.NoError(t, err)
		s.chunks[1].data = nil
		for _, column := range damage(slices.Clone(columns)) {
			s.chunks[1].data = append(binary.LittleEndian.AppendUint32(s.chunks[1].data, uint32(len(column))), column...)
		}
		t.Run(strconv.Itoa(i), func(t *testing.T) { requireRefused(t, w.send(s), "malformed") })
	}
	w.advance(102, 0)
	newReader(t, dsn).requireBalances(stretch{100, 102, 0})
}

func TestConnectErrorsNameTheFixAndNoPassword(t *testing.T) {
	const password = "hunter2"
	dsn := testdb.ClickHouse(t)
	with := func(edit func(*url.URL)) string {
		return edited(t, dsn, func(u *url.URL) { u.User = url.UserPassword("default", password); edit(u) })
	}
	port, err := testdb.FreePort()
	require.NoError(t, err)
	closed := "127.0.0.1:" + strconv.Itoa(port)
	for want, dsn := range map[string]string{
		"AUTHENTICATION_FAILED": with(func(u *url.URL) { u.User = url.UserPassword("nobody", password) }),
		closed:                  with(func(u *url.URL) { u.Host = closed }),
		"dial timeout":          with(func(u *url.URL) { u.RawQuery = "dial_timeout=soon&password=" + password }),
		"sslmode":               dsn + "?sslmode=disable",
	} {
		_, err := connect(t, dsn, db.Options{})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), password)
	}
	for _, mode := range []db.WriteMode{db.WriteCopy, db.WriteRowInsert} {
		_, err := connect(t, dsn, db.Options{WriteMode: mode})
		require.ErrorContains(t, err, "use batch-insert")
	}
}
