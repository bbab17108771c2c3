package extractor

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// chunkSize is how many bytes of rows are gathered before they are written.
const chunkSize = 1 << 20

// segmentSize is the most that is sealed at once, but for a larger block. The database can begin on it while
// its pages are still in memory, and several go in one commit, or at the same time, if they wait.
const segmentSize = 16 << 20

// burstWait is how long a final block at the head waits for more, while the database is busy with earlier ones.
// Finality moves in bursts, and an endpoint that does not say where it is makes all history look like one.
const burstWait = 100 * time.Millisecond

// sealer cuts one job's encoded blocks into segments.
type sealer struct {
	*lane
	job ledger.Job
	// stop is where the stream ends.
	stop   uint64
	format rowFormat

	// The open segment goes from one position to the other. They are the same pointer while there is none.
	from, to *segmentv1.Position
	blocks   uint64
	live     bool
	lastTime int64
	trace    trace.Span
	rows     *codec.Batch
	writer   *segment.Writer
	overdue  <-chan time.Time
	hurried  bool
	// summed is the lowest block that the checksums do not cover yet.
	summed   uint64
	sumsText []byte

	// sealed counts segments, and spooled is the spool's size before the last write.
	sealed  int
	spooled int64
	behind  bool
}

func newSealer(l *lane, j ledger.Job, format rowFormat) *sealer {
	start := j.From.Proto()
	return &sealer{lane: l, job: j, stop: cmp.Or(j.Replay, j.Stop), format: format, from: start, to: start, rows: format.NewBatch(), summed: j.From.Next}
}

// consume takes the encoder's events to the end of the stream, and returns how that ended.
func (s *sealer) consume(ctx context.Context, enc *encoder) error {
	for {
		s.tally.producerWaitsOn(Stream)
		select {
		case <-s.overdue:
			if err := s.seal(); err != nil {
				return err
			}
		case ev, ok := <-enc.events:
			if !ok {
				return enc.err
			}
			err := s.take(ctx, ev)
			enc.release(ev)
			if err != nil {
				return err
			}
		}
	}
}

func (s *sealer) take(ctx context.Context, ev *event) error {
	if s.from == s.to && s.spool.Full() {
		s.tally.producerWaitsOn(Budget)
		if err := s.spool.WaitForRoom(ctx); err != nil {
			return err
		}
	}
	if ev.undo != nil {
		return s.undo(*ev.undo)
	}
	s.tally.producerWaitsOn(Encoder)
	<-ev.encoded
	if ev.err != nil {
		return ev.err
	}
	if err := s.checkFollows(ev.block, ev.parent); err != nil {
		return err
	}
	return s.add(ev.block, ev.rows)
}

func (s *sealer) checkFollows(b Block, parent string) error {
	next, last := s.to.GetNextBlock(), s.to.GetLastHash()
	switch {
	case b.Number < next || b.Number >= s.stop:
		return fmt.Errorf("the source sent block %d where block %d was next, of a range that stops at %d", b.Number, next, s.stop)
	case !s.config.Module.EveryBlock:
	case b.Number != next:
		return fmt.Errorf("the source left out block %d and sent %d: start there with -s, or use a source that has every block", next, b.Number)
	case last != "" && parent != last:
		return fmt.Errorf("block %d has parent %s, but block %d was %s: the source mixes two forks or chains", b.Number, parent, next-1, last)
	}
	return nil
}

func (s *sealer) add(b Block, rows *blockRows) error {
	if s.from == s.to && s.config.Spool.MaxIdle > 0 && s.job.Replay == 0 {
		s.overdue = time.After(s.config.Spool.MaxIdle)
	}
	s.beginTrace()
	// A large block is written as it is, so that it is not held twice.
	if rows.Size() >= chunkSize {
		if err := s.write(s.rows, rows.Batch); err != nil {
			return err
		}
	} else if s.rows.Append(rows.Batch); s.rows.Size() >= chunkSize {
		if err := s.write(s.rows); err != nil {
			return err
		}
	}
	s.to = &segmentv1.Position{
		NextBlock: b.Number + 1, LastHash: b.Hash, Cursor: b.Cursor,
		ReversibleFrom: min(max(b.ReversibleFrom, s.to.GetReversibleFrom()), b.Number+1),
	}
	s.blocks++
	s.live, s.lastTime = b.Live, b.Time.UnixMilli()
	if err := s.sumUp(b, rows.sums); err != nil {
		s.abort()
		return err
	}
	s.tally.streamed(b)

	switch final := b.ReversibleFrom > b.Number; {
	case s.job.Replay != 0: // It is one segment, to its end.
	case s.largeEnough(), b.Live && (!final || s.spool.Len() == 0):
		return s.seal()
	case b.Live && !s.hurried:
		s.overdue, s.hurried = time.After(burstWait), true
	}
	return nil
}

