package edits_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/schema"
)

func field(column, value string, merge edits.Merge) edits.Field {
	return edits.Field{Column: []byte(column), Value: []byte(value), Merge: merge}
}

var examples = []edits.Edit{
	{Block: 7, Table: []byte("t"), Operation: edits.Insert, Key: []edits.Field{}, Fields: []edits.Field{}},
	{Block: 7, Table: []byte("t"), Operation: edits.Delete, Key: []edits.Field{field("", "", edits.Set)}, Fields: []edits.Field{}},
	{
		Block: 7, Table: []byte("Ü"), Operation: edits.Upsert,
		Key:    []edits.Field{field("a", "1", edits.Set), field("b", "2", edits.Set)},
		Fields: []edits.Field{field("n", "-3", edits.Add), field("long", strings.Repeat("x", 200), edits.SetIfNull)},
	},
}

func chunkOf(t *testing.T, all ...edits.Edit) (chunk []byte) {
	derived, err := schema.Derive(edits.Output(), schema.Options{})
	require.NoError(t, err)
	require.True(t, edits.In(derived.Layout))
	plan, err := codec.Compile(derived, edits.Format)
	require.NoError(t, err)
	var message []byte
	for _, e := range all {
		message = edits.Append(message, &e)
	}
	batch := plan.NewBatch()
	require.NoError(t, batch.Encode(codec.Block{Number: 7, Time: time.Unix(1e9, 0)}, message))
	require.NoError(t, batch.Chunks(func(table, _ int, data []byte) error {
		if table == edits.Table {
			chunk = slices.Clone(data)
		}
		return nil
	}))
	return chunk
}

func TestEditsAreReadAsTheyWereAppended(t *testing.T) {
	r := edits.NewReader(chunkOf(t, examples...), len(examples))
	for _, want := range examples {
		require.True(t, r.Next())
		require.Equal(t, want.String(), r.Edit.String())
		require.Equal(t, want.Block, r.Edit.Block)
		require.Equal(t, want.Fields, append([]edits.Field{}, r.Edit.Fields...))
	}
	require.False(t, r.Next())
	require.NoError(t, r.Err)
}

func TestAChunkThatIsNotItsRowsIsAnError(t *testing.T) {
	chunk := chunkOf(t, examples...)
	read := func(chunk []byte, rows int) (n int, _ error) {
		r := edits.NewReader(chunk, rows)
		for r.Next() {
			n++
		}
		return n, r.Err
	}
	for _, rows := range []int{-1, len(examples) - 1, len(examples) + 1} {
		_, err := read(chunk, rows)
		require.Error(t, err)
	}
	for at := range chunk {
		_, err := read(chunk[:at], len(examples))
		require.Error(t, err, "cut at %d", at)

		damaged := slices.Clone(chunk)
		damaged[at] ^= 0x81
		n, err := read(damaged, len(examples))
		require.True(t, err != nil || n == len(examples), "damaged at %d", at)
	}
}
