package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/loader/poolviews"
)

const notesTable = "_weir_notes_"

func createNotes(schemaName string) string {
	return `CREATE TABLE IF NOT EXISTS ` + pgx.Identifier{schemaName, notesTable}.Sanitize() + ` (
  key TEXT, revision TEXT, value TEXT NOT NULL, PRIMARY KEY (key, revision)
)`
}

// WriteNotes implements loader.Database.
func (db *Database) WriteNotes(ctx context.Context, schemaName, revision string, notes []*loaderv1.Note) error {
	keys, values := make([]string, len(notes)), make([]string, len(notes))
	for i, note := range notes {
		keys[i], values[i] = note.GetKey(), note.GetValue()
	}
	return db.transact(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO `+pgx.Identifier{schemaName, notesTable}.Sanitize()+` (key, value, revision)
			SELECT *, $3::text FROM unnest($1::text[], $2::text[])`, keys, values, revision)
		return err
	})
}

// ReadNotes implements loader.Database.
func (db *Database) ReadNotes(ctx context.Context, schemaName string, yield func(*loaderv1.Note)) error {
	var key, revision, value string
	return db.each(ctx, `SELECT key, revision, value FROM `+pgx.Identifier{schemaName, notesTable}.Sanitize(),
		func() { yield(&loaderv1.Note{Key: key, Revision: revision, Value: value}) }, &key, &revision, &value)
}

// ReadBack implements loader.Database.
func (db *Database) ReadBack(ctx context.Context, schemaName string, layout schema.Layout, blocks span.Span, yield func(string)) error {
	query := poolviews.ReadBackQuery(layout, quoteName(schemaName), "created IS NOT NULL", blocks)
	if query == "" {
		return nil
	}
	var line string
	return db.each(ctx, query, func() { yield(line) }, &line)
}

// each scans every row of a query into columns, and calls row.
func (db *Database) each(ctx context.Context, query string, row func(), columns ...any) error {
	return db.transact(ctx, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, query)
		_, err := pgx.ForEachRow(rows, columns, func() error {
			row()
			return nil
		})
		return err
	})
}
