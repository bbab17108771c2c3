package postgres

import (
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/schema"
)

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
