package schema

import (
	"fmt"
	"slices"
	"strings"
)

const maxPostgresColumns = 1600

var postgresTypes = map[Type]string{
	Bool: "BOOLEAN", Int32: "INTEGER", Int64: "BIGINT", Uint32: "NUMERIC", Uint64: "NUMERIC",
	Float: "NUMERIC", Double: "DOUBLE PRECISION",
	String: "TEXT", Bytes: "BYTEA", Enum: "TEXT", Timestamp: "TIMESTAMP",
	Int128: "NUMERIC", Uint128: "NUMERIC", Int256: "NUMERIC", Uint256: "NUMERIC",
	Decimal128: "NUMERIC", Decimal256: "NUMERIC",
	Struct: "JSONB", Map: "JSONB", Document: "JSONB",
	RowID: "INTEGER", Counter: "BIGINT",
}

// PostgresName is the table's name in PostgreSQL: in lower case, as an unquoted name would be.
func (t Table) PostgresName() string {
	return postgresName(t.Name, true)
}

// PostgresColumn is PostgreSQL's name for a column that PrimaryKey, Unique or a ForeignKey names.
func (t Table) PostgresColumn(name string) string {
	c, _ := t.Column(name)
	return postgresName(name, c.Key)
}

// PostgresColumns lists every column, in the order of an encoded row.
func (t Table) PostgresColumns() []SQLColumn {
	columns := make([]SQLColumn, 0, len(t.Columns)+2)
	if t.Name != BlocksTable {
		columns = append(columns,
			SQLColumn{Name: BlockNumberColumn, Type: Column{Type: Counter, Upstream: t.Upstream}.PostgresType(), NotNull: true},
			SQLColumn{Name: BlockTimestampColumn, Type: postgresTypes[Timestamp], NotNull: true})
	}
	for _, c := range t.Columns {
		columns = append(columns, SQLColumn{
			Name:    postgresName(c.Name, c.Key),
			Type:    c.PostgresType(),
			NotNull: t.Name == BlocksTable || c.Key && !c.Nullable,
		})
	}
	return columns
}

// PostgresElement is the type of the column's values, or of its elements if it is a list, with no precision.
func (c Column) PostgresElement() string {
	if c.Encoding != Raw && c.Type == Bytes {
		return postgresTypes[String]
	}
	switch {
	case c.Upstream && c.Type == Counter:
		return postgresTypes[Int32]
	case c.Upstream && c.Type == String && c.List: // Unlike one value, an array says which of the two it is.
		return "VARCHAR"
	}
	return postgresTypes[c.Type]
}

// PostgresType is the column's whole type.
func (c Column) PostgresType() string {
	name := c.PostgresElement()
	if digits := c.Type.Digits(); digits > 0 {
		name += fmt.Sprintf("(%d,%d)", digits, c.Scale)
	}
	if c.List {
		name += "[]"
	}
	return name
}

// postgresName folds ASCII letters only, as PostgreSQL does.
func postgresName(name string, fold bool) string {
	if fold {
		name = strings.Map(func(r rune) rune {
			if 'A' <= r && r <= 'Z' {
				return r + 'a' - 'A'
			}
			return r
		}, name)
	}
	return truncate(name, maxNameSize)
}

// CheckPostgres refuses a layout whose tables or constraints PostgreSQL could not create.
func (l Layout) CheckPostgres() error {
	const maxKeyColumns = 32
	for _, t := range l.Tables {
		if n := len(t.PostgresColumns()); n > maxPostgresColumns {
			return fmt.Errorf("table %q has %d columns and PostgreSQL takes %d: move some fields into a child table or an inline message",
				t.Name, n, maxPostgresColumns)
		}
		if len(t.PrimaryKey) > maxKeyColumns {
			return fmt.Errorf("table %q has a key of %d columns and PostgreSQL takes %d: shorten it", t.Name, len(t.PrimaryKey), maxKeyColumns)
		}
		for _, key := range t.ForeignKeys {
			if err := l.checkForeignKey(t, key); err != nil {
				return fmt.Errorf("table %q, foreign key on %q: %w", t.Name, key.Column, err)
			}
		}
	}
	return nil
}

func (l Layout) checkForeignKey(t Table, key ForeignKey) error {
	target, _ := l.Table(key.Table)
	if !target.identifiedBy(key.References) {
		return fmt.Errorf("column %q of %q may repeat: mark it primary_key or unique", key.References, key.Table)
	}
	from, _ := t.Column(key.Column)
	to, _ := target.Column(key.References)
	have, want := from.PostgresElement(), to.PostgresElement()
	integer := func(name string) bool { return name == "INTEGER" || name == "BIGINT" }
	if have == want || integer(have) && (integer(want) || want == "NUMERIC") {
		return nil
	}
	return fmt.Errorf("it is %s, but column %q of %q is %s: give both fields one type", have, key.References, key.Table, want)
}

// identifiedBy reports whether no two rows may share a value of the column.
func (t Table) identifiedBy(column string) bool {
	return slices.Equal(t.PrimaryKey, []string{column}) || slices.Contains(t.Unique, column)
}
