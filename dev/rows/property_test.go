package rows

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/schema"
)

var seeds = flag.Int("seeds", 8, "how many random schemas to load")

func TestRandomMessagesReadBackAsTheProtobufLibraryDecodesThem(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g := &generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), annotated: seed&1 != 0, proto2: seed&2 != 0}
			root := prototest.Message(t, g.file(), "Out")
			payloads := make([][]byte, 4)
			for i := range payloads {
				for range 3 {
					payloads[i] = appendField(payloads[i], 1, g.message(root.Fields().Get(0).Message(), 3))
				}
			}
			want, hexText := decode(t, root, g.annotated, payloads), seed&4 != 0
			require.GreaterOrEqual(t, len(want.tables), tableCount)
			eachTarget(t, func(t *testing.T, db target) {
				config := db.config(t, root, payloads...)
				if g.proto2 {
					config.Module.Leeway.LossyText = want.columnPaths()
				}
				if hexText {
					config.Module.BytesEncoding = schema.PrefixedHex
				}
				require.NoError(t, harness.Extract(t.Context(), config))
				want.requireIn(stored{t: t, hexText: hexText}, db)
			})
		})
	}
}

func appendField(wire []byte, number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(wire, number, protowire.BytesType), content)
}

func newMessage(descriptor protoreflect.MessageDescriptor) protoreflect.Message {
	return dynamicpb.NewMessage(descriptor)
}

func decode(t *testing.T, root protoreflect.MessageDescriptor, annotated bool, payloads [][]byte) *expected {
	want := newExpected(annotated)
	for number, payload := range payloads {
		out := newMessage(root)
		require.NoError(t, proto.Unmarshal(payload, out.Interface()))
		want.addBlock(number, out)
	}
	return want
}

// columnPaths names each column that a field fills, as TABLE.COLUMN.
func (e *expected) columnPaths() (paths []string) {
	for table, columns := range e.columns {
		for column := range columns {
			paths = append(paths, table+"."+column)
		}
	}
	return paths
}

func (e *expected) requireIn(s stored, db target) {
	total := 0
	for table, want := range e.tables {
		got := s.rows(db, table, e.columns[table])
		require.Len(s.t, got, len(want), table)
		// These exist only where they tell rows apart.
		ignored := slices.DeleteFunc([]string{"_row_id_", "_parent_table_", "_parent_field_"}, func(name string) bool {
			_, exists := got[0][name]
			return exists
		})
		ignored = append(ignored, "_block_timestamp_", "_version_", "_deleted_")
		if diff := cmp.Diff(sorted(s.t, want, ignored), sorted(s.t, got, ignored)); diff != "" {
			s.t.Fatalf("table %s (-want +got):\n%.3000s", table, diff)
		}
		total += len(want)
	}
	require.Equal(s.t, strconv.Itoa(total), harness.Value(s.t, db.dsn, "SELECT sum(row_count) FROM _blocks_"))
}

// sorted gives each row as JSON, without its NULLs.
func sorted(t *testing.T, rows []row, ignored []string) (texts []string) {
	for _, r := range rows {
		r = maps.Clone(r)
		maps.DeleteFunc(r, func(name string, v any) bool { return v == nil || slices.Contains(ignored, name) })
		text, err := json.MarshalIndent(r, "", " ")
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	slices.Sort(texts)
	return texts
}
