package loader

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader/ledger"
)

const (
	nothingToBuild = "ClickHouse has no keys or foreign keys, so there is nothing to build or drop"
	followInterval = 500 * time.Millisecond
)

// constraintsService implements loaderv1.ConstraintsServiceServer.
type constraintsService struct {
	loaderv1.UnimplementedConstraintsServiceServer
	server *Server
}

func (c constraintsService) Apply(req *loaderv1.ConstraintsServiceApplyRequest, stream loaderv1.ConstraintsService_ApplyServer) error {
	s, ctx := c.server, stream.Context()
	name, err := s.schemaName(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	effort, err := s.effort.With(int(req.GetParallelism()), req.GetWorkMem())
	if err != nil {
		return invalidf("%v", err)
	}
	if _, err := s.db.Update(ctx, name, func(l *ledger.Ledger) error {
		if !l.Exists() {
			return ledger.ErrNoDataset
		}
		return s.changePolicy(l, req.GetPolicy())
	}); err != nil {
		return s.statusOf(name, err)
	}
	return s.followPass(ctx, Pass{Schema: name, Goal: BuildAll, Effort: effort}, func(p *loaderv1.PassProgress) error {
		return stream.Send(&loaderv1.ConstraintsServiceApplyResponse{Progress: p})
	})
}

func (c constraintsService) Drop(req *loaderv1.ConstraintsServiceDropRequest, stream loaderv1.ConstraintsService_DropServer) error {
	s, ctx := c.server, stream.Context()
	name, err := s.schemaName(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	effort, err := s.effort.With(int(req.GetParallelism()), 0)
	if err != nil {
		return invalidf("%v", err)
	}
	if _, err := s.db.Read(ctx, name); err != nil {
		return s.statusOf(name, err)
	}
	if s.constrainer != nil && !req.GetConfirm() {
		return status.Errorf(codes.FailedPrecondition,
			`building the constraints of schema %q again can take hours: confirm with --yes, or "confirm": true`, name)
	}
	return s.followPass(ctx, Pass{Schema: name, Goal: DropAll, Effort: effort}, func(p *loaderv1.PassProgress) error {
		return stream.Send(&loaderv1.ConstraintsServiceDropResponse{Progress: p})
	})
}

func (c constraintsService) Status(req *loaderv1.ConstraintsServiceStatusRequest, stream loaderv1.ConstraintsService_StatusServer) error {
	s, ctx := c.server, stream.Context()
	name, err := s.schemaName(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	var last *loaderv1.ConstraintsServiceStatusResponse
	for {
		l, err := s.db.Read(ctx, name)
		if err != nil {
			return s.statusOf(name, err)
		}
		now, err := s.survey(ctx, name, l)
		if err != nil {
			return s.statusOf(name, err)
		}
		if !proto.Equal(now, last) {
			if err := stream.Send(now); err != nil {
				return err
			}
		}
		if last = now; !req.GetFollow() || !now.GetRunning() {
			return nil
		}
		select {
		case <-time.After(followInterval):
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
	}
}
