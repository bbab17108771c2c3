package extractor

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/span"
)

// maxRepeats is how often the same blocks are loaded again before a run gives up. A restore explains once or twice.
const maxRepeats = 5

// round is one turn of all the lanes.
type round struct {
	// within bounds the blocks that are streamed.
	within span.Span
	// reload is held blocks that are given up first.
	reload span.Set
	// unfinished is what an earlier run gave up and did not get to load.
	unfinished span.Set
	// revision is that of the notes which the rows depend on, if they do.
	revision string
}

// rounds runs the lanes until the ledger, read after the last of them has ended, shows nothing left to do.
// A lane that has ended would not notice that the database was restored, or that its blocks are outdated.
func (e *Extractor) rounds(ctx context.Context) error {
	c := e.config
	// The notes must know of what the spool's blocks show, if those did not come by way of the notes.
	if c.Noted && slices.ContainsFunc(e.lanes, (*lane).holdsUnnoted) {
		if err := e.run(ctx, round{}); err != nil {
			return err
		}
	}
	var last round
	for first, repeats := true, 0; ; first = false {
		next, err := e.plan(ctx, first)
		if err != nil || next.within.Empty() {
			return err
		}
		if repeats++; len(next.reload) == 0 || !slices.Equal(next.reload, last.reload) {
			repeats = 0
		}
		if repeats == maxRepeats {
			return fmt.Errorf("blocks %s are still outdated after being loaded again: stop any other run that gives the dataset another list", next.reload.Hull())
		}
		if err := e.run(ctx, next); err != nil {
			return err
		}
		last = next
	}
}

// plan returns the zero round if there is nothing left to do.
func (e *Extractor) plan(ctx context.Context, first bool) (next round, err error) {
	c := e.config
	next.within = span.Span{Stop: span.Open}
	if first && c.Repair {
		next.reload = c.Blocks
	}
	if first && c.Prepare == nil {
		return next, nil
	}
	book, outdated, err := e.prepare(ctx, first)
	if err != nil {
		return round{}, err
	}
	if c.Noted {
		next.revision = book.Latest()
	}
	missing := c.Blocks.Minus(book.Held())
	for _, r := range book.Ranges {
		switch {
		case !r.Repair:
		case slices.Contains(e.lanes[0].siblings, r.Owner):
			next.unfinished = next.unfinished.Plus(c.Reloadable.Within(r.Pending())...)
		case !first:
			missing = missing.Minus(span.Union(r.Pending()))
		}
	}
	outdated = outdated.Intersect(c.Reloadable)
	if err := book.CheckReloadable(outdated); err != nil {
		c.Log.Warn("some blocks were computed without what is known now, and stay as they are", "error", err)
		outdated = nil
	}
	if len(outdated) > 0 {
		c.Log.Info("loading blocks again that were computed without what is known now", "blocks", outdated.Len(), "within", outdated.Hull().String())
	}
	next.reload = next.reload.Plus(outdated...)
	// Blocks that are missing below noted ones may outdate them, and a round that follows the head would never look.
	noted := span.Span{Stop: book.Blocks(func(s notebook.Stretch) bool { return s.Noted }).Hull().Stop}
	switch {
	case c.followsHead() && len(missing.Within(noted)) > 0:
		next.within = noted
	case !first && len(missing)+len(next.reload)+len(next.unfinished) == 0:
		return round{}, nil
	}
	return next, nil
}

func (e *Extractor) run(ctx context.Context, r round) error {
	lanes, ctx := errgroup.WithContext(ctx)
	part := span.Span{}
	for i, l := range e.lanes {
		// Each block goes to the lane that would load it, or to the nearest.
		if part = (span.Span{Start: part.Stop, Stop: span.Open}); i < len(e.lanes)-1 {
			part.Stop = max(part.Start, l.config.Blocks.Hull().Stop)
		}
		own := round{r.within, r.reload.Within(part), r.unfinished.Within(part), r.revision}
		lanes.Go(func() error { return l.run(ctx, own) })
	}
	return lanes.Wait()
}
