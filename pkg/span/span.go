// Package span is arithmetic on half-open ranges of block numbers.
package span

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"sort"
)

// Open is the Stop of a span that has no end.
const Open = math.MaxUint64

// Span is the blocks from Start up to, and not including, Stop.
type Span struct {
	Start uint64 `json:"start"`
	Stop  uint64 `json:"stop"`
}

// Empty reports whether s has no block.
func (s Span) Empty() bool { return s.Start >= s.Stop }

// IsOpen reports whether s has no end.
func (s Span) IsOpen() bool { return s.Stop == Open }

// Len is the number of blocks in s.
func (s Span) Len() uint64 { return max(s.Stop, s.Start) - s.Start }

// Contains reports whether block is in s.
func (s Span) Contains(block uint64) bool { return s.Start <= block && block < s.Stop }

// Covers reports whether o lies within s.
func (s Span) Covers(o Span) bool { return s.Start <= o.Start && o.Stop <= s.Stop }

// Intersect returns the blocks that s and o share, which may be none.
func (s Span) Intersect(o Span) Span { return Span{max(s.Start, o.Start), min(s.Stop, o.Stop)} }

// Overlaps reports whether s and o share a block.
func (s Span) Overlaps(o Span) bool { return !s.Intersect(o).Empty() }

// Shard returns part i, counted from 0, of s cut into n parts whose lengths differ by at most one.
func (s Span) Shard(i, n uint64) Span {
	edge := func(i uint64) uint64 { return s.Start + s.Len()/n*i + min(i, s.Len()%n) }
	return Span{edge(i), edge(i + 1)}
}

// String names the first and the last block, as people do.
func (s Span) String() string {
	switch {
	case s.Empty():
		return "none"
	case s.IsOpen():
		return fmt.Sprintf("%d onwards", s.Start)
	case s.Len() == 1:
		return fmt.Sprint(s.Start)
	}
	return fmt.Sprintf("%d-%d", s.Start, s.Stop-1)
}

// Set is spans in ascending order, none empty and no two touching. Union makes one.
type Set []Span

// Union returns the blocks that are in any of spans.
func Union(spans ...Span) Set {
	sorted := slices.SortedFunc(slices.Values(spans), func(a, b Span) int { return cmp.Compare(a.Start, b.Start) })
	var set Set
	for _, s := range sorted {
		switch last := len(set) - 1; {
		case s.Empty():
		case last >= 0 && s.Start <= set[last].Stop:
			set[last].Stop = max(set[last].Stop, s.Stop)
		default:
			set = append(set, s)
		}
	}
	return set
}

// Minus returns the blocks of set that are not in other.
func (set Set) Minus(other Set) Set {
	var rest Set
	for _, s := range set {
		for len(other) > 0 && other[0].Stop <= s.Start {
			other = other[1:]
		}
		for _, cut := range other {
			if cut.Start >= s.Stop {
				break
			}
			if cut.Start > s.Start {
				rest = append(rest, Span{s.Start, cut.Start})
			}
			s.Start = cut.Stop
		}
		if !s.Empty() {
			rest = append(rest, s)
		}
	}
	return rest
}

// Within returns the blocks of set that are in s.
func (set Set) Within(s Span) Set { return set.Minus(set.Minus(Union(s))) }

// Hull is the smallest span that covers set.
func (set Set) Hull() Span {
	if len(set) == 0 {
		return Span{}
	}
	return Span{set[0].Start, set[len(set)-1].Stop}
}

// Len is the number of blocks in set.
func (set Set) Len() uint64 {
	var n uint64
	for _, s := range set {
		n += s.Len()
	}
	return n
}

// Plus returns the blocks that are in set or in any of more.
func (set Set) Plus(more ...Span) Set { return Union(slices.Concat(set, more)...) }

// Intersect returns the blocks that set and other share.
func (set Set) Intersect(other Set) Set { return set.Minus(set.Minus(other)) }

// Only is the span of one block.
func Only(block uint64) Span { return Span{block, block + 1} }

// Contains reports whether block is in set.
func (set Set) Contains(block uint64) bool {
	i := sort.Search(len(set), func(i int) bool { return set[i].Stop > block })
	return i < len(set) && set[i].Contains(block)
}
