package dbtest

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

var updateCases = cases{
	"Update lets update change a schema's ledger, and stores and returns the result": func(w *world) {
		returned := w.update(func(l *ledger.Ledger) error {
			*l = *w.fullLedger(l.Epoch)
			return nil
		})
		require.Equal(w, w.fullLedger(returned.Epoch), returned)
		require.Equal(w, w.fullLedger(returned.Epoch), w.read())

		w.update(func(l *ledger.Ledger) error {
			l.Ranges, l.Takeovers = l.Ranges[2:], nil
			return nil
		})
		require.Equal(w, returned.Ranges[2:], w.read().Ranges)
		require.Empty(w, w.read().Takeovers)
	},

	"A schema with no dataset has the zero ledger, and is made if it is missing": func(w *world) {
		empty := w.beside()
		empty.makeSchema()
		for _, w := range []*world{w, empty} {
			w.update(func(l *ledger.Ledger) error {
				require.Equal(w, &ledger.Ledger{Epoch: l.Epoch}, l)
				return w.open(l)
			})
			require.Subset(w, w.tables(), []string{"_blocks_", "items"})
			w.requireHolds()
		}
	},

	"The ledger that update sees has an Epoch higher than any that was stored before": func(w *world) {
		var last uint64
		for _, db := range []database{w.db, w.db, w.process(w.dsn), w.db} {
			var seen uint64
			_, err := db.Update(w.ctx, w.schema, func(l *ledger.Ledger) error {
				seen = l.Epoch
				return w.open(l)
			})
			require.NoError(w, err)
			require.Greater(w, seen, last)
			require.Equal(w, seen, w.read().Epoch)
			last = seen
		}
	},

	"While the clock goes forward, that includes those which a restore has taken back": func(w *world) {
		w, server := w.onOwnServer()
		wr := w.loaded(w.db, tail, 103)
		early, err := server.Snapshot()
		require.NoError(w, err)
		lost := w.update(wr.resume).Epoch

		require.NoError(w, server.Restore(early))
		after, err := w.process(w.dsn).Update(w.ctx, w.schema, w.open)
		require.NoError(w, err)
		require.Greater(w, after.Epoch, lost)
	},

	"If update fails, Update returns its error, makes nothing and disturbs no writer": func(w *world) {
		fail := func() {
			for _, want := range []error{ledger.Refusef("no"), ledger.ErrStale} {
				err := w.tryUpdate(func(l *ledger.Ledger) error { return errors.Join(w.newWriter(w.db, tail).claim(l), want) })
				require.ErrorIs(w, err, want)
				require.Equal(w, isRefusal(want), isRefusal(err))
			}
		}
		fail()
		require.False(w, w.schemaExists())

		wr := w.loaded(w.db, tail, 102)
		before, finish := w.read(), wr.halfway(wr.draft(105, 0))
		fail()
		require.Equal(w, before, w.read())
		require.NoError(w, finish())
		w.requireHolds(stretch{100, 105, 0})
	},

	"Updates of one schema take effect one at a time, each on the result of the last": func(w *world) {
		processes := []database{w.db, w.process(w.dsn), w.process(w.dsn)}
		var names []string
		var rivals sync.WaitGroup
		for i := range 9 {
			name := fmt.Sprint("revision ", i)
			names = append(names, name)
			rivals.Go(func() {
				l, err := processes[i%3].Update(w.ctx, w.schema, func(l *ledger.Ledger) error {
					return errors.Join(w.open(l), l.Revise(len(l.Revisions), name, nil))
				})
				if assert.NoError(w, err) {
					assert.Contains(w, l.Revisions, name)
				}
			})
		}
		rivals.Wait()
		require.Equal(w, names, slices.Sorted(slices.Values(w.read().Revisions)))
	},

	"A process that stalls in Update holds up others only for a while, and harms nothing of theirs when it wakes": func(w *world) {
		w.atEveryWrite(func(w *world, at moment) {
			wire := w.newWire()
			former := w.claim(wire.db, tail)
			former.final = 102
			former.load(103, 0)
			wake := wire.stallAt(at, func() error { return former.update(former.repair(blocks(100, 102))) })

			// The successor loads another fork where the repair has made a hole, if it has.
			successor, mended := w.claim(w.db, blocks(102, span.Open)), stretch{100, 102, 0}
			successor.load(105, 1)
			if mender := w.claim(w.db, blocks(100, 102)); !mender.record.Empty() {
				mended.fork = 1
				mender.load(102, 1)
			}
			before := w.read()

			_ = wake() // It may have committed before it stalled.
			require.Equal(w, before, w.read())
			successor.load(106, 1)
			w.requireHolds(mended, stretch{102, 103, 0}, stretch{103, 106, 1})
		})
	},

	"An Update that loses its connection has stored all of its change or none, and can be repeated": func(w *world) {
		w.run("the first", func(w *world) {
			w.atEveryWrite(func(w *world, at moment) {
				wire := w.newWire()
				wr := w.newWriter(wire.db, tail)
				if err := wire.cutAt(at, func() error { return wr.update(wr.claim) }); err != nil {
					w.requirePassing(err)
					if l, err := w.db.Read(w.ctx, w.schema); !errors.Is(err, ledger.ErrNoDataset) {
						require.NoError(w, err)
						require.Len(w, l.Ranges, 1)
						w.requireHolds()
					}
					w.insist(func() error { return wr.update(wr.claim) })
				}
				wr.load(102, 0)
				w.requireHolds(stretch{100, 102, 0})
			})
		})
		w.run("a repair", func(w *world) {
			w.atEveryWrite(func(w *world, at moment) {
				wire := w.newWire()
				wr := w.loaded(wire.db, blocks(100, 103), 103)
				repair := func() error { return wr.update(wr.repair(blocks(101, 102))) }
				if err := wire.cutAt(at, repair); err != nil {
					w.requirePassing(err)
					var ranges []span.Span
					for _, r := range w.read().Ranges {
						ranges = append(ranges, r.Span)
					}
					require.Contains(w, [][]span.Span{{blocks(100, 103)}, {blocks(100, 101), blocks(101, 102), blocks(102, 103)}}, ranges)
					w.insist(repair)
				}
				w.requireHolds(stretch{100, 101, 0}, stretch{102, 103, 0})
			})
		})
	},
}

