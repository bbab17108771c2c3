package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
)

const notesTable = "_weir_notes_"

func createNotes(schemaName string) string {
	return `CREATE TABLE IF NOT EXISTS ` + pgx.Identifier{schemaName, notesTable}.Sanitize() + ` (
  key TEXT, revision TEXT, value TEXT NOT NULL, PRIMARY KEY (key, revision)
)`
}

// WriteNotes implements db.Database.
func (pg *Database) WriteNotes(ctx context.Context, schemaName, revision string, notes []*loaderv1.Note) error {
	keys, values := make([]string, len(notes)), make([]string, len(notes))
	for i, note := range notes {
		keys[i], values[i] = note.GetKey(), note.GetValue()
	}
	return pg.transact(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, `INSERT INTO `+pgx.Identifier{schemaName, notesTable}.Sanitize()+` (key, value, revision)
			SELECT *, $3::text FROM unnest($1::text[], $2::text[])`, keys, values, revision)
		return err
	})
}

// ReadNotes implements db.Database.
func (pg *Database) ReadNotes(ctx context.Context, schemaName string, yield func(*loaderv1.Note)) error {
	var key, revision, value string
	return pg.each(ctx, `SELECT key, revision, value FROM `+pgx.Identifier{schemaName, notesTable}.Sanitize(),
		func() { yield(&loaderv1.Note{Key: key, Revision: revision, Value: value}) }, &key, &revision, &value)
}

// Query implements db.Database.
func (pg *Database) Query(ctx context.Context, query string, yield func(string)) error {
	var line string
	return pg.each(ctx, query, func() { yield(line) }, &line)
}

// each scans every row of a query into columns, and calls row.
func (pg *Database) each(ctx context.Context, query string, row func(), columns ...any) error {
	rows, _ := pg.conns.Query(ctx, query)
	_, err := pgx.ForEachRow(rows, columns, func() error {
		row()
		return nil
	})
	return err
}
