package dbtest

import (
	"errors"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ledger"
)

// glance is how long a case gives a call that may rightly be waiting. Nothing fails because it is too short.
const glance = 2 * time.Second

var applyCases = cases{
	"Apply writes a segment's rows, moves its range's record as Advance says, and returns the new record": func(w *world) {
		wr := w.claim(w.db, blocks(100, 105))
		origin := ledger.Origin{Rules: 2, Revision: "first"}
		want := ledger.Range{
			Span: blocks(100, 105), Owner: wr.owner, Attempt: wr.record.Attempt, LastSegment: "one", Live: true,
			Position: ledger.Position{Next: 103, Hash: "102/0", Cursor: "cursor", ReversibleFrom: 103},
			Details:  ledger.Details{Stretches: ledger.Stretches{{Span: blocks(100, 103), Origin: origin}}, LastTime: 1234},
		}
		d := wr.draft(103, 0)
		d.step.Segment, d.step.To.Cursor, d.step.Live, d.step.Origin, d.step.LastTime = "one", "cursor", true, origin, 1234
		wr.insist(d)
		require.Equal(w, want, wr.record)
		require.Equal(w, []ledger.Range{want}, w.read().Ranges)
		w.requireHolds(stretch{100, 103, 0})

		finished := ledger.Range{
			Span: blocks(100, 105), LastSegment: "two", Position: ledger.Position{Next: 105, Hash: "104/0", ReversibleFrom: 105},
			Details: ledger.Details{Stretches: ledger.Stretches{{Span: blocks(100, 105), Origin: origin}}, LastTime: 1234},
		}
		d = wr.draft(105, 0)
		d.step.Segment, d.step.Origin = "two", origin
		wr.insist(d)
		require.Equal(w, finished, wr.record)
		require.Equal(w, []ledger.Range{finished}, w.read().Ranges)
		w.requireHolds(stretch{100, 105, 0})
	},

	"A segment with no chunks moves the record all the same": func(w *world) {
		wr := w.claim(w.db, tail)
		d := wr.draft(103, 0)
		d.chunks = nil
		wr.insist(d)
		wr.load(104, 0)
		w.requireRecorded(stretch{100, 104, 0})
		require.ElementsMatch(w, rowsOf(stretch{103, 104, 0}), w.sql(everyRow))
	},

	"An undo removes every row of its blocks, whoever wrote it, and no other row": func(w *world) {
		w.loaded(w.db, blocks(97, 100), 100)
		wr := w.loaded(w.db, tail, 102)
		require.NoError(w, wr.update(wr.resume)) // So the rows are those of two attempts.
		wr.load(106, 0)
		w.keep(99, 106)
		w.insert(101)
		w.insert(105)
		wr.undo(101)
		w.requireHolds(stretch{97, 101, 0})
		wr.undo(100)
		w.requireHolds(stretch{97, 100, 0})
	},

	"Rows that were undone can be loaded again": func(w *world) {
		wr := w.loaded(w.db, tail, 101)
		for _, fork := range []int{0, 0, 1, 0} {
			wr.load(104, fork)
			w.requireHolds(stretch{100, 101, 0}, stretch{101, 104, fork})
			wr.undo(101)
		}
	},

	"Any process may apply a range's next segment, whichever one applied the last": func(w *world) {
		wr, other := w.claim(w.db, tail), w.process(w.dsn)
		for i, next := range []uint64{102, 105, 103, 104} {
			wr.db = []database{other, w.db}[i%2]
			wr.load(next, 0)
			w.requireHolds(stretch{100, next, 0})
		}
	},

	"A range's last segment, sent again, is confirmed and writes nothing": func(w *world) {
		other := w.process(w.dsn)
		thrice := func(wr *writer, next uint64) {
			d := wr.draft(next, 0)
			wr.insist(d)
			want := wr.record
			for _, db := range []database{w.db, other} {
				record, err := db.Apply(w.ctx, w.segment(d))
				require.NoError(w, err)
				require.Equal(w, want, record)
			}
		}
		thrice(w.claim(w.db, blocks(98, 100)), 100) // It finishes its range.
		wr := w.claim(w.db, tail)
		thrice(wr, 104)
		w.requireHolds(stretch{98, 104, 0})
		thrice(wr, 102)
		w.requireHolds(stretch{98, 102, 0})
	},

	"A step that Advance rejects gives that error, and changes nothing": func(w *world) {
		bounded, live := w.loaded(w.db, blocks(90, 95), 92), w.claim(w.db, tail)
		live.final = 102
		live.load(104, 0)
		before := w.read()
		for name, spoil := range map[string]func(*ledger.Step){
			"a gap":              func(s *ledger.Step) { s.From.Next++ },
			"a block held":       func(s *ledger.Step) { s.From.Next-- },
			"another fork":       func(s *ledger.Step) { s.From.Hash = "103/1" },
			"an earlier attempt": func(s *ledger.Step) { s.Attempt-- },
			"another owner":      func(s *ledger.Step) { s.Owner = "another" },
			"no claim":           func(s *ledger.Step) { s.From.Next = 97 },
		} {
			d := live.draft(107, 0)
			spoil(&d.step)
			err := live.send(d)
			require.ErrorIs(w, err, ledger.ErrStale, name)
			w.requirePassing(err)
		}
		w.requireRefusal(bounded.send(bounded.draft(96, 0)), "does not fit the claim")
		w.requireRefusal(bounded.send(bounded.draft(91, 0)), "final blocks only")
		w.requireRefusal(live.send(live.draft(101, 0)), "are final")
		require.Equal(w, before, w.read())
		w.requireHolds(stretch{90, 92, 0}, stretch{100, 104, 0})
	},

	"A step for a dataset that has been dropped gives ErrStale": func(w *world) {
		wr := w.loaded(w.db, tail, 102)
		w.sql(w.dropSchema)
		require.ErrorIs(w, wr.send(wr.draft(104, 0)), ledger.ErrStale)
		require.False(w, w.schemaExists())
	},

	"An Apply that loses its connection can be repeated with no Update in between, and takes effect once": func(w *world) {
		for name, next := range map[string]uint64{"a segment": 104, "an undo": 101} {
			w.run(name, func(w *world) {
				w.atEveryWrite(func(w *world, at moment) {
					wire := w.newWire()
					wr := w.loaded(wire.db, tail, 103)
					d := wr.draft(next, 0)
					if err := wire.cutAt(at, func() error { return wr.send(d) }); err != nil {
						w.requirePassing(err)
						wr.insist(d)
					}
					w.requireHolds(stretch{100, next, 0})
					wr.load(105, 1)
					w.requireHolds(stretch{100, next, 0}, stretch{next, 105, 1})
				})
			})
		}
	},

	"Of two segments that are sent at once for one record, at most one is recorded, and only its rows stay": func(w *world) {
		for name, c := range map[string]struct{ sameSegment, sameProcess bool }{
			"one segment twice, in one process": {true, true}, "one segment twice, in two": {true, false},
			"two segments, in one process": {false, true}, "two segments, in two": {false, false},
		} {
			w.run(name, func(w *world) {
				wr := w.loaded(w.db, tail, 101)
				rival := *wr
				first, second := wr.draft(104, 0), wr.draft(104, 1)
				if c.sameSegment {
					second = first
				}
				if !c.sameProcess {
					rival.db = w.process(w.dsn)
				}
				finish := wr.halfway(first)
				wait, done := w.begin(func() error { return rival.send(second) })
				select { // It may wait for the first, or stop it.
				case <-done:
				case <-time.After(glance):
				}
				firstErr, secondErr := finish(), wait()
				require.False(w, isRefusal(errors.Join(firstErr, secondErr)), "%v; %v", firstErr, secondErr)
				if firstErr != nil && secondErr != nil {
					wr.insist(first)
				}
				winner := stretch{101, 104, 0}
				if !c.sameSegment && secondErr == nil {
					require.Error(w, firstErr)
					winner.fork = 1
				}
				w.requireHolds(stretch{100, 101, 0}, winner)
			})
		}
	},

	"Segments of different ranges do not wait for each other": func(w *world) {
		backfill, live := w.claim(w.db, blocks(90, 100)), w.claim(w.db, tail)
		finish := backfill.halfway(backfill.draft(100, 0))
		live.load(104, 0)
		live.undo(102)
		require.NoError(w, finish())
		w.requireHolds(stretch{90, 102, 0})
	},
}
