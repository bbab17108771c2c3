package loader

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Open implements loaderv1.LoaderServiceServer.
func (s *Server) Open(ctx context.Context, req *loaderv1.OpenRequest) (*loaderv1.OpenResponse, error) {
	return s.open(ctx, req, s.db.Update)
}

// SetUp is Open for a dataset of edits, together with a script. It is no RPC: only a process that holds the DSN runs SQL.
func (s *Server) SetUp(ctx context.Context, req *loaderv1.OpenRequest, script db.Script) (*loaderv1.OpenResponse, error) {
	editor, ok := s.db.(db.Editor)
	if !ok {
		return nil, status.Error(codes.FailedPrecondition, s.db.Dialect().RefuseEdits().Error())
	}
	return s.open(ctx, req, func(ctx context.Context, name string, update func(*ledger.Ledger) error) (*ledger.Ledger, error) {
		return editor.SetUp(ctx, name, script, update)
	})
}

func (s *Server) open(ctx context.Context, req *loaderv1.OpenRequest,
	update func(context.Context, string, func(*ledger.Ledger) error) (*ledger.Ledger, error),
) (*loaderv1.OpenResponse, error) {
	name, err := s.schemaName(ctx, req.GetSchema())
	if err != nil {
		return nil, err
	}
	starting, wanted := req.GetConstraints() != nil, span.FromProto(req.GetWanted())
	l, err := update(ctx, name, func(l *ledger.Ledger) error {
		if err := l.CheckSpool(req.GetDatasetId()); err != nil {
			return err
		}
		// A dataset keeps the rules that first made its tables.
		rules := req.GetOutput().GetLayoutRules()
		if l.Exists() {
			rules = l.LayoutRules
		} else if rules == schema.UpstreamRules {
			return invalidf("version %d of the rules is for tables that are adopted", rules)
		}
		dataset, err := describedDataset(req, max(rules, schema.FirstRules))
		if err != nil {
			return err
		}
		if _, takesEdits := s.db.(db.Editor); !takesEdits && edits.In(dataset.Layout) {
			return s.db.Dialect().RefuseEdits()
		}
		if err := l.CheckParts(); err != nil && req.GetPart() {
			return err
		}
		if err := l.Settle(req.GetAbandon(), req.GetResolved()); err != nil {
			return err
		}
		if err := l.Open(dataset, req.GetAllowAdditions()); err != nil {
			return err
		}
		if err := s.constraints.ChangePolicy(l, req.GetConstraints()); err != nil || req.GetOwner() == "" {
			return err
		}
		if starting {
			l.Constraints.Settled = false
		}
		return l.Resume(req.GetOwner(), wanted)
	})
	if err == nil {
		err = l.CheckDoubt() // Only now, so that a doubt which this update has raised is stored.
	}
	if err == nil && starting && req.GetOwner() != "" && !req.GetSkipRowCheck() {
		err = s.checkLastRows(ctx, name, l, wanted)
	}
	var notices []string
	if err == nil && starting {
		notices, err = s.constraints.Greet(ctx, name, l, wanted)
	}
	if err != nil {
		return nil, s.statusOf(name, err)
	}
	return &loaderv1.OpenResponse{Dataset: s.describe(name, l), Notices: notices}, nil
}

// describedDataset derives the tables that req asks for. Extractors send
// descriptors and never SQL, so every statement is the loader's own.
func describedDataset(req *loaderv1.OpenRequest, rules uint32) (ledger.Dataset, error) {
	module, output := req.GetModule(), req.GetOutput()
	if module.GetName() == "" || module.GetHash() == "" {
		return ledger.Dataset{}, invalidf("the module needs a name and a hash")
	}
	if err := errors.Join(checkBlocks(req.GetLowestBlock()), checkTexts(req.GetOwner(), module.GetName(), module.GetHash(), module.GetChain(), strings.Join(module.GetServedChain(), " "))); err != nil {
		return ledger.Dataset{}, invalidf("%v", err)
	}
	root, err := schema.Resolve(output.GetFiles(), output.GetMessage())
	if err != nil {
		return ledger.Dataset{}, invalidf("%v", err)
	}
	encoding, err := schema.ParseBytesEncoding(output.GetBytesEncoding())
	if err != nil {
		return ledger.Dataset{}, invalidf("%v", err)
	}
	derived, err := schema.Derive(root, schema.Options{BytesEncoding: encoding, Rules: int(rules)})
	if err != nil {
		return ledger.Dataset{}, invalidf("%v", err)
	}
	return ledger.Dataset{
		ID:          rand.Text(),
		Module:      ledger.ModuleFromProto(module),
		Message:     output.GetMessage(),
		Layout:      derived.Layout,
		Lowest:      req.LowestBlock,
		LayoutRules: rules,
		SetUp:       req.GetSetup(),
	}, nil
}

