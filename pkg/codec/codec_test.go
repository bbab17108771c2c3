package codec_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/wire"
)

var (
	formats = map[string]codec.Format{"postgres": codec.Postgres, "clickhouse": codec.ClickHouse, "json": codec.JSON}
	block   = codec.Block{Number: 7, Hash: "abc", Time: time.Unix(1700000000, 0)}
)

func compile(t testing.TB, root protoreflect.MessageDescriptor, format codec.Format, options schema.Options) *codec.Plan {
	t.Helper()
	s, err := schema.Derive(root, options)
	require.NoError(t, err)
	plan, err := codec.Compile(s, format)
	require.NoError(t, err)
	return plan
}

type chunk struct {
	table, rows int
	data        string
}

func chunks(t testing.TB, b *codec.Batch) (all []chunk) {
	t.Helper()
	require.NoError(t, b.Chunks(func(table, rows int, data []byte) error {
		all = append(all, chunk{table, rows, string(data)})
		return nil
	}))
	return all
}

// lines gives the JSON rows of the tables after _blocks_, without their system columns.
func lines(t *testing.T, root protoreflect.MessageDescriptor, options schema.Options, wire []byte) []string {
	t.Helper()
	b := compile(t, root, codec.JSON, options).NewBatch()
	require.NoError(t, b.Encode(block, wire))
	var text string
	for _, c := range chunks(t, b)[1:] {
		text += strings.ReplaceAll(c.data, `"_block_number_":7,"_block_timestamp_":"2023-11-14T22:13:20Z",`, "")
	}
	return strings.Split(strings.TrimSpace(text), "\n")
}

func firstField(content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), content)
}

func TestJSONLines(t *testing.T) {
	root := prototest.Message(t, `enum Side { BUY = 0; SELL = 1; }
		message Out {
		  option (schema.table) = {name: "trades"};
		  string table = 1; bytes data = 2; uint64 most = 3; optional int32 unset = 4; repeated Side sides = 5;
		  string amount = 6 [(schema.field).convertTo.int256 = {}];
		  string price = 7 [(schema.field).convertTo.decimal128.scale = 2];
		  Slot slot = 8 [(schema.field).inline = true];
		  map<sint32, string> names = 9; google.protobuf.Timestamp at = 10; double odd = 11;
		}
		message Slot { bool is_exact = 1; int32 tick_lower = 2 [json_name = "tick_lower"]; optional string key = 3; }`, "Out")
	wire := prototest.Wire(t, root, `table: "a\"b\\c\n\0" data: "\x00\xff" most: 18446744073709551615 sides: [SELL, 9]
		amount: "-007" price: "9.995" slot {} names {key: 2 value: "b"} names {key: -1} at {seconds: 1 nanos: 2003004} odd: nan`)
	assert.Equal(t, []string{`{"table":"trades","table_":"a\"b\\c\u000a","data":"0x00ff","most":18446744073709551615,"unset":null,` +
		`"sides":["SELL",9],"amount":"-7","price":"10.00","slot":{"isExact":false,"tick_lower":0},"names":{"-1":"","2":"b"},` +
		`"at":"1970-01-01T00:00:01.002003Z","odd":"NaN"}`}, lines(t, root, schema.Options{}, wire))
}

func TestRowsKnowWhereTheyWereFound(t *testing.T) {
	root := prototest.Message(t, `message Out { repeated Tx txs = 1; Call loose = 2; }
		message Tx { string hash = 1; Call call = 2; } message Call { int32 gas = 1; repeated Call calls = 2; }`, "Out")
	assert.Equal(t, []string{
		`{"table":"Tx","hash":"a","_row_id_":0}`,
		`{"table":"Tx","hash":"b","_row_id_":1}`,
		`{"table":"Call","gas":1,"_row_id_":0,"_parent_row_id_":1,"_parent_table_":"Tx","_parent_field_":"Tx.call"}`,
		`{"table":"Call","gas":2,"_row_id_":1,"_parent_row_id_":0,"_parent_table_":"Call","_parent_field_":"Call.calls"}`,
		`{"table":"Call","gas":3,"_row_id_":2,"_parent_row_id_":null,"_parent_table_":null,"_parent_field_":"Out.loose"}`,
	}, lines(t, root, schema.Options{}, prototest.Wire(t, root, `txs {hash: "a"} txs {hash: "b" call {gas: 1 calls {gas: 2}}} loose {gas: 3}`)))
}

