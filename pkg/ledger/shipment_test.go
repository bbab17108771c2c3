package ledger

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/span"
)

func TestWhichSegmentsShareACommit(t *testing.T) {
	const tail = span.Open
	bounded, live := records{record(0, 100, final(10))}, records{record(0, tail, final(10))}
	for name, c := range map[string]struct {
		ledger  records
		spooled []Step
		blocks  string
	}{
		"all that follow":         {bounded, through(100, final(10), final(20), final(30), final(40)), "10-39"},
		"up to a lost segment":    {bounded, slices.Delete(through(100, final(10), final(20), final(30), final(40)), 1, 2), "10-19"},
		"up to blocks held since": {records{record(0, 35, final(10)), record(35, 100, final(100))}, through(100, final(10), final(20), final(30), final(40)), "10-29"},
		"up to another range":     {records{record(0, 20, final(10))}, slices.Concat(through(20, final(10), final(20)), through(100, final(20), final(30))), "10-19"},
		"up to an undo":           {live, through(tail, final(10), after(11, "a", 10), after(12, "a", 10), after(11, "a", 10), after(12, "b", 10)), "10-11"},
		"up to another fork":      {live, slices.Concat(through(tail, final(10), after(11, "a", 10)), through(tail, after(11, "b", 10), after(12, "b", 10))), "10"},
	} {
		t.Run(name, func(t *testing.T) {
			shipped := c.spooled[:c.ledger.ledger().NextMove("me", nil, c.spooled, false).Ship]
			last := shipped[len(shipped)-1]
			require.Equal(t, c.blocks, span.Span{Start: shipped[0].From.Next, Stop: last.To.Next}.String())

			confirmed := record(0, last.Stop, last.To)
			confirmed.LastSegment = last.Segment
			require.Equal(t, len(shipped), records{confirmed}.ledger().Obsolete(shipped), "a lost answer leaves none to send again")
		})
	}
}

func TestAnUndoIsShippedAlone(t *testing.T) {
	spooled := through(span.Open, after(12, "a", 10), after(11, "a", 10), after(12, "b", 10), after(13, "b", 10))
	require.Equal(t, Move{Ship: 1}, records{record(0, span.Open, after(12, "a", 10))}.ledger().NextMove("me", nil, spooled, false))
}
