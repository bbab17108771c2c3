package extractor

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

func TestWhichSegmentsShareACommit(t *testing.T) {
	const tail = span.Open
	bounded, live := records{record(0, 100, final(10))}, records{record(0, tail, final(10))}
	for name, c := range map[string]struct {
		ledger  records
		spooled []segment.Entry
		size    int64
		blocks  string
	}{
		"all that follow":         {bounded, through(100, final(10), final(20), final(30), final(40)), 9, "10-39"},
		"as many as fit":          {bounded, through(100, final(10), final(20), final(30), final(40)), 2, "10-29"},
		"one that is too large":   {bounded, through(100, final(10), final(20), final(30)), 0, "10-19"},
		"up to a lost segment":    {bounded, slices.Delete(through(100, final(10), final(20), final(30), final(40)), 1, 2), 9, "10-19"},
		"up to blocks held since": {records{record(0, 35, final(10)), record(35, 100, final(100))}, through(100, final(10), final(20), final(30), final(40)), 9, "10-29"},
		"up to another range":     {bounded, slices.Concat(through(20, final(10), final(20)), through(100, final(20), final(30))), 9, "10-19"},
		"up to an undo":           {live, through(tail, final(10), after(11, "a", 10), after(12, "a", 10), after(11, "a", 10), after(12, "b", 10)), 9, "10-11"},
		"up to another fork":      {live, slices.Concat(through(tail, final(10), after(11, "a", 10)), through(tail, after(11, "b", 10), after(12, "b", 10))), 9, "10"},
	} {
		t.Run(name, func(t *testing.T) {
			for i := range c.spooled {
				c.spooled[i].Size = 1
			}
			shipped := c.ledger.nextShipment(c.spooled, c.size)
			h := shipped.header()
			require.Equal(t, c.blocks, added(h).String())

			confirmed := record(0, h.GetStopBlock(), h.GetTo())
			confirmed.LastSegment = h.GetId()
			require.Equal(t, len(shipped), records{confirmed}.obsolete(shipped), "a lost answer leaves none to send again")
		})
	}
}

func TestAnUndoIsShippedAlone(t *testing.T) {
	spooled := through(span.Open, after(12, "a", 10), after(11, "a", 10), after(12, "b", 10), after(13, "b", 10))
	require.Len(t, records{record(0, span.Open, after(12, "a", 10))}.nextShipment(spooled, 9), 1)
}
