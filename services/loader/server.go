// Package loader is the service that owns the database connections. It takes
// segments from any number of extractors over gRPC and applies each exactly once.
//
// It keeps no state of its own. All that it knows is in each dataset's ledger, so any
// replica serves any extractor. Make a [Server] over a database with [New], and call
// [Server.Serve]. The rules are in package ledger, and the constraints in a service that this one serves.
package loader

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/constraints"
)

// Config is what a Server needs.
type Config struct {
	Database db.Database
	// Connections is how many the database was opened with.
	Connections int
	// ReadBack returns the query for what a dataset's kind of module needs to know of some blocks' rows, or nothing.
	ReadBack func(dialect db.Dialect, schema string, d ledger.Dataset, blocks span.Span) string
	// Tokens are who may call. With none, anyone may.
	Tokens Tokens
	// ConnectionAge, unless it is 0, is when a client is asked to connect anew, so that replicas added since get their share.
	ConnectionAge time.Duration
	// Effort is for the constraint passes whose callers do not say.
	Effort db.Effort
	Log    *slog.Logger
}

// Server implements the loader's gRPC service.
type Server struct {
	loaderv1.UnimplementedLoaderServiceServer

	config      Config
	db          db.Database
	log         *slog.Logger
	constraints *constraints.Service

	// Segments leave one connection for the ledger, so that a takeover can end a
	// stalled writer. Backfills leave one more, so that they cannot starve the head.
	segments, backfills *semaphore.Weighted
	// lastLive is when a segment last came from the head of a chain, in Unix seconds.
	lastLive atomic.Int64
	// ahead leaves one of the backfills' for a segment in its turn, which those ahead of it wait for.
	ahead      *semaphore.Weighted
	largeChunk *semaphore.Weighted

	layouts sync.Map // schema name -> *knownLayout
}

// New returns a server over c.Database, which the caller closes.
func New(c Config) *Server {
	connections := int64(max(c.Connections, db.MinConnections))
	s := &Server{
		config: c, db: c.Database, log: c.Log,
		segments:   semaphore.NewWeighted(connections - 1),
		backfills:  semaphore.NewWeighted(connections - 2),
		ahead:      semaphore.NewWeighted(connections - 3),
		largeChunk: semaphore.NewWeighted(1),
	}
	s.constraints = constraints.New(c.Database, c.Effort, constraints.Host{Schema: s.schemaName, Status: s.statusOf, Admit: s.admit}, c.Log)
	return s
}

// Drain waits for the passes and analyses that requests have left running. Call it when no more requests will come.
func (s *Server) Drain() { s.constraints.Drain() }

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