// fullLedger has every field set, with the largest numbers and awkward text.
func (w *world) fullLedger(epoch uint64) *ledger.Ledger {
	const text, top = "'é\" \\ \t\n<&>", math.MaxInt64
	held := func(s span.Span, revision string) ledger.Stretch {
		return ledger.Stretch{Span: s, Origin: ledger.Origin{Rules: 7, Revision: revision}}
	}
	open := ledger.Range{
		Span:        blocks(top-9, span.Open),
		Position:    ledger.Position{Next: top, Hash: "hash" + text, Cursor: "cursor" + text, ReversibleFrom: top - 2},
		LastSegment: "segment" + text, Owner: "owner" + text, Attempt: epoch, Live: true, Repair: true,
		Details: ledger.Details{Stretches: ledger.Stretches{held(blocks(top-9, top-5), ""), held(blocks(top-5, top), text)}, LastTime: 1_700_000_000_123},
	}
	open.Intent = &ledger.Intent{ID: text, Stop: top, Pieces: []ledger.Piece{{Table: 1, Rows: 2, Sum: math.MaxUint32}}, Done: 1, Witness: []byte("7")}
	// A database may give each field of a range a column, and so miss a new one.
	for _, field := range reflect.VisibleFields(reflect.TypeOf(open)) {
		require.False(w, reflect.ValueOf(open).FieldByIndex(field.Index).IsZero(), "set %s here", field.Name)
	}
	return &ledger.Ledger{
		Epoch: epoch,
		Dataset: ledger.Dataset{
			ID:      "dataset",
			Module:  ledger.Module{Package: "p", Name: text, Hash: "h", Chain: "c", Served: []string{"c", "d"}, Recipe: &loaderv1.Recipe{Network: text}},
			Message: "test.Out", Layout: w.module.layout, LayoutRules: schema.Rules, SetUp: true,
			Revisions: []string{"b", "a"}, Lowest: new(uint64(0)),
			Takeovers:   []ledger.Takeover{{Blocks: tail, From: "from", By: "by"}},
			Constraints: ledger.Constraints{When: ledger.Manual, NoForeignKeys: true, Failures: []ledger.Failure{{Table: "t", Name: "n", Reason: text}}},
		},
		Ranges: []ledger.Range{
			{Span: blocks(0, 5), Position: ledger.Position{Next: 5, ReversibleFrom: 5}, Details: ledger.Details{Stretches: ledger.Stretches{held(blocks(0, 5), "")}}},
			{Span: blocks(10, 20), Position: ledger.Position{Next: 10, ReversibleFrom: 10}, Owner: "other", Attempt: epoch},
			open,
		},
	}
}
