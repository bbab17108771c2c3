// Package loader is the service that owns the database connections. It takes
// segments from any number of extractors over gRPC and applies each exactly once.
//
// It keeps no state of its own. All that it knows is in each dataset's ledger,
// so any replica serves any extractor. The rules are in package ledger, and
// each database has a package that implements Database.
package loader

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
)

// MinConnections is one each for a backfill, a live stream and the ledger.
const MinConnections = 3

// Config is what a Server needs.
type Config struct {
	Database Database
	// Connections is how many the database was opened with.
	Connections int
	// Tokens are who may call. With none, anyone may.
	Tokens Tokens
	// ConnectionAge, unless it is 0, is when a client is asked to connect anew, so that replicas added since get their share.
	ConnectionAge time.Duration
	// Effort is for the constraint passes whose callers do not say.
	Effort Effort
	Log    *slog.Logger
}

// Server implements the loader's gRPC services.
type Server struct {
	loaderv1.UnimplementedLoaderServiceServer

	db Database
	// constrainer is db, or nil if that has no constraints.
	constrainer   Constrainer
	effort        Effort
	connectionAge time.Duration
	tokens        Tokens
	log           *slog.Logger

	// Segments leave one connection for the ledger, so that a takeover can end a
	// stalled writer. Backfills leave one more, so that they cannot starve the head.
	segments, backfills *semaphore.Weighted
	largeChunk, passes  *semaphore.Weighted

	// alive ends when the loader stops, and with it the work that outlives requests.
	alive           context.Context
	chores, watches sync.WaitGroup
	upkeep          upkeep

	layouts sync.Map // schema name -> *knownLayout
}

// New returns a server over c.Database, which the caller closes.
func New(c Config) *Server {
	connections := int64(max(c.Connections, MinConnections))
	constrainer, _ := c.Database.(Constrainer)
	return &Server{
		db:            c.Database,
		constrainer:   constrainer,
		effort:        c.Effort,
		connectionAge: c.ConnectionAge,
		tokens:        c.Tokens,
		log:           c.Log,
		segments:      semaphore.NewWeighted(connections - 1),
		backfills:     semaphore.NewWeighted(connections - 2),
		largeChunk:    semaphore.NewWeighted(1),
		passes:        semaphore.NewWeighted(1),
		upkeep:        upkeep{lastLive: map[string]time.Time{}, analyzing: map[string]bool{}},
	}
}

// Drain waits for the passes and analyses that requests have left running. Call it when no more requests will come.
func (s *Server) Drain() { s.chores.Wait() }

// admit waits until a segment may have a connection.
func (s *Server) admit(ctx context.Context, live bool) (release func(), err error) {
	if !live {
		if err := s.backfills.Acquire(ctx, 1); err != nil {
			return nil, err
		}
	}
	releaseBackfill := func() {
		if !live {
			s.backfills.Release(1)
		}
	}
	if err := s.segments.Acquire(ctx, 1); err != nil {
		releaseBackfill()
		return nil, err
	}
	return func() { s.segments.Release(1); releaseBackfill() }, nil
}
