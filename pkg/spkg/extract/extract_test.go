package extract_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/descriptorpb"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/protofile"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/spkg/extract"
)

var sources = []extract.File{
	{Path: "acme/v1/out.proto", Text: `syntax = "proto3"; package acme.v1;
		import "out.proto"; import "google/protobuf/timestamp.proto";
		message Out {
			// The moves, 100% of them.
			repeated Move moves = 1;
			map<string, Move.Kind> kinds = 2;
			map<uint64, .acme.v1.Status> by_id = 3;
			Status own = 4;
			.acme.v1.message keyword = 5;
			enum Status { OPEN = 0; }
		}
		message Move {
			enum Kind { option allow_alias = true; NONE = 0; MINT = 1; ISSUE = 1; BURN = -2; }
			Kind kind = 1;
			optional string memo = 2 [json_name = "Note"];
			oneof target { bytes account = 3; old.Legacy legacy = 4; }
			google.protobuf.Timestamp at = 5;
			repeated sint64 log_indexes_2 = 6;
			Move next = 7;
		}
		message Status { bool ok = 1; }
		message message { fixed32 n = 1; }
		message Unreached { string s = 1; }`},
	{Path: "out.proto", Text: `syntax = "proto2"; package old;
		message Legacy {
			required int32 id = 1 [default = -4];
			optional string text = 2 [default = "a\"\\\né"];
			optional bytes raw = 3 [default = "\xff\000"];
			optional Level level = 4 [default = HIGH];
		}
		enum Level { LOW = 1; HIGH = 2; }`},
}

func compile(t *testing.T, files []extract.File, message protoreflect.Name) protoreflect.MessageDescriptor {
	t.Helper()
	texts := map[string]string{}
	for _, file := range files {
		texts[file.Path] = file.Text
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(&protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(texts)}),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	linked, err := compiler.Compile(t.Context(), files[0].Path)
	require.NoError(t, err, files[0].Text)
	return linked[0].Messages().ByName(message)
}

func layout(t *testing.T, root protoreflect.MessageDescriptor) schema.Layout {
	t.Helper()
	s, err := schema.Derive(root, schema.Options{})
	require.NoError(t, err)
	return s.Layout
}

// reached describes every message and enum that root leads to.
func reached(root protoreflect.MessageDescriptor, into map[protoreflect.FullName]any) map[protoreflect.FullName]any {
	into[root.FullName()] = protodesc.ToDescriptorProto(root)
	for i := range root.Fields().Len() {
		if field := root.Fields().Get(i); field.Enum() != nil {
			into[field.Enum().FullName()] = protodesc.ToEnumDescriptorProto(field.Enum())
		} else if field.Message() != nil && into[field.Message().FullName()] == nil {
			reached(field.Message(), into)
		}
	}
	return into
}

func TestSourceGivesTheSameTypesAndTables(t *testing.T) {
	for _, root := range []protoreflect.MessageDescriptor{compile(t, sources, "Out"), poolstate.DBOut.Descriptor()} {
		for _, hints := range []bool{false, true} {
			files, err := extract.Files(root, hints)
			require.NoError(t, err)
			again := compile(t, files, root.Name())
			assert.Equal(t, layout(t, root), layout(t, again))
			assert.Equal(t, protofile.Comparison{}, protofile.Compare(again, root))
			// The layouts vouch for the options, which a compiler holds in another form.
			assert.Empty(t, cmp.Diff(reached(root, map[protoreflect.FullName]any{}), reached(again, map[protoreflect.FullName]any{}),
				protocmp.Transform(), protocmp.IgnoreMessages(&descriptorpb.FieldOptions{}, &descriptorpb.MessageOptions{})))
		}
	}
}

func TestHintsParseOnceUncommented(t *testing.T) {
	files, err := extract.Files(compile(t, sources, "Out"), true)
	require.NoError(t, err)
	assert.Contains(t, files[0].Text, "// The moves, 100% of them.\n")
	assert.NotContains(t, files[0].Text, "Unreached")
	assert.Equal(t, extract.File{Path: schemav1.Path, Text: schemav1.Source}, files[len(files)-1])

	files[0].Text = strings.NewReplacer("// import", "import", "// option (", "option (", "]; // [", ", ", "; // [", " [").Replace(files[0].Text)
	move := compile(t, files, "Move")
	table, err := schema.TableOptions(move)
	require.NoError(t, err)
	column, err := schema.ColumnOptions(move.Fields().ByName("memo"))
	require.NoError(t, err)
	inline, err := schema.ColumnOptions(move.Fields().ByName("next"))
	require.NoError(t, err)
	assert.True(t, inline.GetInline())

	for _, option := range []protoreflect.Message{table.ProtoReflect(), table.GetClickhouseTableOptions().ProtoReflect(), column.ProtoReflect()} {
		for i := range option.Descriptor().Fields().Len() {
			field := option.Descriptor().Fields().Get(i)
			assert.True(t, option.Has(field) || field.Name() == "inline", "no hint for %s", field.FullName())
		}
	}
}

func TestWriteKeepsTheUsersEdits(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, extract.Write(dir, sources, false))
	require.NoError(t, extract.Write(dir, sources, false), "the same text again")
	edited := filepath.Join(dir, "out.proto")
	require.NoError(t, os.WriteFile(edited, []byte("edited"), 0o600))

	require.ErrorContains(t, extract.Write(dir, sources, false), "--force")
	text, err := os.ReadFile(edited)
	require.NoError(t, err)
	assert.Equal(t, "edited", string(text))
	require.NoError(t, extract.Write(dir, sources, true))
	text, err = os.ReadFile(edited)
	require.NoError(t, err)
	assert.Equal(t, sources[1].Text, string(text))

	for _, name := range []string{"../up.proto", "Makefile"} {
		require.ErrorContains(t, extract.Write(filepath.Join(dir, "acme"), []extract.File{{Path: name}}, true), "not a .proto file inside")
	}
}
