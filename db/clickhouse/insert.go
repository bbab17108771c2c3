package clickhouse

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/weir-data/weir/db"
)

// The server notices that an insert was killed only when it next hears from the
// client, or gives up on it. So an insert that has nothing to send sends empty
// blocks, and the server is told to give up soon on a loader that has stalled.
const (
	heartbeat      = 250 * time.Millisecond
	receiveTimeout = 3 * time.Second
)

const (
	// insertSize is the most bytes in one INSERT. The server sorts and compresses them on one core, once it has them all.
	insertSize = 32 << 20
	// spares is how many more connections a segment may use: in a backfill for the server's cores,
	// once it has sent spareAfter bytes, and at the head to share the wait for the disk.
	spares     = 3
	spareAfter = 1 << 20
)

// insertRows streams a segment's chunks, with INSERTs of one table each. While
// the server writes the part of one, the next goes to another connection.
func insertRows(ctx context.Context, own *conn, s db.Segment, l lease) error {
	ownFree, sparesFree := semaphore.NewWeighted(1), semaphore.NewWeighted(spares)
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var inserts sync.WaitGroup
	begin := func(table, sent int) *feed {
		f := &feed{
			block:    newBlock(s.Layout.Tables[table], s.Step.Added(), l.ID),
			chunks:   make(chan db.Chunk),
			returned: make(chan error, 1),
		}
		insert := func(c *conn) {
			query := dataset{conn: c, name: s.Schema}.insertQuery(s.Layout.Tables[table].Name, l, f.block.input)
			query.OnInput = f.next
			if err := c.do(ctx, query); err != nil {
				abort(err)
			}
		}
		onSpare := func() bool {
			if !s.Step.Live && sent < spareAfter || !sparesFree.TryAcquire(1) {
				return false
			}
			defer sparesFree.Release(1)
			return own.conns.withSpare(ctx, s.Step.Live, insert)
		}
		inserts.Go(func() {
			if ownFree.TryAcquire(1) || !onSpare() && ownFree.Acquire(ctx, 1) == nil {
				defer ownFree.Release(1)
				insert(own)
			}
		})
		return f
	}
	if err := distribute(ctx, s.Chunks, begin); err != nil {
		abort(err)
	}
	inserts.Wait()
	return context.Cause(ctx)
}

// distribute hands each chunk to its table's feed.
func distribute(ctx context.Context, chunks db.Chunks, begin func(table, sent int) *feed) error {
	var current *feed
	for table, sent, began := -1, 0, 0; ; {
		chunk, err := chunks.Next()
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		if current != nil && (last || chunk.Table != table || sent-began >= insertSize) {
			close(current.chunks)
			current = nil
		}
		if last {
			return nil
		}
		if current == nil {
			current, table, began = begin(chunk.Table, sent), chunk.Table, sent
		}
		sent += len(chunk.Data)
		if err := current.send(ctx, chunk); err != nil {
			return err
		}
	}
}

// feed lends chunks to one INSERT, which writes their bytes to its socket as they are.
type feed struct {
	block *block
	// chunks is closed after the table's last.
	chunks chan db.Chunk
	// returned says that the INSERT is done with the last chunk's bytes.
	returned chan error
	borrowed bool
}

// send returns once the chunk's bytes may be reused, or the INSERT has been aborted.
func (f *feed) send(ctx context.Context, chunk db.Chunk) error {
	select {
	case f.chunks <- chunk:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err := <-f.returned:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// next is called by ch-go when it has sent the block, and loads the next.
func (f *feed) next(ctx context.Context) error {
	f.block.clear()
	if f.borrowed {
		f.borrowed = false
		f.returned <- nil
	}
	select {
	case chunk, more := <-f.chunks:
		if !more {
			return io.EOF
		}
		if err := f.block.load(chunk); err != nil {
			f.block.clear()
			f.returned <- refuseChunk(f.block.table, err)
			return nil
		}
		f.borrowed = true
	case <-time.After(heartbeat):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return nil
}
