// Package ledger holds every rule that makes loading exactly-once, for both services and every database.
//
// A dataset's blocks are divided into disjoint ranges. A range has one owner, and
// one record of how far that owner has got. A segment is applied only if it follows
// the record. The tail is the range that has no end, and it alone takes blocks that a
// reorg could still remove. A dataset's tables may narrow all this, by its [Limits].
//
// The package does no I/O. The loader has a database read a [Ledger], changes it with
// [Ledger.Open], [Ledger.Claim] or [Ledger.Repair], and has the database make the
// [Change] true. For each segment the database asks [Range.Advance]. The extractor
// keeps a copy of the ledger, and asks it what to stream ([Ledger.NextJob]) and what to
// do with its spool ([Ledger.NextMove]).
package ledger

import (
	"cmp"
	"slices"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Format is the version of what the databases store of this package's types.
const Format = 2

// Ledger is all that Weir knows about one schema. The zero Ledger is a schema
// with no dataset yet.
type Ledger struct {
	Dataset
	// Epoch is raised by the database for each update, and becomes the attempt
	// of the ranges that the update hands out.
	Epoch uint64
	// Ranges are disjoint and in ascending order.
	Ranges []Range
}

// Dataset is the part of a ledger that applying a segment never changes.
type Dataset struct {
	ID     string `json:"id"`
	Module Module `json:"module"`
	// Message is the full name of the module's output.
	Message string `json:"message"`
	// Layout is the tables that the database has: all that any of the Versions writes, and the checksums.
	Layout schema.Layout `json:"layout"`
	// Versions has one for each time that the module has changed, oldest first.
	Versions []Version `json:"versions,omitempty"`
	// LayoutRules is the version of the rules by which Layout was derived. It is 0 in a
	// ledger of format 1, until Open has upgraded that.
	LayoutRules uint32 `json:"layout_rules,omitempty"`
	// SetUp says that `weir setup` has readied the dataset, so that the spools of an earlier one may fill it.
	SetUp bool `json:"set_up,omitempty"`
	// Revisions names each batch of notes that counts, oldest first. Notes are what
	// runs tell later runs, and may be too many to keep in the ledger itself.
	Revisions []string `json:"revisions,omitempty"`
	// Lowest is the lowest block that anyone has asked for.
	Lowest      *uint64     `json:"lowest_block,omitempty"`
	Takeovers   []Takeover  `json:"takeovers,omitempty"`
	Constraints Constraints `json:"constraints,omitzero"`
	Limits      Limits      `json:"limits,omitzero"`
	Doubt       *Doubt      `json:"doubt,omitempty"`
	// Scripts has the SHA-256 of each script that `weir setup` has run, so that none runs twice.
	Scripts []string `json:"scripts,omitempty"`
	// Dropping says that a database with no transactions has begun to remove the tables.
	Dropping bool `json:"dropping,omitempty"`
	// Adoption is nil unless the tables were first filled by `substreams sink`.
	Adoption *Adoption `json:"adoption,omitempty"`
}

// Module says what fills a dataset.
type Module struct {
	Package string `json:"package"`
	Name    string `json:"name"`
	Hash    string `json:"hash"`
	// Chain is the one that the user named, if any.
	Chain string `json:"chain"`
	// Served is the names of the chain that an endpoint served, its own first.
	Served []string         `json:"served_chain,omitempty"`
	Recipe *loaderv1.Recipe `json:"recipe,omitempty"`
}

// Range is a claim on some blocks, with its recovery record.
type Range struct {
	span.Span
	Position
	LastSegment string `json:"last_segment"`
	Owner       string `json:"owner"`
	Attempt     uint64 `json:"attempt"`
	// Live says that the last segment came from the chain head.
	Live bool `json:"live"`
	// Repair marks a hole made by Ledger.Repair.
	Repair bool `json:"repair"`
	Details
}

// Details is what a record says of its blocks.
type Details struct {
	// Stretches covers all that it holds.
	Stretches Stretches `json:"stretches,omitempty"`
	// LastTime is the time of the last block loaded, in Unix milliseconds, or 0.
	LastTime int64 `json:"last_block_time,omitempty"`
	// Intent is set while the blocks after them are being appended.
	Intent *Intent `json:"intent,omitempty"`
}

// Position is how far a range has got.
type Position struct {
	// Next is the lowest block of the range that is not held.
	Next   uint64 `json:"next_block"`
	Hash   string `json:"last_hash"`
	Cursor string `json:"cursor"`
	// ReversibleFrom is the lowest block that a reorg could still remove.
	ReversibleFrom uint64 `json:"reversible_from"`
}

// startOf is the position of a range that begins at block.
func startOf(block uint64) Position { return Position{Next: block, ReversibleFrom: block} }

// Final reports whether no reorg can remove a block below p.
func (p Position) Final() bool { return p.ReversibleFrom >= p.Next }

// Finished reports whether the dataset holds all of r.
func (r Range) Finished() bool { return r.Next >= r.Stop }

// Held is the part of r that the dataset holds.
func (r Range) Held() span.Span { return span.Span{Start: r.Start, Stop: r.Next} }

// Pending is the part of r that is still to be loaded.
func (r Range) Pending() span.Span { return span.Span{Start: r.Next, Stop: r.Stop} }

// part is a range that holds some blocks of r, and has no writer.
func (r Range) part(s span.Span) Range {
	return Range{Span: s, Position: startOf(s.Stop), Details: Details{Stretches: r.Stretches.within(s)}}
}

// Exists reports whether the schema has a dataset.
func (l *Ledger) Exists() bool { return l.ID != "" }

// Clone returns a ledger that can be changed without changing l.
func (l *Ledger) Clone() *Ledger {
	c := *l
	c.Ranges = slices.Clone(l.Ranges)
	c.Takeovers = slices.Clone(l.Takeovers)
	return &c
}

// Held returns the blocks that the dataset holds.
func (l *Ledger) Held() span.Set {
	held := make([]span.Span, len(l.Ranges))
	for i, r := range l.Ranges {
		held[i] = r.Held()
	}
	return span.Union(held...)
}

// Final returns the blocks that the dataset holds and no reorg can remove.
func (l *Ledger) Final() (final span.Set) {
	for _, r := range l.Ranges {
		final = final.Plus(span.Span{Start: r.Start, Stop: min(r.Next, r.ReversibleFrom)})
	}
	return final
}

// Gaps returns what is missing between the lowest block asked for and the highest held.
func (l *Ledger) Gaps() span.Set {
	held := l.Held()
	if len(held) == 0 {
		return nil
	}
	history := held.Hull()
	if l.Lowest != nil {
		history.Start = min(history.Start, *l.Lowest)
	}
	return span.Union(history).Minus(held)
}

// Tail returns the range that has no end, if there is one.
func (l *Ledger) Tail() (Range, bool) {
	if n := len(l.Ranges); n > 0 && l.Ranges[n-1].IsOpen() {
		return l.Ranges[n-1], true
	}
	return Range{}, false
}

// RangeAt returns the range whose claim includes block.
func (l *Ledger) RangeAt(block uint64) (Range, bool) {
	i := slices.IndexFunc(l.Ranges, func(r Range) bool { return r.Contains(block) })
	if i < 0 {
		return Range{}, false
	}
	return l.Ranges[i], true
}

// Compact drops empty ranges and merges finished neighbours, so that the ledger stays small.
func (l *Ledger) Compact() {
	ranges := slices.DeleteFunc(l.Ranges, func(r Range) bool { return r.Empty() })
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.Start, b.Start) })
	l.Ranges = nil
	for _, r := range ranges {
		r.Stretches = r.Stretches.within(r.Held())
		last := len(l.Ranges) - 1
		if last >= 0 && l.Ranges[last].Finished() && r.Finished() && l.Ranges[last].Stop == r.Start {
			r.LastTime = max(r.LastTime, l.Ranges[last].LastTime)
			r.Start, r.Stretches = l.Ranges[last].Start, l.Ranges[last].Stretches.plus(r.Stretches...)
			l.Ranges = l.Ranges[:last]
		}
		l.Ranges = append(l.Ranges, r)
	}
}

// Expected returns the blocks that the dataset should hold: from the lowest that
// was asked for, to the end of its last bounded claim or as far as its tail has got.
func (l *Ledger) Expected() span.Span {
	var s span.Span
	if len(l.Ranges) > 0 {
		last := l.Ranges[len(l.Ranges)-1]
		s = span.Span{Start: l.Ranges[0].Start, Stop: last.Stop}
		if last.IsOpen() {
			s.Stop = last.Next
		}
	}
	if l.Lowest != nil && (len(l.Ranges) == 0 || *l.Lowest < s.Start) {
		s.Start = *l.Lowest
	}
	return s
}
