package ledger

import (
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/span"
)

// Origin says how some blocks' rows were computed.
type Origin struct {
	// Rules is the version of Weir's own rules for making rows.
	Rules uint32 `json:"rules"`
	// Revision is that of the dataset's notes which the rows depend on, or empty if they depend on none.
	Revision string `json:"revision,omitempty"`
}

// Writing says how some blocks' rows were stored. It is zero for those of format 1.
type Writing struct {
	// Version counts the dataset's versions from 1.
	Version int `json:"version,omitempty"`
	// Checksums says that the table of checksums covers the blocks.
	Checksums bool `json:"checksums,omitempty"`
	// Adopted says that `substreams sink` wrote them, so that they are taken on trust.
	Adopted bool `json:"adopted,omitempty"`
}

// Stretch is consecutive blocks that were computed and stored alike.
type Stretch struct {
	span.Span
	Origin
	Writing
}

// Stretches are disjoint and in ascending order.
type Stretches []Stretch

// within returns the parts of ss that lie in blocks.
func (ss Stretches) within(blocks span.Span) (parts Stretches) {
	for _, s := range ss {
		if s.Span = s.Intersect(blocks); !s.Empty() {
			parts = append(parts, s)
		}
	}
	return parts
}

// plus returns ss followed by more, with neighbours that are alike joined.
func (ss Stretches) plus(more ...Stretch) Stretches {
	ss = slices.Clone(ss)
	for _, s := range more {
		switch last := len(ss) - 1; {
		case s.Empty():
		case last >= 0 && ss[last].Stop == s.Start && ss[last].Origin == s.Origin && ss[last].Writing == s.Writing:
			ss[last].Stop = s.Stop
		default:
			ss = append(ss, s)
		}
	}
	return ss
}

// Revise adds a revision to the notes. read is how many its author had read.
// The blocks of format 1 that it explains are from then on taken as computed with it.
func (l *Ledger) Revise(read int, revision string, explains span.Set) error {
	switch {
	case len(l.Revisions) == read+1 && l.Revisions[read] == revision: // The update is being repeated.
	case read != len(l.Revisions):
		return fmt.Errorf("%w: another run has written notes meanwhile", ErrStale)
	default:
		l.Revisions = append(slices.Clip(l.Revisions), revision)
	}
	for i, r := range l.Ranges {
		l.Ranges[i].Stretches = slices.Clone(r.Stretches)
		for j, s := range r.Stretches {
			if s.Origin == firstOrigin && len(explains.Within(s.Span)) > 0 {
				l.Ranges[i].Stretches[j].Revision = revision
			}
		}
	}
	return nil
}
