package postgres

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
)

const dependentObjects = "2BP01"

// ownObjects gives a statement for each of Weir's views and functions in schema $1, the newest
// first, and then one for all its tables. $2 and $3 are the names of the views and of the tables.
const ownObjects = `WITH found (place, kind, name, spelled, comment, definition) AS (
		SELECT c.oid, CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, relname, format('%I.%I', nspname, relname), obj_description(c.oid, 'pg_class'),
			CASE WHEN relkind = 'v' AND relname = ANY ($2::text[]::name[]) THEN pg_get_viewdef(c.oid) END
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = $1 AND relkind IN ('r', 'p', 'v')
		UNION ALL SELECT p.oid, 'FUNCTION', proname, format('%I.%I(%s)', nspname, proname, pg_get_function_identity_arguments(p.oid)), obj_description(p.oid, 'pg_proc'),
			CASE WHEN proname = ANY ($2::text[]::name[]) THEN coalesce(pg_get_function_sqlbody(p.oid), prosrc) END
		FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname = $1 AND prokind = 'f')
	SELECT format('DROP %s %s', kind, string_agg(spelled, ', ')) FROM found
	WHERE name ~ '^_weir_.*_$' OR CASE kind WHEN 'TABLE' THEN name = ANY ($3::text[]::name[])
		ELSE name = ANY ($2::text[]::name[]) AND (starts_with(comment, $4) OR strpos(definition, '_weir_') > 0) END
	GROUP BY kind, CASE kind WHEN 'TABLE' THEN 0 ELSE place::bigint END ORDER BY CASE kind WHEN 'TABLE' THEN 0 ELSE place::bigint END DESC`

// Drop implements db.Database.
func (pg *Database) Drop(ctx context.Context, schemaName, id string, last func() error) error {
	var lastErr error
	err := pg.transact(ctx, func(tx pgx.Tx) error {
		if err := pg.dropDataset(ctx, records{tx, schemaName}, id); err != nil {
			return err
		}
		lastErr = last()
		return lastErr
	})
	return cmp.Or(lastErr, err)
}

func (pg *Database) dropDataset(ctx context.Context, r records, id string) error {
	if err := r.lockDataset(ctx); err != nil {
		return err
	}
	l, err := r.read(ctx)
	if err == nil {
		err = l.CheckIs(id)
	}
	if err != nil {
		return err
	}
	// Every writer begins with this table, so taking it first cannot deadlock with one.
	if err := execAll(ctx, r.tx, `LOCK TABLE `+r.table(rangesTable), `SET LOCAL idle_in_transaction_session_timeout = '10min'`); err != nil {
		return err
	}
	if edits.In(l.Layout) {
		if err := r.checkNothingAside(ctx); err != nil {
			return err
		}
		if err := editor.DropTriggers(ctx, r.tx, r.schema); err != nil {
			return err
		}
	}
	var tables []string
	for _, t := range edits.Stored(l.Layout).Tables {
		tables = append(tables, t.PostgresName())
	}
	rows, _ := r.tx.Query(ctx, ownObjects, r.schema, pg.extras(r.schema, l.Dataset).Names(), tables, db.Signature)
	statements, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	if err := dropInAnyOrder(ctx, r.tx, statements); err != nil {
		return err
	}
	// Rights that were granted by default would go with the schema without a word.
	var ours bool
	if err := r.tx.QueryRow(ctx, `SELECT obj_description(oid, 'pg_namespace') IS NOT DISTINCT FROM $2 AND pg_has_role(nspowner, 'USAGE')
		AND NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = n.tableoid AND refobjid = n.oid) FROM pg_namespace n WHERE nspname = $1`,
		r.schema, db.Signature).Scan(&ours); err != nil || !ours {
		return err
	}
	return execAll(ctx, r.tx, `DROP SCHEMA `+quoteName(r.schema))
}

func (r records) checkNothingAside(ctx context.Context) error {
	rows, _ := r.tx.Query(ctx, `SELECT name FROM `+r.table(asideTable)+` WHERE to_regclass(format('%I.%I', $1::text, table_name)) IS NOT NULL ORDER BY 1`, r.schema)
	names, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if len(names) > 0 {
		return ledger.Refusef("only the dataset knows how to build what is set aside of your tables (%s): run `weir constraints apply` first, or to do without, empty %s",
			strings.Join(names, ", "), r.table(asideTable))
	}
	return err
}

// dropInAnyOrder puts off each statement whose object is still needed, until only somebody else's can be the cause.
func dropInAnyOrder(ctx context.Context, tx pgx.Tx, statements []string) error {
	for len(statements) > 0 {
		var left []string
		var first *pgconn.PgError
		for _, statement := range statements {
			err := pgx.BeginFunc(ctx, tx, func(tx pgx.Tx) error { return execAll(ctx, tx, statement) })
			if answer, _ := errors.AsType[*pgconn.PgError](err); hasCode(err, dependentObjects) {
				left, first = append(left, statement), cmp.Or(first, answer)
			} else if err != nil {
				return err
			}
		}
		if len(left) == len(statements) {
			return ledger.Refusef("nothing was dropped, since %.1000s: drop or change what is yours of that first", strings.ReplaceAll(first.Detail, "\n", ", and "))
		}
		statements = left
	}
	return nil
}
