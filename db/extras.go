package db

import (
	"fmt"
	"slices"
	"strings"
)

// Extras is what a kind of module adds to a dataset's tables, in one database's SQL.
type Extras struct {
	// Version goes up with every change to the views. Those of an older one are replaced.
	Version int
	// Views each come after those that they use. They may read the ledger and the notes.
	Views []View
	// Indexes are built with the constraints, where the database has those.
	Indexes []Index
}

// View is a view or a function, with the statement that makes or replaces it. One
// with no name is something that the views need, whose statement can be repeated.
// Its name or its definition has _weir_ in it, which tells it from a user's own.
type View struct {
	// Object is VIEW or FUNCTION, and Arguments a function's, in parentheses.
	Object, Name, Arguments string
	Statement               string
}

// Index has a table and a name that are not quoted. Definition is what follows the table in CREATE INDEX.
type Index struct{ Table, Name, Definition string }

const commentFormat = "Made by Weir: views of version %d"

// Comment is what each view says of itself.
func (e Extras) Comment() string { return fmt.Sprintf(commentFormat, e.Version) }

// Names lists the views.
func (e Extras) Names() (names []string) {
	for _, v := range e.Views {
		names = append(names, v.Name)
	}
	return names
}

// FoundView is what has a view's name in the database.
type FoundView struct{ Definition, Comment string }

// Due returns e with only the views that are missing or of an older version, and what they need.
// Whatever else has a view's name is somebody's own, and is left alone.
func (e Extras) Due(found map[string]FoundView) Extras {
	e.Views = slices.DeleteFunc(slices.Clone(e.Views), func(v View) bool {
		there, exists := found[v.Name]
		var version int
		_, _ = fmt.Sscanf(there.Comment, commentFormat, &version) // Those of format 1 have no comment.
		return exists && (version >= e.Version || !strings.Contains(v.Name+there.Definition, "_weir_"))
	})
	if !slices.ContainsFunc(e.Views, func(v View) bool { return v.Name != "" }) {
		e.Views = nil
	}
	return e
}
