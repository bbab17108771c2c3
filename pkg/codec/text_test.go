package codec_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
)

func lossy(columns ...string) schema.Options {
	return schema.Options{Leeway: schema.Leeway{LossyText: columns}}
}

func TestTextIsCleanedAtEveryOffset(t *testing.T) {
	root := prototest.Message(t, `message Out { string s = 1; }`, "Out")
	strict := compile(t, root, codec.JSON, schema.Options{}).NewBatch()
	for bad, want := range map[string]string{
		"\x00": "", "é": "é", "\ufffd": "\ufffd", "\xff": "\ufffd", "\xed\xa0\x80": "\ufffd\ufffd\ufffd", "\xc3\x00\xa9": "\ufffd\ufffd",
	} {
		for size := range 18 {
			for at := range size + 1 {
				before, after := strings.Repeat("a", at), strings.Repeat("b", size-at)
				wire := firstField([]byte(before + bad + after))
				require.Equal(t, []string{`{"table":"Out","s":"` + before + want + after + `"}`}, lines(t, root, lossy("Out.s"), wire))
				require.Equal(t, bad == want || want == "", strict.Encode(block, wire) == nil, "%q", wire)
			}
		}
	}
}

// textPlaces is proto2, in which the protobuf library writes any bytes as a string.
const textPlaces = `syntax = "proto2";
message Out {
  option (schema.table) = {name: "t"};
  optional string id = 1 [(schema.field).primary_key = true];
  repeated string list = 2;
  optional Note one = 3 [(schema.field).inline = true];
  repeated Note many = 4 [(schema.field).inline = true];
  map<string, string> names = 5;
  repeated Kid kids = 6;
}
message Note { optional string text = 1; optional Note deeper = 2; map<string, int32> counts = 3; }
message Kid { option (schema.table) = {name: "kids", child_of: "t on id"}; optional string name = 1; }`

func TestTextThatIsNotUTF8NeedsItsOwnColumnToBeLossy(t *testing.T) {
	root := prototest.Message(t, textPlaces, "Out")
	columns := []string{"t.id", "t.list", "t.one", "t.many", "t.names", "kids.name"}
	for _, c := range []struct{ text, column, field string }{
		{`id: BAD`, "t.id", "test.Out.id"},
		{`list: ["a", BAD]`, "t.list", "test.Out.list"},
		{`one {text: BAD}`, "t.one", "test.Note.text"},
		{`one {deeper {deeper {text: BAD}}}`, "t.one", "test.Note.text"},
		{`many {} many {counts {key: "a"} counts {key: BAD}}`, "t.many", "test.Note.CountsEntry.key"},
		{`names {key: BAD}`, "t.names", "test.Out.NamesEntry.key"},
		{`names {key: "a" value: BAD}`, "t.names", "test.Out.NamesEntry.value"},
		{`kids {name: BAD}`, "kids.name", "test.Kid.name"},
	} {
		bad := prototest.Wire(t, root, strings.ReplaceAll(c.text, "BAD", `"x\xff\0\xfe\0\0"`))
		mended := prototest.Wire(t, root, strings.ReplaceAll(c.text, "BAD", `"x\ufffd\ufffd"`))
		table, column, _ := strings.Cut(c.column, ".")
		for name, format := range formats {
			others := slices.DeleteFunc(slices.Clone(columns), func(other string) bool { return other == c.column })
			err := compile(t, root, format, lossy(others...)).NewBatch().Encode(block, bad)
			require.ErrorContains(t, err, "field "+c.field+" holds", name)
			require.ErrorContains(t, err, "--lossy-text "+c.column+" ", name)

			want := compile(t, root, format, schema.Options{}).NewBatch()
			require.NoError(t, want.Encode(block, mended))
			assert.Empty(t, want.Mended())
			byField := schema.Options{Leeway: schema.Leeway{LossyFields: []protoreflect.FullName{protoreflect.FullName(c.field)}}}
			for _, options := range []schema.Options{lossy(c.column), byField} {
				got := compile(t, root, format, options).NewBatch()
				require.NoError(t, got.Encode(block, bad))
				assert.Equal(t, chunks(t, want), chunks(t, got))
				assert.Equal(t, []codec.Mended{{Table: table, Column: column, NULs: 3, Replaced: 2}}, got.Mended(), "%s in %s", c.text, name)
			}
		}
	}
}

