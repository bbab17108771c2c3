package dbtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/checksum"
)

const (
	ownTable = `_weir_own "1"`
	largest  = "-57896044618658097711785492504343953926634992332820282019728792003956564819968"
)

// makeOwnTable makes a dataset, and a table like a kind's own.
func (w *world) makeOwnTable() {
	w.update(w.open)
	w.sql("CREATE TABLE @." + w.quote(ownTable) + map[loaderv1.Database]string{
		loaderv1.Database_DATABASE_POSTGRES:   ` (id integer PRIMARY KEY, words text, amount numeric, amounts numeric[])`,
		loaderv1.Database_DATABASE_CLICKHOUSE: ` (id Int32, words Nullable(String), amount Nullable(Int256), amounts Array(Int256)) ENGINE = ReplacingMergeTree ORDER BY id`,
	}[w.kind])
}

func (w *world) storeRows(rows ...string) error {
	var encoded [][]byte
	for _, row := range rows {
		encoded = append(encoded, []byte(row))
	}
	return w.db.StoreRows(w.ctx, w.schema, ownTable, encoded)
}

func (w *world) ownRows(columns string) []string {
	return w.sql("SELECT " + columns + " FROM @." + w.quote(ownTable))
}

func ownRow(id int, words string) string {
	text, _ := json.Marshal(words)
	return fmt.Sprintf(`{"id": %d, "words": %s, "amount": null, "amounts": []}`, id, text)
}

var storeRowsCases = cases{
	"StoreRows adds some rows, or none, to one of Weir's own tables, and leaves the ledger as it is": func(w *world) {
		w.makeOwnTable()
		before := w.read()
		require.NoError(w, w.storeRows())
		require.NoError(w, w.storeRows(ownRow(1, "a"), ownRow(2, "b")))
		require.NoError(w, w.storeRows(ownRow(3, "c")))
		require.Equal(w, []string{"1 a", "2 b", "3 c"}, w.ownRows("id, words"))
		require.Equal(w, before, w.read())
	},

	"A row is a JSON object with a value for each column, and its numbers may have any size": func(w *world) {
		w.makeOwnTable()
		require.NoError(w, w.storeRows(fmt.Sprintf(`{"amounts": [1, %s], "amount": %[1]s, "words": null, "id": -1}`, largest)))
		require.Equal(w, []string{"-1 NULL " + largest + " " + largest}, w.ownRows("id, words, amount, amounts[2]"))
	},

	"Text stays text, however long": func(w *world) {
		const text = "NULL, '\"é\" {\\}\t\n); $1 --"
		w.makeOwnTable()
		require.NoError(w, w.storeRows(ownRow(1, text), ownRow(2, strings.Repeat("x", 17<<20))))
		require.Equal(w, []string{text}, w.sql("SELECT words FROM @."+w.quote(ownTable)+" WHERE id = 1"))
		require.Contains(w, w.ownRows("length(words)"), fmt.Sprint(17<<20))
	},

	"A row whose key the table has is no error, and a reader may then find either row, or both": func(w *world) {
		w.makeOwnTable()
		require.NoError(w, w.storeRows(ownRow(1, "a")))
		require.NoError(w, w.storeRows(ownRow(1, "b"), ownRow(2, "c")))
		require.Contains(w, []string{"a c", "b c", "a b c"}, strings.Join(w.ownRows("words"), " "))
	},

	"If a row does not fit its table, none is stored": func(w *world) {
		w.makeOwnTable()
		require.Error(w, w.storeRows(ownRow(1, "a"), `{"id": "two", "words": "b", "amount": null, "amounts": []}`))
		require.Empty(w, w.ownRows("id"))
	},

	"It refuses a table that is missing": func(w *world) {
		w.update(w.open)
		w.requireRefusal(w.storeRows(ownRow(1, "a")), "_weir_own")
	},
}

var readRowsCases = cases{
	"ReadRows yields a table's rows in some blocks as chunks, in no order, with the columns that the table it is given has, and no others": func(w *world) {
		w.loaded(w.db, tail, 105)
		w.sql(`ALTER TABLE @.items ADD COLUMN theirs INTEGER DEFAULT 7`)
		var got, want []chunk
		require.NoError(w, w.db.ReadRows(w.ctx, w.schema, w.module.layout.Tables[1], blocks(101, 103), func(c chunk) {
			got = append(got, chunk{Rows: c.Rows, Data: bytes.Clone(c.Data)})
		}))
		for _, c := range w.encode(stretch{101, 103, 0}) {
			if c.Table == 1 {
				want = append(want, c)
			}
		}
		rowsOf := func(chunks []chunk) (rows [][2]uint64) {
			summer := checksum.NewSummer(w.module.layout.Tables, w.format)
			for _, c := range chunks {
				summer.Hash(1, c.Rows, c.Data, func(block, hash uint64) { rows = append(rows, [2]uint64{block, hash}) })
			}
			return rows
		}
		require.Len(w, rowsOf(got), 6)
		require.ElementsMatch(w, rowsOf(want), rowsOf(got))
	},
}
