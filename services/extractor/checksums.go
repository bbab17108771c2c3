package extractor

import (
	"time"

	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/codec"
)

// deepestUndo bounds the rows for a run of block numbers that the source has passed over.
const deepestUndo = 1 << 16

// rowFormat is how a dataset's rows are encoded.
type rowFormat struct {
	*codec.Plan
	// newSummer is nil if they get no checksums. tag is their layout's.
	newSummer func() *checksum.Summer
	tag       string
}

// sumUp adds a block's checksums to the open segment. A block with no rows is left to the next
// that has some, unless it is not final: an undo may then end there, and take that next one away.
func (s *sealer) sumUp(b Block, sums checksum.Sums) error {
	for stop := max(s.summed+1, b.ReversibleFrom, b.Number-min(b.Number, deepestUndo)); stop <= b.Number; stop++ {
		if err := s.sumUpTo(stop, nil); err != nil {
			return err
		}
	}
	if len(sums) == 0 && b.ReversibleFrom > b.Number {
		return nil
	}
	return s.sumUpTo(b.Number+1, sums)
}

// sumUpTo writes one row for all the blocks below stop that have none yet. The sums are the last one's.
func (s *sealer) sumUpTo(stop uint64, sums checksum.Sums) error {
	if s.format.newSummer == nil || s.summed >= stop {
		return nil
	}
	first := s.summed
	s.summed, s.sumsText = stop, sums.Append(s.sumsText[:0])
	return s.rows.EncodeChecksums(codec.Block{Number: stop - 1, Time: time.UnixMilli(max(s.lastTime, 0))}, first, s.format.tag, s.sumsText)
}
