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
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"text/template"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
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

// Version goes up with every change to either database's views.
const Version = 2

// Comment is what each view says of itself.
var Comment = fmt.Sprintf(commentFormat, Version)

const commentFormat = "Made by Weir: views of version %d"

// View is a view or a function, with the statement that makes or replaces it. One
// with no name is something that the views need, whose statement can be repeated.
type View struct {
	// Object is VIEW or FUNCTION, and Arguments a function's, in parentheses.
	Object, Name, Arguments string
	Statement               string
}

var creates = regexp.MustCompile(`(?m)^CREATE OR REPLACE (VIEW|FUNCTION) \x00\.(\w+)(\(.*?\))?`)

// Views returns the views of a schema, whose name is already quoted, each after those that it uses.
func (s Script) Views(quotedSchema string) (views []View) {
	for _, file := range s.files {
		// Parsed without the schema's name, which may hold anything but a NUL.
		for statement := range strings.SplitSeq(strings.TrimSuffix(s.Part(path.Base(file), "\x00"), ";"), ";\n\n") {
			literal := `E'` + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(quotedSchema)
			view := View{Statement: strings.NewReplacer("E'\x00", literal, "\x00", quotedSchema).Replace(statement)}
			if match := creates.FindStringSubmatch(statement); match != nil {
				view.Object, view.Name, view.Arguments = match[1], match[2], match[3]
			}
			views = append(views, view)
		}
	}
	return views
}

// Found is what has a view's name in the database.
type Found struct{ Definition, Comment string }

// Due returns the views that are missing or of an older version, with what they need.
// Whatever else has a view's name is somebody's own, and is left alone.
func Due(views []View, found map[string]Found) []View {
	due := slices.DeleteFunc(slices.Clone(views), func(v View) bool {
		there, exists := found[v.Name]
		var version int
		_, _ = fmt.Sscanf(there.Comment, commentFormat, &version) // Those of format 1 have no comment.
		return exists && (version >= Version || !strings.Contains(v.Name+there.Definition, "_weir_"))
	})
	if !slices.ContainsFunc(due, func(v View) bool { return v.Name != "" }) {
		return nil
	}
	return due
}

// ReadBackQuery is the query for a line about each pool that has rows in some blocks: its first
// block, and then its protocol, id and tokens and whether that block created it. Where rows do not
// name pools, it gives the first block that created one. It is empty for another package's layout.
func ReadBackQuery(layout schema.Layout, quotedSchema, isCreation string, blocks span.Span) string {
	from := func(table string) string {
		return fmt.Sprintf(` FROM %s.%s WHERE _block_number_ >= %d AND _block_number_ < %d`, quotedSchema, table, blocks.Start, blocks.Stop)
	}
	if Fit(layout) {
		return `SELECT concat(CAST(min(_block_number_) AS text), ' ', min(protocol), ' ', pool, ' ', min(token0), ' ', min(token1), ' ',
			max(CASE WHEN ` + isCreation + ` THEN 'created' ELSE '' END))` + from(poolstate.ChangesetTable) + ` GROUP BY pool`
	}
	for _, table := range []string{poolstate.ManifestTable, poolstate.EventKeyTable} {
		if _, ok := layout.Table(table); ok {
			return `SELECT CAST(_block_number_ AS text)` + from(table) +
				` AND event_type IN ('uniswap_v2_pair_created', 'uniswap_v3_pool_created', 'uniswap_v4_initialize') ORDER BY _block_number_ LIMIT 1`
		}
	}
	return ""
}

// Part returns one of the templates that the script defines.
func (s Script) Part(name, quotedSchema string) string {
	var text strings.Builder
	if err := s.template.ExecuteTemplate(&text, name, quotedSchema); err != nil {
		panic("poolviews: " + err.Error())
	}
	return strings.TrimSpace(text.String())
}
