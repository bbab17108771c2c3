package postgres

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// maxName is where PostgreSQL cuts a name.
const maxName = 63

type variety string

const (
	blockIndex variety = "block index"
	primaryKey variety = "primary key"
	unique     variety = "unique"
	plainIndex variety = "index"
	foreignKey variety = "foreign key"
)

// constraint is a key, a foreign key or an index that a dataset may have. Its names are PostgreSQL's, and not quoted.
type constraint struct {
	variety     variety
	table, name string
	columns     []string
	// definition replaces columns for an index that is more than a list of them.
	definition string
	// A foreign key refers to parentColumn of parent.
	parent, parentColumn string
	disabled             bool
	// users is nil for a constraint that Weir has made up. A user's has a definition, also if it is a foreign key.
	users *usersOwn
}

// constraintsOf lists all that a dataset may have, with upstream's names. Foreign keys come last.
func constraintsOf(d ledger.Dataset, extras db.Extras) []constraint {
	isChecksums := func(t schema.Table) bool { return t.Name == schema.ChecksumsTable }
	tables, policy := slices.DeleteFunc(slices.Clone(edits.Stored(d.Layout).Tables), isChecksums), d.Constraints
	annotated := slices.ContainsFunc(tables, func(t schema.Table) bool { return t.Annotated })
	var keys, links []constraint
	for _, t := range tables {
		table := t.PostgresName()
		keys = append(keys, constraint{variety: blockIndex, table: table, name: table + "_block_idx", columns: []string{t.BlockColumn()}, disabled: policy.NoBlockIndex})
		if t.Annotated || annotated && t.Name == schema.BlocksTable {
			keys = append(keys, keysOf(t, policy)...)
		}
	}
	for _, t := range tables {
		for _, link := range foreignKeysOf(t, d.Layout) {
			link.disabled = policy.NoForeignKeys || !slices.ContainsFunc(keys, link.needs)
			links = append(links, link)
			// Without it, an undo would scan the whole table for each parent row that it deletes.
			if column := link.columns[0]; column != t.BlockColumn() && !slices.ContainsFunc(keys, link.servedBy) {
				keys = append(keys, constraint{variety: plainIndex, table: link.table, name: link.table + "_" + column + "_idx", columns: link.columns, disabled: link.disabled})
			}
		}
	}
	for _, index := range extras.Indexes {
		keys = append(keys, constraint{variety: plainIndex, table: index.Table, name: index.Name, definition: index.Definition})
	}
	all := slices.Concat(keys, links)
	makeNamesFit(all, tables)
	return all
}

func keysOf(t schema.Table, policy ledger.Constraints) (keys []constraint) {
	table := t.PostgresName()
	if len(t.PrimaryKey) > 0 {
		key := constraint{variety: primaryKey, table: table, name: table + "_pk", disabled: policy.NoPrimaryKeys.Has(t.Name)}
		if t.Name == schema.BlocksTable {
			key.name = "block_pk"
		}
		for _, column := range t.PrimaryKey {
			key.columns = append(key.columns, t.PostgresColumn(column))
		}
		keys = append(keys, key)
	}
	for _, name := range t.Unique {
		column := t.PostgresColumn(name)
		keys = append(keys, constraint{variety: unique, table: table, name: table + "_" + column + "_unique", columns: []string{column}, disabled: policy.NoUnique.Has(t.Name)})
	}
	return keys
}

func foreignKeysOf(t schema.Table, layout schema.Layout) []constraint {
	if !t.Annotated || t.Name == schema.BlocksTable {
		return nil
	}
	table := t.PostgresName()
	links := []constraint{{variety: foreignKey, table: table, name: "fk_block", columns: []string{t.BlockColumn()}, parent: schema.BlocksTable, parentColumn: "number"}}
	for _, key := range t.ForeignKeys {
		parent, _ := layout.Table(key.Table)
		column := t.PostgresColumn(key.Column)
		link := constraint{variety: foreignKey, table: table, name: "fk_" + column, columns: []string{column}, parent: parent.PostgresName(), parentColumn: parent.PostgresColumn(key.References)}
		if key.ChildOf {
			link.name = "fk_" + link.parent
		}
		links = append(links, link)
	}
	return links
}

func (c constraint) isKey() bool { return c.variety == primaryKey || c.variety == unique }

// needs reports whether key is one that the foreign key c can refer to.
func (c constraint) needs(key constraint) bool {
	return key.isKey() && !key.disabled && key.table == c.parent && slices.Equal(key.columns, []string{c.parentColumn})
}

// servedBy reports whether index finds the rows that refer to a parent through the foreign key c.
func (c constraint) servedBy(index constraint) bool {
	return !index.disabled && index.table == c.table && index.columns[0] == c.columns[0]
}

// makeNamesFit renames what PostgreSQL would cut short or confuse. An index's
// name is the schema's to share with tables, and a foreign key's is its table's.
func makeNamesFit(all []constraint, tables []schema.Table) {
	type scoped struct{ table, name string }
	taken := map[scoped]bool{}
	for _, t := range tables {
		taken[scoped{name: t.PostgresName()}] = true
	}
	for i := range all {
		c := &all[i]
		if len(c.name) > maxName || taken[scoped{c.table, c.name}] || c.variety != foreignKey && taken[scoped{name: c.name}] {
			sum := sha256.Sum256(fmt.Appendf(nil, "%q %s", c.table, c))
			suffix := fmt.Sprintf("_%x", sum[:4])
			c.name = strings.ToValidUTF8(c.name[:min(len(c.name), maxName-len(suffix))], "") + suffix
		}
		taken[scoped{c.table, c.name}] = true
		if c.variety != foreignKey {
			taken[scoped{name: c.name}] = true
		}
	}
}

// String describes c to a person.
func (c constraint) String() string {
	text := fmt.Sprintf("%s (%s)", c.variety, strings.Join(c.columns, ", "))
	switch {
	case c.definition != "" && c.variety == foreignKey:
		return c.definition
	case c.definition != "":
		return fmt.Sprintf("%s %s", c.variety, c.definition)
	case c.variety == foreignKey:
		return fmt.Sprintf("%s to %s (%s)", text, c.parent, c.parentColumn)
	}
	return text
}

func quoteName(name string) string { return pgx.Identifier{name}.Sanitize() }

func (c constraint) columnList() string {
	quoted := make([]string, len(c.columns))
	for i, column := range c.columns {
		quoted[i] = quoteName(column)
	}
	return "(" + strings.Join(quoted, ", ") + ")"
}
