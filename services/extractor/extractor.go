// Package extractor is the service that turns a stream of blocks into segments
// and sees them into a database, through a loader. It spends CPU and disk, and
// never holds a database credential.
//
// Make one with [New], and call [Extractor.Run]. In each lane (lane.go) two loops share
// a spool. The producer (produce.go) streams what is neither in the database nor in
// the spool, encodes it on several workers and seals it. The shipper (ship.go) sends
// the oldest segments to the loader and deletes them once confirmed. Neither waits for the
// other, except at the spool's budget. Package ledger tells each what to do next.
package extractor

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/span"
)

// Rules is the version of the rules by which this release makes rows. The ledger records it for each
// block. It goes up with any change that gives other rows, or other tables, for the same block.
const Rules = 2

// ErrInterrupted ends a run that was stopped before it had loaded its blocks.
var ErrInterrupted = errors.New("interrupted: run the same command again to load the rest")

// Config is what an Extractor needs.
type Config struct {
	Source Source
	Module Module
	Loader loaderv1.LoaderServiceClient
	// Schema is empty for the loader's default.
	Schema string

	// Blocks is what to load. If its last span is open, the run follows the head.
	Blocks span.Set
	// Lowest is where the dataset's history should start, which for a shard is below Blocks.
	Lowest *uint64
	// Part says that others load the rest of a larger range at the same time.
	Part bool
	// ResumeTail goes on from the dataset's tail even if Blocks starts later, as
	// a start that is relative to the head does after every restart.
	ResumeTail bool
	FinalOnly  bool
	// UndoBuffer is how many blocks must follow one that is not final, before it is loaded.
	UndoBuffer int
	// Repair first deletes what the dataset holds of Blocks.
	Repair         bool
	AllowAdditions bool
	// SkipRowCheck starts even if the tables lack the last rows that the ledger claims.
	SkipRowCheck bool
	// Prepare, if set, reads and adds to the dataset's notes, before the first block and again after
	// the last. It returns the held blocks that are outdated. Those in Reloadable are loaded again.
	Prepare    func(context.Context, *notebook.Book) (outdated span.Set, err error)
	Reloadable span.Set
	// Noted says that the rows depend on the notes that Prepare was given.
	Noted bool
	// Constraints is the changes to the dataset's policy, and may be empty. If it
	// is nil, the loader does not compare the policy with the catalog either.
	Constraints *loaderv1.ConstraintPolicy

	// Lanes is how many parts Blocks is cut into, each with its own stream, claim
	// and database connection. Above 1, Blocks must have an end.
	Lanes   int
	Spool   SpoolConfig
	Workers int
	// WriteDuration is how long the database should take over a segment, and MaxSegmentSize bounds one.
	WriteDuration  time.Duration
	MaxSegmentSize int64

	Log *slog.Logger
}

func (c Config) followsHead() bool { return c.Blocks.Hull().IsOpen() }

// SpoolConfig says where segments wait, and for how long one stays open.
type SpoolConfig struct {
	Dir         string
	MaxSize     int64
	Compression segmentv1.Compression
	// MaxIdle is the longest that a block waits in the open segment. Zero is no limit.
	MaxIdle time.Duration
}

// Extractor loads one module's blocks into one dataset.
type Extractor struct {
	config Config
	lanes  []*lane
}

// New locks and recovers the spool. The caller must Close the extractor.
func New(c Config) (*Extractor, error) {
	configs, err := c.split()
	if err != nil {
		return nil, err
	}
	e := Extractor{config: c}
	for _, config := range configs {
		l, err := openLane(config)
		if err != nil {
			return nil, errors.Join(err, e.Close())
		}
		e.lanes = append(e.lanes, l)
	}
	e.introduceLanes()
	return &e, nil
}

// Close releases the spool.
func (e *Extractor) Close() (err error) {
	for _, l := range e.lanes {
		err = errors.Join(err, l.spool.Close())
	}
	return err
}

// Run returns nil once the database holds every block asked for. When ctx ends
// it seals what has arrived, and returns ErrInterrupted unless it was following
// the head, which has no other way to end.
func (e *Extractor) Run(ctx context.Context) error {
	err := e.rounds(ctx)
	switch {
	case ctx.Err() == nil || !errors.Is(err, context.Canceled) && status.Code(err) != codes.Canceled:
		return err
	case e.config.followsHead():
		return nil
	}
	return ErrInterrupted
}

// Progress may be called at any time, from any goroutine.
func (e *Extractor) Progress() (total Progress) {
	for _, l := range e.lanes {
		total = total.plus(l.progress())
	}
	return total
}
