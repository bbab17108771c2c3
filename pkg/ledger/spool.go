package ledger

import (
	"slices"

	"github.com/weir-data/weir/pkg/span"
)

// This file is the extractor's side of the rules. All that it does follows from the ledger and the steps in
// its spool, oldest first, so a restart, a lost answer and a restored database are all the same case.

// Job is one stream: from a position up to a stop block. The zero Job is none.
type Job struct {
	From      Position
	Stop      uint64
	FinalOnly bool
	// Appends says that no block may be sealed before it is final, or buffered.
	Appends bool
	// Replay, unless it is 0, is where an intent ends. The stream ends there too, and makes one segment.
	Replay uint64
}

// Blocks is what j streams.
func (j Job) Blocks() span.Span { return span.Span{Start: j.From.Next, Stop: j.Stop} }

// Runnable is false for a stream of final blocks that would start above finality,
// since it could never hear of an undo. A claim first cuts the tail back.
func (j Job) Runnable() bool { return !j.Blocks().Empty() && (!j.FinalOnly || j.From.Final()) }

// Missing returns the wanted blocks that the dataset will still lack once it has the spooled steps.
// To want a block of an intent is to want them all.
func (l *Ledger) Missing(wanted span.Set, spooled []Step) span.Set {
	covered := l.Held()
	for _, s := range spooled {
		covered = covered.Plus(s.Added()).Minus(span.Union(s.Undone()))
	}
	for _, begun := range l.Intended() {
		if slices.ContainsFunc(wanted, begun.Overlaps) {
			wanted = wanted.Plus(begun)
		}
	}
	return wanted.Minus(covered)
}

// NextJob returns the first run of missing blocks, resumed from a cursor if there is one.
func (l *Ledger) NextJob(wanted span.Set, spooled []Step, finalOnly bool) Job {
	missing := l.Missing(wanted, spooled)
	if len(missing) == 0 {
		return Job{}
	}
	hole := l.beforeLaterIntents(missing[0])
	job := Job{From: startOf(hole.Start), Stop: hole.Stop, FinalOnly: finalOnly || !hole.IsOpen() || l.Limits.FinalOnly != ""}
	if r, ok := l.awaiting(hole.Start); ok {
		job.From, job.Replay = r.Position, r.intentStop()
	}
	for _, s := range spooled {
		if s.To.Next == hole.Start {
			job.From = s.To
		}
	}
	// A tail that cannot be cut back to finality must go on from its cursor.
	if job.Appends = l.Limits.AppendOnly != ""; job.Appends && hole.IsOpen() {
		job.FinalOnly = job.From.Final()
	}
	return job
}

// Move is what a writer does next. With the zero Move it has done.
type Move struct {
	// Drop is how many of the oldest steps to delete, since the dataset has them or cannot take them.
	Drop int
	// Claim is blocks to ask for with [Ledger.Claim], and FinalOnly is what to tell that.
	Claim     span.Span
	FinalOnly bool
	// Ship is how many of the oldest steps can go in one commit, under Attempt. Fewer will do, unless they are a Replay.
	Ship    int
	Replay  bool
	Attempt uint64
	// Wait is for the next step to be spooled.
	Wait bool
}

// NextMove says what owner does next. If the oldest step [Ledger.Follows] and has no intent to meet, spooled may leave out the newer ones.
func (l *Ledger) NextMove(owner string, wanted span.Set, spooled []Step, finalOnly bool) Move {
	owned := func(blocks span.Span) (Range, bool) {
		r, ok := l.awaiting(blocks.Start)
		return r, ok && r.Owner == owner && r.Pending() == blocks
	}
	if len(spooled) == 0 {
		job := l.NextJob(wanted, nil, finalOnly)
		// Claiming before the first block is paid for stops any other writer of it.
		if _, ok := owned(job.Blocks()); ok && job.Runnable() {
			return Move{Wait: true}
		}
		return Move{Claim: job.Blocks(), FinalOnly: job.FinalOnly}
	}
	if n := l.Obsolete(spooled); n > 0 {
		return Move{Drop: n}
	}
	blocks := l.claimFor(spooled[0])
	r, ok := owned(blocks)
	if !ok {
		return Move{Claim: blocks}
	}
	if n, _ := l.replay(spooled); n > 0 {
		return Move{Ship: n, Replay: true, Attempt: r.Attempt}
	}
	n := 1
	for n < len(spooled) && spooled[n].joins(spooled[n-1]) && spooled[n].fits(blocks) && l.Limits.Allow(spooled[n]) {
		n++
	}
	return Move{Ship: n, Attempt: r.Attempt}
}

// joins reports whether s can share a commit with the step before it. An undo goes alone.
func (s Step) joins(last Step) bool {
	return s.follows(last.To) && !last.Added().Empty() && !s.Added().Empty() && s.Stop == last.Stop && s.Origin == last.Origin
}

// awaiting returns the unfinished range whose next block is block.
func (l *Ledger) awaiting(block uint64) (Range, bool) {
	if r, ok := l.RangeAt(block); ok && r.Next == block {
		return r, true
	}
	return Range{}, false
}

// claimFor returns the claim under which s is applied, which is empty if its first block is held.
func (l *Ledger) claimFor(s Step) span.Span {
	if hole, ok := l.firstHole(span.Span{Start: s.From.Next, Stop: s.Stop}); ok && hole.Start == s.From.Next {
		return hole
	}
	return span.Span{}
}

// Obsolete counts the oldest steps that the ledger has overtaken. The record wins over the spool.
func (l *Ledger) Obsolete(spooled []Step) (n int) {
	for i, s := range spooled {
		if slices.ContainsFunc(l.Ranges, func(r Range) bool { return r.Applied(s) }) {
			n = i + 1
		}
	}
	for ; n < len(spooled); n++ {
		if _, fits := l.replay(spooled[n:]); fits && (l.Follows(spooled[n]) || l.startedBy(spooled[n:])) {
			break
		}
	}
	return n
}

// Follows reports whether s goes on from a record.
func (l *Ledger) Follows(s Step) bool {
	r, ok := l.awaiting(s.From.Next)
	return ok && s.follows(r.Position) && l.hasRoomFor(s)
}

func (l *Ledger) hasRoomFor(s Step) bool {
	claim := l.claimFor(s)
	if _, cut := l.mustCutBack(claim, false); cut && l.Limits.AppendOnly != "" {
		return false
	}
	return s.fits(claim) && l.Limits.Allow(s) && l.inTurn(s.From.Next)
}

// startedBy reports whether the first spooled step can begin a range: at the start
// of a stream, or above a hole that damage or a restored database has left. The hole
// is streamed later from final blocks, so the spool must show that the block which
// the step follows became final, and was not undone.
func (l *Ledger) startedBy(spooled []Step) bool {
	first := spooled[0]
	start, at := first.From.Next, first.From
	if r, _ := l.awaiting(start); r.Hash != "" || !l.hasRoomFor(first) {
		return false
	}
	for _, s := range spooled {
		if at.ReversibleFrom >= start {
			break
		}
		if !s.follows(at) || s.To.Next < start {
			return false
		}
		at = s.To
	}
	return at.ReversibleFrom >= start
}
