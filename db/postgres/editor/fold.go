package editor

import (
	"bytes"
	"cmp"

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
	if s.merge != edits.Add {
		if order := compareNumbers(later, earlier); s.merge == edits.Max && order > 0 || s.merge == edits.Min && order < 0 {
			return later, true
		}
		return earlier, true
	}
	sum := decimal.RequireFromString(string(earlier)).Add(decimal.RequireFromString(string(later)))
	text := []byte(sum.StringFixed(-sum.Exponent()))
	// With every partial sum under half of the bound, only a stored value over half of it can make one overflow.
	return text, s.isUnderHalf(earlier) && s.isUnderHalf(text)
}

func (c *column) isUnderHalf(number []byte) bool {
	return c.half == nil || compareNumbers(bytes.TrimPrefix(number, minus), c.half) < 0
}

var minus = []byte("-")

// compareNumbers takes texts for which isNumber is true.
func compareNumbers(a, b []byte) int {
	aWhole, aFraction, aSign := splitNumber(a)
	bWhole, bFraction, bSign := splitNumber(b)
	return cmp.Or(cmp.Compare(aSign, bSign), aSign*cmp.Or(cmp.Compare(len(aWhole), len(bWhole)), bytes.Compare(aWhole, bWhole), bytes.Compare(aFraction, bFraction)))
}

func splitNumber(text []byte) (whole, fraction []byte, sign int) {
	text, negative := bytes.CutPrefix(text, minus)
	whole, fraction, _ = bytes.Cut(text, []byte("."))
	switch fraction = bytes.TrimRight(fraction, "0"); {
	case whole[0] == '0' && len(fraction) == 0:
		return whole, fraction, 0
	case negative:
		return whole, fraction, -1
	}
	return whole, fraction, 1
}
