package postgres

import (
	"cmp"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

func (c constraint) comesWithTable(policy ledger.Constraints) bool {
	return !c.disabled && (c.variety == blockIndex || policy.When == ledger.Always)
}

// create makes c in one statement, which stops writers for as long as it takes.
func (c constraint) create(schemaName string) string {
	switch c.variety {
	case primaryKey, unique:
		return c.addKey(schemaName) + " " + c.columnList()
	case foreignKey:
		return c.addForeignKey(schemaName)
	default:
		return c.createIndex(schemaName, "INDEX")
	}
}

func (c constraint) createIndex(schemaName, words string) string {
	if c.isKey() {
		words = "UNIQUE " + words
	}
	return "CREATE " + words + " " + quoteName(c.name) + " ON " + pgx.Identifier{schemaName, c.table}.Sanitize() + " " + cmp.Or(c.definition, c.columnList())
}

func (c constraint) alter(schemaName, action string) string {
	return "ALTER TABLE " + pgx.Identifier{schemaName, c.table}.Sanitize() + " " + action + " " + quoteName(c.name)
}

func (c constraint) addKey(schemaName string) string {
	return c.alter(schemaName, "ADD CONSTRAINT") + " " + strings.ToUpper(string(c.variety))
}

// addForeignKey makes Weir's own deferrable, so that a cyclic schema can be checked at commit.
func (c constraint) addForeignKey(schemaName string) string {
	if c.users != nil {
		return c.alter(schemaName, "ADD CONSTRAINT") + " " + c.definition
	}
	statement := c.alter(schemaName, "ADD CONSTRAINT") + " FOREIGN KEY " + c.columnList() +
		" REFERENCES " + pgx.Identifier{schemaName, c.parent}.Sanitize() + " (" + quoteName(c.parentColumn) + ")"
	if c.parent == schema.BlocksTable {
		statement += " ON DELETE CASCADE"
	}
	return statement + " DEFERRABLE"
}
