package changes

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/schema"
)

const changesProto = `
message DatabaseChanges { repeated TableChange table_changes = 1; }
message TableChange {
  string table = 1;
  oneof primary_key { string pk = 2; Composite composite_pk = 6; }
  uint64 ordinal = 3; int32 operation = 4; repeated Field fields = 5;
}
message Composite { map<string, string> keys = 1; }
message Field { string name = 1; string value = 2; string old_value = 3; }`

const eventsProto = `
message Events { repeated ERC20Transfer transfers = 1; }
message ERC20Transfer {
  string id = 1; bytes tx_hash = 2; uint64 block_num = 3; sint32 tick = 4; optional bool ok = 5; float share = 6; Side side = 7;
  google.protobuf.Timestamp at = 8; optional string amount = 9 [(schema.field).convertTo.uint256 = {}];
  Fee fee = 10; repeated Fee fees = 11; repeated string tags = 12; repeated sfixed64 deltas = 13; map<string, int32> counts = 14;
}
message Fee { string paid_to = 1; int64 amount = 2; }
enum Side { BUY = 0; SELL = 1; }
message UniswapV3Pool { option (schema.table) = {primary_key_column: "address"}; string address = 1; }
message Renamed { option (schema.table) = {name: "other_name"}; string a = 1; int32 b = 2; }`

func setUp(t testing.TB) (*Mapper, protoreflect.MessageDescriptor) {
	m, err := New(prototest.File(t, eventsProto))
	require.NoError(t, err)
	return m, prototest.Message(t, changesProto, "DatabaseChanges")
}

// insert writes a change to erc20_transfer, from names and values in turn.
func insert(pairs ...string) string {
	text := `table_changes {table: "erc20_transfer" operation: 1 `
	for i := 0; i < len(pairs); i += 2 {
		text += fmt.Sprintf("fields {name: %q value: %q}", pairs[i], pairs[i+1])
	}
	return text + "}"
}

func TestTables(t *testing.T) {
	m, _ := setUp(t)
	// The loader sees the output only through its descriptors.
	root, err := schema.Resolve(schema.Files(m.Output()), string(m.Output().FullName()))
	require.NoError(t, err)
	s, err := schema.Derive(root, schema.Options{})
	require.NoError(t, err)
	var names []string
	for _, table := range s.Layout.Tables[1:] {
		names = append(names, table.Name)
	}
	assert.Equal(t, []string{"erc20_transfer", "uniswap_v3_pool", "other_name"}, names)
	fee, _ := s.Layout.Tables[1].Column("fee")
	assert.Equal(t, schema.Struct, fee.Type)
	assert.Equal(t, []string{"address"}, s.Layout.Tables[2].PrimaryKey)

	_, err = New(prototest.File(t, `enum E { A = 0; }`))
	require.ErrorContains(t, err, "declares no table")
}

var mappings = map[string]string{
	insert("tx_hash", "0x00FF", "block_num", "18446744073709551615", "tick", "-3", "ok", "false", "share", "0.5", "side", "SELL", "amount", "12"): `table1 {
		tx_hash: "\x00\xff" block_num: 18446744073709551615 tick: -3 ok: false share: 0.5 side: SELL amount: "12"}`,
	insert("ok", "", "amount", "", "fee", "", "side", "7", "txHash", "ab"):               `table1 {side: 7 tx_hash: "\xab"}`,
	insert("at", "2024-01-01T01:00:00.5+01:00") + insert("at", "2024-01-01 00:00:00"):    `table1 {at {seconds: 1704067200 nanos: 500000000}} table1 {at {seconds: 1704067200}}`,
	insert("at", "1704067200", "counts", `{"a": 1}`):                                     `table1 {at {seconds: 1704067200} counts {key: "a" value: 1}}`,
	insert("fee", `{"paidTo": "a\"\\", "amount": "5"}`, "fees", `[{"paid_to": "b"},{}]`): `table1 {fee {paid_to: "a\"\\" amount: 5} fees {paid_to: "b"} fees {}}`,
	insert("tags", `["a,b", ""]`, "deltas", `[-1, "2"]`):                                 `table1 {tags: ["a,b", ""] deltas: [-1, 2]}`,
	insert("tags", `'{a,b}'`) + insert("tags", `[0xa,0xb]`) + insert("tags", `'{}'`):     `table1 {tags: ["a", "b"]} table1 {tags: ["0xa", "0xb"]} table1 {}`,
	`table_changes {table: "ERC20Transfer" operation: 1 pk: "k"}
	 table_changes {table: "uniswap_v3_pool" operation: 1 pk: "0xpool"}
	 table_changes {table: "other_name" operation: 1 composite_pk {keys {key: "a" value: "x"} keys {key: "b" value: "2"}}}
	 table_changes {table: "renamed" operation: 1 pk: "y" fields {name: "a" value: "y"}}`: `
		table1 {id: "k"} table2 {address: "0xpool"} table3 {a: "x" b: 2} table3 {a: "y"}`,
	"": "",
}

