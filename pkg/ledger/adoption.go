package ledger

import (
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/span"
)

// oldSink owns the tail of an adopted dataset, until the first run takes that over.
const oldSink = "substreams sink"

// Adoption says that a dataset began with the tables of `substreams sink`. It is never changed in place.
type Adoption struct {
	// The old sink had loaded the blocks from Start up to Position.
	Start uint64 `json:"start"`
	Position
	// Table has the old sink's cursor, in the row with Key. It is empty if the cursor was in a file.
	Table string `json:"table,omitempty"`
	Key   string `json:"key,omitempty"`
	// Leaving is set once a hand-back has begun, which stops every writer.
	Leaving bool `json:"leaving,omitempty"`
}

// Blocks is what the old sink had loaded.
func (a *Adoption) Blocks() span.Span { return span.Span{Start: a.Start, Stop: a.Next} }

// Adopt makes l the dataset d, which holds the blocks of its Adoption on trust.
func (l *Ledger) Adopt(d Dataset) error {
	a := d.Adoption
	switch {
	case l.ID == d.ID: // The update is being repeated.
		return nil
	case l.Exists():
		return Refusef("it has a dataset already: see `weir status`")
	case a.Blocks().Empty():
		return Refusef("the cursor is on block %d, and the history is said to start at %d: give -s the block at which the old sink began", a.Next-1, a.Start)
	}
	d.Lowest, d.SetUp = &a.Start, true
	tail := Range{Span: span.Span{Start: a.Start, Stop: span.Open}, Position: a.Position, Owner: oldSink, Attempt: l.Epoch}
	tail.ReversibleFrom = max(tail.ReversibleFrom, a.Start)
	tail.Stretches = Stretches{{Span: a.Blocks(), Writing: Writing{Version: 1, Adopted: true}}}
	l.Ranges = []Range{tail}
	return l.Open(d, false)
}

// Adopted returns the held blocks that are still taken on trust.
func (l *Ledger) Adopted() (blocks span.Set) {
	for _, s := range l.Stretches(l.Held()) {
		if s.Adopted {
			blocks = blocks.Plus(s.Span)
		}
	}
	return blocks
}

// Unbroken returns the position up to which an adopted dataset holds its blocks without a gap.
func (l *Ledger) Unbroken() Position {
	end := startOf(l.Adoption.Start)
	for _, r := range l.Ranges {
		if r.Held().Contains(end.Next) {
			end = r.Position
		}
	}
	return end
}

// Outlasts reports whether an undo reaches adopted blocks that are edits. Only the old sink's history could
// take those back, and it may lack any of them without a sign. a may be nil.
func (a *Adoption) Outlasts(undone span.Span, ofEdits bool) bool {
	return a != nil && ofEdits && undone.Overlaps(a.Blocks())
}

// Restore returns the tail as far back as such an undo can take it, and the refusal that follows. Every
// later run resumes from the adopted cursor, and so hears of the same undo.
func (a *Adoption) Restore(tail Range, undone span.Span) (Range, error) {
	tail.Next, tail.Hash, tail.Cursor, tail.LastSegment, tail.Live = a.Next, a.Hash, a.Cursor, "", false
	tail.Stretches = tail.Stretches.within(tail.Held())
	return tail, Refusef("a reorg, or an endpoint that refuses the adopted cursor, takes back blocks %s, which `substreams sink` applied and Weir cannot undo. "+
		"Weir has undone its own, so the tables are as they were adopted. Run `weir adopt --hand-back`, and then restore a backup from below block %d, "+
		"or let the old sink undo them if its history table has them all; then adopt again (docs/from-substreams-sink.md, A reorg below the cursor)",
		undone.Intersect(a.Blocks()), undone.Start)
}

// checkCutBack refuses to cut the tail back to finality if that is among such blocks.
func (l *Ledger) checkCutBack(tail Range) error {
	if reversible := (span.Span{Start: tail.ReversibleFrom, Stop: tail.Next}); l.Adoption.Outlasts(reversible, edits.In(l.Layout)) {
		return Refusef("adopted blocks %s are not known to be final, and Weir cannot undo them: first follow the head, with no -t, "+
			"no --final-blocks-only and a role that may undo, until they are", reversible.Intersect(l.Adoption.Blocks()))
	}
	return nil
}

// CheckStaying refuses a dataset that is being handed back.
func (d Dataset) CheckStaying() error {
	if d.Adoption != nil && d.Adoption.Leaving {
		return Refusef("the dataset is being handed back to `substreams sink`: if that was cut short, run `weir adopt --hand-back` again")
	}
	return nil
}

// HandBack ends every claim, and gives up the blocks that the old sink could not undo: Weir's own that are not final.
func (l *Ledger) HandBack() error {
	if l.Adoption == nil {
		return Refusef("it has no dataset that was adopted, so there is nothing to hand back")
	}
	end, held := l.Unbroken(), l.Held()
	switch begun := l.Intended(); {
	case l.Doubt != nil:
		return l.CheckDoubt()
	case len(begun) > 0:
		return Refusef("blocks %s are half written: run `weir sink` until they are loaded, and stop it", begun[0])
	case held.Hull().Stop > end.Next:
		return Refusef("block %d is missing below others, and the old sink has one cursor: first load the gaps that `weir status` shows", end.Next)
	}
	kept := span.Span{Stop: end.Next}
	if l.Limits.AppendOnly == "" {
		kept.Stop = min(end.Next, max(end.ReversibleFrom, l.Adopted().Hull().Stop))
	}
	for i, r := range l.Ranges {
		l.Ranges[i] = r.part(r.Held().Intersect(kept))
	}
	l.Compact()
	leaving := *l.Adoption
	leaving.Leaving, l.Adoption = true, &leaving
	return nil
}
