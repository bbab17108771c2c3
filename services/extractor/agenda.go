package extractor

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/codec"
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
	// abandoned is the owners of the repairs that were unfinished before this run.
	abandoned []string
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

func (a *agenda) records() records { return a.memory.ledger.GetRanges() }

func (a *agenda) plan(spooled []segment.Entry) job {
	return a.records().nextJob(a.wanted, spooled, a.finalOnly)
}

// takeJob waits for something to stream. The job's context ends with errReplanned if that changes.
func (a *agenda) takeJob(ctx context.Context) (job, context.Context, error) {
	for ctx.Err() == nil {
		a.mu.Lock()
		a.cancelJob(nil)
		if next := a.plan(a.spool.Entries()); a.started && next.runnable() {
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
	return job{}, nil, ctx.Err()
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
		a.memory.ledger = dataset
		a.refreshWanted()
		a.save()
		return a.records().obsolete(spooled), nil
	})
}

// discard drops the oldest n segments, and those after them that then cannot be applied.
func (a *agenda) discard(n int) error {
	return a.revise(func(spooled []segment.Entry) (int, error) { return n + a.records().obsolete(spooled[n:]), nil })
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
		blocks := span.Span{Start: added(spooled[0].Header).Start, Stop: added(spooled[drop-1].Header).Stop}
		a.log.Info("dropping segments that the database has already or cannot take; any block that it lacks is streamed again",
			"segments", drop, "blocks", blocks.String())
	}
	if !before.equal(a.plan(spooled[drop:])) {
		a.cancelJob(errReplanned)
		a.wake()
	}
	return a.spool.Remove(spooled[:drop]...)
}

// confirm moves segments from the spool to the ledger, which changes no plan.
func (a *agenda) confirm(shipped shipment, claim, record *loaderv1.Range) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	ranges := a.records()
	ranges[slices.Index(ranges, claim)] = record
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
	for _, r := range a.records() {
		switch {
		case r.GetRepair() && !a.everStarted:
			a.abandoned = append(a.abandoned, r.GetOwner())
		case r.GetRepair() && r.GetOwner() != a.memory.Owner && !slices.Contains(a.abandoned, r.GetOwner()):
			repairing = append(repairing, pending(r))
		case pending(r).IsOpen() && len(a.asked) > 0:
			// A run that goes on from the tail must follow its undos, even to below its own start.
			if last := a.asked[len(a.asked)-1]; last.IsOpen() && (a.resumeTail || last.Start <= pending(r).Start) {
				a.asked = span.Union(append(slices.Clone(a.asked), span.FromProto(r.GetSpan()))...)
			}
		}
	}
	a.wanted = a.asked.Minus(span.Union(repairing...))
}

// compile returns the plan by which segments are encoded. It is fixed once the agenda has started.
func (a *agenda) compile() (*codec.Plan, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return codec.Compile(a.memory.schema, formats[a.memory.Database])
}

// lastTime is the time of the highest block that the database holds, as far as is known, or zero.
func (a *agenda) lastTime() (last time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, r := range a.records() {
		if r.GetLastBlockTime() != 0 {
			last = time.UnixMilli(r.GetLastBlockTime())
		}
	}
	return last
}

// missing returns what has yet to be streamed and sealed.
func (a *agenda) missing() span.Set {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.records().missing(a.wanted, a.spool.Entries())
}
