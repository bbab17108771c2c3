package schema_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/schema"
)

func derive(t *testing.T, declarations string) *schema.Schema {
	t.Helper()
	s, err := schema.Derive(prototest.Message(t, declarations, "Out"), schema.Options{})
	require.NoError(t, err)
	return s
}

func spell(columns []schema.SQLColumn) (spelled []string) {
	for _, c := range columns {
		text := c.Name + " " + c.Type
		if c.NotNull {
			text += " NOT NULL"
		}
		spelled = append(spelled, text)
	}
	return spelled
}

// outline gives each table after _blocks_ as "name(columns)", by PostgreSQL's names and without system columns.
func outline(l schema.Layout) (tables []string) {
	for _, table := range l.Tables[1:] {
		var names []string
		for _, c := range table.PostgresColumns()[2:] {
			names = append(names, c.Name)
		}
		tables = append(tables, fmt.Sprintf("%s(%s)", table.PostgresName(), strings.Join(names, " ")))
	}
	return tables
}

func TestTypes(t *testing.T) {
	const helpers = `enum E { A = 0; } message In { optional string note = 1; repeated int32 ticks = 2; In deeper = 3; }`
	for _, c := range []struct{ field, option, postgres, clickHouse string }{
		{"bool", "", "BOOLEAN", "x Bool"},
		{"sint32", "", "INTEGER", "x Int32"},
		{"sfixed64", "", "BIGINT", "x Int64"},
		{"fixed32", "", "NUMERIC", "x UInt32"},
		{"uint64", "", "NUMERIC", "x UInt64"},
		{"float", "", "NUMERIC", "x Float32"},
		{"double", "", "DOUBLE PRECISION", "x Float64"},
		{"optional string", "", "TEXT", "x Nullable(String)"},
		{"repeated bytes", "", "BYTEA[]", "x Array(String)"},
		{"repeated E", "", "TEXT[]", "x Array(Int32)"},
		{"google.protobuf.Timestamp", "", "TIMESTAMP", "x Nullable(DateTime64(6, 'UTC'))"},
		{"repeated google.protobuf.Timestamp", "", "TIMESTAMP[]", "x Array(DateTime64(6, 'UTC'))"},
		{"string", "convertTo: {int128: {}}", "NUMERIC", "x Int128"},
		{"repeated string", "convertTo: {uint256: {}}", "NUMERIC[]", "x Array(UInt256)"},
		{"string", "convertTo: {decimal128: {scale: 4}}", "NUMERIC(38,4)", "x Decimal(38, 4)"},
		{"string", "convertTo: {decimal256: {scale: 18}}", "NUMERIC(76,18)", "x Decimal(76, 18)"},
		{"map<string, int64>", "", "JSONB", "x.key Array(String); x.value Array(Int64)"},
		{"In", "inline: true", "JSONB", "x.note Array(Nullable(String)); x.ticks Array(Array(Int32)); x.deeper Array(Nullable(String))"},
		{"repeated In", "inline: true", "JSONB[]", "x.note Array(Nullable(String)); x.ticks Array(Array(Int32)); x.deeper Array(Nullable(String))"},
	} {
		table := derive(t, helpers+fmt.Sprintf(`message Out { option (schema.table) = {name: "t"}; %s x = 1 [(schema.field) = {%s}]; }`,
			c.field, c.option)).Layout.Tables[1]
		assert.Equal(t, []string{"_block_number_ BIGINT NOT NULL", "_block_timestamp_ TIMESTAMP NOT NULL", "x " + c.postgres}, spell(table.PostgresColumns()))
		assert.Equal(t, "_block_number_ UInt64; _block_timestamp_ DateTime64(6, 'UTC'); _version_ Int64; _deleted_ Bool; _row_id_ UInt32; "+c.clickHouse,
			strings.Join(spell(table.ClickHouseColumns()), "; "))
	}
}

const shop = `
message Out { repeated Wrapper wrappers = 1; repeated Customer customers = 2; string not_stored = 3; }
message Wrapper { oneof one { Order order = 1; Unrelated unrelated = 2; } }
message Unrelated { string x = 1; }
message Order {
  option (schema.table) = {name: "Orders", clickhouse_table_options: {
    order_by_fields: [{name: "id"}, {name: "_block_timestamp_", function: toYYYYDD, descending: true}]
    index_fields: [{name: "by_buyer", field_name: "Buyer", type: set}]}};
  string Buyer = 1 [(schema.field) = {foreign_key: "customers on id"}];
  string id = 2 [(schema.field) = {primary_key: true, name: "OrderID"}];
  repeated Item items = 3;
}
message Item { option (schema.table) = {name: "items", child_of: "Orders on OrderID"}; int64 count = 1; string sku = 2 [(schema.field).primary_key = true]; }
message Customer { option (schema.table) = {name: "customers"}; string id = 1 [(schema.field).unique = true]; }`

