package postgres

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/cursor"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// guardName is that of the triggers that keep the old sink out, and of their function. After passGuard they let a transaction be.
const guardName, passGuard = "_weir_adopted_", `SET LOCAL weir.guard = 'passed'`

// The old sink commits its rows together with its cursor, so to refuse that pair keeps it from doubling any.
// At its start it deletes the rows above its cursor together with those of _blocks_, which is refused likewise.
const guardFunction = `
BEGIN
IF EXISTS (SELECT FROM pg_locks l JOIN pg_class c ON c.oid = l.relation
	WHERE l.pid = pg_backend_pid() AND l.mode = 'RowExclusiveLock' AND c.relkind IN ('r', 'p') AND c.oid <> TG_RELID
	AND c.relnamespace = (SELECT relnamespace FROM pg_class WHERE oid = TG_RELID)) THEN
	RAISE 'Weir has adopted schema %: run "weir adopt --hand-back" before another sink writes to it', TG_TABLE_SCHEMA;
END IF;
RETURN NULL;
END`

// Columns implements db.Adopter.
func (pg *Database) Columns(ctx context.Context, schemaName string) ([]db.FoundColumn, error) {
	rows, _ := pg.conns.Query(ctx, `SELECT c.relname::text, a.attname::text, a.atthasdef OR a.attidentity <> ''
		FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid JOIN pg_attribute a ON a.attrelid = c.oid
		WHERE n.nspname = $1 AND c.relkind IN ('r', 'p', 'f') AND NOT c.relispartition AND a.attnum > 0 AND NOT a.attisdropped
		ORDER BY 1, a.attnum`, schemaName)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[db.FoundColumn])
}

// Cursors implements db.Adopter.
func (pg *Database) Cursors(ctx context.Context, schemaName, table string) (map[string]string, error) {
	return readCursors(ctx, pg.conns, schemaName, table)
}

// PlanAdoption implements db.Adopter.
func (pg *Database) PlanAdoption(ctx context.Context, schemaName string, d ledger.Dataset) (changes []string, err error) {
	changes = []string{"add triggers that keep the old sink from writing"}
	if edits.In(d.Layout) {
		return append(changes, "make the table _blocks_, and give the others the triggers that an undo needs"), nil
	}
	err = pgx.BeginTxFunc(ctx, pg.conns, reading, func(tx pgx.Tx) error {
		if err := checkColumns(ctx, tx, schemaName, d.Layout, "give the package, module and --bytes-encoding that the old sink ran with"); err != nil {
			return err
		}
		if err := (records{tx, schemaName}).checkNoCascade(ctx, d.Layout); err != nil {
			return err
		}
		for _, table := range d.Layout.Tables {
			var above int64
			name := tableName(schemaName, table)
			if err := tx.QueryRow(ctx, `SELECT count(*) FROM `+name+` WHERE `+table.BlockColumn()+` >= $1::bigint`, d.Adoption.Next).Scan(&above); err != nil {
				return err
			}
			if above > 0 {
				changes = append(changes, fmt.Sprintf("delete the rows above the cursor from table %s, which has %d", name, above))
			}
		}
		return nil
	})
	return append(changes, "give the tables REPLICA IDENTITY FULL, unless they have another"), classify(err)
}

// checkNoCascade refuses foreign keys by which a reload or a repair would delete rows that Weir cannot load again.
func (r records) checkNoCascade(ctx context.Context, layout schema.Layout) error {
	var names []string
	for _, table := range layout.Tables {
		names = append(names, tableName(r.schema, table))
	}
	drops, err := r.texts(ctx, `WITH own AS (SELECT to_regclass(name) AS id FROM unnest($1::text[]) name WHERE to_regclass(name) IS NOT NULL)
		SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname) FROM pg_constraint
		WHERE contype = 'f' AND confdeltype = 'c' AND conparentid = 0 AND confrelid IN (TABLE own) AND conrelid NOT IN (TABLE own) ORDER BY 1`, names)
	if err == nil && len(drops) > 0 {
		return ledger.Refusef("a reload or a repair would delete rows of tables that the package does not fill, by ON DELETE CASCADE: run %s", strings.Join(drops, "; "))
	}
	return err
}

