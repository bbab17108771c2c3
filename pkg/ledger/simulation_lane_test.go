package ledger_test

import (
	"cmp"
	"errors"
	"slices"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// maxShipment is lower than the extractor's, since spools are shorter here.
const maxShipment = 4

// lane does what one of services/extractor does, under the same names. Keep the two in step.
type lane struct {
	*world
	run    *run
	spool  *spool
	blocks span.Set
	// budget is how many segments the spool may hold.
	budget int

	asked, wanted, reload span.Set
	abandoned             []string
	started, everStarted  bool
	stream                *stream

	call *call
	// learned is when the loader gave the last answer that had the ledger in it.
	learned int
	// opened is of the run, and connected of the attempt.
	opened, connected, done bool
	// suspects is how many of the oldest segments go alone.
	suspects int
}

func (l *lane) running() bool { return l.run.machine.run == l.run }

func (l *lane) begin(reload, unfinished span.Set) {
	l.asked = l.blocks.Plus(reload...).Plus(unfinished...)
	l.wanted, l.reload, l.started, l.connected, l.done = l.asked, reload, false, false, false
}

func (l *lane) known() *ledger.Ledger { return cmp.Or(l.spool.known, &ledger.Ledger{}) }

func (l *lane) plan(spooled []*segment) ledger.Job {
	return l.known().NextJob(l.wanted, stepsOf(spooled), l.run.finalOnly)
}

// produce is one turn of the producer's loop.
func (l *lane) produce() bool {
	switch s := l.stream; {
	case l.done || !l.started:
		return false
	case s == nil:
		job := l.plan(l.spool.segments)
		if !job.Runnable() {
			return false
		}
		l.logf("%s streams from %s to %d, final only: %t", l.spool.owner, describe(job.From), int64(job.Stop), job.FinalOnly)
		l.must(job.From.Next < job.Stop, "%s asks the provider for nothing", l.spool.owner)
		l.must(job.FinalOnly || !l.run.finalOnly, "%s takes blocks that are not final", l.spool.owner)
		l.stream = &stream{Job: job, from: job.From, to: job.From}
	case s.replanned:
		if !l.calm && l.oneIn(3) { // It was about to.
			l.seal()
		}
		l.stream = nil
	case s.from == s.to && len(l.spool.segments) >= l.budget:
		return false
	default:
		return l.receive()
	}
	return true
}

// ship is one turn of the shipper's loop, or of the call that it waits for.
func (l *lane) ship() bool {
	switch {
	case l.done:
		return l.run.endRound()
	case l.call != nil:
		return l.awaitAnswer()
	case !l.connected:
		l.open()
	case len(l.reload) > 0:
		l.giveUp()
	default:
		return l.move()
	}
	return true
}

func (l *lane) move() bool {
	oldest := l.spool.segments
	if len(oldest) > 0 && l.known().Follows(oldest[0].Step) {
		oldest = oldest[:min(len(oldest), maxShipment)]
	}
	switch move := l.known().NextMove(l.spool.owner, l.wanted, stepsOf(oldest), l.run.finalOnly); {
	case move.Drop > 0:
		l.discard(0)
	case !move.Claim.Empty():
		writer, siblings := l.spool.writer, l.run.siblings
		if l.run.oldRelease {
			siblings = nil
		}
		l.call = &call{serve: func(c *call) { l.claim(c, writer, move.Claim, move.FinalOnly, siblings) }, hear: l.learn}
	case move.Ship > 0:
		l.start()
		l.must(move.Ship > 1 || !backlog(oldest, l.known()), "%s pays for a commit with each segment", l.spool.owner)
		n := min(move.Ship, maxShipment)
		if l.suspects > 0 || l.oneIn(3) {
			n = 1
		}
		l.shipOldest(oldest[:n], move.Attempt)
	case move.Wait:
		return l.start()
	default:
		l.logf("%s has done", l.spool.owner)
		l.seal()
		l.done, l.stream = true, nil
	}
	return true
}

func (l *lane) open() {
	req := opening{
		module: l.run.module, datasetID: cmp.Or(l.spool.writer.DatasetID, l.run.former), owner: l.spool.owner,
		wanted: l.blocks.Hull(), allowAdditions: l.run.allowAdditions && !l.opened,
	}
	if !l.run.mending {
		req.lowest = new(l.run.blocks.Hull().Start)
	}
	l.call = &call{serve: func(c *call) { l.world.open(c, req) }, hear: func(c *call) {
		l.opened, l.connected = true, true
		l.learn(c)
	}}
}

func (l *lane) giveUp() {
	writer, blocks := l.spool.writer, l.reload
	l.call = &call{serve: func(c *call) { l.repair(c, writer, blocks) }, hear: func(c *call) {
		l.reload = nil
		l.learn(c)
	}}
}

func (l *lane) shipOldest(shipped []*segment, attempt uint64) {
	if slices.ContainsFunc(shipped, func(s *segment) bool { return s.damaged }) {
		if l.suspects = max(l.suspects, len(shipped)); len(shipped) > 1 {
			l.connected = false
		} else {
			l.spool.disturbed = l.now
			l.discard(1)
		}
		return
	}
	sent := shipment{writer: l.spool.writer, attempt: attempt, segments: slices.Clone(shipped), learned: l.learned}
	l.call = &call{shipped: len(shipped), serve: func(c *call) { l.apply(c, sent) }, hear: func(c *call) {
		known := *l.known()
		known.Ranges = slices.Clone(known.Ranges)
		known.Ranges[slices.IndexFunc(known.Ranges, func(r ledger.Range) bool { return r.Contains(shipped[0].From.Next) })] = c.record
		l.spool.known = &known
		l.remove(len(shipped))
		if len(l.spool.segments) == 0 && l.spool.disturbed < l.learned && l.stream != nil && !l.stream.replanned {
			l.spool.disturbed = 0
		}
	}}
}

func (l *lane) awaitAnswer() bool {
	c := l.call
	if !c.answered {
		return l.deliver(c)
	}
	l.call = nil
	switch {
	case c.err == nil:
		c.hear(c)
	case !ledger.IsRefusal(c.err):
		l.must(errors.Is(c.err, ledger.ErrStale) || errors.Is(c.err, errCut), "%v is neither stale nor a refusal", c.err)
		l.reconnect(c)
	case c.shipped > 1:
		l.suspects, l.connected = max(l.suspects, c.shipped), false
	default:
		l.run.machine.refused = true
		l.run.stop("is refused", true)
	}
	return true
}

// reconnect follows a call that failed. Meanwhile the spool can fill without a loader.
func (l *lane) reconnect(failed *call) {
	l.suspects, l.connected = max(l.suspects, failed.shipped), false
	l.start()
}

// abandonCall leaves the call under way, which may still arrive.
func (l *lane) abandonCall() {
	if c := l.call; c != nil && !c.answered && !l.calm {
		l.stalled = append(l.stalled, c)
	}
	l.call = nil
}

func (l *lane) start() bool {
	if l.started || len(l.reload) > 0 || l.spool.known == nil {
		return false
	}
	l.refreshWanted()
	l.started, l.everStarted = true, true
	return true
}

func (l *lane) learn(c *call) {
	s, d := l.spool, c.dataset
	if d.GetId() != s.writer.DatasetID || d.GetLayout() != s.writer.Layout {
		if l.everStarted || len(s.segments) > 0 {
			l.run.machine.refused = true
			l.run.stop("has a spool of another dataset", true)
			return
		}
		s.writer = ledger.Writer{DatasetID: d.GetId(), ModuleHash: s.module.hash, Layout: d.GetLayout(), Owner: s.owner}
	}
	l.revise(func() int {
		s.known, l.learned = ledger.FromProto(d), c.at
		l.refreshWanted()
		return s.known.Obsolete(stepsOf(s.segments))
	})
}

func (l *lane) discard(n int) {
	l.revise(func() int { return n + l.known().Obsolete(stepsOf(l.spool.segments[n:])) })
}

func (l *lane) revise(change func() (drop int)) {
	before := l.plan(l.spool.segments)
	drop := change()
	for _, s := range l.spool.segments[:drop] {
		l.logf("%s drops %s", l.spool.owner, s)
	}
	l.checkDropped(drop)
	l.remove(drop)
	if l.stream != nil && before != l.plan(l.spool.segments) {
		l.stream.replanned = true
	}
}

func (l *lane) remove(n int) {
	l.spool.segments, l.suspects = l.spool.segments[n:], max(l.suspects-n, 0)
}

func (l *lane) refreshWanted() {
	var repairing []span.Span
	for _, r := range l.known().Ranges {
		switch {
		case r.Repair && !l.everStarted:
			l.abandoned = append(l.abandoned, r.Owner)
		case r.Repair && !slices.Contains(l.abandoned, r.Owner):
			repairing = append(repairing, r.Pending())
		case r.Pending().IsOpen() && len(l.asked) > 0:
			if last := l.asked[len(l.asked)-1]; last.IsOpen() && (l.run.resumeTail || last.Start <= r.Pending().Start) {
				l.asked = l.asked.Plus(r.Span)
			}
		}
	}
	l.wanted = l.asked.Minus(span.Union(repairing...))
}
