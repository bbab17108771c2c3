package dbtest

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ledger"
)

// makeTables does what a DBA does with `weir setup --print`.
func (w *world) makeTables() {
	statements, err := w.ddl(w.schema, w.module.layout)
	require.NoError(w, err)
	for _, statement := range statements {
		w.sql(statement)
	}
}

var tableCases = cases{
	"It makes the tables and columns that the layout has gained, and keeps the rows that are there": func(w *world) {
		wr := w.loaded(w.db, tail, 101)
		w.module = compile(w.T, w.format, `
			message Out { repeated Item items = 1; Remark remark = 2; }
			message Item { option (schema.table) = {name: "items"}; string label = 1; optional int32 score = 2; }
			message Remark { option (schema.table) = {name: "remarks"}; string words = 1; }`,
			func(block uint64, _ int) string {
				return fmt.Sprintf(`items {label: "new" score: 7} remark {words: "of %d"}`, block)
			})
		require.NoError(w, wr.update(w.open))
		wr.load(103, 0)
		wr.undo(102)

		require.Equal(w, []string{"100/0/0 NULL", "100/0/1 NULL", "100/0/2 NULL", "new 7"}, w.sql(`SELECT label, score FROM @.items`))
		require.Equal(w, []string{"101 of 101"}, w.sql(`SELECT _block_number_, words FROM @.remarks`))
	},

	"It renames and converts columns in place, and refuses a conversion, naming a block, unless every value is within the column's Bounds": func(w *world) {
		const highest = "170141183460469231731687303715884105727"
		for _, c := range []struct{ to, fits, want, misfit string }{
			{"int128: {}", highest, highest, "170141183460469231731687303715884105728"},
			{"int128: {}", "-170141183460469231731687303715884105728", "-170141183460469231731687303715884105728", "-1" + highest},
			{"uint256: {}", "007", "7", "-1"},
			{"uint128: {}", "", "0", "0x10"},
			{"int256: {}", "-0", "0", "12\\n"},
			{"decimal128: {scale: 2}", "-1.25", "-1.25", "1.255"},
		} {
			w.run(c.to+c.fits, func(w *world) {
				w.module = compile(w.T, w.format, itemsProto, func(block uint64, _ int) string {
					return `items {label: "` + map[uint64]string{100: c.fits, 101: c.misfit}[block] + `"}`
				})
				wr, text := w.loaded(w.db, tail, 102), w.module
				converted := compile(w.T, w.format, strings.Replace(itemsProto, "label = 1", "amount = 1 [(schema.field).convertTo = {"+c.to+"}]", 1), nil)
				w.module = converted
				w.requireRefusal(w.tryUpdate(w.open), "block 101")
				require.Len(w, w.sql(`SELECT label FROM @.items`), 2)

				w.module = text
				require.NoError(w, wr.update(wr.resume))
				wr.undo(101)
				w.module = converted
				w.update(w.open)
				require.Equal(w, []string{c.want}, w.sql(`SELECT amount FROM @.items`))
				w.module = text
				w.update(w.open)
				require.Equal(w, []string{c.want}, w.sql(`SELECT label FROM @.items WHERE label LIKE '%'`))
			})
		}
	},

	"It takes on an empty table that is as it would have made it": func(w *world) {
		w.makeTables()
		w.sql(`ALTER TABLE @.items ADD COLUMN theirs INTEGER DEFAULT 7`)
		w.loaded(w.db, tail, 102)
		w.requireHolds(stretch{100, 102, 0})
		require.Equal(w, []string{"7"}, w.sql(`SELECT DISTINCT theirs FROM @.items`))
	},

	"If anything else has a new table's name, it refuses and makes nothing": func(w *world) {
		for name, prepare := range map[string]func(*world){
			"a table with a row": func(w *world) { w.makeTables(); w.insert(5) },
			"another table":      func(w *world) { w.makeSchema(); w.sql(`CREATE TABLE @.items AS SELECT 1 AS n WHERE 1 = 0`) },
			"a view":             func(w *world) { w.makeSchema(); w.sql(`CREATE VIEW @.items AS SELECT 1 AS n`) },
		} {
			w.run(name, func(w *world) {
				prepare(w)
				tables, rows := w.tables(), w.sql(`SELECT * FROM @.items`)
				w.requireRefusal(w.tryUpdate(w.open), "items")
				require.Equal(w, tables, w.tables())
				require.Equal(w, rows, w.sql(`SELECT * FROM @.items`))
			})
		}
	},

	"It refuses a dataset that has lost a table or a column, or whose column has changed its type": func(w *world) {
		for name, statements := range map[string][]string{
			"table":  {`DROP TABLE @.items`},
			"column": {`ALTER TABLE @.items DROP COLUMN label`},
			"type":   {`ALTER TABLE @.items DROP COLUMN label`, `ALTER TABLE @.items ADD COLUMN label BIGINT`},
		} {
			w.run(name, func(w *world) {
				before := w.update(w.open)
				for _, statement := range statements {
					w.sql(statement)
				}
				w.requireRefusal(w.tryUpdate(w.open), "items")
				require.Equal(w, before.Epoch, w.read().Epoch)
			})
		}
	},

	"It removes every row of the blocks that the ledger no longer holds, whoever wrote it, and no other row": func(w *world) {
		wr := w.claim(w.db, tail)
		wr.final = 110
		wr.load(113, 0)
		w.keep(102, 104, 113)
		w.insert(103)
		w.insert(107)
		w.update(wr.repair(blocks(103, 104), blocks(106, 108)))
		w.requireHolds(stretch{100, 103, 0}, stretch{104, 106, 0}, stretch{108, 113, 0})

		// A writer of final blocks cuts the tail back to finality.
		w.update(func(l *ledger.Ledger) error { return l.Claim("another", blocks(108, 120), true) })
		w.requireHolds(stretch{100, 103, 0}, stretch{104, 106, 0}, stretch{108, 110, 0})
	},
}
