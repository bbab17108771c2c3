package clickhouse

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/weir-data/weir/db"
)

// The server notices that an insert was killed only when it next hears from the
// client, or gives up on it. So an insert that has nothing to send sends empty
// blocks, and the server is told to give up soon on a loader that has stalled.
const (
	heartbeat      = 250 * time.Millisecond
	receiveTimeout = 3 * time.Second
)

// insertRows streams a segment's chunks, with one INSERT for each table. While
// the server writes one table's part, the next table goes to another connection.
func insertRows(ctx context.Context, conns []*conn, s db.Segment, l lease) error {
	free := make(chan *conn, len(conns))
	for _, c := range conns {
		free <- c
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var inserts sync.WaitGroup
	begin := func(table int) *feed {
		f := &feed{
			block:    newBlock(s.Layout.Tables[table], s.Step.Added(), l.ID),
			chunks:   make(chan db.Chunk),
			returned: make(chan error, 1),
		}
		inserts.Go(func() {
			c := <-free
			defer func() { free <- c }()
			query := dataset{conn: c, name: s.Schema}.insertQuery(s.Layout.Tables[table].Name, l, f.block.input)
			query.OnInput = f.next
			if err := c.do(ctx, query); err != nil {
				abort(err)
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
func distribute(ctx context.Context, chunks db.Chunks, begin func(table int) *feed) error {
	var current *feed
	for table := -1; ; {
		chunk, err := chunks.Next()
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		if current != nil && (last || chunk.Table != table) {
			close(current.chunks)
			current = nil
		}
		if last {
			return nil
		}
		if current == nil {
			current, table = begin(chunk.Table), chunk.Table
		}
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
