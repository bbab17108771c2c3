package clickhouse

import (
	"context"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
)

const notesTable = ownPrefix + "notes_"

func createNotes(database string) string {
	return `CREATE TABLE IF NOT EXISTS ` + qualified(database, notesTable) + ` (key String, revision String, value String)
ENGINE = MergeTree ORDER BY key SETTINGS ` + durable
}

// WriteNotes implements db.Database.
func (click *Database) WriteNotes(ctx context.Context, schema, revision string, notes []*loaderv1.Note) error {
	var keys, revisions, values proto.ColStr
	for _, note := range notes {
		keys.Append(note.GetKey())
		revisions.Append(revision)
		values.Append(note.GetValue())
	}
	input := proto.Input{{Name: "key", Data: keys}, {Name: "revision", Data: revisions}, {Name: "value", Data: values}}
	return click.conns.with(ctx, func(c *conn) error {
		everywhere, err := click.everywhere(ctx, c, schema)
		if err != nil {
			return err
		}
		return c.do(ctx, ch.Query{Body: `INSERT INTO ` + qualified(schema, notesTable) + ` (key, revision, value) VALUES`, Input: input, Settings: everywhere})
	})
}

// ReadNotes implements db.Database.
func (click *Database) ReadNotes(ctx context.Context, schema string, yield func(*loaderv1.Note)) error {
	return click.conns.with(ctx, func(c *conn) error {
		var key, revision, value proto.ColStr
		return c.query(ctx, `SELECT key, revision, value FROM `+qualified(schema, notesTable),
			func(i int) { yield(&loaderv1.Note{Key: key.Row(i), Revision: revision.Row(i), Value: value.Row(i)}) }, &key, &revision, &value)
	})
}

// Query implements db.Database.
func (click *Database) Query(ctx context.Context, query string, yield func(string)) error {
	return click.conns.with(ctx, func(c *conn) error {
		var line proto.ColStr
		return c.query(ctx, query, func(i int) { yield(line.Row(i)) }, &line)
	})
}
