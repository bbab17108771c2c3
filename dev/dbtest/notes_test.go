package dbtest

import (
	"fmt"
	"strings"

	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
)

func (w *world) writeNotes(revision string, notes ...*loaderv1.Note) {
	w.Helper()
	require.NoError(w, w.db.WriteNotes(w.ctx, w.schema, revision, notes))
}

// notes returns the revision, key and value of each. It looks at them only once it has all, as a caller may.
func (w *world) notes() (all [][3]string) {
	w.Helper()
	var notes []*loaderv1.Note
	require.NoError(w, w.db.ReadNotes(w.ctx, w.schema, func(note *loaderv1.Note) { notes = append(notes, note) }))
	for _, note := range notes {
		all = append(all, [3]string{note.GetRevision(), note.GetKey(), note.GetValue()})
	}
	return all
}

var writeNotesCases = cases{
	"WriteNotes adds some notes, or none, to a revision, and leaves the ledger as it is": func(w *world) {
		const text = "NULL, '\"é\" {\\}\t\n"
		longest := strings.Repeat("k", 1024)
		w.claim(w.db, tail)
		before := w.read()
		w.writeNotes("first")
		require.Empty(w, w.notes())
		w.writeNotes("first", &loaderv1.Note{Key: text, Value: text}, &loaderv1.Note{Revision: "another"})
		w.writeNotes("first", &loaderv1.Note{Key: longest, Value: "NULL"})
		require.ElementsMatch(w, [][3]string{{"first", text, text}, {"first", "", ""}, {"first", longest, "NULL"}}, w.notes())
		require.Equal(w, before, w.read())
	},

	"It refuses a schema that has no dataset": func(w *world) {
		notes := []*loaderv1.Note{{Key: "k"}}
		w.requireRefusal(w.db.WriteNotes(w.ctx, w.schema, "first", notes), w.schema)
		w.makeSchema()
		w.requireRefusal(w.db.WriteNotes(w.ctx, w.schema, "first", notes), w.schema)
		require.Empty(w, w.tables())
	},
}

var readNotesCases = cases{
	"ReadNotes yields each of a dataset's notes once, with its revision and in no order, whether or not the ledger lists that revision": func(w *world) {
		w.update(w.open)
		var want [][3]string
		for _, revision := range []string{"listed", "abandoned"} {
			var notes []*loaderv1.Note
			for i := range 300 {
				key, value := fmt.Sprint("key ", i), fmt.Sprint(revision, i)
				notes, want = append(notes, &loaderv1.Note{Key: key, Value: value}), append(want, [3]string{revision, key, value})
			}
			w.writeNotes(revision, notes...)
		}
		w.update(func(l *ledger.Ledger) error { return l.Revise(0, "listed", nil) })
		w.db = w.process(w.dsn)
		require.ElementsMatch(w, want, w.notes())
	},
}
