package extractor

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// after is the position before block next on a fork, with blocks from reversible on not final.
func after(next uint64, fork string, reversible uint64) *segmentv1.Position {
	hash := fmt.Sprint(next-1, fork)
	return &segmentv1.Position{NextBlock: next, LastHash: hash, Cursor: "cursor " + hash, ReversibleFrom: reversible}
}

func final(next uint64) *segmentv1.Position { return after(next, "a", next) }

// through is the segments that lead through the positions, each named for where it ends.
func through(stop uint64, positions ...*segmentv1.Position) []segment.Entry {
	var entries []segment.Entry
	for i, to := range positions[1:] {
		entries = append(entries, segment.Entry{Header: &segmentv1.Header{Id: to.GetLastHash(), From: positions[i], To: to, StopBlock: stop}})
	}
	return entries
}

func record(start, stop uint64, at *segmentv1.Position) *loaderv1.Range {
	return &loaderv1.Range{Span: &loaderv1.Span{Start: start, Stop: stop}, Position: at}
}

func TestTheRecordWinsOverTheSpool(t *testing.T) {
	const tail = span.Open
	confirmedUndo := record(0, tail, after(18, "a", 15))
	confirmedUndo.LastSegment = "17a"

	for name, c := range map[string]struct {
		ledger  records
		spooled []segment.Entry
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
			dropped := c.ledger.obsolete(c.spooled)
			require.Equal(t, c.dropped, dropped)
			next := c.ledger.nextJob(span.Set{{Stop: c.stop}}, c.spooled[dropped:], false)
			require.Equal(t, c.thenStream, next.blocks().String())
			require.Equal(t, c.fromCursor, next.from.GetCursor())
			require.Equal(t, !next.blocks().IsOpen(), next.finalOnly)
		})
	}
}

func TestAStreamOfFinalBlocksNeverStartsAboveFinality(t *testing.T) {
	ledger := records{record(0, span.Open, after(20, "a", 15))}
	require.True(t, ledger.nextJob(span.Set{{Stop: span.Open}}, nil, false).runnable())
	require.False(t, ledger.nextJob(span.Set{{Stop: span.Open}}, nil, true).runnable())
	require.False(t, ledger.nextJob(span.Set{{Stop: 30}}, nil, false).runnable())
}
