package clickhouse

import (
	"cmp"
	"context"
	"fmt"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/cursor"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// This file keeps the old sink's cursor in an adopted dataset. It is written after the record, so it may lag until the next call.

// keptColumn is hidden in the old sink's table of cursors, and is 1 in the rows that Weir has written. Their
// text would not tell, since a sink that runs beside Weir gets the same cursor for the same block.
const keptColumn = ownPrefix + "kept_"

func createTrail(database string) string {
	return `CREATE TABLE IF NOT EXISTS ` + qualified(database, db.TrailTable) +
		` (block UInt64, cursor String, noted DateTime DEFAULT now()) ENGINE = ReplacingMergeTree ORDER BY block TTL noted + INTERVAL 30 DAY`
}

// cursors returns the last one of each key, if that meets a condition.
func (d dataset) cursors(ctx context.Context, table, condition string) (map[string]string, error) {
	cursors := map[string]string{}
	var key, text proto.ColStr
	err := d.query(ctx, `SELECT id, cursor FROM `+d.table(table)+` FINAL WHERE `+condition, func(i int) { cursors[key.Row(i)] = text.Row(i) }, &key, &text)
	return cursors, err
}

func (d dataset) cursorOf(ctx context.Context, l *ledger.Ledger) (cursor.Cursor, error) {
	return db.CursorOf(l, d.table(db.TrailTable)+" FINAL", d.table(schema.BlocksTable)+" FINAL", func(query string) ([]string, error) { return d.texts(ctx, query) })
}

// keptCursors returns the cursors that Weir has written last, or refuses if somebody else has written the adopted one since.
func (d dataset) keptCursors(ctx context.Context, a *ledger.Adoption) (map[string]string, error) {
	if a == nil || a.Table == "" {
		return map[string]string{}, nil
	}
	kept, err := d.cursors(ctx, a.Table, keptColumn+" = 1")
	if _, found := kept[a.Key]; err != nil || !found {
		return nil, cmp.Or(err, db.RefuseMovedCursor(d.table(a.Table)))
	}
	return kept, nil
}

// keepCursor goes on until the cursor is that of a ledger which was read after it, since other ranges' writers do the same.
// step has just been recorded, unless it is zero.
func (click *Database) keepCursor(ctx context.Context, d dataset, step ledger.Step) error {
	if undone := step.Undone(); !undone.Empty() {
		if err := d.exec(ctx, fmt.Sprintf(`DELETE FROM %s WHERE block >= %d`, d.table(db.TrailTable), undone.Start)); err != nil {
			return err
		}
	}
	if c, err := cursor.Parse(step.To.Cursor); err == nil {
		if err := click.insertValues(ctx, d, d.table(db.TrailTable)+` (block, cursor)`, fmt.Sprintf(`(%d, %s)`, c.Block, literal(c.Text))); err != nil {
			return err
		}
	}
	for {
		now, err := d.read(ctx)
		if err != nil || now.Adoption == nil || now.Adoption.Table == "" {
			return err
		}
		kept, err := d.keptCursors(ctx, now.Adoption)
		if err != nil {
			return err
		}
		c, err := d.cursorOf(ctx, now.Ledger)
		if err != nil || kept[now.Adoption.Key] == c.Text && kept[now.Module.Hash] == c.Text {
			return err
		}
		if err := click.insertCursor(ctx, d, now.Dataset, c); err != nil {
			return err
		}
	}
}

func (click *Database) insertCursor(ctx context.Context, d dataset, adopted ledger.Dataset, c cursor.Cursor) error {
	return click.insertValues(ctx, d, d.table(adopted.Adoption.Table)+` (id, cursor, block_num, block_id, `+keptColumn+`)`, list(db.CursorKeys(adopted), func(key string) string {
		return fmt.Sprintf(`(%s, %s, %d, %s, 1)`, literal(key), literal(c.Text), c.Block, literal(c.Hash))
	}))
}

func (click *Database) insertValues(ctx context.Context, d dataset, into, values string) error {
	settings, err := click.everywhere(ctx, d.conn, d.name)
	if err != nil {
		return err
	}
	return d.exec(ctx, `INSERT INTO `+into+` SELECT * FROM values(`+values+`)`, settings...)
}

// RestoreCursor implements db.Adopter.
func (click *Database) RestoreCursor(ctx context.Context, database string) error {
	return click.withDataset(ctx, database, func(d dataset, now state) error {
		c, err := d.cursorOf(ctx, now.Ledger)
		if err != nil || now.Adoption.Table == "" {
			return err
		}
		return click.insertCursor(ctx, d, now.Dataset, c)
	})
}
