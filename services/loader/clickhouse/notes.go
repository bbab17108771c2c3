package clickhouse

import (
	"context"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/loader/poolviews"
)

const notesTable = ownPrefix + "notes_"

func createNotes(database string) string {
	return `CREATE TABLE IF NOT EXISTS ` + qualified(database, notesTable) + ` (key String, revision String, value String)
ENGINE = MergeTree ORDER BY key SETTINGS ` + durable
}

// WriteNotes implements loader.Database.
func (db *Database) WriteNotes(ctx context.Context, schema, revision string, notes []*loaderv1.Note) error {
	var keys, revisions, values proto.ColStr
	for _, note := range notes {
		keys.Append(note.GetKey())
		revisions.Append(revision)
		values.Append(note.GetValue())
	}
	input := proto.Input{{Name: "key", Data: keys}, {Name: "revision", Data: revisions}, {Name: "value", Data: values}}
	return db.pool.with(ctx, func(c *conn) error {
		return c.do(ctx, ch.Query{Body: `INSERT INTO ` + qualified(schema, notesTable) + ` (key, revision, value) VALUES`, Input: input})
	})
}

// ReadNotes implements loader.Database.
func (db *Database) ReadNotes(ctx context.Context, schema string, yield func(*loaderv1.Note)) error {
	return db.pool.with(ctx, func(c *conn) error {
		var key, revision, value proto.ColStr
		return c.query(ctx, `SELECT key, revision, value FROM `+qualified(schema, notesTable),
			func(i int) { yield(&loaderv1.Note{Key: key.Row(i), Revision: revision.Row(i), Value: value.Row(i)}) }, &key, &revision, &value)
	})
}

// ReadBack implements loader.Database.
func (db *Database) ReadBack(ctx context.Context, database string, layout schema.Layout, blocks span.Span, yield func(string)) error {
	query := poolviews.ReadBackQuery(layout, QuoteName(database), "notEmpty(created.tx_hash)", blocks)
	if query == "" {
		return nil
	}
	return db.pool.with(ctx, func(c *conn) error {
		var line proto.ColStr
		return c.query(ctx, query, func(i int) { yield(line.Row(i)) }, &line)
	})
}
