package extractor

import (
	"google.golang.org/protobuf/proto"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/segment"
)

// maxShipment bounds the files that are open at once.
const maxShipment = 64

// shipment is segments that follow each other, and go in one commit. Those
// sealed while the database was away are small, and would each pay for their own.
type shipment []segment.Entry

// nextShipment takes the oldest segment, and as many after it as fit in size and in its claim. An undo goes alone.
func (rs records) nextShipment(spooled []segment.Entry, size int64) shipment {
	n := 1
	for ; n < len(spooled); n++ {
		last, next, longer := spooled[n-1].Header, spooled[n].Header, shipment(spooled[:n+1])
		if !follows(next, last.GetTo()) || added(last).Empty() || added(next).Empty() || next.GetStopBlock() != last.GetStopBlock() ||
			!proto.Equal(next.GetOrigin(), last.GetOrigin()) || longer.size() > size || !rs.hasRoomFor(longer.header()) {
			break
		}
	}
	return spooled[:n]
}

func (s shipment) size() (bytes int64) {
	for _, e := range s {
		bytes += e.Size
	}
	return bytes
}

// header presents them to the loader as one segment. It has the last one's id,
// so that a record which names it makes all of them obsolete.
func (s shipment) header() *segmentv1.Header {
	h := proto.CloneOf(s[len(s)-1].Header)
	h.From, h.Blocks = s[0].Header.GetFrom(), 0
	for _, e := range s {
		h.Blocks += e.Header.GetBlocks()
		h.LastBlockTime = max(h.GetLastBlockTime(), e.Header.GetLastBlockTime())
	}
	return h
}
