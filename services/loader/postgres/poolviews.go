package postgres

import (
	"context"
	"embed"
	"errors"
	"strings"
	"text/template"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader/poolviews"
)

//go:embed sql/*.sql
var poolSQL embed.FS

var poolScript = poolviews.Parse(poolSQL, template.FuncMap{"changesetClass": changesetClass})

// changesetClass is a constant that follows the changeset table when its schema is renamed.
func changesetClass(quotedSchema string) string {
	return `E'` + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(quotedSchema) + `.` + poolstate.ChangesetTable + `'::regclass`
}

func poolViewStatements(schemaName string, layout schema.Layout) []string {
	if !poolviews.Fit(layout) {
		return nil
	}
	return poolScript.Statements(pgx.Identifier{schemaName}.Sanitize())
}

// makePoolViews leaves alone whatever has a view's name already: a DBA may have
// made it from `weir setup --print`, or it is the user's own table of pools.
func makePoolViews(ctx context.Context, tx pgx.Tx, schemaName string, layout schema.Layout) error {
	const duplicateTable, duplicateFunction = "42P07", "42723"
	for _, statement := range poolViewStatements(schemaName, layout) {
		err := pgx.BeginFunc(ctx, tx, func(savepoint pgx.Tx) error { return execAll(ctx, savepoint, statement) })
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok && (pgErr.Code == duplicateTable || pgErr.Code == duplicateFunction) {
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}
