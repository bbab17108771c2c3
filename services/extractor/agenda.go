package extractor

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// errReplanned ends a job that the ledger or a damaged segment has made pointless.
var errReplanned = errors.New("the plan has changed")

// agenda is what the shipper knows and the producer acts on. The shipper alone
// changes it, and so may read it without the lock.
type agenda struct {
	spool                 *segment.Spool
	log                   *slog.Logger
	finalOnly, resumeTail bool

	mu     sync.Mutex
	memory *memory
	asked  span.Set
	// wanted is asked, less the holes that somebody else is repairing.
	wanted span.Set
	// abandoned is the owners whose repairs this run takes on: its siblings, and those that it found unfinished.
	abandoned []string
	// whyFinalOnly is the reason for that limit, as last logged.
	whyFinalOnly string
	// started is of this round.
	started, everStarted bool
	// reloading holds the producer back until the blocks to load again have been given up.
	reloading bool
	changed   chan struct{}
	cancelJob context.CancelCauseFunc
}

func newAgenda(c Config, spool *segment.Spool, m *memory) *agenda {
	return &agenda{
		spool: spool, log: c.Log, finalOnly: c.FinalOnly, resumeTail: c.ResumeTail,
		memory:  m,
		changed: make(chan struct{}, 1), cancelJob: func(error) {},
	}
}

// begin starts a round, while neither loop runs.
func (a *agenda) begin(blocks span.Set, reloading bool) {
	a.asked, a.wanted, a.started, a.reloading = blocks, blocks, false, reloading
}

func stepsOf(segments []segment.Entry) []ledger.Step {
	steps := make([]ledger.Step, len(segments))
	for i, e := range segments {
		steps[i] = ledger.StepOf(e.Header)
	}
	return steps
}

// ledger is the ledger as last seen, and the zero one before that.
func (a *agenda) ledger() *ledger.Ledger { return cmp.Or(a.memory.ledger, new(ledger.Ledger)) }

func (a *agenda) plan(spooled []segment.Entry) ledger.Job {
	return a.ledger().NextJob(a.wanted, stepsOf(spooled), a.finalOnly)
}

// nextMove also returns the oldest segments, which the move is about.
func (a *agenda) nextMove(ctx context.Context) (_ ledger.Move, oldest []segment.Entry) {
	if a.spool.Len() > 0 {
		// A long spool is read whole only when its oldest segment is in doubt.
		if oldest, _ = a.spool.Oldest(ctx, maxShipment); len(oldest) == 0 || !a.followsPlainly(ledger.StepOf(oldest[0].Header)) {
			oldest = a.spool.Entries()
		}
	}
	return a.ledger().NextMove(a.memory.Owner, a.wanted, stepsOf(oldest), a.finalOnly), oldest
}

func (a *agenda) followsPlainly(s ledger.Step) bool {
	return a.ledger().Follows(s) && !a.ledger().HasIntentAt(s.From.Next)
}

// takeJob waits for something to stream. The job's context ends with errReplanned if that changes.
func (a *agenda) takeJob(ctx context.Context) (ledger.Job, context.Context, error) {
	for ctx.Err() == nil {
		a.mu.Lock()
		a.cancelJob(nil)
		if next := a.plan(a.spool.Entries()); a.started && next.Runnable() {
			jobCtx, cancel := context.WithCancelCause(ctx)
			a.cancelJob = cancel
			a.mu.Unlock()
			return next, jobCtx, nil
		}
		a.mu.Unlock()
		select {
		case <-a.changed:
		case <-ctx.Done():
		}
	}
	return ledger.Job{}, nil, ctx.Err()
}

// start lets the producer go, if anything is known of the ledger.
func (a *agenda) start() {
	if a.started || a.reloading || a.memory.ledger == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refreshWanted()
	a.started, a.everStarted = true, true
	a.wake()
}

func (a *agenda) wake() {
	select {
	case a.changed <- struct{}{}:
	default:
	}
}

