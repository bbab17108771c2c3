package loader

import (
	"cmp"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/segment"
)

// largeChunk is the size above which a loader holds only one chunk at a time.
const largeChunk = 16 << 20

// chunkStream reads a segment's rows off the wire, in the order of their tables.
type chunkStream struct {
	stream loaderv1.LoaderService_ApplyServer
	tables int
	left   uint32

	large      *semaphore.Weighted
	holdsLarge bool

	table            int
	message          pieceMessage
	stored, unpacked []byte
	err              error
	// waited is how long the segment waited for its turn.
	waited time.Duration
}

// Next returns a chunk whose checksum holds, or io.EOF after the last one. The
// chunk's Data is valid until the next call.
func (c *chunkStream) Next() (db.Chunk, error) {
	if c.err != nil {
		return db.Chunk{}, c.err
	}
	c.release()
	var chunk db.Chunk
	chunk, c.err = c.read()
	return chunk, c.err
}

// failure is why the segment did not arrive whole, if it did not.
func (c *chunkStream) failure() error {
	if errors.Is(c.err, io.EOF) {
		return nil
	}
	return c.err
}

// awaitTurn returns when the sender closes the stream.
func (c *chunkStream) awaitTurn() error {
	began := time.Now()
	err := c.stream.RecvMsg(&c.message)
	if c.waited = time.Since(began); errors.Is(err, io.EOF) {
		return nil
	}
	c.err = cmp.Or(err, invalidf("the segment goes on after its last chunk"))
	return c.err
}

func (c *chunkStream) read() (db.Chunk, error) {
	if c.left == 0 {
		return db.Chunk{}, io.EOF
	}
	c.left--
	var msg loaderv1.ApplyRequest
	if err := c.receive(&msg); err != nil {
		return db.Chunk{}, err
	}
	info := msg.GetChunk()
	size := max(info.GetSize(), info.GetStoredSize())
	switch table := int(info.GetTable()); {
	case info == nil:
		return db.Chunk{}, invalidf("expected a chunk's description")
	case table < c.table || table >= c.tables:
		return db.Chunk{}, invalidf("a chunk of table %d came after table %d, of %d tables", table, c.table, c.tables)
	case size > segment.MaxChunkSize:
		return db.Chunk{}, invalidf("a chunk of %d bytes is past the limit of %d", size, segment.MaxChunkSize)
	case size > largeChunk:
		if err := c.large.Acquire(c.stream.Context(), 1); err != nil {
			return db.Chunk{}, err
		}
		c.holdsLarge = true
	}
	c.table = int(info.GetTable())

	if err := c.readPieces(int(info.GetStoredSize())); err != nil {
		return db.Chunk{}, err
	}
	data, err := segment.Unpack(info, c.stored, c.unpacked)
	if err != nil {
		return db.Chunk{}, status.Error(codes.DataLoss, err.Error())
	}
	if info.GetCompression() != 0 {
		c.unpacked = data
	}
	return db.Chunk{Table: c.table, Rows: int(info.GetRows()), Data: data}, nil
}

func (c *chunkStream) readPieces(size int) error {
	c.stored = nil
	for len(c.stored) < size {
		if err := c.receive(&c.message); err != nil {
			return err
		}
		piece := c.message.piece()
		switch {
		case len(piece) == 0 || len(c.stored)+len(piece) > size:
			return invalidf("the pieces of a chunk do not add up to its %d bytes", size)
		case len(piece) == size:
			c.stored = piece
		case c.stored == nil:
			c.stored = append(make([]byte, 0, size), piece...)
		default:
			c.stored = append(c.stored, piece...)
		}
	}
	return nil
}

func (c *chunkStream) receive(msg any) error {
	err := c.stream.RecvMsg(msg)
	if errors.Is(err, io.EOF) {
		return invalidf("the segment ended before its last chunk")
	}
	return err
}

func (c *chunkStream) release() {
	if c.holdsLarge {
		c.stored, c.unpacked, c.holdsLarge = nil, nil, false
		c.large.Release(1)
	}
}
