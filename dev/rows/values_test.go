package rows

import (
	"bytes"
	"crypto/md5"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/kinds/changes"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/services/extractor"
)

// either picks a statement by database.
func (db target) either(postgres, clickHouse string) string {
	if db.clickHouse() {
		return clickHouse
	}
	return postgres
}

func TestAwkwardText(t *testing.T) {
	root := prototest.Message(t, `message Out { option (schema.table) = {name: "t"};
		string text = 1; repeated string list = 2; Note note = 3 [(schema.field).inline = true]; } message Note { string text = 1; }`, "Out")
	cases := [][2]string{
		{`C:\new\\"it's" \u0000 \x41 {a,b}`, `C:\new\\"it's" \u0000 \x41 {a,b}`},
		{"'); DROP TABLE t; --\r\n\\.\n", "'); DROP TABLE t; --\r\n\\.\n"},
		{"", ""},
		{"MKR\x00\x00\x00", "MKR"},
		{"a\xff\xfeb\xe2\x82", "a\ufffd\ufffdb\ufffd\ufffd"},
	}
	var payloads [][]byte
	var want [][]string
	for _, c := range cases {
		text := []byte(c[0])
		payloads = append(payloads, appendField(appendField(appendField(nil, 1, text), 2, text), 3, appendField(nil, 1, text)))
		want = append(want, []string{c[1], c[1], c[1]})
	}
	eachTarget(t, func(t *testing.T, db target) {
		config := db.config(t, root, payloads...)
		config.Module.Leeway.LossyText = []string{"t.text", "t.list", "t.note"}
		require.NoError(t, harness.Extract(t.Context(), config))
		assert.Equal(t, want, db.query(t, "SELECT text, list[1], "+db.either("note->>'text'", `"note.text"[1]`)+" FROM t ORDER BY _block_number_"))
	})
}

func TestListsOfEveryType(t *testing.T) {
	declarations := `enum Color { RED = 0; BLUE = 2; } message Note { string text = 1; }
		message Out { option (schema.table) = {name: "t"}; repeated Color colors = 1; repeated Note notes = 2 [(schema.field).inline = true];`
	var lists []string
	add := func(kind, option string) {
		lists = append(lists, fmt.Sprintf("list%d", len(lists)))
		declarations += fmt.Sprintf("repeated %s %s = %d %s;", kind, lists[len(lists)-1], 2+len(lists), option)
	}
	for _, kind := range valueTypes {
		add(kind, "")
	}
	for _, conversion := range conversions {
		add("string", "[(schema.field).convertTo = {"+conversion+"}]")
	}
	root := prototest.Message(t, declarations+"}", "Out")
	eachTarget(t, func(t *testing.T, db target) {
		db.load(t, root, wires(t, root, "colors: [BLUE, RED, 7]")...)
		assert.Equal(t, [][]string{{db.either("{BLUE,RED,7}", "[2,0,7]")}}, db.query(t, "SELECT colors FROM t"))
		assert.Equal(t, [][]string{slices.Repeat([]string{db.either("{}", "[]")}, len(lists)+1)},
			db.query(t, "SELECT "+db.either("notes, ", `"notes.text", `)+strings.Join(lists, ", ")+" FROM t"))
	})
}

func TestARowAbove64MiB(t *testing.T) {
	root := prototest.Message(t, `message Out { option (schema.table) = {name: "t"}; bytes data = 1; }`, "Out")
	data := bytes.Repeat([]byte("0123456789abcde\x00"), 65<<20/16)
	sum := md5.Sum(data)
	payloads := [][]byte{appendField(nil, 1, []byte("before")), appendField(nil, 1, data), appendField(nil, 1, []byte("after"))}
	eachTarget(t, func(t *testing.T, db target) {
		db.load(t, root, payloads...)
		assert.Equal(t, [][]string{{"6"}, {fmt.Sprint(len(data))}, {"5"}}, db.query(t, "SELECT length(data) FROM t ORDER BY _block_number_"))
		assert.Equal(t, hex.EncodeToString(sum[:]),
			harness.Value(t, db.dsn, "SELECT "+db.either("md5(data)", "lower(hex(MD5(data)))")+" FROM t WHERE _block_number_ = 1"))
	})
}