func TestRowsFollowTheirDatasetsRules(t *testing.T) {
	root := prototest.Message(t, `message Out { repeated Tx txs = 1; }
		message Tx { option (schema.table) = {}; Fee fee = 1 [(schema.field).inline = true]; map<string, Log> logs = 2; Log last = 3; }
		message Fee { int32 gas_used = 1 [(schema.field).name = "gas"]; } message Log { option (schema.table) = {}; int32 n = 1; }`, "Out")
	wire := prototest.Wire(t, root, `txs {} txs {fee {gas_used: 5} logs {key: "a" value {n: 1}} last {n: 2}}`)
	assert.Equal(t, []string{
		`{"table":"Tx","fee":null,"logs":{}}`,
		`{"table":"Tx","fee":{"gasUsed":5},"logs":{"a":{"n":1}}}`,
		`{"table":"Log","n":1}`,
		`{"table":"Log","n":2}`,
	}, lines(t, root, schema.Options{Rules: schema.FirstRules}, wire))
	assert.Equal(t, []string{
		`{"table":"Tx","fee":null,"logs":{},"_row_id_":0}`,
		`{"table":"Tx","fee":{"gas":5},"logs":{"a":{"n":1}},"_row_id_":1}`,
		`{"table":"LogsEntry","key":"a","_row_id_":0,"_parent_row_id_":1}`,
		`{"table":"Log","n":1,"_parent_row_id_":0,"_parent_table_":"LogsEntry","_parent_field_":"LogsEntry.value"}`,
		`{"table":"Log","n":2,"_parent_row_id_":1,"_parent_table_":"Tx","_parent_field_":"Tx.last"}`,
	}, lines(t, root, schema.Options{}, wire))
}

func TestBytesEncodings(t *testing.T) {
	root := prototest.Message(t, `message Out { bytes b = 1; }`, "Out")
	// The base58 text is an example from draft-msporny-base58.
	for encoding, want := range map[schema.BytesEncoding]string{
		schema.Hex: "0000287fb4cd", schema.PrefixedHex: "0x0000287fb4cd", schema.Base64: "AAAof7TN", schema.Base58: "11233QC4",
	} {
		assert.Equal(t, []string{`{"table":"Out","b":"` + want + `"}`}, lines(t, root, schema.Options{BytesEncoding: encoding}, firstField([]byte("\x00\x00\x28\x7f\xb4\xcd"))))
	}
}

func TestAFailedBlockLeavesTheBatchAsItWas(t *testing.T) {
	root := prototest.Message(t, `message Out { repeated Row rows = 1; }
		message Row { string name = 1; repeated string amounts = 2 [(schema.field).convertTo.decimal128.scale = 0]; google.protobuf.Timestamp at = 3; }`, "Out")
	good := prototest.Wire(t, root, `rows {name: "kept" amounts: ["1", "2"]}`)
	for name, format := range formats {
		t.Run(name, func(t *testing.T) {
			plan := compile(t, root, format, schema.Options{})
			b, clean := plan.NewBatch(), plan.NewBatch()
			for want, wire := range map[string][]byte{
				`block 7: table "Row", column "amounts": "0x10" is not a decimal number`: prototest.Wire(t, root, `rows {} rows {amounts: ["1", "0x10"]}`),
				`block 7: table "Row", column "amounts": "1e38" does not fit`:            prototest.Wire(t, root, `rows {amounts: "1e38"}`),
				`block 7: table "Row", column "at": 1700000000000 seconds`:               prototest.Wire(t, root, `rows {at {seconds: 1700000000000}}`),
				`block 7: the output is not a valid test.Row at byte`:                    append(bytes.Clone(good), firstField([]byte{0x0a, 5, 'x'})...),
			} {
				require.NoError(t, b.Encode(block, good))
				require.NoError(t, clean.Encode(block, good))
				require.ErrorContains(t, b.Encode(block, wire), want)
				require.Equal(t, chunks(t, clean), chunks(t, b))
				require.Equal(t, clean.Size(), b.Size())
			}
		})
	}
}

func TestAppendEqualsEncodingInOneBatch(t *testing.T) {
	root := prototest.Message(t, everything, "Out")
	for name, format := range formats {
		plan := compile(t, root, format, lossy("outs.one"))
		together, joined, worker := plan.NewBatch(), plan.NewBatch(), plan.NewBatch()
		for i, text := range append(samples, "") {
			next := codec.Block{Number: uint64(i), Time: block.Time}
			require.NoError(t, together.Encode(next, prototest.Wire(t, root, text)))
			require.NoError(t, worker.Encode(next, prototest.Wire(t, root, text)))
			joined.Append(worker)
			worker.Reset()
		}
		assert.Equal(t, chunks(t, together), chunks(t, joined), name)
		assert.Equal(t, together.Size(), joined.Size(), name)
		assert.Equal(t, len(samples), chunks(t, joined)[0].rows, "the empty message has no _blocks_ row")
		assert.Empty(t, chunks(t, worker))
	}
}

func TestDepthLimit(t *testing.T) {
	root := prototest.Message(t, `message Out { Out next = 1; int32 x = 2; }`, "Out")
	var wire []byte
	for range codec.MaxDepth - 1 {
		wire = firstField(wire)
	}
	b := compile(t, root, codec.Postgres, schema.Options{}).NewBatch()
	require.NoError(t, b.Encode(block, wire))
	assert.Equal(t, codec.MaxDepth, chunks(t, b)[1].rows)
	require.ErrorContains(t, b.Encode(block, firstField(wire)), "nested more than 2500 deep")
}

