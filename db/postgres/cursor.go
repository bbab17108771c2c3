package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/cursor"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// This file keeps the old sink's cursor in an adopted dataset, in the transactions that move the ledger.

// keptTable has the cursor as Weir last wrote it. Writers of different ranges take turns at its one row.
const keptTable = "_weir_cursor_"

func tableIn(schemaName, table string) string { return pgx.Identifier{schemaName, table}.Sanitize() }

func keyColumn(table string) string {
	if table == db.RowsCursorTable {
		return "name"
	}
	return "id"
}

func readCursors(ctx context.Context, q querier, schemaName, table string) (map[string]string, error) {
	cursors := map[string]string{}
	var key, text string
	rows, _ := q.Query(ctx, `SELECT `+keyColumn(table)+`, coalesce(cursor, '') FROM `+tableIn(schemaName, table))
	_, err := pgx.ForEachRow(rows, []any{&key, &text}, func() error {
		cursors[key] = text
		return nil
	})
	return cursors, err
}

func (r records) texts(ctx context.Context, query string, args ...any) ([]string, error) {
	rows, _ := r.tx.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (r records) cursorOf(ctx context.Context, l *ledger.Ledger) (cursor.Cursor, error) {
	return db.CursorOf(l, r.table(db.TrailTable), r.table(schema.BlocksTable), func(query string) ([]string, error) { return r.texts(ctx, query) })
}

// record ends a segment's transaction. a is nil unless the dataset was adopted.
func (r records) record(ctx context.Context, record ledger.Range, a *ledger.Adoption, given string) error {
	if err := r.putRange(ctx, record); err != nil || a == nil {
		return err
	}
	return r.keepCursor(ctx, a, given)
}

// keepCursor comes last in a transaction. given is the endpoint's cursor after the segment that it has written, if any.
func (r records) keepCursor(ctx context.Context, a *ledger.Adoption, given string) error {
	kept, err := r.lockCursor(ctx)
	if err != nil {
		return err
	}
	found, err := r.texts(ctx, `SELECT coalesce(cursor, '') FROM `+r.table(a.Table)+` WHERE `+keyColumn(a.Table)+` = $1 FOR UPDATE`, a.Key)
	if err != nil {
		return err
	}
	if append(found, "")[0] != kept {
		return db.RefuseMovedCursor(r.table(a.Table))
	}
	if c, err := cursor.Parse(given); err == nil {
		if _, err := r.tx.Exec(ctx, `INSERT INTO `+r.table(db.TrailTable)+` VALUES ($1, $2) ON CONFLICT (block) DO UPDATE SET cursor = $2`, c.Block, c.Text); err != nil {
			return err
		}
	}
	return r.writeCursor(ctx)
}

// lockCursor also passes the guard, and ends the journal of the last block: no undo is to put a cursor back.
func (r records) lockCursor(ctx context.Context) (kept string, err error) {
	if _, err := r.tx.Exec(ctx, passGuard+`; SET LOCAL weir.block = ''; SET LOCAL idle_in_transaction_session_timeout = '10s'`); err != nil {
		return "", err
	}
	err = r.tx.QueryRow(ctx, `SELECT cursor FROM `+r.table(keptTable)+` FOR UPDATE`).Scan(&kept)
	return kept, err
}

func (r records) writeCursor(ctx context.Context) error {
	l, err := r.read(ctx)
	if err != nil {
		return err
	}
	c, err := r.cursorOf(ctx, l)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	batch.Queue(`UPDATE `+r.table(keptTable)+` SET cursor = $1`, c.Text)
	batch.Queue(fmt.Sprintf(`DELETE FROM %s WHERE block >= $1 OR block < (SELECT max(block) FROM %[1]s WHERE block < $2)`, r.table(db.TrailTable)),
		l.Held().Hull().Stop, l.Unbroken().ReversibleFrom)
	for _, key := range db.CursorKeys(l.Dataset) {
		switch name := l.Adoption.Table; {
		case c.Text == "":
			batch.Queue(`DELETE FROM `+r.table(name)+` WHERE `+keyColumn(name)+` = $1`, key)
		case name == db.RowsCursorTable:
			batch.Queue(`INSERT INTO `+r.table(name)+` (name, cursor) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET cursor = EXCLUDED.cursor`, key, c.Text)
		default:
			batch.Queue(`INSERT INTO `+r.table(name)+` (id, cursor, block_num, block_id) VALUES ($1, $2, $3, $4)
				ON CONFLICT (id) DO UPDATE SET (cursor, block_num, block_id) = (EXCLUDED.cursor, EXCLUDED.block_num, EXCLUDED.block_id)`, key, c.Text, c.Block, c.Hash)
		}
	}
	return r.tx.SendBatch(ctx, &batch).Close()
}

// RestoreCursor implements db.Adopter.
func (pg *Database) RestoreCursor(ctx context.Context, schemaName string) error {
	return pg.transact(ctx, func(tx pgx.Tx) error {
		r := records{tx, schemaName}
		if _, err := r.lockCursor(ctx); err != nil {
			return err
		}
		return r.writeCursor(ctx)
	})
}
