package postgres

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/schema"
)

// createTable makes a table bare, with no constraint or index to slow a backfill.
func createTable(schemaName string, table schema.Table) string {
	var columns []string
	for _, column := range table.PostgresColumns() {
		columns = append(columns, "  "+columnDefinition(column))
	}
	return fmt.Sprintf("CREATE TABLE %s (\n%s\n)", tableName(schemaName, table), strings.Join(columns, ",\n"))
}

// indexChecksums is no constraint: no policy drops it, since every start and every undo needs it.
func indexChecksums(schemaName string) string {
	return `CREATE INDEX IF NOT EXISTS _weir_checksums_block_idx ON ` + tableName(schemaName, schema.Checksums()) + ` (` + schema.BlockNumberColumn + `)`
}

func columnDefinition(column schema.SQLColumn) string {
	definition := pgx.Identifier{column.Name}.Sanitize() + " " + column.Type
	if column.NotNull {
		definition += " NOT NULL"
	}
	return definition
}

func tableName(schemaName string, table schema.Table) string {
	return pgx.Identifier{schemaName, table.PostgresName()}.Sanitize()
}

// columnList names a table's columns in the order of an encoded row.
func columnList(table schema.Table) string {
	var names []string
	for _, column := range table.PostgresColumns() {
		names = append(names, pgx.Identifier{column.Name}.Sanitize())
	}
	return strings.Join(names, ", ")
}
