package ledger

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/span"
)

// after is the position before block next on a fork, with blocks from reversible on not final.
func after(next uint64, fork string, reversible uint64) Position {
	hash := fmt.Sprint(next-1, fork)
	return Position{Next: next, Hash: hash, Cursor: "cursor " + hash, ReversibleFrom: reversible}
}

func final(next uint64) Position { return after(next, "a", next) }

// through is the steps that lead through the positions, each named for where it ends.
func through(stop uint64, positions ...Position) (steps []Step) {
	for i, to := range positions[1:] {
		steps = append(steps, Step{Segment: to.Hash, From: positions[i], To: to, Stop: stop})
	}
	return steps
}

type records []Range

func (rs records) ledger() *Ledger { return &Ledger{Ranges: rs} }

func record(start, stop uint64, at Position) Range {
	return Range{Span: span.Span{Start: start, Stop: stop}, Position: at, Owner: "me"}
}

func TestTheRecordWinsOverTheSpool(t *testing.T) {
	const tail = span.Open
	confirmedUndo := record(0, tail, after(18, "a", 15))
	confirmedUndo.LastSegment = "17a"

	for name, c := range map[string]struct {
		ledger  records
		spooled []Step
		stop    uint64

		dropped    int
		thenStream string
		fromCursor string
	}{
		"nothing yet": {
			stop: 100, thenStream: "0-99",
		},
		"the spool follows": {
			records{record(0, 100, final(10))}, through(100, final(10), final(20), final(30)), 100,
			0, "30-99", "cursor 29a",
		},
		"the spool is older": {
			records{record(0, 100, final(40))}, through(100, final(10), final(20), final(30)), 100,
			2, "40-99", "cursor 39a",
		},
		"a segment straddles the record": {
			records{record(0, 100, final(15))}, through(100, final(10), final(20), final(30)), 100,
			1, "15-19", "cursor 14a",
		},
		"the database was restored": {
			records{record(0, 100, final(10))}, through(100, final(50), final(60)), 100,
			0, "10-49", "cursor 9a",
		},
		"another run loaded the middle": {
			records{record(0, 25, final(20)), record(25, 28, final(28))}, through(100, final(20), final(30)), 100,
			1, "20-24", "cursor 19a",
		},
		"an undo is spooled": {
			records{record(0, tail, after(20, "a", 15))}, through(tail, after(20, "a", 15), after(18, "a", 15), after(19, "b", 15)), tail,
			0, "19 onwards", "cursor 18b",
		},
		"an undo was applied and never confirmed": {
			records{confirmedUndo}, through(tail, after(18, "a", 15), after(20, "a", 15), after(18, "a", 15), after(19, "b", 15)), tail,
			2, "19 onwards", "cursor 18b",
		},
		"the spool is on another fork": {
			records{record(0, tail, after(20, "a", 15))}, through(tail, after(20, "b", 15), after(21, "b", 15), after(22, "b", 15)), tail,
			2, "20 onwards", "cursor 19a",
		},
		"a restored tail meets blocks that became final": {
			records{record(0, tail, final(10))}, through(tail, after(50, "a", 45), after(51, "a", 46), after(56, "a", 51)), tail,
			0, "10-49", "cursor 9a",
		},
		"a restored tail meets blocks that were undone": {
			records{record(0, tail, final(10))}, through(tail, after(50, "a", 45), after(51, "a", 45), after(48, "a", 45), after(60, "b", 55)), tail,
			2, "10-47", "cursor 9a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dropped := c.ledger.ledger().Obsolete(c.spooled)
			require.Equal(t, c.dropped, dropped)
			next := c.ledger.ledger().NextJob(span.Set{{Stop: c.stop}}, c.spooled[dropped:], false)
			require.Equal(t, c.thenStream, next.Blocks().String())
			require.Equal(t, c.fromCursor, next.From.Cursor)
			require.Equal(t, !next.Blocks().IsOpen(), next.FinalOnly)
		})
	}
}

func TestAStreamOfFinalBlocksNeverStartsAboveFinality(t *testing.T) {
	ledger := records{record(0, span.Open, after(20, "a", 15))}
	require.True(t, ledger.ledger().NextJob(span.Set{{Stop: span.Open}}, nil, false).Runnable())
	require.False(t, ledger.ledger().NextJob(span.Set{{Stop: span.Open}}, nil, true).Runnable())
	require.False(t, ledger.ledger().NextJob(span.Set{{Stop: 30}}, nil, false).Runnable())
}