// learn takes the ledger as the loader has just described it.
func (a *agenda) learn(dataset *loaderv1.Dataset) error {
	return a.revise(func(spooled []segment.Entry) (int, error) {
		if err := a.memory.bind(dataset, a.everStarted || len(spooled) > 0); err != nil {
			return 0, err
		}
		a.memory.ledger = ledger.FromProto(dataset)
		if why := a.ledger().Limits.WhyFinal(); why != a.whyFinalOnly {
			if a.whyFinalOnly = why; why != "" {
				a.log.Info("the dataset takes final blocks only, because " + why)
			}
		}
		a.refreshWanted()
		a.save()
		return a.ledger().Obsolete(stepsOf(spooled)), nil
	})
}

// discard drops the oldest n segments, and those after them that then cannot be applied.
func (a *agenda) discard(n int) error {
	return a.revise(func(spooled []segment.Entry) (int, error) { return n + a.ledger().Obsolete(stepsOf(spooled[n:])), nil })
}

// revise runs change, drops as many of the oldest segments as it returns, and
// stops the producer if it would now have to stream something else.
func (a *agenda) revise(change func(spooled []segment.Entry) (drop int, err error)) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	spooled := a.spool.Entries()
	before := a.plan(spooled)
	drop, err := change(spooled)
	if err != nil {
		return err
	}
	if drop > 0 {
		blocks := span.Span{Start: spooled[0].Header.GetFrom().GetNextBlock(), Stop: spooled[drop-1].Header.GetTo().GetNextBlock()}
		a.log.Info("dropping segments that the database has already or cannot take; any block that it lacks is streamed again",
			"segments", drop, "blocks", blocks.String())
	}
	if before != a.plan(spooled[drop:]) {
		a.cancelJob(errReplanned)
		a.wake()
	}
	return a.spool.Remove(spooled[:drop]...)
}

// confirm moves segments from the spool to the ledger, which changes no plan.
func (a *agenda) confirm(shipped shipment, record ledger.Range) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	ranges, from := a.ledger().Ranges, shipped[0].Header.GetFrom().GetNextBlock()
	ranges[slices.IndexFunc(ranges, func(r ledger.Range) bool { return r.Contains(from) })] = record
	a.save()
	return a.spool.Remove(shipped...)
}

func (a *agenda) save() {
	// On a full disk, going on is what makes room.
	if err := a.memory.save(); err != nil {
		a.log.Warn("could not note the ledger in the spool", "error", err)
	}
}

func (a *agenda) refreshWanted() {
	var repairing []span.Span
	for _, r := range a.ledger().Ranges {
		switch {
		case r.Repair && !a.everStarted:
			a.abandoned = append(a.abandoned, r.Owner)
		case r.Repair && !slices.Contains(a.abandoned, r.Owner):
			repairing = append(repairing, r.Pending())
		case r.Pending().IsOpen() && len(a.asked) > 0:
			// A run that goes on from the tail must follow its undos, even to below its own start.
			if last := a.asked[len(a.asked)-1]; last.IsOpen() && (a.resumeTail || last.Start <= r.Pending().Start) {
				a.asked = a.asked.Plus(r.Span)
			}
		}
	}
	a.wanted = a.asked.Minus(span.Union(repairing...))
}

// compile returns how segments are encoded. It is fixed once the agenda has started.
func (a *agenda) compile() (rowFormat, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	derived, format := a.memory.schema, formats[a.memory.Database]
	if edits.In(derived.Layout) {
		plan, err := codec.Compile(derived, edits.Format)
		return rowFormat{Plan: plan}, err
	}
	plan, err := codec.Compile(derived, format)
	return rowFormat{plan, func() *checksum.Summer { return checksum.NewSummer(derived.Layout.Tables, format) }, checksum.Tag(a.memory.Layout)}, err
}

// lastTime is the time of the highest block that the database holds, as far as is known, or zero.
func (a *agenda) lastTime() (last time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.ledger().Ranges {
		if r.LastTime != 0 {
			last = time.UnixMilli(r.LastTime)
		}
	}
	return last
}

// missing returns what has yet to be streamed and sealed.
func (a *agenda) missing() span.Set {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ledger().Missing(a.wanted, stepsOf(a.spool.Entries()))
}
