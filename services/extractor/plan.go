package extractor

import (
	"slices"

	"google.golang.org/protobuf/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// job is one stream: from a position up to a stop block. The zero job is none.
type job struct {
	from      *segmentv1.Position
	stop      uint64
	finalOnly bool
}

func (j job) blocks() span.Span { return span.Span{Start: j.from.GetNextBlock(), Stop: j.stop} }

func (j job) equal(o job) bool { return j.stop == o.stop && proto.Equal(j.from, o.from) }

// runnable is false for a stream of final blocks that would start above
// finality: it could never hear of an undo. A claim first cuts the tail back.
func (j job) runnable() bool { return j.from != nil && (!j.finalOnly || isFinal(j.from)) }

func isFinal(p *segmentv1.Position) bool { return p.GetReversibleFrom() >= p.GetNextBlock() }

func startOf(block uint64) *segmentv1.Position {
	return &segmentv1.Position{NextBlock: block, ReversibleFrom: block}
}

func follows(h *segmentv1.Header, p *segmentv1.Position) bool {
	return h.GetFrom().GetNextBlock() == p.GetNextBlock() && h.GetFrom().GetLastHash() == p.GetLastHash()
}

func added(h *segmentv1.Header) span.Span {
	return span.Span{Start: h.GetFrom().GetNextBlock(), Stop: h.GetTo().GetNextBlock()}
}

func undone(h *segmentv1.Header) span.Span {
	return span.Span{Start: h.GetTo().GetNextBlock(), Stop: h.GetFrom().GetNextBlock()}
}

// records is the ledger's ranges, as the loader last described them.
type records []*loaderv1.Range

func pending(r *loaderv1.Range) span.Span {
	return span.Span{Start: r.GetPosition().GetNextBlock(), Stop: r.GetSpan().GetStop()}
}

func (rs records) held() span.Set {
	held := make([]span.Span, len(rs))
	for i, r := range rs {
		held[i] = span.Span{Start: r.GetSpan().GetStart(), Stop: r.GetPosition().GetNextBlock()}
	}
	return span.Union(held...)
}

// at returns the unfinished range whose next block is block, or nil.
func (rs records) at(block uint64) *loaderv1.Range {
	for _, r := range rs {
		if p := pending(r); p.Start == block && !p.Empty() {
			return r
		}
	}
	return nil
}

// missing returns the wanted blocks that the database will still lack once it has the spooled segments.
func (rs records) missing(wanted span.Set, spooled []segment.Entry) span.Set {
	covered := rs.held()
	for _, e := range spooled {
		covered = span.Union(append(covered, added(e.Header))...).Minus(span.Union(undone(e.Header)))
	}
	return wanted.Minus(covered)
}

// nextJob returns the first run of missing blocks, resumed from a cursor if there is one.
func (rs records) nextJob(wanted span.Set, spooled []segment.Entry, finalOnly bool) job {
	missing := rs.missing(wanted, spooled)
	if len(missing) == 0 {
		return job{}
	}
	hole := missing[0]
	next := job{from: startOf(hole.Start), stop: hole.Stop, finalOnly: finalOnly || !hole.IsOpen()}
	if r := rs.at(hole.Start); r != nil {
		next.from = r.GetPosition()
	}
	for _, e := range spooled {
		if to := e.Header.GetTo(); to.GetNextBlock() == hole.Start {
			next.from = to
		}
	}
	return next
}

// claimFor returns the claim under which a segment is applied, which is empty if its first block is held.
func (rs records) claimFor(h *segmentv1.Header) span.Span {
	rest := span.Span{Start: h.GetFrom().GetNextBlock(), Stop: h.GetStopBlock()}
	if holes := span.Union(rest).Minus(rs.held()); len(holes) > 0 && holes[0].Start == rest.Start {
		return holes[0]
	}
	return span.Span{}
}

// obsolete counts the segments at the front of the spool that the ledger has
// overtaken. The record wins over the spool.
func (rs records) obsolete(spooled []segment.Entry) int {
	n := 0
	for i, e := range spooled {
		if slices.ContainsFunc(rs, func(r *loaderv1.Range) bool { return r.GetLastSegment() == e.Header.GetId() }) {
			n = i + 1
		}
	}
	for n < len(spooled) && !rs.continuedBy(spooled[n].Header) && !rs.startedBy(spooled[n:]) {
		n++
	}
	return n
}

// continuedBy reports whether a segment follows a record.
func (rs records) continuedBy(h *segmentv1.Header) bool {
	r := rs.at(h.GetFrom().GetNextBlock())
	return r != nil && follows(h, r.GetPosition()) && rs.hasRoomFor(h)
}

// startedBy reports whether the first spooled segment can begin a range: at the
// start of a stream, or above a hole that damage or a restored database has left.
// The hole is streamed later from final blocks, so the spool must show that the
// block which it follows became final, and was not undone.
func (rs records) startedBy(spooled []segment.Entry) bool {
	first := spooled[0].Header
	start := first.GetFrom().GetNextBlock()
	if rs.at(start).GetPosition().GetLastHash() != "" || !rs.hasRoomFor(first) {
		return false
	}
	at := first.GetFrom()
	for _, e := range spooled {
		if at.GetReversibleFrom() >= start {
			break
		}
		if !follows(e.Header, at) || e.Header.GetTo().GetNextBlock() < start {
			return false
		}
		at = e.Header.GetTo()
	}
	return at.GetReversibleFrom() >= start
}

func (rs records) hasRoomFor(h *segmentv1.Header) bool {
	claim := rs.claimFor(h)
	if claim.IsOpen() {
		return true
	}
	return !claim.Empty() && h.GetTo().GetNextBlock() <= claim.Stop && undone(h).Empty() && isFinal(h.GetTo())
}