func TestAnnotatedTables(t *testing.T) {
	s := derive(t, shop)
	assert.True(t, s.Annotated)
	assert.Equal(t, []string{"customers(id)", "orders(orderid Buyer _row_id_)", "items(sku orderid count _parent_row_id_)"}, outline(s.Layout))
	orders, items := s.Layout.Tables[2], s.Layout.Tables[3]
	assert.Equal(t, []string{"OrderID"}, orders.PrimaryKey)
	assert.Equal(t, []schema.ForeignKey{{Column: "Buyer", Table: "customers", References: "id"}}, orders.ForeignKeys)
	assert.Equal(t, []schema.ForeignKey{{Column: "OrderID", Table: "Orders", References: "OrderID", ChildOf: true}}, items.ForeignKeys)
	assert.Equal(t, "orderid TEXT NOT NULL", spell(items.PostgresColumns())[3])
	assert.Equal(t, schema.ClickHouseOptions{
		OrderBy: []schema.Term{{Column: "OrderID"}, {Column: "_block_timestamp_", Function: "toYYYYMMDD", Descending: true}},
		Indexes: []schema.Index{{Name: "by_buyer", Term: schema.Term{Column: "Buyer"}, Type: "set(0)", Granularity: 1}},
	}, orders.ClickHouse)
	assert.False(t, s.Layout.Cyclic())
	require.NoError(t, s.Layout.CheckPostgres())
	require.NoError(t, s.Layout.CheckClickHouse())
}

func TestTablesAndNames(t *testing.T) {
	long := strings.Repeat("a", 63)
	for name, c := range map[string]struct {
		declarations string
		want         []string
	}{
		"flat rows get no join columns": {
			`message Out { repeated TransferBatch all = 1; } message TransferBatch { string From = 1; }`,
			[]string{"transferbatch(From)"},
		},
		"children get only the join columns that vary": {
			`message Out { repeated Tx txs = 1; repeated Call calls = 2; }
			 message Tx { string hash = 1; repeated Log logs = 2; Fee fee = 3; }
			 message Call { string to = 1; repeated Log logs = 2; } message Log { bytes data = 1; } message Fee { int32 gas = 1; }`,
			[]string{"tx(hash _row_id_)", "log(data _parent_row_id_ _parent_table_ _parent_field_)", "fee(gas _parent_row_id_)", "call(to _row_id_)"},
		},
		"a map is a table of entries": {
			`message Out { map<string, int32> gas_used = 1; }`, []string{"gasusedentry(key value)"},
		},
		"one short name": {
			`message Out { A.Row a = 1; B.Row b = 2; } message A { message Row { int32 x = 1; } } message B { message Row { int32 y = 1; } }`,
			[]string{"test_a_row(x)", "test_b_row(y)"},
		},
		"a user's own Timestamp": {
			`message Out { Timestamp at = 1; } message Timestamp { int64 slot = 1; }`, []string{"timestamp(slot)"},
		},
		"columns that are taken": {
			`message Out { int32 xmin = 1; int32 _row_id_ = 2; int32 ` + long + `2 = 4; int32 ` + long + `1 = 3; int32 b = 5 [(schema.field).name = "a.b"]; }`,
			[]string{"out(xmin_1 _row_id__2 " + long[:61] + "_4 " + long + " a_b)"},
		},
		"a child with its parent's column name": {
			`message Out { option (schema.table) = {name: "tx"}; string id = 1 [(schema.field).primary_key = true]; repeated Log logs = 2; }
			 message Log { option (schema.table) = {name: "log", child_of: "tx on id", composite_primary_key: {columns: ["tx_id", "id"]}}; int32 x = 2; int32 id = 1; }`,
			[]string{"tx(id _row_id_)", "log(tx_id id x _parent_row_id_)"},
		},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, outline(derive(t, c.declarations).Layout)) })
	}
}

