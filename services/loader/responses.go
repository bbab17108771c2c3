package loader

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

func (s *Server) describe(name string, l *ledger.Ledger) *loaderv1.Dataset {
	dataset := l.Proto()
	dataset.Schema, dataset.Database = name, s.db.Dialect().Database
	return dataset
}

// statusOf tells the caller what to do about err: try again, or find a person. It keeps nil.
func (s *Server) statusOf(schema string, err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	if refusal, ok := errors.AsType[ledger.RefusalError](err); ok {
		return status.Errorf(codes.FailedPrecondition, "schema %q: %v", schema, refusal)
	}
	switch {
	case errors.Is(err, db.ErrTogether):
		again, _ := status.New(codes.Aborted, err.Error()).WithDetails(new(loaderv1.SendSingly)) // An empty message always marshals.
		return again.Err()
	case errors.Is(err, db.ErrNotAhead):
		return status.Error(codes.ResourceExhausted, err.Error())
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
