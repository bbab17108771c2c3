package dbtest

import (
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ledger"
)

var attemptCases = cases{
	"To change or remove an unfinished range ends its attempt, and Update does not wait for that writer": func(w *world) {
		for name, end := range map[string]func(*writer, *ledger.Ledger) error{
			"resumed":    (*writer).resume,
			"taken over": func(_ *writer, l *ledger.Ledger) error { return l.Claim("another", tail, false) },
			"removed":    func(_ *writer, l *ledger.Ledger) error { l.Ranges = nil; return w.open(l) },
		} {
			w.run(name, func(w *world) {
				wr := w.claim(w.process(w.dsn), tail)
				d := wr.draft(103, 0)
				finish := wr.halfway(d)
				w.update(func(l *ledger.Ledger) error { return end(wr, l) })
				w.requirePassing(finish())
				require.ErrorIs(w, wr.send(d), ledger.ErrStale)
				w.requireHolds()
			})
		}
	},

	"The change is made to the last record that the attempt wrote": func(w *world) {
		former, successor := w.loaded(w.process(w.dsn), tail, 101), w.newWriter(w.db, tail)
		// A segment lands after Update has read the ledger, and before it can know whom to stop.
		slipIn := sync.OnceFunc(func() { former.load(104, 0) })
		w.insist(func() error {
			return successor.update(func(l *ledger.Ledger) error {
				slipIn()
				return successor.claim(l)
			})
		})
		require.Equal(w, ledger.Position{Next: 104, Hash: "103/0", ReversibleFrom: 100}, successor.record.Position)
		w.requireHolds(stretch{100, 104, 0})
	},

	"When Update returns, no row that the attempt wrote above that record is left, even in blocks that nobody claims now": func(w *world) {
		former := w.loaded(w.process(w.dsn), blocks(100, 120), 103)
		finish := former.halfway(former.draft(120, 0))
		w.claim(w.db, blocks(110, 115))
		w.requireHolds(stretch{100, 103, 0})
		w.requirePassing(finish())
	},

	"No write of an ended attempt can land later, wherever its process had stalled": func(w *world) {
		for name, next := range map[string]uint64{"in a segment": 104, "in an undo": 101} {
			w.run(name, func(w *world) {
				w.atEveryWrite(func(w *world, at moment) {
					wire := w.newWire()
					former := w.loaded(wire.db, tail, 103)
					d := former.draft(next, 0)
					wake := wire.stallAt(at, func() error { return former.send(d) })

					// The successor puts another fork in every block that the stalled write is about.
					successor := w.claim(w.db, tail)
					w.requireHolds(stretch{100, successor.record.Next, 0})
					successor.undo(101)
					successor.load(105, 1)

					if err := wake(); err != nil {
						w.requirePassing(err)
					}
					successor.load(106, 1)
					w.requireHolds(stretch{100, 101, 0}, stretch{101, 106, 1})
				})
			})
		}
	},

	"Writers of other ranges go on, even in mid-segment": func(w *world) {
		below, above := w.claim(w.db, blocks(90, 100)), w.claim(w.process(w.dsn), blocks(110, 120))
		w.loaded(w.db, blocks(100, 110), 103)
		finishBelow, finishAbove := below.halfway(below.draft(100, 0)), above.halfway(above.draft(115, 0))
		w.claim(w.db, blocks(100, 110)).load(110, 1)
		require.NoError(w, finishBelow())
		require.NoError(w, finishAbove())
		above.load(120, 0)
		w.requireHolds(stretch{90, 103, 0}, stretch{103, 110, 1}, stretch{110, 120, 0})
	},
}