func TestClashingTablesGetDistinctNamesWhateverTheirOrder(t *testing.T) {
	long := strings.Repeat("é", 40)
	wanted := []string{"same", "same", "Case", "case", long + "1", long + "2", "_blocks_", "_weir_ranges", "_WEIR_x", strings.Repeat("w", 300)}
	var declarations string
	var fields []string
	for i, name := range wanted {
		declarations += fmt.Sprintf(`message M%d { option (schema.table) = {name: %q}; int32 x%d = 1; }`, i, name, i)
		fields = append(fields, fmt.Sprintf("M%d m%d = %d;", i, i, i+1))
	}
	layout := derive(t, declarations+"message Out {"+strings.Join(fields, "")+"}").Layout
	seen := map[string]bool{}
	for _, table := range layout.Tables {
		seen[table.PostgresName()] = true
		assert.LessOrEqual(t, len(table.Name), 63)
		assert.NotRegexp(t, "^_weir_", table.PostgresName())
	}
	assert.Len(t, seen, len(wanted)+1)
	slices.Reverse(fields)
	assert.ElementsMatch(t, outline(layout), outline(derive(t, declarations+"message Out {"+strings.Join(fields, "")+"}").Layout))
}

func TestCycles(t *testing.T) {
	tree := derive(t, `message Out { repeated Call calls = 1; }
		message Call { option (schema.table) = {name: "calls", child_of: "calls on id"}; string id = 1 [(schema.field).primary_key = true]; repeated Call calls = 2; }`)
	assert.True(t, tree.Layout.Cyclic())
	assert.Equal(t, []string{"id TEXT NOT NULL", "calls_id TEXT"}, spell(tree.Layout.Tables[1].PostgresColumns())[2:4])
}

func TestRefusals(t *testing.T) {
	var wide strings.Builder
	for i := range 1599 {
		fmt.Fprintf(&wide, "int32 f%d = %d;", i, i+1)
	}
	const other = `message Other { option (schema.table) = {name: "other"}; string id = 1 [(schema.field).primary_key = true]; string loose = 2; }`
	for want, c := range map[string]struct{ table, fields string }{
		"both marked as the primary key":   {"", `int32 a = 1 [(schema.field).primary_key = true]; int32 b = 2 [(schema.field).primary_key = true];`},
		"which is no column":               {`primary_key_column: "b"`, `int32 a = 1;`},
		"cannot be a key: choose":          {"", `repeated int32 a = 1 [(schema.field).primary_key = true];`},
		"cannot be a key: mark":            {"", `Other a = 1 [(schema.field).unique = true];`},
		`write it as "TABLE on COLUMN"`:    {"", `string a = 1 [(schema.field).foreign_key = "other.id"];`},
		`has 0 tables named "nowhere"`:     {"", `string a = 1 [(schema.field).foreign_key = "nowhere on id"];`},
		`has no column "nothing"`:          {"", `Other o = 2; string a = 1 [(schema.field).foreign_key = "other on nothing"];`},
		"may repeat":                       {"", `Other o = 2; string a = 1 [(schema.field).foreign_key = "other on loose"];`},
		"give both fields one type":        {"", `Other o = 2; int32 a = 1 [(schema.field).foreign_key = "other on id"];`},
		"never contains this one":          {`child_of: "other on id"`, `Other o = 2; int32 a = 1;`},
		"cannot have a scale of 39":        {"", `string a = 1 [(schema.field).convertTo.decimal128.scale = 39];`},
		"without NUL":                      {"", `string a = 1 [(schema.field).name = "a\0b"];`},
		"1601 columns":                     {"", wide.String()},
		`there is no column "b"`:           {`clickhouse_table_options: {order_by_fields: {name: "b"}}`, `int32 a = 1;`},
		"toYear needs a time":              {`clickhouse_table_options: {partition_fields: {name: "a", function: toYear}}`, `string a = 1;`},
		"floating-point column":            {`clickhouse_table_options: {partition_fields: {name: "a"}}`, `double a = 1;`},
		"needs a name of its own":          {`clickhouse_table_options: {index_fields: {field_name: "a"}}`, `int32 a = 1;`},
		"its type needs text that is neve": {`clickhouse_table_options: {index_fields: {name: "i", field_name: "a", type: tokenbf_v1}}`, `int32 a = 1;`},
	} {
		root := prototest.Message(t, other+fmt.Sprintf(`message Out { option (schema.table) = {name: "t" %s}; %s }`, c.table, c.fields), "Out")
		s, err := schema.Derive(root, schema.Options{})
		if err == nil {
			if err = s.Layout.CheckPostgres(); err == nil {
				err = s.Layout.CheckClickHouse()
			}
		}
		assert.ErrorContains(t, err, want)
	}
	_, err := schema.Derive(prototest.Message(t, `message Out {}`, "Out"), schema.Options{})
	assert.ErrorContains(t, err, "gives no table")
}

