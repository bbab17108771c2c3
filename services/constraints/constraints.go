// Package constraints builds a dataset's keys and foreign keys after its load, while blocks go on landing.
//
// A pass is one round of building or dropping them. The dataset's policy says which
// it should have, and when a pass starts by itself. The loader makes a [Service], serves it
// over gRPC, and tells it when a run starts, reaches the head and finishes a range.
package constraints

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

const (
	nothingToBuild = "ClickHouse has no keys or foreign keys, so there is nothing to build or drop"
	noKeys         = "the package declares no keys, so its tables get none: to add some, annotate the file that `weir package extract-proto --sql` writes (docs/tables.md)"
	followInterval = 500 * time.Millisecond
)

// Host is what the service needs of the loader that serves it.
type Host struct {
	// Schema returns the schema that a request means, if its caller may use that.
	Schema func(ctx context.Context, typed string) (string, error)
	// Status turns an error into one that tells a caller what to do.
	Status func(schema string, err error) error
	// Admit waits for a turn at the loader's connections.
	Admit func(ctx context.Context, live bool) (release func(), err error)
}

// Service implements loaderv1.ConstraintsServiceServer.
type Service struct {
	loaderv1.UnimplementedConstraintsServiceServer

	db db.Database
	// constrainer is db, or nil if that has no constraints.
	constrainer db.Constrainer
	effort      db.Effort
	host        Host
	log         *slog.Logger

	// alive ends when the loader stops, and with it the work that outlives requests.
	alive           context.Context
	chores, watches sync.WaitGroup
	passes          *semaphore.Weighted
	upkeep          upkeep
}

// New returns a service whose passes take effort, unless their callers say otherwise.
func New(database db.Database, effort db.Effort, host Host, log *slog.Logger) *Service {
	constrainer, _ := database.(db.Constrainer)
	return &Service{
		db: database, constrainer: constrainer, effort: effort, host: host, log: log,
		passes: semaphore.NewWeighted(1), upkeep: upkeep{lastLive: map[string]time.Time{}, analyzing: map[string]bool{}},
	}
}

// Start lets the service work in the background, until ctx ends or stop is called. stop waits for that work.
func (s *Service) Start(ctx context.Context) (stop func()) {
	alive, end := context.WithCancel(ctx)
	s.alive = alive
	return func() {
		end()
		s.watches.Wait()
		s.chores.Wait()
	}
}

// Drain waits for the passes and analyses that are under way.
func (s *Service) Drain() { s.chores.Wait() }

// Apply implements loaderv1.ConstraintsServiceServer.
func (s *Service) Apply(req *loaderv1.ConstraintsServiceApplyRequest, stream loaderv1.ConstraintsService_ApplyServer) error {
	ctx := stream.Context()
	name, err := s.host.Schema(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	effort, err := s.effort.With(int(req.GetParallelism()), req.GetWorkMem())
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "%v", err)
	}
	l, err := s.db.Update(ctx, name, func(l *ledger.Ledger) error {
		if !l.Exists() {
			return ledger.ErrNoDataset
		}
		return s.ChangePolicy(l, req.GetPolicy())
	})
	if err != nil {
		return s.host.Status(name, err)
	}
	if s.constrainer != nil && !edits.In(l.Layout) && !slices.ContainsFunc(l.Layout.Tables[1:], declaresKey) {
		if err := stream.Send(&loaderv1.ConstraintsServiceApplyResponse{Progress: &loaderv1.PassProgress{Message: noKeys}}); err != nil {
			return err
		}
	}
	return s.followPass(ctx, db.Pass{Schema: name, Goal: db.BuildAll, Effort: effort}, func(p *loaderv1.PassProgress) error {
		return stream.Send(&loaderv1.ConstraintsServiceApplyResponse{Progress: p})
	})
}

func declaresKey(t schema.Table) bool { return len(t.PrimaryKey)+len(t.Unique)+len(t.ForeignKeys) > 0 }

// Drop implements loaderv1.ConstraintsServiceServer.
func (s *Service) Drop(req *loaderv1.ConstraintsServiceDropRequest, stream loaderv1.ConstraintsService_DropServer) error {
	ctx := stream.Context()
	name, err := s.host.Schema(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	effort, err := s.effort.With(int(req.GetParallelism()), 0)
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "%v", err)
	}
	if _, err := s.db.Read(ctx, name); err != nil {
		return s.host.Status(name, err)
	}
	if s.constrainer != nil && !req.GetConfirm() {
		return status.Errorf(codes.FailedPrecondition,
			`building the constraints of schema %q again can take hours: confirm with --yes, or "confirm": true`, name)
	}
	return s.followPass(ctx, db.Pass{Schema: name, Goal: db.DropAll, Effort: effort}, func(p *loaderv1.PassProgress) error {
		return stream.Send(&loaderv1.ConstraintsServiceDropResponse{Progress: p})
	})
}

// Status implements loaderv1.ConstraintsServiceServer.
func (s *Service) Status(req *loaderv1.ConstraintsServiceStatusRequest, stream loaderv1.ConstraintsService_StatusServer) error {
	ctx := stream.Context()
	name, err := s.host.Schema(ctx, req.GetSchema())
	if err != nil {
		return err
	}
	var last *loaderv1.ConstraintsServiceStatusResponse
	for {
		l, err := s.db.Read(ctx, name)
		if err != nil {
			return s.host.Status(name, err)
		}
		now, err := s.survey(ctx, name, l)
		if err != nil {
			return s.host.Status(name, err)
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
