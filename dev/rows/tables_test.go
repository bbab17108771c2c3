package rows

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

func (db target) quote(name string) string {
	if db.clickHouse() {
		name = strings.ReplaceAll(name, `\`, `\\`)
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

func TestNamesStayNames(t *testing.T) {
	names := []string{"select", "MixedCase", `x"; DROP TABLE _blocks_; --`, "it's `a` \\ $1 ? {p:String} %s", "名前", "new\nline"}
	var declarations, fields, text string
	for i, name := range names {
		declarations += fmt.Sprintf(`message M%d { option (schema.table) = {name: %[2]q}; int32 x = 1 [(schema.field).name = %[2]q]; }`, i, name)
		fields += fmt.Sprintf("M%d m%[1]d = %d;", i, i+1)
		text += fmt.Sprintf("m%d {x: %[1]d} ", i)
	}
	root := prototest.Message(t, declarations+"message Out {"+fields+"}", "Out")
	eachTarget(t, func(t *testing.T, db target) {
		db.load(t, root, wires(t, root, text)...)
		for i, name := range names {
			table := db.either(strings.NewReplacer("MixedCase", "mixedcase", "DROP TABLE", "drop table", "String", "string").Replace(name), name)
			assert.Equal(t, fmt.Sprint(i), harness.Value(t, db.dsn, "SELECT "+db.quote(name)+" FROM "+db.quote(table)), name)
		}
	})
}

func TestClashingNamesKeepTheirRowsApart(t *testing.T) {
	long := strings.Repeat("n", 63)
	taken := strings.Fields("_block_number_ _row_id_ _version_ _lease_ xmin ctid _row_exists _block_number _block_offset _part _table _part_index a A " +
		long + "1 " + long + "2")
	var declarations, fields, text string
	for i, name := range []string{long + "1", long + "2", "Case", "case", "_blocks_", "_weir_ledger_", strings.Repeat("w", 160), strings.Repeat("-", 63)} {
		declarations += fmt.Sprintf(`message M%d { option (schema.table) = {name: %q}; int32 x = 1; }`, i, name)
		fields += fmt.Sprintf("M%d m%[1]d = %d;", i, i+1)
		text += fmt.Sprintf("m%d {x: 700%[1]d} ", i)
	}
	for i, name := range taken {
		fields += fmt.Sprintf("int32 f%d = %d [(schema.field).name = %q];", i, 100+i, name)
		text += fmt.Sprintf("f%d: 800%02[1]d ", i)
	}
	root := prototest.Message(t, declarations+`message Out { option (schema.table) = {name: "t"};`+fields+"}", "Out")
	eachDatabase(t, func(t *testing.T, db target) {
		db.loadAndUndo(t, root, wires(t, root, text, text, text), 2)
		tables := harness.Dump(t, db.dsn, "")
		require.Len(t, tables, 10)
		for name, rows := range tables {
			assert.Len(t, rows, 2, name)
		}
		for i := range 8 {
			assert.Equal(t, 2, strings.Count(fmt.Sprint(tables), fmt.Sprint(db.either(",", "\t"), 7000+i)))
		}
		for i := range taken {
			assert.Contains(t, tables["t"][0], fmt.Sprint(80000+i))
		}
	})
}

// loadAndUndo follows the head through the payloads, and then undoes all but the first kept.
func (db target) loadAndUndo(t *testing.T, root protoreflect.MessageDescriptor, payloads [][]byte, kept uint64) {
	errEndOfScript := errors.New("end of script")
	source := harness.SourceFunc(func(_ context.Context, req extractor.Request, r extractor.Receiver) error {
		for n := req.Start; n < uint64(len(payloads)); n++ {
			block := harness.FinalBlock(n, payloads[n])
			block.Live, block.ReversibleFrom, block.Cursor = true, 1, fmt.Sprint(n)
			if err := r.Block(block); err != nil {
				return err
			}
		}
		if err := r.Undo(extractor.Undo{Number: kept - 1, Hash: harness.FinalBlock(kept-1, nil).Hash, Cursor: "undone"}); err != nil {
			return err
		}
		return errEndOfScript
	})
	config := harness.Config(t, db.loader, root, source, span.Span{Stop: span.Open})
	require.ErrorIs(t, harness.Extract(t.Context(), config), errEndOfScript)
}

func TestACyclicSchemaLoadsAndUndoes(t *testing.T) {
	root := prototest.Message(t, `message Out { repeated Pool pools = 1; repeated Token tokens = 2; }
		message Pool { option (schema.table) = {name: "pools"}; string id = 1 [(schema.field).primary_key = true];
		  string token = 2 [(schema.field).foreign_key = "tokens on id"]; optional string next = 3 [(schema.field).foreign_key = "pools on id"]; }
		message Token { option (schema.table) = {name: "tokens"}; string id = 1 [(schema.field).primary_key = true];
		  string pool = 2 [(schema.field).foreign_key = "pools on id"]; }`, "Out")
	var payloads [][]byte
	for n := range 4 {
		payloads = append(payloads, prototest.Wire(t, root, strings.ReplaceAll(
			`pools {id: "aN" token: "tN" next: "bN"} pools {id: "bN" token: "tN"} tokens {id: "tN" pool: "aN"}`, "N", fmt.Sprint(n))))
	}
	check := func(t *testing.T, db target) {
		db.loadAndUndo(t, root, payloads, 2)
		assert.Equal(t, [][]string{{"a0", "t0"}, {"a1", "t1"}, {"b0", "t0"}, {"b1", "t1"}}, db.query(t, "SELECT id, token FROM pools ORDER BY id"))
		assert.Equal(t, [][]string{{"t0"}, {"t1"}}, db.query(t, "SELECT id FROM tokens ORDER BY id"))
	}
	t.Run("bare", func(t *testing.T) { eachTarget(t, check) })
	t.Run("constrained", func(t *testing.T) {
		eachPostgresMode(t, func(t *testing.T, db target) {
			db.load(t, root, payloads[0])
			db.query(t, `ALTER TABLE pools ADD PRIMARY KEY (id); ALTER TABLE tokens ADD PRIMARY KEY (id);
				ALTER TABLE pools ADD FOREIGN KEY (token) REFERENCES tokens DEFERRABLE, ADD FOREIGN KEY (next) REFERENCES pools DEFERRABLE;
				ALTER TABLE tokens ADD FOREIGN KEY (pool) REFERENCES pools DEFERRABLE`)
			check(t, db)
		})
	})
}

func TestAnUpgradeMayAddButChangeNoTypeOrKey(t *testing.T) {
	const first = `message Out { repeated Swap swaps = 1; } message Fee { int32 bps = 1; }
		message Swap { option (schema.table) = {name: "swaps"}; string id = 1; Fee fee = 2 [(schema.field).inline = true]; }`
	second := strings.NewReplacer(
		"{ repeated Swap", `{ message Mint { option (schema.table) = {name: "mints"}; string id = 1; } repeated Mint mints = 2; repeated Swap`,
		"string id = 1; Fee", "optional int64 gas = 3; string id = 1; Fee",
		"int32 bps", "optional string to = 2; int32 bps").Replace(first)
	eachDatabase(t, func(t *testing.T, db target) {
		run := func(declarations, hash string, allow bool, texts ...string) error {
			root := prototest.Message(t, declarations, "Out")
			config := db.config(t, root, wires(t, root, texts...)...)
			config.Module.Identity.Hash, config.AllowAdditions = hash, allow
			return harness.Extract(t.Context(), config)
		}
		const old, added = `swaps {id: "old" fee {bps: 30}}`, `swaps {id: "new" gas: 21000 fee {bps: 5 to: "me"}} mints {id: "m"}`
		require.NoError(t, run(first, "1", false, old))
		before := harness.Dump(t, db.dsn, "")

		require.ErrorContains(t, run(second, "2", false, old, added), "--allow-")
		for want, change := range map[string][2]string{
			`column "swaps.id" was string and is now bytes`: {"3; string id", "3; bytes id"},
			`column "swaps.fee.bps" was int32`:              {"int32 bps", "int64 bps"},
			`the primary key changed`:                       {"3; string id = 1", "3; string id = 1 [(schema.field).primary_key = true]"},
		} {
			require.ErrorContains(t, run(strings.Replace(second, change[0], change[1], 1), "2", true, "", ""), want)
		}
		harness.RequireSame(t, before, harness.Dump(t, db.dsn, ""))

		require.NoError(t, run(second, "2", true, old, added))
		assert.Equal(t, [][]string{{"old", "NULL", "30", "NULL"}, {"new", "21000", "5", "me"}},
			db.query(t, "SELECT id, gas, "+db.either("fee->>'bps', fee->>'to'", `"fee.bps"[1], "fee.to"[1]`)+" FROM swaps ORDER BY _block_number_"))
		assert.Equal(t, [][]string{{"m"}}, db.query(t, "SELECT id FROM mints"))
	})
}

func TestClickHouseTakesEveryDeclaredOption(t *testing.T) {
	var indexes string
	for _, index := range []string{"name minmax", "name set", "name ngrambf_v1", "name tokenbf_v1", "name bloom_filter", "tags tokenbf_v1",
		"tags bloom_filter", "amount bloom_filter", "amount minmax", "at bloom_filter", "at set", "note bloom_filter", "note minmax", "ok bloom_filter"} {
		field, kind, _ := strings.Cut(index, " ")
		indexes += fmt.Sprintf(`index_fields {name: %q field_name: %q type: %s} `, index, field, kind)
	}
	for _, function := range strings.Fields("toYYYYMM toYYYYDD toYear toMonth toDate toStartOfMonth") {
		indexes += fmt.Sprintf(`index_fields {name: %q field_name: "at" function: %[1]s} order_by_fields {name: "at" function: %[1]s} `, function)
	}
	root := prototest.Message(t, `message Out { option (schema.table) = {name: "t", clickhouse_table_options {
		  order_by_fields {name: "note" descending: true} partition_fields {name: "at" function: toYear} partition_fields {name: "ok"} `+indexes+`}};
		string name = 1; repeated string tags = 2; string amount = 3 [(schema.field).convertTo.uint256 = {}];
		google.protobuf.Timestamp at = 4; optional string note = 5; bool ok = 6; }`, "Out")
	db := newTarget(t, testdb.ClickHouse(t), db.WriteAuto)
	db.load(t, root, wires(t, root, `name: "a"`, `name: "b" at {seconds: 1700000000} note: "n"`)...)
	assert.Equal(t, [][]string{{"a"}, {"b"}}, db.query(t, "SELECT name FROM t ORDER BY name"))
}
