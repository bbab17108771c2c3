package ledger_test

import (
	"slices"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// A block is paid for twice if it is streamed while the writer has it, if its segment is dropped, or if
// its rows are deleted. This file checks the first two ways, and the loader's calls check the third.

func (l *lane) checkUnpaid(b *block) {
	paid := slices.ContainsFunc(l.known().Ranges, func(r ledger.Range) bool { return held(r).Contains(b.number) })
	for _, s := range l.spool.segments {
		undone := s.To.Next <= b.number && b.number < s.From.Next
		paid = paid && !undone || slices.Contains(s.blocks, b)
	}
	if paid && l.learned > l.loader.restored {
		l.failf("%s streams block %s, which it knows to be loaded or sealed", l.spool.owner, b.hash)
	}
}

// checkDropped is of the oldest segments, which are about to go.
func (l *lane) checkDropped(n int) {
	for i, s := range l.spool.segments {
		switch {
		case i >= n:
			if slices.ContainsFunc(l.known().Ranges, func(r ledger.Range) bool { return r.LastSegment == s.Segment }) {
				l.failf("%s keeps %s, which it knows to have landed", l.spool.owner, s.Segment)
			}
		case !s.landed && !s.damaged:
			l.must(l.spool.disturbed > 0, "%s drops %s with no cause", l.spool.owner, s.Segment)
			l.must(!worthKeeping(l.spool.segments[i:], l.known()), "%s drops %s, which the dataset could take", l.spool.owner, s.Segment)
		}
	}
}

// worthKeeping reports whether the first of some segments has only blocks that
// the dataset lacks, and that the spool shows to be final. No cause should cost those.
func worthKeeping(spooled []*segment, known *ledger.Ledger) bool {
	s := spooled[0]
	overtaken := slices.ContainsFunc(spooled, func(later *segment) bool { return later.landed })
	noTailForIt := !s.To.Final() && (s.Stop != span.Open || known.Held().Hull().Stop > s.To.Next)
	if len(s.blocks) == 0 || overtaken || noTailForIt || len(known.Held().Within(s.Added())) > 0 || onOtherFork(s, known) {
		return false
	}
	at := s.From
	for _, later := range spooled {
		if later.From.Next != at.Next || later.From.Hash != at.Hash || later.To.Next < s.To.Next {
			break
		}
		if at = later.To; at.ReversibleFrom >= s.To.Next {
			return true
		}
	}
	return false
}

func onOtherFork(s *segment, known *ledger.Ledger) bool {
	r := claimOn(known, s.From.Next)
	return r.Next == s.From.Next && r.Hash != "" && r.Hash != s.From.Hash
}

// checkStart is of a segment that would begin a range.
func (w *world) checkStart(s *segment) {
	before := w.chain.byHash[s.From.Hash]
	w.must(s.From.Next <= w.chain.final && (before == nil || w.chain.has(before)), "%s would start a range after a block that the chain has lost or may yet lose", s.Segment)
}

// rehearse asks what would be kept if the database were restored, and a stream's segments were back with some torn.
// Histories get there too seldom by themselves, since it takes several faults around one reorg.
func (l *lane) rehearse() bool {
	if l.stream == nil || len(l.backups) == 0 {
		return false
	}
	var spooled []*segment
	for s, left := l.stream.sealed, l.IntN(30); s != nil && left > 0; s, left = s.previous, left-1 {
		if !l.oneIn(3) {
			spooled = append(spooled, s)
		}
	}
	slices.Reverse(spooled)
	restored := pick(l.world, l.backups).ledger
	kept := spooled[restored.Obsolete(stepsOf(spooled)):]
	if len(kept) == 0 {
		return false
	}
	l.logf("on another backup, %s would keep %v", l.spool.owner, kept)
	l.must(!onOtherFork(kept[0], restored), "%s would be kept, and is on another fork than its record", kept[0].Segment)
	if r := claimOn(restored, kept[0].From.Next); r.Owner == "" || r.Next != kept[0].From.Next || r.Hash == "" {
		l.checkStart(kept[0])
	}
	return true
}

// backlog reports whether the oldest two segments are plainly fit to share a commit.
func backlog(spooled []*segment, known *ledger.Ledger) bool {
	return len(spooled) > 1 && spooled[1].previous == spooled[0] && len(spooled[0].blocks) > 0 && len(spooled[1].blocks) > 0 &&
		claimOn(known, spooled[0].From.Next).Stop == spooled[1].Stop
}