// wideMessage has count fields of one type, and a block in which each holds value.
func wideMessage(count int, kind, value string) (fields, text string) {
	for i := range count {
		fields += fmt.Sprintf("%s f%d = %d;", kind, i, i+1)
		text += fmt.Sprintf("f%d: %s ", i, value)
	}
	return fields, text
}

// Rows just within each limit that the codec sets for PostgreSQL must load, or the limit protects nothing.
func TestPostgresTakesRowsAtTheLimits(t *testing.T) {
	noise := make([]byte, 2596)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	strings330, stringValues := wideMessage(330, "string", `"`+hex.EncodeToString(noise[:12])[:23]+`"`)
	numbers999, numberValues := wideMessage(999, "int64", "1")
	root := prototest.Message(t, `
		message Out { Key key = 1; Strings strings = 2; Numbers numbers = 3; Deep deep = 4; }
		message Key { bytes id = 1; option (schema.table) = {name: "keys", primary_key_column: "id"}; }
		message Strings { option (schema.table) = {name: "strings"}; `+strings330+`}
		message Numbers { option (schema.table) = {name: "numbers"}; `+numbers999+`}
		message Deep { option (schema.table) = {name: "deep"}; Nest nest = 1 [(schema.field).inline = true];
		  repeated string huge = 2 [(schema.field).convertTo.int256 = {}]; }
		message Nest { repeated Nest in = 1; }`, "Out")
	var nest []byte
	for range codec.MaxDepth - 2 {
		nest = appendField(nil, 1, nest)
	}
	huge := strings.Repeat("9", 131072) + "." + strings.Repeat("1", 16383)
	payloads := wires(t, root, "strings {"+stringValues+"} numbers {"+numberValues+"}")
	payloads = append(payloads, appendField(appendField(nil, 1, appendField(nil, 1, noise)), 4, appendField(nest, 2, []byte(huge))))
	db := newTarget(t, testdb.Postgres(t), db.WriteAuto)
	config := db.config(t, root, payloads...)
	config.Module.Leeway.Unbounded = []string{"deep.huge"}
	require.NoError(t, harness.Extract(t.Context(), config))
	db.query(t, "ALTER TABLE keys ADD PRIMARY KEY (id)")
	assert.Equal(t, "4", harness.Value(t, db.dsn, "SELECT sum(row_count) FROM _blocks_"))
	assert.True(t, huge == harness.Value(t, db.dsn, "SELECT huge[1] FROM deep"))
}

func TestWideRowsThroughPgBouncer(t *testing.T) {
	fields, _ := wideMessage(98, "int32", "")
	root := prototest.Message(t, `message Out { repeated Row rows = 1; } message Row {`+fields+`}`, "Out")
	var payload []byte
	for i := range 2100 {
		payload = appendField(payload, 1, protowire.AppendVarint(protowire.AppendTag(nil, 98, protowire.VarintType), uint64(i)))
	}
	eachPostgresMode(t, func(t *testing.T, db target) {
		pooled := newTarget(t, testdb.PgBouncer(t, db.dsn), db.mode)
		pooled.load(t, root, payload)
		assert.Equal(t, [][]string{{"2100", fmt.Sprint(2099 * 2100 / 2)}}, db.query(t, `SELECT count(*), sum(f97) FROM "row"`))
	})
}