func TestMap(t *testing.T) {
	m, changes := setUp(t)
	for text, wantText := range mappings {
		wire, err := m.Map(prototest.Wire(t, changes, text))
		require.NoError(t, err, text)
		got, want := dynamicpb.NewMessage(m.Output()), dynamicpb.NewMessage(m.Output())
		require.NoError(t, proto.Unmarshal(wire, got))
		require.NoError(t, prototext.Unmarshal([]byte(wantText), want))
		assert.Empty(t, cmp.Diff(want, got, protocmp.Transform()), text)
	}
}

func TestRefusals(t *testing.T) {
	m, changes := setUp(t)
	for text, want := range map[string]string{
		`table_changes {table: "renamed" operation: 2}`:         `table "renamed": the module emits an update`,
		`table_changes {table: "renamed" operation: 3}`:         "emits a delete",
		`table_changes {table: "renamed" operation: 4}`:         "emits an upsert",
		`table_changes {table: "pool_day" operation: 1}`:        "add a message PoolDay",
		`table_changes {table: "renamed" operation: 1 pk: "k"}`: `no field for the row's key "k"`,
		insert("surprise", "1"):                                 `table "erc20_transfer": column "surprise": message ERC20Transfer has no such field`,
		insert("tick", "2147483648"):                            `column "tick": "2147483648" does not suit field test.ERC20Transfer.tick: value out of range for sint32`,
		insert("tx_hash", "xyz"):                                `column "tx_hash"`,
		insert("at", "yesterday"):                               "RFC 3339",
		insert("fee", `{"surprise": 1}`):                        "surprise",
		insert("fee", `{}, "id": "smuggled"`):                   "not JSON",
		insert("tags", `[null]`):                                "cannot be null",
		insert("tags", `{"a,b"}`):                               "JSON array",
	} {
		_, err := m.Map(prototest.Wire(t, changes, text))
		assert.ErrorContains(t, err, want)
	}
}

// The rows' encoder decides what becomes of such text, so it must arrive there as it was.
func TestTextThatIsNotUTF8PassesThrough(t *testing.T) {
	const tables = `syntax = "proto2"; message Fee { optional string to = 1; repeated Fee parts = 2; optional bytes raw = 3; }
		message Erc20Transfer { optional string id = 1; repeated string tags = 2; optional Fee fee = 3; map<string, string> names = 4; }`
	// A proto2 twin lets the protobuf library read what a proto3 file gave.
	twin, err := New(prototest.File(t, tables))
	require.NoError(t, err)
	m, err := New(prototest.File(t, strings.NewReplacer("proto2", "proto3", "optional ", "").Replace(tables)))
	require.NoError(t, err)
	changes := prototest.Message(t, `syntax = "proto2";`+strings.NewReplacer(
		"  string table", "optional string table", "uint64 ordinal", "optional uint64 ordinal", "int32 operation", "optional int32 operation",
		"string name", "optional string name", "string value", "optional string value", "string old", "optional string old").Replace(changesProto), "DatabaseChanges")
	for text, wantText := range map[string]string{
		insert("id", "a\xff", "tags", "[\xfe,b]"):                                      `id: "a\xff" tags: ["\xfe", "b"]`,
		insert("tags", "[\"a\xff\\n\xc3\", \"\ufffd\"]"):                               `tags: ["a\xff\n\xc3", "\ufffd"]`,
		insert("tags", `["\ud83d\udca7", "\ud83d!", "\udca7\u00e9", "\\ud83d"]`):       `tags: ["💧", "\xff!", "\xffé", "\\ud83d"]`,
		insert("fee", "{\"to\": \"\xff\", \"parts\": [{}, {\"to\": \"a\xfe\xfdb\"}]}"): `fee {to: "\xff" parts {} parts {to: "a\xfe\xfdb"}}`,
		insert("names", "{\"\xff\": \"a\", \"\xfe\": \"\xfd\"}"):                       `names {key: "\xff" value: "a"} names {key: "\xfe" value: "\xfd"}`,
	} {
		wire, err := m.Map(prototest.Wire(t, changes, text))
		require.NoError(t, err, text)
		got, want := dynamicpb.NewMessage(twin.Output()), dynamicpb.NewMessage(twin.Output())
		require.NoError(t, proto.Unmarshal(wire, got))
		require.NoError(t, prototext.Unmarshal([]byte("table1 {"+wantText+"}"), want))
		assert.Empty(t, cmp.Diff(want, got, protocmp.Transform()), text)
	}
	_, err = m.Map(prototest.Wire(t, changes, insert("fee", "{\"raw\": \"\xff\"}")))
	require.ErrorContains(t, err, `column "fee"`)
}

func TestAnExistingDatasetsFileIsNotRefused(t *testing.T) {
	_, err := New(prototest.File(t, `message Row { uint64 n = 1 [(schema.field).convertTo.uint256 = {}]; }`))
	require.NoError(t, err)
}

// FuzzMap checks that any input gives an error, or bytes that are a message.
func FuzzMap(f *testing.F) {
	m, changes := setUp(f)
	for text := range mappings {
		f.Add(prototest.Wire(f, changes, text))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		wire, err := m.Map(input)
		if err != nil {
			return
		}
		// Text that is not UTF-8 goes through, and meets the rule for every other string.
		if err := proto.Unmarshal(wire, dynamicpb.NewMessage(m.Output())); err != nil {
			require.ErrorContains(t, err, "UTF-8")
		}
	})
}
