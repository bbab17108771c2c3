package editor

import (
	"github.com/shopspring/decimal"

	"github.com/weir-data/weir/pkg/edits"
)

// folder makes one edit of two that have the same shape and key.
type folder struct {
	earlier [][]byte
	folded  row
}

// fold returns a row that lasts until the next call. It fails unless the server is sure to have taken every value that folding drops.
func (f *folder) fold(s *shape, earlier row, later [][]byte) (_ row, ok bool) {
	f.earlier = earlier.values(f.earlier)
	for i, slot := range s.slots {
		if f.earlier[i], ok = slot.fold(f.earlier[i], later[i]); !ok {
			return nil, false
		}
	}
	f.folded = appendRow(f.folded[:0], earlier.block(), f.earlier)
	return f.folded, true
}

func (s slot) fold(earlier, later []byte) (_ []byte, ok bool) {
	switch {
	case s.computes():
		return s.compute(earlier, later)
	case same(earlier, later):
		return later, true
	case s.merge == edits.SetIfNull && earlier != nil:
		return earlier, s.takes(later)
	}
	return later, s.takes(earlier)
}

func (s slot) compute(earlier, later []byte) (_ []byte, ok bool) {
	if s.class != integerClass && s.class != numericClass || earlier == nil || later == nil || !s.takes(earlier) || !s.takes(later) {
		return nil, false
	}
	a, b := decimal.RequireFromString(string(earlier)), decimal.RequireFromString(string(later))
	switch {
	case s.merge == edits.Add:
		// With every partial sum under half of the bound, only a stored value over half of it can make one overflow.
		sum := a.Add(b)
		return []byte(sum.StringFixed(-sum.Exponent())), s.underHalf(a) && s.underHalf(sum)
	case s.merge == edits.Max && b.GreaterThan(a), s.merge == edits.Min && b.LessThan(a):
		return later, true
	}
	return earlier, true
}

func (c *column) underHalf(number decimal.Decimal) bool {
	return c.half.IsZero() || number.Abs().LessThan(c.half)
}
