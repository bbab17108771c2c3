package kinds

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

// Program is a module that is ready to run.
type Program struct {
	extractor.Module
	// Network is the one that the user or else the package names, if any.
	Network string
	// Provided returns what an endpoint runs.
	Provided func() (*spkg.Output, error)
	// CheckEndpoint refuses an endpoint of another chain, and returns the names of the one that it serves.
	CheckEndpoint func(context.Context, *stream.Client, stream.Info) ([]string, error)
	// IfChainBegins tells a user how to say that the chain itself begins at block %d.
	IfChainBegins string
	// Prepare, if set, is the extractor's for a run from an endpoint.
	Prepare func(context.Context, *notebook.Book) (span.Set, error)
	// Script is the SQL that makes the tables, if the rows are edits and the package has any.
	Script string
	// OpenFiles is set if the module can run on block files.
	OpenFiles func(ctx context.Context, paths []string, bounds span.Bounds) (*Source, error)

	log *slog.Logger
}

// Source is a module with a source of blocks.
type Source struct {
	extractor.Source
	extractor.Module
	// Asked is the blocks that the user asked for, and Available those that the source can give.
	Asked     span.Span
	Available span.Set
	// Prepare and Noted are the extractor's.
	Prepare func(context.Context, *notebook.Book) (span.Set, error)
	Noted   bool
	// Learn, if set, is Prepare for a run that writes nothing.
	Learn func(context.Context, *notebook.Book) error
}

// Provided is what the kinds of a user's own packages share: the program for the module that req names, as yet with no rows.
func Provided(req Request, pkg *spkg.Package) (*Program, *spkg.Output, error) {
	r := req.Recipe
	if err := pkg.Configure(r.GetNetwork(), r.GetParams()); err != nil {
		return nil, nil, err
	}
	out, err := pkg.Output(req.Module)
	if err != nil {
		return nil, nil, err
	}
	return &Program{
		Module: extractor.Module{
			// A package's default network is often wrong, so only one that the user names says what the chain is.
			Identity: &loaderv1.Module{Name: out.Name, Hash: out.Hash, Chain: r.GetNetwork()},
			Leeway:   schema.Leeway{LossyText: r.GetLossyColumns(), Unbounded: r.GetUnboundedColumns()},
		},
		Network:  pkg.Network(),
		Provided: func() (*spkg.Output, error) { return out, nil },
		CheckEndpoint: func(_ context.Context, _ *stream.Client, info stream.Info) ([]string, error) {
			return servedChain(info, r.GetNetwork(), r.GetEndpointChain())
		},
		IfChainBegins: "say so with --first-block %d",
	}, out, nil
}

// Edits reports whether the module's rows are edits to the user's own tables.
func (p *Program) Edits() bool { return p.Output == edits.Output() }

// describe adds what a dataset records so that its module can be run again.
func (p *Program) describe(req Request, loaded bool) (err error) {
	recipe := ledger.Complete(req.Recipe, p.Identity.GetRecipe())
	recipe.Chain, recipe.ProtoFile = cmp.Or(p.Identity.GetRecipe().GetChain(), recipe.GetChain()), Absolute(recipe.GetProtoFile())
	// A URL may hold a key, so it is recorded only as Module.Package, which leaves that out.
	if recipe.PackageFile = ""; loaded {
		recipe.PackageFile = Absolute(req.Package)
	}
	p.Identity.Package, p.Identity.Recipe, p.log = spkg.Redact(req.Package), recipe, req.Log
	if p.BytesEncoding, err = schema.ParseBytesEncoding(cmp.Or(recipe.GetBytesEncoding(), "raw")); err != nil {
		return err
	}
	return p.checkTables()
}

// Absolute returns the absolute path of a file, or nothing if none is there.
func Absolute(path string) string {
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	path, _ = filepath.Abs(path)
	return path
}

// checkTables says early what is wrong with a module's tables. Only the dataset knows
// which rules it follows, so a fault is left for later unless it is one under all.
func (p *Program) checkTables() error {
	derived, err := p.Schema()
	if err == nil {
		if !derived.Annotated {
			p.log.Warn("the output has no annotations, so its tables get no keys: add them to the file that " +
				"`weir package extract-proto --sql` writes, and pass it as --proto-file-override (docs/tables.md)")
		}
		return nil
	}
	first := p.Module
	first.Rules = schema.FirstRules
	if _, firstErr := first.Schema(); firstErr == nil {
		return nil
	} else if firstErr.Error() != err.Error() {
		return fmt.Errorf("%w; and for a dataset of format 1, %w", err, firstErr)
	}
	return err
}
