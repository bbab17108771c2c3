// Package editor applies edits to a user's own PostgreSQL tables, and undoes them.
//
// The result is always that of one statement for each edit, in turn. The catalog
// (catalog.go) says where the order of edits cannot show (order.go). There a batch
// gathers edits of one shape into a set (batch.go), and folds those of one key (fold.go).
//
// While a block is not final, triggers copy each row that it adds or removes into a journal
// (journal.go), whatever wrote the row. An undo puts back what the journal says (undo.go).
//
// Each table's rows are counted as they come and go (counts.go), which a check compares with the table (check.go).
// A replay applies a source's edits to copies of the tables (replay.go), and compares those (original.go).
//
// Everything else happens in the caller's transaction, and nothing outlives it.
package editor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
)

const (
	// memory is what the batches of all segments may hold together. The more, the more edits fold.
	memory = 48 << 20
	// streamSize ends a batch in which nothing can fold. The server writes one while the next is gathered.
	streamSize = 1 << 20
)

// Editor serves any number of schemas at once.
type Editor struct {
	WriteMode db.WriteMode
	// Lasts reports whether an error is the server's answer to a statement, and would be again.
	Lasts func(error) bool

	// takes, if set, chooses the edits to apply.
	takes func(*Catalog, *edits.Edit) bool

	catalogs sync.Map // schema name -> *Catalog
	applying atomic.Int64
}

// Apply gives the tables a segment's edits, of which first is the first chunk. It
// keeps a journal of the blocks from reversibleFrom on.
func (ed *Editor) Apply(ctx context.Context, tx pgx.Tx, s db.Segment, first db.Chunk, reversibleFrom uint64) error {
	c, err := ed.Catalog(ctx, tx, s.Schema)
	if err != nil {
		return err
	}
	journaled := reversibleFrom < s.Step.To.Next
	if journaled {
		if err := c.checkJournaled(); err != nil {
			return err
		}
	}
	// After an error, the transaction is still needed to find out what was wrong.
	if _, err := tx.Exec(ctx, `SAVEPOINT edits`); err != nil {
		return err
	}
	ed.applying.Add(1)
	defer ed.applying.Add(-1)
	a := &applier{
		Editor: ed, catalog: c, reversibleFrom: reversibleFrom, singly: s.Singly || ed.WriteMode == db.WriteRowInsert,
		shapes: newShapes(c), batch: newBatch(ed.WriteMode != db.WriteBatchInsert), sender: newSender(tx.Conn().PgConn()),
	}
	err = a.applyAll(ctx, s.Chunks, first)
	// What the server is still writing came first.
	err = cmp.Or(a.wait(), err, a.sender.close(ctx))
	if failed, ok := errors.AsType[*failure](err); ok && ed.Lasts(failed.err) {
		return ed.explain(ctx, tx, c, failed)
	}
	if err != nil {
		return err
	}
	if err := ed.checkUnchanged(ctx, tx, c, journaled); err != nil || !journaled {
		return err
	}
	return c.describeJournal(ctx, tx, s.Step.Added())
}

// applier is one call of Apply.
type applier struct {
	*Editor
	catalog        *Catalog
	reversibleFrom uint64
	singly         bool

	shapes *shapes
	batch  *batch
	sender *sender
	// sent has the outcome of the batch that the server is writing, if there is one.
	sent chan error
	// block is that of the last edit, if begun.
	block uint64
	begun bool
}

func (a *applier) applyAll(ctx context.Context, chunks db.Chunks, chunk db.Chunk) (err error) {
	for err == nil {
		if err := a.applyChunk(ctx, chunk); err != nil {
			return err
		}
		chunk, err = chunks.Next()
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	a.endBlock()
	return a.flush(ctx)
}

func (a *applier) applyChunk(ctx context.Context, chunk db.Chunk) error {
	r := edits.NewReader(chunk.Data, chunk.Rows)
	for r.Next() {
		e := &r.Edit
		if !a.begun || e.Block != a.block {
			a.beginBlock(e.Block)
		}
		if a.takes != nil && !a.takes(a.catalog, e) {
			continue
		}
		s, values, err := a.shapes.resolve(e)
		if err != nil {
			return ledger.Refusef("block %d: %s: %w, and run the same command again", e.Block, e, err)
		}
		if s != nil {
			a.batch.add(s, e.Block, values, a.singly)
		}
		if a.batch.size < streamSize {
			continue
		}
		if err := a.flushIfFull(ctx); err != nil {
			return err
		}
	}
	if r.Err != nil {
		return ledger.Refusef("%w", r.Err)
	}
	return nil
}

func (a *applier) beginBlock(block uint64) {
	a.endBlock()
	if a.block, a.begun = block, true; block >= a.reversibleFrom {
		a.batch.command(block, journalBlock(a.catalog.schema, block))
	}
}

// endBlock gives deferred constraints and triggers their turn, as if each block were a transaction.
func (a *applier) endBlock() {
	if deferred := a.catalog.deferred; a.begun && deferred != "" {
		a.batch.command(a.block, `SET CONSTRAINTS ALL IMMEDIATE`)
		a.batch.command(a.block, fmt.Sprintf(`SET CONSTRAINTS %s DEFERRED`, deferred))
	}
}

func (a *applier) flushIfFull(ctx context.Context) error {
	switch {
	case !a.batch.mayFold:
		return a.flush(ctx)
	case int64(a.batch.size)*a.applying.Load() < memory:
		return nil
	}
	if err := a.flush(ctx); err != nil {
		return err
	}
	return a.wait()
}

// flush starts to write the batch, once the one before it has been written.
func (a *applier) flush(ctx context.Context) error {
	if err := a.wait(); err != nil {
		return err
	}
	runs, sent := a.batch.runs, make(chan error, 1)
	a.batch, a.sent = newBatch(a.batch.copies), sent
	a.shapes.forgetIfMany()
	go func() { sent <- a.sender.send(ctx, runs) }()
	return nil
}

func (a *applier) wait() (err error) {
	if a.sent != nil {
		err, a.sent = <-a.sent, nil
	}
	return err
}
