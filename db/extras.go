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
	// Tables are the kind's own, which [Database.StoreRows] fills. They never change, and are made before the views.
	Tables []Table
	// Views each come after those that they use. They may read the ledger and the notes.
	Views []View
	// Indexes are built with the constraints, where the database has those.
	Indexes []Index
}

// Table has a name that begins with _weir_, and a statement that makes it unless it is there.
type Table struct{ Name, Statement string }

// View is a view or a function, with the statement that makes or replaces it. One
// with no name is something that the views need, whose statement can be repeated.
type View struct {
	// Object is VIEW or FUNCTION, and Arguments a function's, in parentheses, as the database prints them.
	Object, Name, Arguments string
	Statement               string
}

// Index has a table and a name that are not quoted. Definition is what follows the table in CREATE INDEX.
type Index struct{ Table, Name, Definition string }

// Signature begins the comment of each schema and view that Weir has made.
const Signature = "Made by Weir"

const commentFormat = Signature + ": views of version %d"

// Comment is what each view says of itself.
func (e Extras) Comment() string { return fmt.Sprintf(commentFormat, e.Version) }

// Names lists the tables and the views.
func (e Extras) Names() (names []string) {
	for _, t := range e.Tables {
		names = append(names, t.Name)
	}
	for _, v := range e.Views {
		names = append(names, v.Name)
	}
	return names
}

// Found is what the database has under a table's or a view's name, or under a function's name and arguments.
type Found struct{ Definition, Comment string }

// Due returns e with only what is missing or of an older version, and what that needs.
// Whatever else has a view's name is somebody's own, and is left alone.
func (e Extras) Due(found map[string]Found) Extras {
	e.Tables = slices.DeleteFunc(slices.Clone(e.Tables), func(t Table) bool {
		_, exists := found[t.Name]
		return exists
	})
	e.Views = slices.DeleteFunc(slices.Clone(e.Views), func(v View) bool {
		there, exists := found[v.Name+v.Arguments]
		var version int
		_, _ = fmt.Sscanf(there.Comment, commentFormat, &version)
		// Those of format 1 have no comment, and _weir_ in their name or their definition.
		isWeirs := version > 0 || strings.Contains(v.Name+there.Definition, "_weir_")
		return exists && (version >= e.Version || !isWeirs)
	})
	if !slices.ContainsFunc(e.Views, func(v View) bool { return v.Name != "" }) {
		e.Views = nil
	}
	return e
}
