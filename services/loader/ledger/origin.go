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

// firstOrigin is that of the blocks which format 1 holds or has spooled. It recorded none.
var firstOrigin = Origin{Rules: 1}

// Stretch is consecutive blocks of one origin.
type Stretch struct {
	span.Span
	Origin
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

// plus returns ss followed by more, with neighbours of one origin joined.
func (ss Stretches) plus(more ...Stretch) Stretches {
	ss = slices.Clone(ss)
	for _, s := range more {
		switch last := len(ss) - 1; {
		case s.Empty():
		case last >= 0 && ss[last].Stop == s.Start && ss[last].Origin == s.Origin:
			ss[last].Stop = s.Stop
		default:
			ss = append(ss, s)
		}
	}
	return ss
}

// Upgraded returns a record of any format as this one has it.
func (r Range) Upgraded() Range {
	if len(r.Stretches) == 0 {
		r.Stretches = r.Stretches.plus(Stretch{r.Held(), firstOrigin})
	}
	return r
}

// Revise adds a revision to the notes. read is how many its author had read.
func (l *Ledger) Revise(read int, revision string) error {
	switch {
	case slices.Contains(l.Revisions, revision):
	case read != len(l.Revisions):
		return fmt.Errorf("%w: another run has written notes meanwhile", ErrStale)
	default:
		l.Revisions = append(slices.Clip(l.Revisions), revision)
	}
	return nil
}
