package postgres

import (
	"context"
	"embed"
	"fmt"
	"text/template"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader/poolviews"
)

//go:embed sql/*.sql
var poolSQL embed.FS

var poolScript = poolviews.Parse(poolSQL, template.FuncMap{"changesetClass": changesetClass})

// changesetClass is a constant that follows the changeset table when its schema is renamed.
func changesetClass(schemaName string) string {
	return `E'` + schemaName + `.` + poolstate.ChangesetTable + `'::regclass`
}

func poolViews(schemaName string, layout schema.Layout) []poolviews.View {
	if !poolviews.Fit(layout) {
		return nil
	}
	return poolScript.Views(quoteName(schemaName))
}

func viewStatements(schemaName string, views []poolviews.View) (statements []string) {
	for _, v := range views {
		statements = append(statements, v.Statement,
			fmt.Sprintf(`COMMENT ON %s %s.%s%s IS '%s'`, v.Object, quoteName(schemaName), v.Name, v.Arguments, poolviews.Comment))
	}
	return statements
}

// makePoolViews restores and upgrades the views in place, so that those which users have built on them stay.
func makePoolViews(ctx context.Context, tx pgx.Tx, schemaName string, layout schema.Layout) error {
	views := poolViews(schemaName, layout)
	if len(views) == 0 {
		return nil
	}
	names := make([]string, len(views))
	for i, v := range views {
		names[i] = v.Name
	}
	// A comment says enough, and a definition is slow to print.
	rows, _ := tx.Query(ctx, `WITH found AS (
			SELECT relname AS name, relnamespace AS namespace, obj_description(oid, 'pg_class') AS comment, oid AS view, NULL::oid AS function FROM pg_class
			UNION ALL SELECT proname, pronamespace, obj_description(oid, 'pg_proc'), NULL, oid FROM pg_proc)
		SELECT name::text, coalesce(comment, ''),
			CASE WHEN comment = $3 THEN '' ELSE coalesce(pg_get_viewdef(view), pg_get_function_sqlbody(function), '') END
		FROM found JOIN pg_namespace n ON n.oid = namespace WHERE n.nspname = $1 AND name = ANY ($2::text[]::name[])`, schemaName, names, poolviews.Comment)
	found := map[string]poolviews.Found{}
	var name string
	var there poolviews.Found
	if _, err := pgx.ForEachRow(rows, []any{&name, &there.Comment, &there.Definition}, func() error {
		found[name] = there
		return nil
	}); err != nil {
		return err
	}
	if err := execAll(ctx, tx, viewStatements(schemaName, poolviews.Due(views, found))...); err != nil {
		return fmt.Errorf("make the pool views, which `weir setup` can also do as their owner: %w", err)
	}
	return nil
}
