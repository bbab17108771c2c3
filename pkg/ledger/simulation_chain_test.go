package ledger_test

import (
	"fmt"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// block is one block of one fork. Its hash is also its cursor.
type block struct {
	number uint64
	hash   string
	parent *block
}

// chain is the truth about blocks.
type chain struct {
	// blocks is the fork that is winning, by number. Those below final are final.
	blocks []*block
	final  uint64
	byHash map[string]*block
	fork   int
	// lag is how far finality stays behind the head, at least.
	lag uint64
	// sparse has a backfill leave out some blocks, as it does those with no output.
	sparse bool
}

// head is the number of the next block.
func (c *chain) head() uint64 { return uint64(len(c.blocks)) }

func (c *chain) has(b *block) bool { return b.number < c.head() && c.blocks[b.number] == b }

func (c *chain) grow() {
	b := &block{number: c.head(), hash: fmt.Sprintf("%d.%d", c.head(), c.fork)}
	if b.number > 0 {
		b.parent = c.blocks[b.number-1]
	}
	c.blocks, c.byHash[b.hash] = append(c.blocks, b), b
}

func (w *world) growChain() bool {
	w.chain.grow()
	return true
}

func (w *world) finalize() bool {
	c := &w.chain
	c.final = w.between(c.final, max(c.final+c.lag, c.head())-c.lag)
	w.logf("the blocks below %d are final, of %d", c.final, c.head())
	return true
}

// after is the position that follows b.
func after(b *block, reversibleFrom uint64) ledger.Position {
	return ledger.Position{Next: b.number + 1, Hash: b.hash, Cursor: b.hash, ReversibleFrom: min(reversibleFrom, b.number+1)}
}

// stream is a job under way, and its open segment.
type stream struct {
	ledger.Job
	from, to ledger.Position
	blocks   []*block
	sealed   *segment
	// replanned says that the job is cancelled, which its loop has yet to notice.
	replanned bool
}

// receive takes the stream's next block or undo, if the provider has one.
func (l *lane) receive() bool {
	s, c := l.stream, &l.chain
	last := c.byHash[s.to.Cursor]
	if last != nil && !c.has(last) && !s.FinalOnly {
		for !c.has(last) {
			last = last.parent
		}
		l.undo(after(last, s.to.ReversibleFrom))
		return true
	}
	next := s.to.Next
	for c.sparse && next < min(c.final, s.Stop) && next%5 > 2 && s.Stop != span.Open {
		next++
	}
	switch {
	case next == s.Stop:
		if next > s.to.Next { // The end of the stream vouches for the rest.
			l.take(ledger.Position{Next: next, Hash: s.to.Hash, ReversibleFrom: next})
		}
		l.seal()
		l.stream = nil
		return true
	case next >= c.head(), s.FinalOnly && next >= c.final:
		return l.seal()
	case last == nil && c.final < next: // With no cursor, a stream waits for the block before its start to be final.
		return false
	}
	final := c.final
	if !s.FinalOnly && !l.calm && l.oneIn(4) { // Endpoints do not all hear of finality at once.
		final = max(s.to.ReversibleFrom, final-min(final, 3))
	}
	l.take(after(c.blocks[next], max(final, s.to.ReversibleFrom)))
	if next >= final || l.oneIn(3) {
		l.seal()
	}
	return true
}

// take adds the blocks up to a position to the open segment.
func (l *lane) take(to ledger.Position) {
	s := l.stream
	for _, b := range l.chain.blocks[s.to.Next:to.Next] {
		l.checkUnpaid(b)
		s.blocks = append(s.blocks, b)
	}
	s.to = to
}

// undo is a segment of its own.
func (l *lane) undo(to ledger.Position) {
	l.seal()
	l.stream.to = to
	l.seal()
}

func (l *lane) seal() bool {
	s := l.stream
	if s == nil || s.from == s.to {
		return false
	}
	step := ledger.Step{Segment: l.name("segment"), From: s.from, To: s.to, Stop: s.Stop, Live: s.to.Next >= l.chain.final, Origin: l.run.origin}
	step.From.Cursor = ""
	if len(s.blocks) > 0 {
		step.LastTime = int64(s.to.Next)
	}
	sealed := &segment{Step: step, blocks: s.blocks, module: l.run.module, previous: s.sealed}
	l.logf("%s seals %s", l.spool.owner, sealed)
	l.spool.segments = append(l.spool.segments, sealed)
	s.from, s.blocks, s.sealed = s.to, nil, sealed
	return true
}
