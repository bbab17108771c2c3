package dbtest

import (
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ledger"
)

var readCases = cases{
	"Read returns a schema's ledger, with all that Update and Apply have confirmed in any process": func(w *world) {
		wr := w.claim(w.process(w.dsn), tail)
		require.Equal(w, []ledger.Range{{
			Span: tail, Position: ledger.Position{Next: 100, ReversibleFrom: 100}, Owner: wr.owner, Attempt: wr.record.Attempt,
		}}, w.read().Ranges)
		for _, next := range []uint64{103, 101, 104} {
			wr.load(next, 0)
			require.Equal(w, []ledger.Range{wr.record}, w.read().Ranges)
			require.Equal(w, next, wr.record.Next)
		}
		require.NoError(w, wr.update(func(l *ledger.Ledger) error { return l.Revise(0, "first", nil) }))
		require.Equal(w, []string{"first"}, w.read().Revisions)
	},

	"A schema that is missing, or has no dataset, gives ErrNoDataset": func(w *world) {
		_, err := w.db.Read(w.ctx, w.schema)
		require.ErrorIs(w, err, ledger.ErrNoDataset)
		require.False(w, w.schemaExists())

		w.makeSchema()
		_, err = w.db.Read(w.ctx, w.schema)
		require.ErrorIs(w, err, ledger.ErrNoDataset)
	},

	"The ledger is that of one moment, whatever changes meanwhile": func(w *world) {
		w.atEveryMessage(func(w *world, at moment) {
			wire, wr := w.newWire(), w.claim(w.db, tail)
			before := w.read()
			var seen *ledger.Ledger
			wake := wire.stallAt(at, func() (err error) {
				seen, err = wire.db.Read(w.ctx, w.schema)
				return err
			})
			after := w.update(wr.resume) // It changes both the epoch and a range.
			require.NoError(w, wake())
			require.Contains(w, []*ledger.Ledger{before, after}, seen)
		})
	},

	"Read waits for no segment or update that is under way": func(w *world) {
		wr := w.loaded(w.db, tail, 102)
		finish := wr.halfway(wr.draft(105, 0))
		w.requireRecorded(stretch{100, 102, 0})
		require.NoError(w, finish())

		// An update that stands still in update has the lock, if there is one.
		reader := w.process(w.dsn)
		w.update(func(*ledger.Ledger) error {
			_, err := reader.Read(w.ctx, w.schema)
			require.NoError(w, err)
			return nil
		})
	},
}
