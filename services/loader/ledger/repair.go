package ledger

import "github.com/weir-data/weir/pkg/span"

// Repair gives up the held blocks of damaged, and makes each hole a claim of
// owner's. The writer of a range that is split keeps what lies above the hole.
func (l *Ledger) Repair(owner string, damaged span.Set) error {
	var ranges []Range
	for _, r := range l.Ranges {
		for _, hole := range damaged.Within(r.Held()) {
			if hole.Stop > r.ReversibleFrom {
				return Refusef("block %d is not final yet: repair it once it is", max(hole.Start, r.ReversibleFrom))
			}
			ranges = append(ranges,
				finished(span.Span{Start: r.Start, Stop: hole.Start}),
				Range{Span: hole, Position: startOf(hole.Start), Owner: owner, Attempt: l.Epoch, Repair: true})
			r.Start = hole.Stop
			if !r.Finished() {
				r.Attempt = l.Epoch
			}
		}
		ranges = append(ranges, r)
	}
	l.Ranges = ranges
	l.Compact()
	return nil
}
