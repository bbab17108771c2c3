package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

func ddl(schemaName string, d ledger.Dataset, extras db.Extras) ([]string, error) {
	layout := d.Layout
	if err := layout.CheckPostgres(); err != nil {
		return nil, err
	}
	createSchema := `CREATE SCHEMA IF NOT EXISTS ` + pgx.Identifier{schemaName}.Sanitize()
	statements := []string{createSchema}
	for _, table := range layout.Tables {
		statements = append(statements, createTable(schemaName, table), `ALTER TABLE `+tableName(schemaName, table)+fullIdentity)
		if table.Name == schema.ChecksumsTable {
			statements = append(statements, indexChecksums(schemaName))
		}
	}
	if len(extras.Views) > 0 {
		statements = append(append(statements, createNotes(schemaName)), viewStatements(schemaName, extras)...)
	}
	for _, c := range constraintsOf(d, extras) {
		if c.comesWithTable(d.Constraints) {
			statements = append(statements, c.create(schemaName))
		}
	}
	return statements, nil
}

// makeTables adds and alters what change does, and checks that every table is as the layout says.
func makeTables(ctx context.Context, tx pgx.Tx, schemaName string, change ledger.Change) error {
	layout := edits.Stored(change.After.Layout)
	if err := layout.CheckPostgres(); err != nil {
		return ledger.Refusef("%w", err)
	}
	for _, table := range change.Layout.Tables {
		if err := createOrAdopt(ctx, tx, schemaName, table); err != nil {
			return err
		}
	}
	for _, extension := range change.Layout.Columns {
		if err := alterTable(ctx, tx, schemaName, extension); err != nil {
			return err
		}
	}
	if err := checkColumns(ctx, tx, schemaName, layout, "restore it, or drop the schema and load again"); err != nil {
		return err
	}
	return identifyRows(ctx, tx, schemaName, layout)
}

// fullIdentity lets an undo delete from a table that is published, whether or not it has its key yet.
const fullIdentity = ` REPLICA IDENTITY FULL`

// identifyRows gives fullIdentity to the tables, and their partitions, that the role owns and nobody has chosen one for.
func identifyRows(ctx context.Context, tx pgx.Tx, schemaName string, layout schema.Layout) error {
	names := make([]string, len(layout.Tables))
	for i, table := range layout.Tables {
		names[i] = tableName(schemaName, table)
	}
	rows, _ := tx.Query(ctx, `SELECT format('ALTER TABLE %s', c.oid::regclass) || $2::text
		FROM unnest($1::text[]::regclass[]) WITH ORDINALITY AS t (root, place),
			LATERAL (SELECT root UNION SELECT relid FROM pg_partition_tree(root)) AS p (relid) JOIN pg_class c ON c.oid = p.relid
		WHERE c.relkind = 'r' AND c.relreplident = 'd' AND pg_has_role(c.relowner, 'USAGE') ORDER BY place`, names, fullIdentity)
	statements, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	return execAll(ctx, tx, statements...)
}

// createOrAdopt takes an empty table of the same name as it is: a DBA may have
// made it from `weir setup --print`.
func createOrAdopt(ctx context.Context, tx pgx.Tx, schemaName string, table schema.Table) error {
	var exists, isTable bool
	err := tx.QueryRow(ctx, `SELECT count(*) > 0, count(*) FILTER (WHERE c.relkind IN ('r', 'p')) > 0
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE n.nspname = $1 AND c.relname = $2`, schemaName, table.PostgresName()).Scan(&exists, &isTable)
	if err != nil {
		return err
	}
	switch {
	case !exists && table.Name == schema.ChecksumsTable:
		if err := execAll(ctx, tx, createTable(schemaName, table), indexChecksums(schemaName)); err != nil {
			return err
		}
		// Whoever writes or verifies a dataset of format 1 now needs this table too.
		return records{tx, schemaName}.grantLike(ctx, schema.BlocksTable, table.Name)
	case !exists:
		return execAll(ctx, tx, createTable(schemaName, table))
	}
	name := tableName(schemaName, table)
	if !isTable {
		return ledger.Refusef("%s exists and is not a table: rename it, or use another --schema", name)
	}
	var hasRows bool
	if err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM `+name+`)`).Scan(&hasRows); err != nil {
		return err
	}
	if hasRows {
		return ledger.Refusef("table %s holds rows that no ledger accounts for: if `substreams sink` wrote them, run `weir adopt`; else use another --schema, or empty it", name)
	}
	return nil
}

// checkColumns refuses a table that lacks a column, or has it with another type:
// binary COPY would store one type's bytes as the other's without a word. A VARCHAR has those of a TEXT.
func checkColumns(ctx context.Context, tx pgx.Tx, schemaName string, layout schema.Layout, fix string) error {
	var tables, columns, types []string
	for _, table := range layout.Tables {
		for _, column := range table.PostgresColumns() {
			tables, columns, types = append(tables, table.PostgresName()), append(columns, column.Name), append(types, column.Type)
		}
	}
	rows, _ := tx.Query(ctx, `SELECT format('table %I has no column %I of type %s', tbl, col, typ)
		FROM unnest($2::text[], $3::text[], $4::text[]) AS want (tbl, col, typ)
		WHERE (tbl, col, to_regtype(typ)::oid) NOT IN (
			SELECT c.relname::text, a.attname::text, CASE a.atttypid WHEN 'varchar'::regtype THEN 'text'::regtype::oid ELSE a.atttypid END
			FROM pg_namespace n JOIN pg_class c ON c.relnamespace = n.oid JOIN pg_attribute a ON a.attrelid = c.oid
			WHERE n.nspname = $1 AND NOT a.attisdropped)
		LIMIT 1`, schemaName, tables, columns, types)
	missing, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err == nil && len(missing) > 0 {
		return ledger.Refusef("%s: %s", missing[0], fix)
	}
	return err
}

// deleteBlocks is one statement, so that foreign keys are checked only when
// every table is done, whatever cycles they form. Bounding both ends makes the
// planner take the block index even on a table with no statistics.
func deleteBlocks(ctx context.Context, tx pgx.Tx, schemaName string, layout schema.Layout, blocks span.Span) error {
	if layout.Tables[0].Upstream {
		if err := execAll(ctx, tx, passGuard); err != nil {
			return err
		}
	}
	deletes := make([]string, len(layout.Tables))
	for i, table := range layout.Tables {
		deletes[i] = fmt.Sprintf(`d%d AS (DELETE FROM %s WHERE %[3]s >= $1::bigint AND %[3]s < $2::bigint)`,
			i, tableName(schemaName, table), pgx.Identifier{table.BlockColumn()}.Sanitize())
	}
	_, err := tx.Exec(ctx, `WITH `+strings.Join(deletes, ", ")+` SELECT`, blocks.Start, blocks.Stop)
	return err
}
