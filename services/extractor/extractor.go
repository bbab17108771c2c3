// Package extractor is the service that turns a stream of blocks into segments
// and sees them into a database, through a loader. It spends CPU and disk, and
// never holds a database credential.
//
// Two loops share a spool. The producer (produce.go) streams what is neither in
// the database nor in the spool, encodes it on several workers and seals it.
// The shipper (ship.go) sends the oldest segment to the loader and deletes it
// once confirmed. Neither waits for the other, except at the spool's budget.
// What each does next follows from the ledger and the spool alone (plan.go), so
// a restart, a reconnect and a restored database are all the same case.
package extractor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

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
	// ResumeTail goes on from the dataset's tail even if Blocks starts later, as
	// a start that is relative to the head does after every restart.
	ResumeTail bool
	FinalOnly  bool
	// Repair first deletes what the dataset holds of Blocks.
	Repair         bool
	AllowAdditions bool

	Spool   SpoolConfig
	Workers int
	// WriteDuration is how long the database should take over a segment, and MaxSegmentSize bounds one.
	WriteDuration  time.Duration
	MaxSegmentSize int64

	Log *slog.Logger
}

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
	log    *slog.Logger
	schema *schema.Schema
	spool  *segment.Spool
	sizer  *segment.Sizer
	agenda *agenda
	tally  tally
}

// New locks and recovers the spool. The caller must Close the extractor.
func New(c Config) (*Extractor, error) {
	derived, err := c.Module.Schema()
	if err != nil {
		return nil, err
	}
	spool, err := segment.OpenSpool(c.Spool.Dir, segment.SpoolOptions{MaxSize: c.Spool.MaxSize, Compression: c.Spool.Compression, Log: c.Log})
	if errors.Is(err, segment.ErrLocked) {
		return nil, fmt.Errorf("%w: give each extractor its own --spool-dir", err)
	}
	if err != nil {
		return nil, err
	}
	memory, err := recall(spool, c, derived.Layout)
	if err != nil {
		return nil, errors.Join(err, spool.Close())
	}
	return &Extractor{
		config: c,
		log:    c.Log,
		schema: derived,
		spool:  spool,
		sizer:  segment.NewSizer(c.WriteDuration, c.MaxSegmentSize),
		agenda: newAgenda(c, spool, memory),
	}, nil
}

// Close releases the spool.
func (e *Extractor) Close() error { return e.spool.Close() }

// Run returns nil once the database holds every block asked for. When ctx ends
// it seals what has arrived, and returns ErrInterrupted unless it was following
// the head, which has no other way to end.
func (e *Extractor) Run(ctx context.Context) error {
	producing, stopProducing := context.WithCancel(ctx)
	defer stopProducing()
	// After the producer fails, the blocks before the failure are still shipped.
	more, noMore := context.WithCancel(ctx)
	produced := make(chan error, 1)
	go func() {
		defer noMore()
		produced <- e.produce(producing)
	}()

	shipErr := (&shipper{Extractor: e, more: more}).run(ctx)
	stopProducing()
	if err := <-produced; err != nil {
		return err
	}
	switch blocks := e.config.Blocks; {
	case shipErr == nil || ctx.Err() == nil:
		return shipErr
	case len(blocks) > 0 && blocks[len(blocks)-1].IsOpen():
		return nil
	}
	return ErrInterrupted
}
