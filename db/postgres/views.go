package postgres

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
)

func viewStatements(schemaName string, extras db.Extras) (statements []string) {
	for _, t := range extras.Tables {
		statements = append(statements, t.Statement)
	}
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
		SELECT name || coalesce('(' || pg_get_function_identity_arguments(function) || ')', ''), coalesce(comment, ''),
			CASE WHEN comment = $3 THEN '' ELSE coalesce(pg_get_viewdef(view), pg_get_function_sqlbody(function), '') END
		FROM found JOIN pg_namespace n ON n.oid = namespace WHERE n.nspname = $1 AND name = ANY ($2::text[]::name[])`, schemaName, extras.Names(), extras.Comment())
	found := map[string]db.Found{}
	var name string
	var there db.Found
	if _, err := pgx.ForEachRow(rows, []any{&name, &there.Comment, &there.Definition}, func() error {
		found[name] = there
		return nil
	}); err != nil {
		return err
	}
	due := extras.Due(found)
	grants, err := grantsFor(ctx, tx, schemaName, due, found)
	if err == nil {
		err = execAll(ctx, tx, append(viewStatements(schemaName, due), grants...)...)
	}
	if err != nil {
		return fmt.Errorf("make the views, which `weir setup` can also do as their owner: %w", err)
	}
	return nil
}

// grantsFor gives what is new to the roles that have all of Weir's inner views. Functions run with
// their caller's rights, so a role that could call the old ones needs all that the new ones read.
func grantsFor(ctx context.Context, tx pgx.Tx, schemaName string, due db.Extras, found map[string]db.Found) (grants []string, err error) {
	if len(due.Names()) == 0 {
		return nil, nil
	}
	rows, _ := tx.Query(ctx, `WITH inner_views AS (
			SELECT c.oid, coalesce(relacl, acldefault('r', relowner)) AS acl FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
			WHERE nspname = $1 AND relname = ANY ($2::text[]::name[]) AND relkind = 'v' AND starts_with(relname, '_weir_'))
		SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END FROM inner_views, aclexplode(acl)
		WHERE privilege_type IN ('SELECT', 'INSERT') AND grantee <> quote_ident(current_user)::regrole
		GROUP BY 1, 2 HAVING count(DISTINCT oid) = (SELECT count(*) FROM inner_views)`, schemaName, slices.Collect(maps.Keys(found)))
	var privilege, role string
	_, err = pgx.ForEachRow(rows, []any{&privilege, &role}, func() error {
		grant := func(what, name string) {
			grants = append(grants, fmt.Sprintf(`GRANT %s %s.%s TO %s`, what, quoteName(schemaName), name, role))
		}
		for _, t := range due.Tables {
			grant(privilege+" ON", t.Name)
		}
		for _, v := range due.Views {
			if _, replaced := found[v.Name+v.Arguments]; !replaced && privilege == "SELECT" {
				grant(map[string]string{"VIEW": "SELECT ON", "FUNCTION": "EXECUTE ON FUNCTION"}[v.Object], v.Name+v.Arguments)
			}
		}
		return nil
	})
	return grants, err
}
