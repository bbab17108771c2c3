package stream

import (
	"context"
	"time"

	"github.com/weir-data/weir/services/extractor"
)

// headTolerance is how far behind finality a stream of final blocks may be and count as live.
const headTolerance = 30 * time.Second

// headWatch is what a connection knows of how far finality has come.
type headWatch struct {
	final   uint64
	asOf    time.Time
	reached bool
}

// isLive reports whether b is at the head. A block that is not final yet says
// so itself. A stream of final blocks looks the same at any height, so it asks
// where finality is, and asks again if getting there took long.
func (a *attempt) isLive(ctx context.Context, b extractor.Block) bool {
	w := &a.head
	switch {
	case !a.rest.FinalOnly:
		return b.ReversibleFrom <= b.Number
	case w.reached:
		return true
	case b.Number < a.session.GetLinearHandoffBlock() || b.Number < w.final:
		return false
	}
	if time.Since(w.asOf) > headTolerance {
		w.asOf = time.Now()
		if t, err := a.tip(ctx); err == nil {
			w.final = t.final
		} else if ctx.Err() == nil {
			// In production mode the cached output ends close to finality.
			a.log.Warn("cannot learn where finality is; taking the end of the provider's cache for the head", "error", err)
		}
	}
	w.reached = b.Number >= w.final
	return w.reached
}