// Claim implements loaderv1.LoaderServiceServer.
func (s *Server) Claim(ctx context.Context, req *loaderv1.ClaimRequest) (*loaderv1.ClaimResponse, error) {
	if err := checkSpans(req.GetWanted()); err != nil {
		return nil, err
	}
	dataset, err := s.updateAs(ctx, req.GetWriter(), func(l *ledger.Ledger) error {
		return l.Claim(req.GetWriter().GetOwner(), span.FromProto(req.GetWanted()), req.GetFinalOnly(), req.GetSiblings()...)
	})
	return &loaderv1.ClaimResponse{Dataset: dataset}, err
}

// Repair implements loaderv1.LoaderServiceServer.
func (s *Server) Repair(ctx context.Context, req *loaderv1.RepairRequest) (*loaderv1.RepairResponse, error) {
	if err := checkSpans(req.GetBlocks()...); err != nil {
		return nil, err
	}
	name, _, err := s.writerOf(ctx, req.GetWriter())
	if err != nil {
		return nil, err
	}
	// In this order, every block that the ledger holds has a row of checksums at every moment.
	holes, checksums := span.SetFromProto(req.GetBlocks()), db.Checksums{Database: s.db, Schema: name}
	below, above, err := s.cutChecksums(ctx, name, holes)
	if err == nil {
		err = checksums.Store(ctx, below)
	}
	if err != nil && !errors.Is(err, ledger.ErrNoDataset) {
		return nil, s.statusOf(name, err)
	}
	dataset, err := s.updateAs(ctx, req.GetWriter(), func(l *ledger.Ledger) error { return l.Repair(req.GetWriter().GetOwner(), holes) })
	if err != nil {
		return nil, err
	}
	if err := checksums.Store(ctx, above); err != nil {
		return nil, s.statusOf(name, err)
	}
	return &loaderv1.RepairResponse{Dataset: dataset}, nil
}

// updateAs changes the ledger, if it is still the one that w opened.
func (s *Server) updateAs(ctx context.Context, w *loaderv1.Writer, update func(*ledger.Ledger) error) (*loaderv1.Dataset, error) {
	name, writer, err := s.writerOf(ctx, w)
	if err != nil {
		return nil, err
	}
	l, err := s.db.Update(ctx, name, func(l *ledger.Ledger) error {
		if err := writer.Check(l.Dataset); err != nil {
			return err
		}
		return update(l)
	})
	if err != nil {
		return nil, s.statusOf(name, err)
	}
	return s.describe(name, l), nil
}

// Status implements loaderv1.LoaderServiceServer.
func (s *Server) Status(ctx context.Context, req *loaderv1.StatusRequest) (*loaderv1.StatusResponse, error) {
	names, err := s.schemasAskedFor(ctx, req)
	if err != nil {
		return nil, err
	}
	var resp loaderv1.StatusResponse
	for _, name := range names {
		l, err := s.db.Read(ctx, name)
		if errors.Is(err, ledger.ErrNoDataset) && req.Schema == nil {
			continue // Dropped since it was listed.
		}
		if err != nil {
			return nil, s.statusOf(name, err)
		}
		dataset := s.describe(name, l)
		if resp.Datasets = append(resp.Datasets, dataset); !req.GetCountRows() || l.Adoption != nil { // The old sink counts no rows.
			continue
		}
		// A role may read the ledger alone, and a broken dataset is when its status is wanted most.
		if rows, err := s.countRows(ctx, name, l); err != nil {
			s.log.WarnContext(ctx, "could not count the rows", "schema", name, "error", err)
		} else {
			dataset.Rows = &rows
		}
	}
	return &resp, nil
}

func (s *Server) schemasAskedFor(ctx context.Context, req *loaderv1.StatusRequest) ([]string, error) {
	if req.Schema != nil {
		name, err := s.schemaName(ctx, req.GetSchema())
		return []string{name}, err
	}
	names, err := s.db.Schemas(ctx)
	if err != nil {
		return nil, s.statusOf("", err)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !grantOf(ctx).allows(name) }), nil
}
