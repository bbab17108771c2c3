package postgres

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/schema"
)

// alterTable converts, renames and adds columns. A new one is NULL in the old rows.
func alterTable(ctx context.Context, tx pgx.Tx, schemaName string, e schema.Extension) error {
	if err := convertColumns(ctx, tx, schemaName, e); err != nil {
		return err
	}
	alter := `ALTER TABLE ` + tableName(schemaName, e.New)
	var statements []string
	for _, a := range e.Renamed() {
		statements = append(statements, alter+` RENAME COLUMN `+quoteName(e.Old.PostgresColumn(a.Old.Name))+` TO `+quoteName(e.New.PostgresColumn(a.New.Name)))
	}
	for _, column := range e.PostgresColumns() {
		statements = append(statements, alter+` ADD COLUMN `+columnDefinition(column))
	}
	return execAll(ctx, tx, statements...)
}

// convertColumns is one statement, since each would write the whole table anew.
func convertColumns(ctx context.Context, tx pgx.Tx, schemaName string, e schema.Extension) error {
	table := tableName(schemaName, e.New)
	var conversions []string
	for _, a := range e.Converted() {
		column := quoteName(e.Old.PostgresColumn(a.Old.Name))
		value := column + `::text`
		if a.Old.Type == schema.String {
			rows, _ := tx.Query(ctx, db.Misfits(table, column+` COLLATE "C"`, `%s ~ '%s'`, a.New.Bounds()))
			if misfits, err := pgx.CollectRows(rows, pgx.RowTo[string]); err != nil {
				return err
			} else if len(misfits) > 0 {
				return db.RefuseMisfit(e.Old, a, misfits[0])
			}
			value = fmt.Sprintf(`CASE %s WHEN '' THEN 0 ELSE %[1]s::numeric END`, column)
		}
		conversions = append(conversions, fmt.Sprintf(`ALTER COLUMN %s TYPE %s USING %s`, column, a.New.PostgresType(), value))
	}
	if len(conversions) == 0 {
		return nil
	}
	return execAll(ctx, tx, `ALTER TABLE `+table+` `+strings.Join(conversions, ", "))
}
