package checksum

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

func TestJSONCountsByItsMeaning(t *testing.T) {
	s := NewSummer(nil, codec.Postgres, "ordinal")
	seen := map[uint64]string{}
	// The texts of a line are one value: as Weir writes it, and as PostgreSQL prints it.
	for _, spellings := range [][]string{
		{`{"bb":1,"a":[true,null]}`, `{"a": [true, null], "bb": 1}`, `{"a": [true, null], "bb": 1, "ordinal": 7}`},
		{`{"bb":1,"a":[null,true]}`},
		{`{"a":1,"bb":[true,null]}`},
		{`"\u000a\"\\"`, `"\n\"\\"`},
		{`"\\n\"\\"`},
		{`[1e+21,1e-07,-0]`, `[1000000000000000000000, 0.0000001, 0]`},
		{`1`}, {`"1"`}, {`[1]`}, {`[[1]]`}, {`[]`}, {`{}`}, {`false`},
		// Damage must not be a panic.
		{`{"a`}, {`["\u00`},
	} {
		want, _ := s.hashJSON([]byte(spellings[0]))
		assert.Empty(t, seen[want], spellings[0])
		seen[want] = spellings[0]
		for _, text := range spellings {
			got, _ := s.hashJSON([]byte(text))
			assert.Equal(t, want, got, text)
		}
	}
}

func TestSummingAllocatesNothing(t *testing.T) {
	root := prototest.Message(t, `message Out { repeated Row rows = 1; }
		message Row { option (schema.table) = {name: "rows"}; optional uint64 n = 1; repeated string words = 2; map<string, double> more = 3; }`, "Out")
	derived, err := schema.Derive(root, schema.Options{})
	require.NoError(t, err)
	for _, format := range []codec.Format{codec.Postgres, codec.ClickHouse} {
		plan, err := codec.Compile(derived, format)
		require.NoError(t, err)
		batch, summer := plan.NewBatch(), NewSummer(derived.Layout.Tables, format)
		require.NoError(t, batch.Encode(codec.Block{Number: 7, Time: time.Unix(0, 0)}, prototest.Wire(t, root, `rows {n: 1 words: "a" more {key: "\n" value: 0.5}} rows {}`)))
		var sums Sums
		assert.Zero(t, testing.AllocsPerRun(10, func() { sums = summer.Block(sums[:0], batch) }))
		assert.Equal(t, []uint64{1, 2, 0}, []uint64{sums.Of(0).Rows, sums.Of(1).Rows, sums.Of(2).Rows})
	}
}

func TestParse(t *testing.T) {
	row, ok := Parse("5 9 0123abcd 0:1:ff,12:300:a0")
	require.True(t, ok)
	assert.Equal(t, Row{span.Span{Start: 5, Stop: 10}, "0123abcd", Sums{{0, 1, 0xff}, {12, 300, 0xa0}}}, row)
	assert.Equal(t, "0:1:ff,12:300:a0", string(row.Sums.Append(nil)))
	for _, damaged := range []string{"", "9 5 x ", "-1 9 x ", "5 9 x 1:1", "5 9 x 1:1:f,1:1:f", "5 9 x 18446744073709551615:1:f", "5 9 x junk"} {
		_, ok := Parse(damaged)
		assert.False(t, ok, damaged)
	}
}