func TestAValueThatDoesNotFitStopsTheRunBeforeItsBlock(t *testing.T) {
	wideFields, wideValues := wideMessage(1100, "optional int64", "1")
	root := prototest.Message(t, `message Out { repeated Row rows = 1; Wide wide = 2; }
		message Row { option (schema.table) = {name: "t"};
		  string id = 1 [(schema.field).primary_key = true]; string amount = 2 [(schema.field).convertTo.uint128 = {}];
		  string price = 3 [(schema.field).convertTo.decimal128.scale = 18]; google.protobuf.Timestamp at = 4; }
		message Wide { option (schema.table) = {name: "wide"}; `+wideFields+`}`, "Out")
	// An empty string says that the database holds the value.
	cases := []struct{ text, postgres, clickHouse string }{
		{`rows {amount: "12 ETH"}`, `"t", column "amount"`, `"t", column "amount"`},
		{`rows {price: "100000000000000000000"}`, `"t", column "price"`, `"t", column "price"`},
		{`rows {at {seconds: 1700000000000}}`, `"t", column "at"`, `"t", column "at"`},
		{`rows {amount: "340282366920938463463374607431768211456"}`, `"t", column "amount"`, `"t", column "amount"`},
		{`rows {amount: "-1"}`, `"t", column "amount"`, `"t", column "amount"`},
		{`rows {at {seconds: 10413792000}}`, `"t", column "at"`, `"t", column "at"`},
		{`rows {id: "` + strings.Repeat("k", 2700) + `"}`, `"t", column "id"`, `"t", column "id"`},
		{"wide {" + wideValues + "}", `"wide", column "f`, ""},
	}
	eachDatabase(t, func(t *testing.T, db target) {
		spool := t.TempDir()
		run := func(third string) error {
			config := db.config(t, root, wires(t, root, `rows {id: "0"}`, `rows {id: "1"}`, `rows {id: "2"} `+third, `rows {id: "3"}`)...)
			config.Spool.Dir = spool
			return harness.Extract(t.Context(), config)
		}
		var held []string
		for _, c := range cases {
			want := db.either(c.postgres, c.clickHouse)
			if want == "" {
				held = append(held, c.text)
				continue
			}
			require.ErrorContains(t, run(c.text), "block 2: table "+want)
			require.Equal(t, "0", harness.Value(t, db.dsn, "SELECT count(*) FROM t WHERE _block_number_ >= 2"))
		}
		// Nothing of the refused block was sealed, so the same spool goes on once the module is mended.
		require.NoError(t, run(strings.Join(held, " ")))
		assert.Equal(t, [][]string{{"0"}, {"1"}, {"2"}, {"3"}}, db.query(t, "SELECT id FROM t WHERE length(id) = 1 ORDER BY id"))
		assert.Equal(t, fmt.Sprint(4+len(held)), harness.Value(t, db.dsn, "SELECT sum(row_count) FROM _blocks_"))
	})
}

func TestDatabaseChanges(t *testing.T) {
	mapper, err := changes.New(prototest.File(t, `message Fee { string paid_to = 1; }
		message Erc20Transfer { string id = 1; optional string amount = 2 [(schema.field).convertTo.uint256 = {}]; Fee fee = 3; }`))
	require.NoError(t, err)
	changes := prototest.Message(t, `message DatabaseChanges { repeated Change changes = 1; }
		message Change { string table = 1; string pk = 2; int32 operation = 4; repeated Field fields = 5; }
		message Field { string name = 1; string value = 2; }`, "DatabaseChanges")
	payloads := wires(t, changes,
		`changes {table: "erc20_transfer" pk: "a" operation: 1 fields {name: "amount" value: "5"} fields {name: "fee" value: '{"paid_to": "x"}'}}`,
		`changes {table: "erc20_transfer" pk: "b" operation: 1 fields {name: "fee" value: "{}"}}`)
	eachDatabase(t, func(t *testing.T, db target) {
		config := db.config(t, mapper.Output(), payloads...)
		config.Module.Map = func(b extractor.Block) (extractor.Mapped, error) {
			message, err := mapper.Map(b.Payload)
			return extractor.Mapped{Message: message}, err
		}
		require.NoError(t, harness.Extract(t.Context(), config))
		assert.Equal(t, [][]string{{"a", "5", "x"}, {"b", "NULL", ""}},
			db.query(t, "SELECT id, amount, "+db.either("fee->>'paidTo'", `"fee.paid_to"[1]`)+" FROM erc20_transfer ORDER BY id"))
	})
}
