package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
)

// A user's own index or foreign key is not dropped, but set aside: its definition goes into this table.
const asideTable = "_weir_aside_"

func createAside(schemaName string) string {
	return `CREATE TABLE ` + pgx.Identifier{schemaName, asideTable}.Sanitize() + ` (
		table_name TEXT, name TEXT, foreign_key BOOLEAN, definition TEXT NOT NULL, comment TEXT, PRIMARY KEY (table_name, name, foreign_key))`
}

// spare selects, as rows of asideTable, the indexes and foreign keys of schema $1 that change no row: an index that is
// not unique, and a foreign key that only checks. It leaves an index that a cascade needs, and whatever a definition would not bring back.
const spare = editor.Members + `, own AS (SELECT c.* FROM member JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1),
spare (table_name, name, foreign_key, definition, comment) AS (
	SELECT t.relname::text, x.relname::text, false,
		substr(pg_get_indexdef(x.oid), length(format('CREATE INDEX %I ON %s%I.%I ', x.relname, CASE t.relkind WHEN 'p' THEN 'ONLY ' END, $1::text, t.relname)) + 1),
		obj_description(x.oid, 'pg_class')
	FROM own t JOIN pg_index i ON i.indrelid = t.oid JOIN pg_class x ON x.oid = i.indexrelid
	WHERE indisvalid AND NOT (indisunique OR indisexclusion OR indisclustered OR x.relispartition) AND x.reltablespace = 0
		AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = t.oid AND indkey[0] = ANY (conkey) AND concat(confupdtype, confdeltype) ~ '[cnd]')
	UNION ALL
	SELECT t.relname::text, conname::text, true, pg_get_constraintdef(k.oid), obj_description(k.oid, 'pg_constraint')
	FROM own t JOIN pg_constraint k ON conrelid = t.oid
	WHERE contype = 'f' AND convalidated AND conparentid = 0 AND confupdtype IN ('a', 'r') AND confdeltype IN ('a', 'r')) `

// constraintsIn is constraintsOf, with those of the user's that are spare or set aside.
func (pg *Database) constraintsIn(ctx context.Context, schemaName string, d ledger.Dataset) ([]constraint, error) {
	all := constraintsOf(d, pg.extras(schemaName, d))
	if !edits.In(d.Layout) {
		return all, nil
	}
	rows, _ := pg.conns.Query(ctx, spare+`SELECT DISTINCT ON (foreign_key, table_name, name) table_name, name, foreign_key, definition, comment, aside, relkind = 'p'
		FROM (SELECT *, true AS aside FROM `+pgx.Identifier{schemaName, asideTable}.Sanitize()+` UNION ALL SELECT *, false FROM spare) listed
		JOIN own ON relname = table_name ORDER BY foreign_key, table_name, name, aside DESC`, schemaName)
	users, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (constraint, error) {
		c, isForeignKey := constraint{variety: plainIndex, users: new(usersOwn)}, false
		err := row.Scan(&c.table, &c.name, &isForeignKey, &c.definition, &c.users.comment, &c.users.aside, &c.users.partitioned)
		if isForeignKey {
			c.variety = foreignKey
		}
		return c, err
	})
	return append(all, users...), err
}

// usersOwn is what more is known of a constraint that the user has made.
type usersOwn struct {
	comment *string
	// aside says that asideTable has it, which it does until it is wholly back.
	aside bool
	// partitioned tables build nothing concurrently.
	partitioned bool
}

func (c constraint) asideFilter() string {
	return fmt.Sprintf(` WHERE table_name = %s AND name = %s AND foreign_key = %t`, editor.Literal(c.table), editor.Literal(c.name), c.variety == foreignKey)
}

// setAside stores c's definition as it is under the lock, and drops it, in one transaction.
func (b builder) setAside(ctx context.Context, c constraint) error {
	table := pgx.Identifier{b.schema, c.table}.Sanitize()
	drop := "DROP INDEX " + pgx.Identifier{b.schema, c.name}.Sanitize()
	if c.variety == foreignKey {
		drop = c.alter(b.schema, "DROP CONSTRAINT")
	}
	store := strings.ReplaceAll(spare, "$1", editor.Literal(b.schema)) + `INSERT INTO ` + pgx.Identifier{b.schema, asideTable}.Sanitize() +
		` SELECT * FROM spare` + c.asideFilter() + ` ON CONFLICT (table_name, name, foreign_key) DO UPDATE SET definition = excluded.definition`
	// If it has turned into something that is not spare, the division fails, and it stays.
	stored := `SELECT 1 / count(*) FROM ` + pgx.Identifier{b.schema, asideTable}.Sanitize() + c.asideFilter()
	return b.briefly(ctx, c, strings.Join([]string{"LOCK TABLE " + table, store, stored, drop}, "; "))
}

// takeBack ends the build of what was set aside.
func (b builder) takeBack(ctx context.Context, c constraint) error {
	statement := `DELETE FROM ` + pgx.Identifier{b.schema, asideTable}.Sanitize() + c.asideFilter()
	if c.users.comment != nil {
		object := "INDEX " + pgx.Identifier{b.schema, c.name}.Sanitize()
		if c.variety == foreignKey {
			object = "CONSTRAINT " + quoteName(c.name) + " ON " + pgx.Identifier{b.schema, c.table}.Sanitize()
		}
		statement += "; COMMENT ON " + object + " IS " + editor.Literal(*c.users.comment)
	}
	return b.briefly(ctx, c, statement)
}
