package dbtest

import (
	"errors"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ledger"
)

func (w *world) drop(db database) error {
	return db.Drop(w.ctx, w.schema, "dataset", func() error { return nil })
}

var dropCases = cases{
	"Drop removes the dataset with that id: the tables, views and ledger that Weir made, and the schema too if Weir made that and nothing else is in it": func(w *world) {
		other := w.beside()
		other.loaded(other.db, tail, 102)
		wr := w.loaded(w.db, tail, 103)
		require.NoError(w, w.drop(w.process(w.dsn)))
		require.False(w, w.schemaExists())
		require.ErrorIs(w, wr.send(wr.draft(104, 0)), ledger.ErrStale)
		other.requireHolds(stretch{100, 102, 0})

		w.loaded(w.db, tail, 102)
		w.sql(`CREATE VIEW @._weir_ranges_copy AS SELECT 1 AS one`)
		require.NoError(w, w.drop(w.db))
		require.Equal(w, []string{"_weir_ranges_copy"}, w.tables())

		theirs := w.beside()
		theirs.makeSchema()
		theirs.update(theirs.open)
		require.NoError(w, theirs.drop(theirs.db))
		require.True(w, theirs.schemaExists())
		require.Empty(w, theirs.tables())
	},

	"It takes a dataset that has lost a table": func(w *world) {
		w.loaded(w.db, tail, 102)
		w.sql(`DROP TABLE @.items`)
		require.NoError(w, w.drop(w.db))
		require.False(w, w.schemaExists())
	},

	"It refuses, and changes nothing, while a view of a user's is fed by one of those tables": func(w *world) {
		w.loaded(w.db, tail, 102)
		w.sql(w.feedView)
		before := w.tables()
		w.requireRefusal(w.db.Drop(w.ctx, w.schema, "dataset", func() error { return errors.New("called") }), ".fed ")
		require.Equal(w, before, w.tables())
		w.requireHolds(stretch{100, 102, 0})
	},

	"A schema with no dataset gives ErrNoDataset, and one with another is refused": func(w *world) {
		require.ErrorIs(w, w.drop(w.db), ledger.ErrNoDataset)
		w.loaded(w.db, tail, 102)
		w.requireRefusal(w.db.Drop(w.ctx, w.schema, "another", nil), "another dataset")
		w.requireHolds(stretch{100, 102, 0})
	},

	"It calls last before the ledger goes, and fails if that does": func(w *world) {
		w.loaded(w.db, tail, 102)
		failure := errors.New("the disk is read-only")
		require.ErrorIs(w, w.db.Drop(w.ctx, w.schema, "dataset", func() error { return failure }), failure)
		l := w.read()
		if require.Equal(w, "dataset", l.ID); l.Dropping {
			w.requireRefusal(w.tryUpdate(w.open), "weir drop")
		} else {
			w.requireHolds(stretch{100, 102, 0})
		}
	},

	"A Drop that fails can be repeated, and until then the ledger holds no block that lacks a row": func(w *world) {
		w.atEveryWrite(func(w *world, at moment) {
			wire := w.newWire()
			w.loaded(w.db, tail, 102)
			_ = wire.cutAt(at, func() error { return w.drop(wire.db) })
			// The rows come first, since the server may still be at work on the last statement.
			rows, _ := w.trySQL(everyRow)
			if l, err := w.db.Read(w.ctx, w.schema); err == nil && len(l.Held()) > 0 {
				require.ElementsMatch(w, rowsOf(stretch{100, 102, 0}), rows)
			}
			if err := w.drop(w.db); !errors.Is(err, ledger.ErrNoDataset) {
				require.NoError(w, err)
			}
			require.False(w, w.schemaExists())
		})
	},
}
