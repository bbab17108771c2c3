package dbtest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/ledger"
)

// ahead returns once the database has the rows of the three blocks that follow d, and waits for its turn.
func (wr *writer) ahead(d draft) (giveTurn func() error) {
	w, follower := wr.w, *wr
	follower.record.Position = d.step.To
	s := w.segment(follower.draft(d.step.To.Next+3, 0))
	waiting, turn := make(chan struct{}), make(chan struct{})
	wait, done := w.begin(func() error {
		_, err := wr.db.(db.Overlapper).ApplyAhead(w.ctx, s, func() error {
			close(waiting)
			select {
			case <-turn:
				return nil
			case <-w.ctx.Done():
				return w.ctx.Err()
			}
		})
		return err
	})
	select {
	case <-waiting:
	case <-done:
	}
	return func() error { close(turn); return wait() }
}

var aheadCases = cases{
	"it is recorded after its predecessor, and shows no row before": func(w *world) {
		wr := w.claim(w.db, blocks(100, 200))
		first := wr.draft(103, 0)
		giveTurn := wr.ahead(first)
		wr.insist(first)
		w.requireHolds(stretch{100, 103, 0})
		require.NoError(w, giveTurn())
		w.requireHolds(stretch{100, 106, 0})
	},

	"it leaves nothing if its predecessor was not recorded, or it was itself": func(w *world) {
		wr := w.claim(w.db, blocks(100, 200))
		first := wr.draft(103, 0)
		early, twice := wr.ahead(first), wr.ahead(first)
		require.ErrorIs(w, early(), ledger.ErrStale)
		wr.insist(first)
		wr.load(106, 0)
		require.ErrorIs(w, twice(), ledger.ErrStale)
		w.requireHolds(stretch{100, 106, 0})
	},

	"the end of its attempt ends it, and frees its tables": func(w *world) {
		wr := w.claim(w.db, blocks(100, 200))
		first := wr.draft(103, 0)
		giveTurn := wr.ahead(first)
		wr.insist(first)
		w.update(wr.resume)
		w.sql(`SET lock_timeout = '10s'; ALTER TABLE @.items ADD COLUMN theirs integer`)
		w.requirePassing(giveTurn())
		w.requireHolds(stretch{100, 103, 0})
	},

	"it is turned away where the order of rows could show": func(w *world) {
		for _, statement := range []string{
			`CREATE UNIQUE INDEX ON @.items (label)`,
			`ALTER TABLE @.items ADD COLUMN theirs serial`,
			`CREATE TRIGGER theirs BEFORE UPDATE ON @.items FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger()`,
		} {
			w.run(statement, func(w *world) {
				wr := w.claim(w.db, blocks(100, 200))
				w.sql(statement)
				require.ErrorIs(w, wr.ahead(wr.draft(103, 0))(), db.ErrNotAhead)
				w.requireHolds()
			})
		}
	},
}

func TestASegmentAheadOfItsTurn(t *testing.T) {
	b := backends["postgres"]
	dsn, items := testdb.New(t, b.start, testdb.Options{NoSync: true}).Database(t), compile(t, b.format, itemsProto, itemsPayload)
	for name, test := range aheadCases {
		t.Run(name, func(t *testing.T) { test(newWorld(t, b, dsn, items)) })
	}
}
