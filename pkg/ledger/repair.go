package ledger

import (
	"cmp"
	"slices"

	"github.com/weir-data/weir/pkg/span"
)

// Repair gives up the held blocks of damaged, and makes each hole a claim of
// owner's, as it does the blocks of damaged that nobody has claimed. The writer of
// a range that is split keeps what lies above the hole. Unlike Claim, it takes
// nothing that another writer has yet to load.
func (l *Ledger) Repair(owner string, damaged span.Set) error {
	claim := func(hole span.Span) Range {
		return Range{Span: hole, Position: startOf(hole.Start), Owner: owner, Attempt: l.Epoch, Repair: true}
	}
	if err := cmp.Or(l.CheckDoubt(), l.CheckRepairable(), l.CheckReloadable(damaged)); err != nil {
		return err
	}
	if damaged.Hull().IsOpen() {
		return Refusef("a repair needs a stop block")
	}
	var ranges []Range
	var claimed []span.Span
	for _, r := range l.Ranges {
		if r.Owner != owner && slices.ContainsFunc(damaged, r.Pending().Overlaps) {
			return Refusef("another writer (%s) has yet to load blocks %s: repair them once it has", r.Owner, damaged.Within(r.Pending())[0])
		}
		claimed = append(claimed, r.Span)
		for _, hole := range damaged.Within(r.Held()) {
			if hole.Stop > r.ReversibleFrom {
				return Refusef("block %d is not final yet: repair it once it is", max(hole.Start, r.ReversibleFrom))
			}
			ranges = append(ranges, r.part(span.Span{Start: r.Start, Stop: hole.Start}), claim(hole))
			r.Start = hole.Stop
			if !r.Finished() {
				r.Attempt = l.Epoch
			}
		}
		ranges = append(ranges, r)
	}
	for _, gap := range damaged.Minus(span.Union(claimed...)) {
		ranges = append(ranges, claim(gap))
	}
	l.Ranges = ranges
	l.Compact()
	return nil
}

// Repairable returns the blocks of damaged that no writer has yet to load. With
// resuming, it keeps those of unfinished repairs, which the caller believes to be its own.
func (l *Ledger) Repairable(damaged span.Set, resuming bool) span.Set {
	for _, r := range l.Ranges {
		if !r.Repair || !resuming {
			damaged = damaged.Minus(span.Union(r.Pending()))
		}
	}
	return damaged
}
