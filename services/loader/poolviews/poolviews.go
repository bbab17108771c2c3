// Package poolviews is what both databases share in making the views that read
// pool state at any block. Each keeps its own SQL, and docs/queries.md is the contract.
//
// Most columns of a changeset row are unset, and the last value of one may lie
// millions of rows back. So both databases sort a pool's rows by their shape: a
// bit for each thing that a row tells. A pool has a few dozen shapes at most, and
// its state follows from the last row of each, and from the deltas since.
//
//	  1  liquidity             256  liquidity changes of a base block
//	  2  total supply          512  total supply delta
//	  4  absolute balance0    1024  balance0 delta
//	  8  absolute balance1    2048  balance1 delta
//	 16  price and tick       4096  creation
//	 32  protocol fee
//	 64  LP fee
//	128  reserves
package poolviews

import (
	"io/fs"
	"path"
	"strings"
	"sync"
	"text/template"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
	"github.com/weir-data/weir/pkg/schema"
)

var changeset = sync.OnceValue(func() string {
	derived, err := schema.Derive(poolstate.DBOut.Descriptor(), schema.Options{})
	if err != nil {
		panic("poolviews: pool state has no layout: " + err.Error())
	}
	return changesetOf(derived.Layout)
})

func changesetOf(layout schema.Layout) string {
	table, _ := layout.Table(poolstate.ChangesetTable)
	return schema.Layout{Tables: []schema.Table{table}}.Fingerprint()
}

// Fit reports whether layout is that of db_out or events_out. Another package
// may use the changeset's name for other columns.
func Fit(layout schema.Layout) bool { return changesetOf(layout) == changeset() }

// Script is files of SQL, run in the order of their names. They have text/template's
// actions between [[ and ]], since ClickHouse has a use for braces, and a blank line
// follows the semicolon that ends a statement.
type Script struct {
	template *template.Template
	files    []string
}

// Parse reads sql/*.sql. It panics on a mistake in them, since they are part of the program.
func Parse(files fs.FS, funcs template.FuncMap) Script {
	const pattern = "sql/*.sql"
	names, _ := fs.Glob(files, pattern) // Only a bad pattern fails.
	root := template.New("").Delims("[[", "]]").Funcs(template.FuncMap{"tickRatios": curve.TickRatios}).Funcs(funcs)
	return Script{template.Must(root.ParseFS(files, pattern)), names}
}

// Statements returns what makes the views in a schema, whose name is already quoted.
func (s Script) Statements(quotedSchema string) (statements []string) {
	for _, file := range s.files {
		text := strings.TrimSuffix(s.Part(path.Base(file), quotedSchema), ";")
		statements = append(statements, strings.Split(text, ";\n\n")...)
	}
	return statements
}

// Part returns one of the templates that the script defines.
func (s Script) Part(name, quotedSchema string) string {
	var text strings.Builder
	if err := s.template.ExecuteTemplate(&text, name, quotedSchema); err != nil {
		panic("poolviews: " + err.Error())
	}
	return strings.TrimSpace(text.String())
}
