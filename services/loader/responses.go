package loader

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/services/loader/ledger"
)

func (s *Server) describe(name string, l *ledger.Ledger) *loaderv1.Dataset {
	m := l.Module
	dataset := &loaderv1.Dataset{
		Schema:      name,
		Id:          l.ID,
		Database:    s.db.Kind(),
		Module:      &loaderv1.Module{Package: m.Package, Name: m.Name, Hash: m.Hash, Chain: m.Chain, ServedChain: m.Served, Settings: m.Settings},
		Layout:      l.Layout.Fingerprint(),
		LowestBlock: l.Lowest,
		LayoutRules: max(l.LayoutRules, 1),
		Revisions:   l.Revisions,
		Held:        l.Held().Proto(),
		Gaps:        l.Gaps().Proto(),
	}
	for _, r := range l.Ranges {
		dataset.Ranges = append(dataset.Ranges, describeRange(r))
	}
	return dataset
}

func describeRange(r ledger.Range) *loaderv1.Range {
	described := &loaderv1.Range{
		Span:          r.Proto(),
		Position:      &segmentv1.Position{NextBlock: r.Next, LastHash: r.Hash, Cursor: r.Cursor, ReversibleFrom: r.ReversibleFrom},
		LastSegment:   r.LastSegment,
		Owner:         r.Owner,
		Attempt:       r.Attempt,
		Live:          r.Live,
		Repair:        r.Repair,
		LastBlockTime: r.LastTime,
	}
	for _, s := range r.Stretches {
		described.Stretches = append(described.Stretches, &loaderv1.Stretch{Span: s.Proto(), Origin: &segmentv1.Origin{Rules: s.Rules, Revision: s.Revision}})
	}
	return described
}

// statusOf tells the caller what to do about err: try again, or find a person.
func (s *Server) statusOf(schema string, err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if refusal, ok := errors.AsType[ledger.RefusalError](err); ok {
		return status.Errorf(codes.FailedPrecondition, "schema %q: %v", schema, refusal)
	}
	switch {
	case errors.Is(err, ledger.ErrStale):
		return status.Error(codes.Aborted, err.Error())
	case errors.Is(err, ledger.ErrNoDataset):
		return status.Errorf(codes.NotFound, "schema %q holds no dataset: `weir status` lists those that do", schema)
	case errors.Is(err, context.Canceled):
		return status.FromContextError(err).Err()
	}
	s.log.Warn("the database failed a request", "schema", schema, "error", err)
	return status.Errorf(codes.Unavailable, "database: %v", err)
}

func invalidf(format string, args ...any) error {
	return status.Errorf(codes.InvalidArgument, format, args...)
}
