// Package kinds says what a module's output means. Each kind of module has a package
// under this one, and imports no database driver.
//
// A kind has two sides. Before a run, [All.Load] turns a package into a [Program]:
// how its output becomes rows, and where its blocks can come from. Given a dataset,
// [All.Of] finds the kind that fills it, which says what goes with its tables and what
// can be checked. The services are handed these as functions, and know no kind by name.
package kinds

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/services/verify"
)

// Kind is one meaning that a module's output can have. All but Load may be nil.
type Kind struct {
	// Builtin is the name of a package that is part of Weir, if the kind has one.
	Builtin string
	// Load returns nil if the module is of another kind. pkg is nil for the built-in package.
	Load func(ctx context.Context, req Request, pkg *spkg.Package) (*Program, error)

	// Fills reports whether a dataset is of this kind. Only then is the rest used.
	Fills func(ledger.Dataset) bool
	// Extras returns the views and indexes that go with the dataset's tables.
	Extras func(dialect db.Dialect, schema string, d ledger.Dataset) db.Extras
	// ReadBack returns the query for what a run must know of some blocks' rows before it starts.
	ReadBack func(dialect db.Dialect, schema string, d ledger.Dataset, blocks span.Span) string
	// Checks returns what verify can check, beyond what it does for every dataset.
	Checks func(Inspection) verify.Checks
}

// Inspection is what a kind's checks may use.
type Inspection struct {
	ledger.Dataset
	// Notes reads the dataset's notes as they are now.
	Notes func(context.Context) (*notebook.Book, error)
	// Open opens a module of the dataset's package, at the source that the user has named.
	Open func(ctx context.Context, module string) (*Source, error)
}

// Request names a module, and says how to run it.
type Request struct {
	// Package is a path, a URL, a name in the registry, or a kind's Builtin. Module may be empty for its default.
	Package, Module string
	Recipe          *loaderv1.Recipe
	Log             *slog.Logger
}

// All is the kinds that a program knows. The first to take a module has it.
type All []Kind

// Load returns the program that runs a module.
func (all All) Load(ctx context.Context, req Request) (p *Program, err error) {
	var pkg *spkg.Package
	if i := slices.IndexFunc(all, func(k Kind) bool { return k.Builtin != "" && k.Builtin == req.Package }); i >= 0 {
		all = all[i : i+1]
	} else if pkg, err = spkg.Load(ctx, req.Package); err != nil {
		return nil, err
	}
	for _, kind := range all {
		if p, err = kind.Load(ctx, req, pkg); err != nil {
			return nil, err
		} else if p != nil {
			return p, p.describe(req, pkg != nil)
		}
	}
	return nil, fmt.Errorf("no kind of module takes package %s", spkg.Redact(req.Package))
}

// Of returns the kind that fills a dataset, or the zero Kind if that has nothing to add to it.
func (all All) Of(d ledger.Dataset) Kind {
	for _, kind := range all {
		if kind.Fills != nil && kind.Fills(d) {
			return kind
		}
	}
	return Kind{}
}

// Extras is that of the dataset's kind.
func (all All) Extras(dialect db.Dialect, schema string, d ledger.Dataset) db.Extras {
	if extras := all.Of(d).Extras; extras != nil {
		return extras(dialect, schema, d)
	}
	return db.Extras{}
}

// ReadBack is that of the dataset's kind.
func (all All) ReadBack(dialect db.Dialect, schema string, d ledger.Dataset, blocks span.Span) string {
	if readBack := all.Of(d).ReadBack; readBack != nil {
		return readBack(dialect, schema, d, blocks)
	}
	return ""
}