func TestEvolve(t *testing.T) {
	before := derive(t, shop).Layout
	stored, err := json.Marshal(before)
	require.NoError(t, err)
	var read schema.Layout
	require.NoError(t, json.Unmarshal(stored, &read))
	assert.True(t, schema.Diff(read, before).Empty())
	assert.Equal(t, before.Fingerprint(), read.Fingerprint())

	edit := func(from, to string) schema.Layout {
		require.Contains(t, shop, from)
		return derive(t, strings.Replace(shop, from, to, 1)).Layout
	}
	grown := edit(`int64 count = 1;`, `bool gift = 9; Note note = 10; message Note { option (schema.table) = {name: "notes"}; string text = 1; } int64 count = 1;`)
	evolved := schema.Evolve(before, before, grown)
	assert.Empty(t, evolved.Breaking)
	d := schema.Diff(before, evolved.Layout)
	require.Len(t, d.Tables, 1)
	require.Len(t, d.Columns, 1)
	assert.Equal(t, []string{"notes", "items"}, []string{d.Tables[0].Name, d.Columns[0].New.Name})
	added, retyped := d.Columns[0].ClickHouseColumns()
	assert.Equal(t, []string{"gift Nullable(Bool)"}, spell(added))
	assert.Empty(t, retyped)
	assert.NotEqual(t, before.Fingerprint(), grown.Fingerprint())

	for want, change := range map[string][2]string{
		`retires table "items", adds table "lines"`:                 {`name: "items"`, `name: "lines"`},
		`renames column "items.count" to "total"`:                   {"int64 count", "int64 total"},
		`retires column "items.count", adds column "items.total"`:   {"int64 count = 1", "int64 total = 9"},
		`retires column "items.count", adds column "items.counted"`: {"int64 count", "bool counted"},
	} {
		evolved := schema.Evolve(before, before, edit(change[0], change[1]))
		assert.Empty(t, evolved.Breaking, want)
		assert.Equal(t, want, strings.Join(evolved.Changes, ", "))
	}
	for want, change := range map[string][2]string{
		`column "items.count" was int64 and is now uint64`:             {"int64 count", "uint64 count"},
		`column "items.sku" is gone, and a key`:                        {" sku = 2", " code = 2"},
		`table "items": the unique columns changed from [] to [count]`: {"count = 1", "count = 1 [(schema.field).unique = true]"},
		`table "items": the primary key changed from [sku] to []`:      {"sku = 2 [(schema.field).primary_key = true]", "sku = 2"},
		`table "Orders": the foreign keys changed`:                     {`foreign_key: "customers on id"`, ""},
		`table "Orders": the ClickHouse order changed`:                 {"descending: true", "descending: false"},
	} {
		assert.Contains(t, strings.Join(schema.Evolve(before, before, edit(change[0], change[1])).Breaking, "\n"), want)
	}
}

func TestResolve(t *testing.T) {
	root := prototest.Message(t, shop, "Out")
	want := derive(t, shop).Layout
	wire, err := proto.Marshal(schema.Files(root))
	require.NoError(t, err)
	var files descriptorpb.FileDescriptorSet
	require.NoError(t, proto.Unmarshal(wire, &files))
	own := files.GetFile()[len(files.GetFile())-1]

	slices.Reverse(files.File)
	files.File = append(files.File, &descriptorpb.FileDescriptorProto{Name: proto.String("broken.proto"), Syntax: proto.String("proto9")})
	for name, set := range map[string][]*descriptorpb.FileDescriptorProto{"reversed, beside a broken file": files.GetFile(), "no imports": {own}} {
		resolved, err := schema.Resolve(&descriptorpb.FileDescriptorSet{File: set}, "test.Out")
		require.NoError(t, err, name)
		s, err := schema.Derive(resolved, schema.Options{})
		require.NoError(t, err, name)
		assert.Equal(t, want, s.Layout, name)
	}

	_, err = schema.Resolve(&files, "test.Missing")
	require.ErrorContains(t, err, `"test.Missing" is not among the descriptors`)

	own.GetMessageType()[0].GetField()[0].TypeName = proto.String(".elsewhere.Lost")
	resolved, err := schema.Resolve(&files, "test.Out")
	require.NoError(t, err)
	_, err = schema.Derive(resolved, schema.Options{})
	require.ErrorContains(t, err, "the type of field test.Out.wrappers is not among the descriptors")
}
