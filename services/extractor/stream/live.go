package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

// headTolerance is how far behind finality a stream of final blocks may be and count as live.
const headTolerance = 30 * time.Second

// headWatch is what a run knows of how far the chain has come.
type headWatch struct {
	tip
	asOf    time.Time
	reached bool
}

// findHead probes before the stream opens, so that one stream is enough. Only
// development mode needs it: there the handoff says nothing of the head.
func (r *run) findHead(ctx context.Context) error {
	forCost := r.config.LimitProcessedBlocks > 0 && r.rest.Stop == span.Open
	if !r.config.DevelopmentMode || !r.head.asOf.IsZero() || !forCost && !r.rest.FinalOnly {
		return nil
	}
	t, err := r.tip(ctx)
	if err != nil && (forCost || errors.As(err, new(waitError))) {
		return fmt.Errorf("finding the chain head: %w", err)
	}
	if err == nil {
		r.head.tip, r.head.asOf = t, time.Now()
	}
	return nil
}

// isLive reports whether b is at the head. A block that is not final yet says
// so itself. A stream of final blocks looks the same at any height, so it asks
// where finality is, and asks again if getting there took long.
func (c *connection) isLive(ctx context.Context, b extractor.Block) bool {
	w := &c.head
	switch {
	case !c.rest.FinalOnly:
		return b.ReversibleFrom <= b.Number
	case !c.linear || b.Number < w.final:
		w.reached = false
		return false
	case w.reached:
		return true
	}
	if time.Since(w.asOf) > headTolerance {
		w.asOf = time.Now()
		// This probe runs beside the stream, so it is tried once and never waits for a turn.
		if t, err := c.tip(ctx); err == nil {
			w.tip = t
		} else if ctx.Err() == nil {
			// The cached output ends close to finality, and so did any earlier answer.
			c.log.Info("cannot learn where finality is; taking this block for the head", "block", b.Number, "error", err)
		}
	}
	w.reached = b.Number >= w.final
	return w.reached
}
