package ledger

import (
	"cmp"
	"slices"

	"github.com/weir-data/weir/pkg/span"
)

// maxTakeovers bounds how many former owners a ledger remembers.
const maxTakeovers = 256

// Takeover records that an owner lost its claim on some blocks, for good:
// otherwise two extractors would evict each other at every restart.
type Takeover struct {
	Blocks span.Span `json:"blocks"`
	From   string    `json:"from"`
	By     string    `json:"by"`
}

// Resume gives owner's unfinished ranges a new attempt, so that nothing that it
// sent earlier can still land. It refuses an owner that has lost any of wanted,
// and blocks that are out of turn.
func (l *Ledger) Resume(owner string, wanted span.Span) error {
	if err := cmp.Or(l.checkNotFenced(owner, wanted), l.checkBoundedTurn(wanted)); err != nil {
		return err
	}
	l.renew(func(r Range) bool { return r.Owner == owner })
	l.Compact()
	return nil
}

func (l *Ledger) renew(which func(Range) bool) {
	for i, r := range l.Ranges {
		if !r.Finished() && which(r) {
			l.Ranges[i].Attempt = l.Epoch
		}
	}
}

func (l *Ledger) checkNotFenced(owner string, wanted span.Span) error {
	for _, t := range l.Takeovers {
		if t.From == owner && t.Blocks.Overlaps(wanted) {
			return Refusef("fenced: another extractor (%s) took over blocks %s from this one (%s). "+
				"Leave this one stopped, or delete its spool to take them back (docs/operating.md, Fencing)", t.By, t.Blocks, owner)
		}
	}
	return nil
}

// Claim gives owner the first run of wanted blocks that the dataset lacks, if
// there is one, and takes over every unfinished claim in its way. Their owners
// are fenced, but for its siblings: one process runs those, and may cut its next range otherwise.
func (l *Ledger) Claim(owner string, wanted span.Span, finalOnly bool, siblings ...string) error {
	if err := cmp.Or(l.CheckDoubt(), l.checkNotFenced(owner, wanted), l.checkTurn(wanted)); err != nil {
		return err
	}
	hole, ok := l.firstHole(wanted)
	if !ok {
		return nil
	}
	finalOnly = finalOnly || l.Limits.FinalOnly != ""
	if tail, cut := l.mustCutBack(hole, finalOnly); cut {
		if l.Limits.AppendOnly != "" {
			return Refusef("blocks %s are not final, and cannot be taken back, because %s: first go on from them, with no -t and no --undo-buffer-size, "+
				"until the run has loaded a block", span.Span{Start: tail.ReversibleFrom, Stop: tail.Next}, l.Limits.AppendOnly)
		}
		if err := l.checkCutBack(tail); err != nil {
			return err
		}
		l.cutBackTail()
		if hole.Start = min(hole.Start, tail.ReversibleFrom); l.Limits.InOrder == "" {
			hole.Start = max(hole.Start, wanted.Start)
		}
	}

	claim := Range{Span: hole, Position: startOf(hole.Start)}
	for i, r := range l.Ranges {
		if !r.Pending().Overlaps(hole) {
			continue
		}
		if r.Owner != owner && !slices.Contains(siblings, r.Owner) {
			l.recordTakeover(Takeover{Blocks: r.Pending(), From: r.Owner, By: owner})
		}
		if r.Next == hole.Start {
			claim, l.Ranges[i] = r, Range{} // Goes on from its record.
			claim.Stop, claim.Repair = hole.Stop, r.Repair && r.Owner == owner && hole.Stop <= r.Stop
		} else {
			l.Ranges[i] = l.trimmed(r)
		}
	}
	claim.Owner, claim.Attempt, claim.Live = owner, l.Epoch, false
	l.Ranges = append(l.Ranges, claim)
	l.Compact()
	return nil
}

// mustCutBack reports whether a claim on hole would leave the tail's last blocks with nobody to undo them. Blocks
// that may yet be reorged are safe only under a writer that resumes from their cursor and so hears of the undo.
func (l *Ledger) mustCutBack(hole span.Span, finalOnly bool) (tail Range, must bool) {
	tail, ok := l.Tail()
	return tail, ok && tail.Pending().Overlaps(hole) && !tail.Final() && (finalOnly || hole != tail.Pending())
}

// cutBackTail gives up the blocks that are not final.
func (l *Ledger) cutBackTail() {
	if tail, ok := l.Tail(); ok {
		l.Ranges[len(l.Ranges)-1].Position = startOf(tail.ReversibleFrom)
	}
}

func (l *Ledger) firstHole(wanted span.Span) (span.Span, bool) {
	holes := l.Missing(span.Union(wanted), nil)
	if len(holes) == 0 {
		return span.Span{}, false
	}
	return l.beforeLaterIntents(holes[0]), true
}

func (l *Ledger) recordTakeover(t Takeover) {
	l.Takeovers = append(l.Takeovers, t)
	l.Takeovers = slices.Delete(l.Takeovers, 0, max(0, len(l.Takeovers)-maxTakeovers))
}
