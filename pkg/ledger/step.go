package ledger

import (
	"cmp"
	"fmt"

	"github.com/weir-data/weir/pkg/span"
)

// Step is a segment as the ledger sees it. Its range is the one whose claim
// includes From.Next.
type Step struct {
	Owner    string
	Attempt  uint64
	Segment  string
	From, To Position
	// Stop is where the stream that it came from ends.
	Stop uint64
	Live bool
	// Buffered says that its blocks are as deep as the user has asked for.
	Buffered bool
	// Origin is zero in a segment of format 1.
	Origin  Origin
	Writing Writing
	// LastTime is the time of its last block, in Unix milliseconds, or 0.
	LastTime int64
}

// Added is the blocks that s covers. It is empty for an undo.
func (s Step) Added() span.Span { return span.Span{Start: s.From.Next, Stop: s.To.Next} }

// Undone is the blocks that s removes. It is empty unless s is an undo.
func (s Step) Undone() span.Span { return span.Span{Start: s.To.Next, Stop: s.From.Next} }

// Applied reports whether s is r's last step, sent again by a writer that never
// heard the answer. It is confirmed, and nothing is written.
func (r Range) Applied(s Step) bool { return r.LastSegment == s.Segment }

// Advance returns the record after s, or the reason why s may not be applied.
// The zero Range stands for blocks that nobody has claimed.
func (r Range) Advance(s Step) (Range, error) {
	switch {
	case r.Finished() || r.Owner != s.Owner || r.Attempt != s.Attempt:
		return r, fmt.Errorf("%w: attempt %d has no claim on block %d", ErrStale, s.Attempt, s.From.Next)
	case !s.follows(r.Position) && (r.Hash != "" || r.Next != s.From.Next): // The start of a range has no hash to compare.
		return r, fmt.Errorf("%w: the segment starts at block %d after %q, but the record is at %d after %q",
			ErrStale, s.From.Next, s.From.Hash, r.Next, r.Hash)
	case r.Intent != nil && s.Undone().Empty() && s.To.Next != r.Intent.Stop:
		return r, fmt.Errorf("%w: blocks %s have been begun as one segment, and must come again as one", ErrStale, r.Intended())
	case !s.fits(r.Span):
		return r, Refusef("the step from block %d to %d does not fit the claim on blocks %s: a range with an end takes final blocks only, and none past its end",
			s.From.Next, s.To.Next, r.Span)
	case s.To.Next < max(r.ReversibleFrom, r.Start):
		return r, Refusef("a reorg would remove blocks %s, of which those below %d are final, so nothing was removed: "+
			"delete the spool, and run against another endpoint, or once with --final-blocks-only (docs/guarantees.md)", s.Undone(), max(r.ReversibleFrom, r.Start))
	}
	s.To.ReversibleFrom = min(max(s.To.ReversibleFrom, r.ReversibleFrom, r.Start), s.To.Next)
	r.Position, r.LastSegment, r.Live, r.LastTime = s.To, s.Segment, s.Live, cmp.Or(s.LastTime, r.LastTime)
	r.Intent, r.Stretches = nil, r.Stretches.within(r.Held()).plus(Stretch{s.Added(), cmp.Or(s.Origin, firstOrigin), s.Writing})
	if r.Finished() {
		r.Cursor, r.Owner, r.Attempt, r.Live, r.Repair = "", "", 0, false, false
	}
	return r, nil
}

// fits reports whether a claim on some blocks has room for s. Only the tail takes undos, and blocks that are not final.
func (s Step) fits(claim span.Span) bool {
	return claim.IsOpen() || !claim.Empty() && s.To.Next <= claim.Stop && s.Undone().Empty() && s.To.Final()
}

// follows reports whether s starts just where p is.
func (s Step) follows(p Position) bool { return s.From.Next == p.Next && s.From.Hash == p.Hash }
