package ledger_test

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// segment is a step, and what is in its file.
type segment struct {
	ledger.Step
	blocks []*block
	module module
	// previous is the one before it in its stream.
	previous *segment
	// stray marks one that the database may refuse, such as an undo of final blocks.
	stray   bool
	damaged bool
	landed  bool
}

func (s *segment) String() string {
	return fmt.Sprintf("%s: %s to %s, of a stream to %d", s.Segment, describe(s.From), describe(s.To), int64(s.Stop))
}

func describe(p ledger.Position) string {
	return fmt.Sprintf("%d (after %q, final below %d)", p.Next, p.Hash, p.ReversibleFrom)
}

func stepsOf(segments []*segment) []ledger.Step {
	steps := make([]ledger.Step, len(segments))
	for i, s := range segments {
		steps[i] = s.Step
	}
	return steps
}

// spool is what outlives a lane.
type spool struct {
	// lanes is how many the run had that made it.
	lanes    int
	owner    string
	module   module
	writer   ledger.Writer
	segments []*segment
	// known is the ledger as last seen, or nil. It is replaced, never changed, so that copies of a spool may share it.
	known *ledger.Ledger
	// disturbed is when something last gave the spool a cause to pay again, or 0 once that is behind it.
	disturbed int
}

// command is what a user types.
type command struct {
	module module
	blocks span.Set
	lanes  int

	finalOnly, resumeTail, allowAdditions bool
	// mending is `weir verify --repair`.
	mending bool
	// noted is a kind whose rows depend on notes, and oldRelease an extractor that names no origin and no sibling.
	noted, oldRelease bool
}

// machine has a spool directory, and runs one command at a time.
type machine struct {
	name    string
	command command
	spools  []*spool
	copies  [][]spool
	run     *run
	// refused says how the last run ended.
	refused bool
}

// startRun is an operator, or a supervisor, at a machine with nothing to do.
func (w *world) startRun() bool {
	m := pick(w, w.machines)
	if m.run != nil {
		return false
	}
	if m.refused && w.oneIn(3) {
		w.logf("the spools of %s are deleted", m.name)
		m.spools = nil
	}
	switch {
	case m.command.lanes == 0 || w.oneIn(4):
		m.command = w.someCommand()
	case w.oneIn(2):
		w.amend(&m.command)
	}
	// A spool with segments in it takes no other module, and no other number of lanes.
	for _, s := range m.spools {
		if len(s.segments) > 0 {
			m.command.module, m.command.lanes = s.module, s.lanes
		}
	}
	if m.command.lanes > 1 && m.command.blocks.Hull().IsOpen() {
		m.command.blocks = span.Set{w.someBlocks()}
	}
	m.start(w)
	return true
}

func (w *world) someCommand() command {
	c := command{module: w.someModule(), lanes: 1, noted: w.oneIn(3), oldRelease: w.oneIn(4)}
	if w.oneIn(5) {
		c.module, c.allowAdditions = w.vary(c.module), !w.oneIn(3)
	}
	blocks := w.someBlocks()
	switch {
	case w.IntN(10) < w.followers:
		blocks.Stop, c.finalOnly, c.resumeTail = span.Open, w.oneIn(6), w.oneIn(3)
	case w.oneIn(5):
		c.mending, c.finalOnly, c.noted = true, true, false
		blocks.Stop = min(blocks.Stop, blocks.Start+6)
	case w.oneIn(4):
		blocks, c.lanes = span.Span{Stop: history / 2}.Shard(w.Uint64N(3), 3), 1+w.IntN(2)
	case w.oneIn(3):
		c.lanes = 2 + w.IntN(2)
	}
	c.blocks = span.Set{blocks}
	if !blocks.IsOpen() && w.oneIn(4) {
		c.blocks = c.blocks.Plus(w.someBlocks())
	}
	return c
}

// amend changes one thing about a command, so that the next run meets the work of the last.
func (w *world) amend(c *command) {
	switch w.IntN(4) {
	case 0:
		c.oldRelease = !c.oldRelease
	case 1:
		c.finalOnly = c.mending || !c.finalOnly
	case 2:
		c.module = w.someModule()
	case 3:
		if blocks := c.blocks.Within(span.Span{Stop: w.someBlocks().Stop}); len(blocks) > 0 {
			c.blocks = blocks
		}
	}
}