// Adopt implements db.Adopter.
func (pg *Database) Adopt(ctx context.Context, schemaName string, d ledger.Dataset) error {
	_, err := pg.Update(ctx, schemaName, func(l *ledger.Ledger) error { return l.Adopt(d) })
	return err
}

// takeOver is the part of an Update that adopts. Once it has the lock that the trigger needs, the old sink has committed for the last time.
func (r records) takeOver(ctx context.Context, l *ledger.Ledger) error {
	a, guard := l.Adoption, r.table(guardName)
	trigger := func(events, table string) string {
		return fmt.Sprintf(`CREATE OR REPLACE TRIGGER %s BEFORE %s ON %s WHEN (current_setting('weir.guard', true) IS DISTINCT FROM 'passed') EXECUTE FUNCTION %s()`,
			guardName, events, r.table(table), guard)
	}
	err := execAll(ctx, r.tx,
		`CREATE OR REPLACE FUNCTION `+guard+`() RETURNS trigger LANGUAGE plpgsql AS `+editor.Literal(guardFunction),
		trigger("INSERT OR UPDATE OR DELETE", a.Table),
		`CREATE TABLE `+r.table(db.TrailTable)+` (block BIGINT PRIMARY KEY, cursor TEXT NOT NULL)`,
		`CREATE TABLE `+r.table(keptTable)+` (only_row BOOLEAN PRIMARY KEY DEFAULT true CHECK (only_row), cursor TEXT NOT NULL)`,
		`INSERT INTO `+r.table(keptTable)+` (cursor) VALUES (`+editor.Literal(a.Cursor)+`)`)
	if err != nil {
		return err
	}
	cursors, err := readCursors(ctx, r.tx, r.schema, a.Table)
	switch {
	case err != nil:
		return err
	case cursors[a.Key] != a.Cursor:
		return db.ErrStillWriting
	case edits.In(l.Layout):
		return nil
	}
	if err := execAll(ctx, r.tx, trigger("DELETE", schema.BlocksTable)); err != nil {
		return err
	}
	return deleteBlocks(ctx, r.tx, r.schema, l.Layout.Upstream(), span.Span{Start: a.Next, Stop: math.MaxInt64})
}

// HandBack implements db.Adopter. It is one transaction.
func (pg *Database) HandBack(ctx context.Context, schemaName string, leave func(*ledger.Ledger, cursor.Cursor) error) error {
	return pg.transact(ctx, func(tx pgx.Tx) error {
		r := records{tx, schemaName}
		l, err := pg.updateIn(ctx, r, nil, (*ledger.Ledger).HandBack)
		if err != nil {
			return err
		}
		if edits.In(l.Layout) {
			if err := cmp.Or(r.checkNothingAside(ctx), editor.DropTriggers(ctx, tx, schemaName)); err != nil {
				return err
			}
		}
		left, err := r.cursorOf(ctx, l)
		if err == nil {
			err = leave(l, left)
		}
		if err != nil {
			return err
		}
		own, err := r.texts(ctx, `SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
			WHERE schemaname = $1 AND (tablename ~ '^_weir_.*_$' OR tablename = '_blocks_' AND $2)`, schemaName, edits.In(l.Layout))
		if err != nil {
			return err
		}
		statements := []string{
			`SET CONSTRAINTS ALL IMMEDIATE`,
			`DROP FUNCTION IF EXISTS ` + r.table(guardName) + ` CASCADE`,
			`DROP TABLE ` + strings.Join(own, ", "),
		}
		if !edits.In(l.Layout) && left.Block >= l.Adoption.Next {
			// A spool that the old sink left behind has blocks that Weir has loaded since, and would be applied unasked.
			statements = append(statements, fmt.Sprintf(`ALTER TABLE IF EXISTS %s DROP CONSTRAINT IF EXISTS weir_loaded_blocks_%[2]d_to_%[3]d,
				ADD CONSTRAINT weir_loaded_blocks_%[2]d_to_%[3]d CHECK (first_block NOT BETWEEN %[2]d AND %[3]d) NOT VALID`,
				r.table("_segments_"), l.Adoption.Next, left.Block))
		}
		return execAll(ctx, tx, statements...)
	})
}