func TestMendedIsOfOneBlockAndCountsEachColumnOnce(t *testing.T) {
	root := prototest.Message(t, textPlaces, "Out")
	// The row is long enough for its key to be measured.
	wire := prototest.Wire(t, root, `id: "\xff\0" list: ["\0", "a\0\0", "`+strings.Repeat("x", 3000)+`"] kids {} kids {}`)
	for name, format := range formats {
		b := compile(t, root, format, lossy("T.ID")).NewBatch()
		for range 2 {
			require.NoError(t, b.Encode(block, wire))
			assert.Equal(t, []codec.Mended{
				{Table: "t", Column: "id", NULs: 1, Replaced: 1}, {Table: "t", Column: "list", NULs: 3}, {Table: "kids", Column: "id", NULs: 2, Replaced: 2},
			}, b.Mended(), name)
		}
		require.NoError(t, b.Encode(block, nil))
		assert.Empty(t, b.Mended())
		require.Error(t, b.Encode(block, prototest.Wire(t, root, `id: "\0" list: "\xff"`)))
		assert.Empty(t, b.Mended())
	}
}

func TestMapKeysThatDifferOnlyInNULs(t *testing.T) {
	const entries = `names {key: "\0a" value: "before"} names {key: "a" value: "real"} names {key: "a\0" value: "after"}`
	root := prototest.Message(t, textPlaces, "Out")
	for name, format := range formats {
		err := compile(t, root, format, schema.Options{}).NewBatch().Encode(block, prototest.Wire(t, root, entries))
		require.ErrorContains(t, err, "--lossy-text t.names to keep one of the two entries", name)

		got, want := compile(t, root, format, lossy("t.names")).NewBatch(), compile(t, root, format, schema.Options{}).NewBatch()
		require.NoError(t, got.Encode(block, prototest.Wire(t, root, entries)))
		require.NoError(t, want.Encode(block, prototest.Wire(t, root, `names {key: "a" value: "real"}`)))
		assert.Equal(t, chunks(t, want), chunks(t, got), name)
		assert.Equal(t, []codec.Mended{{Table: "t", Column: "names", NULs: 2}}, got.Mended(), name)
	}

	root = prototest.Message(t, `message Out { map<string, string> names = 1; }`, "Out")
	assert.ElementsMatch(t, []string{
		`{"table":"NamesEntry","key":"a","value":"before"}`, `{"table":"NamesEntry","key":"a","value":"real"}`, `{"table":"NamesEntry","key":"a","value":"after"}`,
	}, lines(t, root, schema.Options{}, prototest.Wire(t, root, entries)), "as rows they all stay")
}

func TestALeewayNamesAColumnAndLeavesTheLayout(t *testing.T) {
	root := prototest.Message(t, `message Out { string ab = 1; string f = 2 [(schema.field).name = "AB"]; }`, "Out")
	plain, err := schema.Derive(root, schema.Options{})
	require.NoError(t, err)
	lenient, err := schema.Derive(root, schema.Options{Leeway: schema.Leeway{LossyText: []string{"Out.AB"}, Unbounded: []string{"Out.ab"}}})
	require.NoError(t, err)
	assert.Equal(t, plain.Layout.Fingerprint(), lenient.Layout.Fingerprint())
	for typed, want := range map[string]string{"ab": `there is no column "ab"`, "Out.f": `there is no column "Out.f"`, "out.ab": "could be Out.ab or Out.AB"} {
		_, err = schema.Derive(root, lossy(typed))
		require.ErrorContains(t, err, want)
	}
}
