package postgres

import (
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/schema"
)

// createStatements makes the tables bare, with no constraint or index to slow a backfill.
func createStatements(schemaName string, tables []schema.Table) []string {
	statements := make([]string, len(tables))
	for i, table := range tables {
		var columns []string
		for _, column := range table.PostgresColumns() {
			columns = append(columns, "  "+columnDefinition(column))
		}
		statements[i] = fmt.Sprintf("CREATE TABLE %s (\n%s\n)",
			pgx.Identifier{schemaName, table.PostgresName()}.Sanitize(), strings.Join(columns, ",\n"))
	}
	return statements
}

// addColumnStatements extends the tables that gain columns, which are NULL in the old rows. The new tables are
// createStatements' job.
func addColumnStatements(schemaName string, d schema.Difference) []string {
	var statements []string
	for _, extension := range d.Columns {
		for _, column := range extension.PostgresColumns() {
			statements = append(statements, fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s",
				pgx.Identifier{schemaName, extension.New.PostgresName()}.Sanitize(), columnDefinition(column)))
		}
	}
	return statements
}

func columnDefinition(column schema.SQLColumn) string {
	definition := pgx.Identifier{column.Name}.Sanitize() + " " + column.Type
	if column.NotNull {
		definition += " NOT NULL"
	}
	return definition
}
