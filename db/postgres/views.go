package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
)

func viewStatements(schemaName string, extras db.Extras) (statements []string) {
	for _, v := range extras.Views {
		statements = append(statements, v.Statement,
			fmt.Sprintf(`COMMENT ON %s %s.%s%s IS '%s'`, v.Object, quoteName(schemaName), v.Name, v.Arguments, extras.Comment()))
	}
	return statements
}

// makeViews restores and upgrades the views in place, so that those which users have built on them stay.
func makeViews(ctx context.Context, tx pgx.Tx, schemaName string, extras db.Extras) error {
	if len(extras.Views) == 0 {
		return nil
	}
	// A comment says enough, and a definition is slow to print.
	rows, _ := tx.Query(ctx, `WITH found AS (
			SELECT relname AS name, relnamespace AS namespace, obj_description(oid, 'pg_class') AS comment, oid AS view, NULL::oid AS function FROM pg_class
			UNION ALL SELECT proname, pronamespace, obj_description(oid, 'pg_proc'), NULL, oid FROM pg_proc)
		SELECT name::text, coalesce(comment, ''),
			CASE WHEN comment = $3 THEN '' ELSE coalesce(pg_get_viewdef(view), pg_get_function_sqlbody(function), '') END
		FROM found JOIN pg_namespace n ON n.oid = namespace WHERE n.nspname = $1 AND name = ANY ($2::text[]::name[])`, schemaName, extras.Names(), extras.Comment())
	found := map[string]db.FoundView{}
	var name string
	var there db.FoundView
	if _, err := pgx.ForEachRow(rows, []any{&name, &there.Comment, &there.Definition}, func() error {
		found[name] = there
		return nil
	}); err != nil {
		return err
	}
	if err := execAll(ctx, tx, viewStatements(schemaName, extras.Due(found))...); err != nil {
		return fmt.Errorf("make the views, which `weir setup` can also do as their owner: %w", err)
	}
	return nil
}
