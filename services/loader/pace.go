package loader

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// maxAhead, with the segment in its turn, is about what one extractor can feed.
const maxAhead = 3

// liveFirst is how long after a live segment backfills give way, with small commits and none ahead.
const liveFirst = time.Minute

func (s *Server) takesLive() bool { return time.Since(time.Unix(s.lastLive.Load(), 0)) < liveFirst }

// pace tells a writer how to send the segments that follow this one.
func (s *Server) pace(segment db.Segment) (ahead uint32, maxSize uint64) {
	if segment.BesideLive {
		return 0, s.db.Dialect().SizeBesideLive
	}
	return s.mayGoAhead(segment.Layout), 0
}

// mayGoAhead is how many of a writer's segments may be written before their turn. The one
// whose turn it is may have come ahead too, and keeps that place until it ends.
func (s *Server) mayGoAhead(layout schema.Layout) uint32 {
	if _, overlaps := s.db.(db.Overlapper); !overlaps || edits.In(layout) || s.takesLive() {
		return 0
	}
	return uint32(min(max(s.config.Connections-db.MinConnections-1, 0), maxAhead))
}

// applyAhead never waits for a connection: the segment that it then waited for might be waiting for one too.
func (s *Server) applyAhead(ctx context.Context, segment db.Segment, chunks *chunkStream) (ledger.Range, time.Duration, error) {
	if s.mayGoAhead(segment.Layout) == 0 || segment.Step.Added().Empty() {
		return ledger.Range{}, 0, db.ErrNotAhead
	}
	for _, room := range []*semaphore.Weighted{s.ahead, s.backfills, s.segments} {
		if !room.TryAcquire(1) {
			return ledger.Range{}, 0, fmt.Errorf("%w: no connection is free", db.ErrNotAhead)
		}
		defer room.Release(1)
	}
	return commit(ctx, segment, chunks, func(ctx context.Context, segment db.Segment) (ledger.Range, error) {
		return s.db.(db.Overlapper).ApplyAhead(ctx, segment, chunks.awaitTurn)
	})
}
