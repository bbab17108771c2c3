package dbtest

import (
	"context"
	"fmt"

	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
)

// everyCall returns a call of each method that goes to the server. Each succeeds on a healthy one.
func (wr *writer) everyCall() map[string]func(context.Context) error {
	w, d := wr.w, wr.draft(wr.record.Next+2, 0)
	return map[string]func(context.Context) error{
		"Schemas": func(ctx context.Context) error { _, err := wr.db.Schemas(ctx); return err },
		"Read":    func(ctx context.Context) error { _, err := wr.db.Read(ctx, w.schema); return err },
		"Update":  func(ctx context.Context) error { _, err := wr.db.Update(ctx, w.schema, w.open); return err },
		"Apply":   func(ctx context.Context) error { _, err := wr.db.Apply(ctx, w.segment(d)); return err },
		"WriteNotes": func(ctx context.Context) error {
			return wr.db.WriteNotes(ctx, w.schema, "first", []*loaderv1.Note{{Key: "k"}})
		},
		"ReadNotes": func(ctx context.Context) error { return wr.db.ReadNotes(ctx, w.schema, func(*loaderv1.Note) {}) },
	}
}

var errorCases = cases{
	"An error that no retry can mend is a RefusalError, and the same call succeeds once its cause is gone": func(w *world) {
		wr := w.loaded(w.db, tail, 102)
		w.sql(`ALTER TABLE @.items ADD CONSTRAINT picky CHECK (_block_number_ <> 103)`)
		d := wr.draft(105, 0)
		w.requireRefusal(wr.send(d), "picky")
		w.requireRefusal(wr.send(d), "picky")
		w.requireRecorded(stretch{100, 102, 0})

		w.sql(`ALTER TABLE @.items DROP CONSTRAINT picky`)
		wr.insist(d)
		w.requireHolds(stretch{100, 105, 0})
	},

	"A ledger of a newer format is refused": func(w *world) {
		w.loaded(w.db, tail, 102)
		w.sql(fmt.Sprintf(w.setFormat, ledger.Format+1))
		w.requireRefusal(w.tryUpdate(w.open), "upgrade Weir")
		_, err := w.db.Read(w.ctx, w.schema)
		w.requireRefusal(err, "upgrade Weir")
		require.ElementsMatch(w, rowsOf(stretch{100, 102, 0}), w.sql(everyRow))
	},

	"A server that cannot be reached is no refusal, and calls succeed again once it is back": func(w *world) {
		w, server := w.onOwnServer()
		wr := w.loaded(w.db, tail, 102)
		calls, finish := wr.everyCall(), wr.halfway(wr.draft(106, 1))
		server.Kill()
		w.requirePassing(finish())
		for _, call := range calls {
			w.requirePassing(call(w.ctx))
		}
		require.NoError(w, server.Start())
		for _, call := range calls {
			w.insist(func() error { return call(w.ctx) })
		}
		w.requireHolds(stretch{100, 104, 0})
	},

	"A call that waits for the server ends when its context does, which is no refusal either": func(w *world) {
		for name := range w.newWriter(w.db, tail).everyCall() {
			w.run(name, func(w *world) {
				wire := w.newWire()
				call := w.claim(wire.db, tail).everyCall()[name]
				// A call's first message may be only a greeting, so the second is tried too.
				for _, silentFrom := range []int{2, 1} {
					ctx, cancel := context.WithCancel(w.ctx)
					var messages int
					returned := make(chan error, 1)
					wake := wire.stallAt(func([]byte) bool { messages++; return messages == silentFrom }, func() error {
						returned <- call(ctx)
						return nil
					})
					cancel()
					w.requirePassing(<-returned)
					require.NoError(w, w.ctx.Err(), "it ended only when the server answered")
					require.NoError(w, wake())
				}
			})
		}
	},
}