func TestSplitColumnsRefusesATruncatedChunk(t *testing.T) {
	root := prototest.Message(t, `message Out { string s = 1; }`, "Out")
	b := compile(t, root, codec.ClickHouse, schema.Options{}).NewBatch()
	require.NoError(t, b.Encode(block, firstField([]byte("hi"))))
	data := []byte(chunks(t, b)[1].data)
	columns, err := codec.SplitColumns(data)
	require.NoError(t, err)
	assert.Equal(t, []byte("\x02hi"), columns[5])
	for cut := 1; cut < 7; cut++ {
		_, err = codec.SplitColumns(data[:len(data)-cut])
		require.Error(t, err)
	}
}

const rowsPerBlock = 340

// balanceChanges is a block of flat rows, shaped like a token's balance changes.
func balanceChanges(t testing.TB) (protoreflect.MessageDescriptor, []byte) {
	root := prototest.Message(t, `message Out { repeated Change changes = 1; }
		message Change {
		  string contract = 1; string owner = 2; string transaction = 3;
		  string old_balance = 4 [(schema.field).convertTo.uint256 = {}];
		  string new_balance = 5 [(schema.field).convertTo.uint256 = {}];
		  uint64 ordinal = 6; int32 log_index = 7; Reason reason = 8;
		}
		enum Reason { UNKNOWN = 0; TRANSFER = 1; }`, "Out")
	var text strings.Builder
	for i := range rowsPerBlock {
		fmt.Fprintf(&text, `changes {contract: "0x%040x" owner: "0x%040x" transaction: "0x%064x" old_balance: "%d123456789012345678" `+
			`new_balance: "%d987654321098765432" ordinal: %d log_index: %d reason: TRANSFER}`, i%20, i, i/3, i*i, i*7, i*31, i)
	}
	return root, prototest.Wire(t, root, text.String())
}

func TestEncodeDoesNotAllocate(t *testing.T) {
	flat, flatWire := balanceChanges(t)
	rich := prototest.Message(t, everything, "Out")
	dirty := prototest.Message(t, textPlaces, "Out")
	dirtyWire := prototest.Wire(t, dirty, `id: "a\0" list: "`+strings.Repeat("x", 3000)+`" names {key: "\xff"} names {key: "\xfe"} names {key: "b\0"} kids {}`)
	for root, wire := range map[protoreflect.MessageDescriptor][]byte{flat: flatWire, rich: prototest.Wire(t, rich, samples[0]), dirty: dirtyWire} {
		options := schema.Options{BytesEncoding: schema.PrefixedHex}
		if root == dirty {
			options = lossy("t.names")
		}
		for name, format := range formats {
			b := compile(t, root, format, options).NewBatch()
			var err error
			allocations := testing.AllocsPerRun(10, func() {
				b.Reset()
				if err = b.Encode(block, wire); err == nil {
					err = b.Chunks(func(int, int, []byte) error { return nil })
				}
			})
			require.NoError(t, err)
			assert.Zero(t, allocations, name)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	root, wire := balanceChanges(b)
	for name, format := range formats {
		b.Run(name, func(b *testing.B) {
			batch := compile(b, root, format, schema.Options{}).NewBatch()
			b.SetBytes(int64(len(wire)))
			b.ReportAllocs()
			for b.Loop() {
				batch.Reset()
				if err := batch.Encode(block, wire); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rowsPerBlock), "ns/row")
		})
	}
}

func TestAHugeBlockThatFailsLeavesTheRowsBeforeIt(t *testing.T) {
	root := prototest.Message(t, `message Out { repeated Row rows = 1; } message Row { option (schema.table) = {name: "rows"}; string words = 1; }`, "Out")
	derived, err := schema.Derive(root, schema.Options{})
	require.NoError(t, err)
	row := func(words string) []byte { return wire.AppendBytes(nil, 1, wire.AppendBytes(nil, 1, words)) }
	huge := bytes.Repeat(row(strings.Repeat("x", 1<<20)), 9)
	for _, format := range []codec.Format{codec.Postgres, codec.ClickHouse} {
		plan, err := codec.Compile(derived, format)
		require.NoError(t, err)
		batch, block := plan.NewBatch(), codec.Block{Time: time.Unix(0, 0)}
		counts := func() (all []int) {
			require.NoError(t, batch.Chunks(func(_, rows int, _ []byte) error { all = append(all, rows); return nil }))
			return all
		}
		require.NoError(t, batch.Encode(block, row("first")))
		size := batch.Size()
		require.Error(t, batch.Encode(block, slices.Concat(huge, row("\xff"))))
		require.Equal(t, size, batch.Size())
		require.Equal(t, []int{1, 1}, counts())
		require.NoError(t, batch.Encode(block, huge))
		require.Equal(t, []int{2, 1, 2, 2, 2, 2, 1}, counts())
	}
}