func (s *sealer) largeEnough() bool {
	unwritten := int64(s.rows.Size())
	size, budget := unwritten, s.spool.MaxSize()
	if s.writer != nil {
		size += s.writer.Size()
	}
	// Several segments fit in the budget, so that one is built while another is shipped.
	return size >= min(s.sizer.Target(), budget/4, segmentSize) || s.spool.Size()+unwritten >= budget
}

// undo is a segment of its own, after the blocks that it removes, wherever those are by now.
func (s *sealer) undo(u Undo) error {
	if err := s.seal(); err != nil {
		return err
	}
	next := u.Number + 1
	if next > s.to.GetNextBlock() {
		return fmt.Errorf("the source sent an undo to block %d, which it has not sent", u.Number)
	}
	s.log.Info("reorg", "last_valid_block", u.Number, "depth", s.to.GetNextBlock()-next)
	s.to = &segmentv1.Position{NextBlock: next, LastHash: u.Hash, Cursor: u.Cursor, ReversibleFrom: min(s.to.GetReversibleFrom(), next)}
	s.live = true
	return s.seal()
}

// finish seals the end of a range. A backfill leaves out blocks with no output,
// so a clean end of the stream vouches for all up to the stop block.
func (s *sealer) finish() error {
	if next := s.to.GetNextBlock(); next < s.stop {
		if s.config.Module.EveryBlock || s.stop == span.Open {
			return errors.Join(fmt.Errorf("the source ended before block %d", next), s.seal())
		}
		s.to = &segmentv1.Position{NextBlock: s.stop, LastHash: s.to.GetLastHash(), ReversibleFrom: s.stop}
	}
	return s.seal()
}

// write moves batches into the open segment's file. A failure loses the whole segment.
func (s *sealer) write(batches ...*codec.Batch) (err error) {
	defer func() {
		if err != nil {
			s.abort()
		}
	}()
	s.tally.producerWaitsOn(Disk)
	s.spooled = s.spool.Size()
	if s.writer == nil {
		if s.writer, err = s.spool.Create(); err != nil {
			return err
		}
	}
	for _, batch := range batches {
		if err := batch.Chunks(s.writer.WriteChunk); err != nil {
			return err
		}
		batch.Reset()
	}
	return nil
}

// seal makes the open segment durable, if there is one.
func (s *sealer) seal() error {
	if s.from == s.to {
		return nil
	}
	if err := s.sumUpTo(s.to.GetNextBlock(), nil); err != nil {
		return err
	}
	if err := s.write(s.rows); err != nil {
		return err
	}
	from := proto.CloneOf(s.from)
	from.Cursor = ""
	header := &segmentv1.Header{
		Id: rand.Text(), From: from, To: s.to, StopBlock: s.job.Stop, Live: s.live, Blocks: s.blocks, LastBlockTime: s.lastTime,
		Origin: s.origin, Checksums: s.format.newSummer != nil, Buffered: s.job.Appends && (s.config.UndoBuffer > 0 || s.job.Replay != 0),
	}
	s.beginTrace() // An undo has no block to have begun it.
	describeSegment(s.trace, header)
	entry, err := s.writer.Seal(header)
	if err == nil {
		s.from, s.writer = s.to, nil
		s.sealed++
		s.log.Debug("sealed a segment", "next_block", s.to.GetNextBlock(), "bytes", entry.Size)
		s.noteBacklog()
	}
	s.abort()
	return err
}

func (s *sealer) beginTrace() {
	if s.trace == nil {
		s.trace = startSegmentTrace()
	}
}

// noteBacklog judges by the spool, since a count of blocks says nothing of how long the disk will last.
func (s *sealer) noteBacklog() {
	size, budget := s.spool.Size(), s.spool.MaxSize()
	switch {
	case !s.behind && size > budget/4*3:
		s.behind = true
		s.log.Warn("the database is falling behind; at the spool's budget the stream will wait for it", "spool_bytes", size, "spool_budget", budget)
	case s.behind && s.spool.Len() == 1:
		s.behind = false
		s.log.Info("the database has caught up")
	}
}

// abort forgets the open segment.
func (s *sealer) abort() {
	if s.writer != nil {
		s.writer.Abort()
	}
	if s.trace != nil {
		s.trace.End()
	}
	s.rows.Reset()
	s.to, s.blocks, s.live, s.lastTime, s.trace, s.writer, s.overdue = s.from, 0, false, 0, nil, nil, nil
	s.hurried, s.summed = false, s.from.GetNextBlock()
}