// run is one extractor process.
type run struct {
	*world
	command
	machine  *machine
	lanes    []*lane
	siblings []string
	// former is the dataset that any of the machine's spools belongs to.
	former string
	origin ledger.Origin
}

func (m *machine) start(w *world) {
	r := &run{world: w, command: m.command, machine: m}
	if r.mending {
		if r.blocks = w.repairable(r.blocks, len(m.spools) > 0); len(r.blocks) == 0 {
			return
		}
	}
	n := m.command.lanes
	if !slices.ContainsFunc(m.spools, func(s *spool) bool { return s.lanes == n }) {
		for range n {
			m.spools = append(m.spools, &spool{lanes: n, owner: w.name("writer")})
		}
	}
	w.logf("%s starts %+v", m.name, r.command)
	for _, s := range m.spools {
		r.siblings, r.former = append(r.siblings, s.owner), cmp.Or(r.former, s.writer.DatasetID)
	}
	for _, s := range m.spools {
		if s.lanes != n {
			continue
		}
		if s.module != r.module {
			s.module, s.writer, s.known = r.module, ledger.Writer{DatasetID: s.writer.DatasetID}, nil
		}
		l := &lane{world: w, run: r, spool: s, blocks: r.blocks, abandoned: slices.Clone(r.siblings), budget: 2 + w.IntN(40)}
		if n > 1 {
			l.blocks = r.blocks.Within(r.blocks.Hull().Shard(uint64(len(r.lanes)), uint64(n)))
		}
		w.logf("%s has blocks %v and %d segments", s.owner, l.blocks, len(s.segments))
		r.lanes = append(r.lanes, l)
	}
	m.run, m.refused = r, false
	r.beginRound(true)
}

func (r *run) beginRound(first bool) {
	var reload, unfinished span.Set
	if !r.oldRelease {
		r.origin.Rules = 2
	}
	switch revisions := r.db.ledger.Revisions; {
	case first && r.mending:
		reload = r.blocks
	case r.noted && !r.oldRelease:
		if len(revisions) > 0 {
			r.origin.Revision = revisions[len(revisions)-1]
		}
		if !r.calm && r.oneIn(3) { // The notes have outdated some blocks.
			reload = r.db.ledger.Final().Within(r.someBlocks())
		}
		unfinished = r.repairs(true)
	}
	var part span.Span
	for i, l := range r.lanes {
		if part = (span.Span{Start: part.Stop, Stop: span.Open}); i < len(r.lanes)-1 {
			part.Stop = max(part.Start, l.blocks.Hull().Stop)
		}
		l.begin(reload.Within(part), unfinished.Within(part))
	}
}

// endRound reads the ledger once the last lane has done, and ends the run if nothing is missing.
func (r *run) endRound() bool {
	if r.loader.down || slices.ContainsFunc(r.lanes, func(l *lane) bool { return !l.done }) {
		return false
	}
	if len(r.blocks.Minus(r.db.blocks(anyRow)).Minus(r.repairs(false))) > 0 {
		r.beginRound(false)
	} else {
		r.stop("has finished", true)
	}
	return true
}

// repairs returns the blocks that this machine's writers, or else all others, have given up and not yet loaded.
func (r *run) repairs(own bool) (blocks span.Set) {
	for _, record := range r.db.ledger.Ranges {
		if record.Repair && slices.Contains(r.siblings, record.Owner) == own {
			blocks = blocks.Plus(pending(record))
		}
	}
	return blocks
}

func (r *run) stop(why string, gently bool) {
	r.logf("%s %s", r.machine.name, why)
	for _, l := range r.lanes {
		if gently {
			l.seal()
		}
		l.abandonCall()
	}
	r.machine.run = nil
}

func (r *run) checkAtHead() {
	r.must(r.blocks.Hull().IsOpen(), "with no fault, the run of %s never ends", r.machine.name)
	l := r.lanes[0]
	r.must(len(l.spool.segments) == 0, "with no fault, %s never empties its spool", l.spool.owner)
	tail := r.db.ledger.Ranges[len(r.db.ledger.Ranges)-1]
	r.must(tail.Owner == l.spool.owner && tail.Next == r.chain.head(), "with no fault, %s never reaches the head", l.spool.owner)
}
