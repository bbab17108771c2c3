package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

const foreignKeyViolation, uniqueViolation = "23503", "23505"

// Apply implements db.Database.
func (pg *Database) Apply(ctx context.Context, s db.Segment) (record ledger.Range, err error) {
	var outlasted error
	err = pg.transact(ctx, func(tx pgx.Tx) error {
		r := records{tx, s.Schema}
		if record, err = r.lockRangeAt(ctx, s.Step.From.Next); err != nil || record.Applied(s.Step) {
			return err
		}
		before := record
		if record, err = record.Advance(s.Step); err != nil {
			return err
		}
		undone := s.Step.Undone()
		if s.Adoption.Outlasts(undone, edits.In(s.Layout)) {
			record, outlasted = s.Adoption.Restore(before, undone)
			undone.Start, s.Step.To = record.Next, record.Position
		}
		if !undone.Empty() {
			if err := pg.removeBlocks(ctx, r, s.Layout, undone); err != nil {
				return err
			}
		}
		if err := pg.counting(ctx, r, s.Layout, func() error { return pg.writeRows(ctx, tx, s, record.ReversibleFrom) }); err != nil {
			return err
		}
		if final := (span.Span{Start: before.ReversibleFrom, Stop: min(record.ReversibleFrom, s.Step.From.Next)}); !final.Empty() && edits.In(s.Layout) {
			if err := editor.Prune(ctx, tx, s.Schema, final); err != nil {
				return err
			}
		}
		return r.record(ctx, record, s.Adoption, s.Step.To.Cursor)
	})
	if edits.In(s.Layout) {
		return record, cmp.Or(err, outlasted)
	}
	return record, pg.excuseUnfinished(ctx, s.Schema, err)
}

// excuseUnfinished lets a writer try again if the constraint that refused its
// rows is still being built, since the pass drops one that the data violates.
func (pg *Database) excuseUnfinished(ctx context.Context, schemaName string, err error) error {
	violation, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || violation.ConstraintName == "" || violation.Code != uniqueViolation && violation.Code != foreignKeyViolation {
		return err
	}
	found, readErr := readCatalog(ctx, pg.conns, schemaName)
	if o, _ := found.find(violation.TableName, violation.ConstraintName); readErr == nil && o.Valid {
		return err
	}
	return fmt.Errorf("%w: %s The constraint is unfinished; if no pass is under way, run `weir constraints apply` or `drop`", violation, violation.Detail)
}

// writeRows takes the tables as they come, which is in foreign-key order.
func (pg *Database) writeRows(ctx context.Context, tx pgx.Tx, s db.Segment, reversibleFrom uint64) error {
	if s.BesideLive {
		// Pages left for the checkpoint would reach the disk all at once, and hold up every commit meanwhile.
		if _, err := tx.Exec(ctx, `SET LOCAL backend_flush_after = '256kB'`); err != nil {
			return err
		}
	}
	if s.Layout.Cyclic() {
		if _, err := tx.Exec(ctx, `SET CONSTRAINTS ALL DEFERRED`); err != nil {
			return err
		}
	}
	chunk, err := s.Chunks.Next()
	for err == nil {
		if chunk.Table == edits.Table && edits.In(s.Layout) {
			return pg.editor.Apply(ctx, tx, s, chunk, reversibleFrom)
		}
		table := s.Layout.Tables[chunk.Table]
		rows := &tableRows{chunks: s.Chunks, socket: socketOf(tx.Conn()), table: chunk.Table, ahead: chunk}
		if err := pg.writeTable(ctx, tx.Conn().PgConn(), s.Schema, table, rows); err != nil {
			return fmt.Errorf("write to table %s: %w", tableName(s.Schema, table), err)
		}
		chunk, err = rows.ahead, rows.err
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (pg *Database) writeTable(ctx context.Context, conn *pgconn.PgConn, schemaName string, table schema.Table, rows *tableRows) error {
	switch pg.options.WriteMode {
	case db.WriteBatchInsert:
		return insertRows(ctx, conn, schemaName, table, rows, batchInsertRows)
	case db.WriteRowInsert:
		return insertRows(ctx, conn, schemaName, table, rows, 1)
	default:
		return copyRows(ctx, conn, schemaName, table, rows)
	}
}

// tableRows is the run of a segment's chunks that belong to one table.
type tableRows struct {
	chunks db.Chunks
	socket *socket
	table  int
	// ahead is the chunk read last. After the run, it is the next table's first, unless err is set.
	ahead db.Chunk
	err   error
	begun bool
	// count is the rows handed out so far.
	count int64
}

// next returns the table's next chunk, or io.EOF.
func (t *tableRows) next() (db.Chunk, error) {
	if t.begun && t.ahead.Table == t.table {
		resume := t.socket.Pause()
		t.ahead, t.err = t.chunks.Next()
		resume()
	}
	t.begun = true
	if t.err != nil {
		return db.Chunk{}, t.err
	}
	if t.ahead.Table != t.table {
		return db.Chunk{}, io.EOF
	}
	t.count += int64(t.ahead.Rows)
	return t.ahead, nil
}
