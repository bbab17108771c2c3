package schema

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxNameSize is where PostgreSQL cuts a name.
const maxNameSize = 63

// ledgerPrefix begins the names that the loader keeps for itself.
const ledgerPrefix = "_weir_"

// reservedColumns are Weir's own columns, and those that either database gives to every table.
var reservedColumns = []string{
	BlockNumberColumn, BlockTimestampColumn, VersionColumn, DeletedColumn,
	RowIDColumn, ParentRowIDColumn, ParentTableColumn, ParentFieldColumn, "_lease_",
	"ctid", "cmin", "cmax", "xmin", "xmax", "tableoid",
	"_row_exists", "_block_number", "_block_offset", "_part", "_part_offset", "_partition_id",
}

// ClickHouse names a file after each table, with three bytes for each that is not a word character.
var longFileName = regexp.MustCompile(`^\w{0,160}$`)

func checkName(name string) error {
	if name == "" || strings.ContainsRune(name, 0) || !utf8.ValidString(name) {
		return errors.New("a name must be UTF-8 text, not empty and without NUL")
	}
	return nil
}

// truncate cuts name to at most size bytes, between characters.
func truncate(name string, size int) string {
	if len(name) <= size {
		return name
	}
	return strings.ToValidUTF8(name[:size], "")
}

func withSuffix(name, suffix string) string {
	return truncate(name, maxNameSize-len(suffix)) + suffix
}

// nameTables makes the tables' names distinct in both databases. Every party to a clash is renamed, so that a
// message added later can never take over the table of another.
func nameTables(drafts []*draft) error {
	renames := []func(d *draft) string{
		func(d *draft) string {
			if d.options != nil {
				return d.Name
			}
			return strings.ReplaceAll(string(d.message.Descriptor.FullName()), ".", "_")
		},
		func(d *draft) string {
			sum := sha256.Sum256([]byte(d.message.Descriptor.FullName()))
			name := d.wanted
			if strings.HasPrefix(postgresName(name, true)+"_", ledgerPrefix) {
				name = "t" + name
			}
			return withSuffix(name, fmt.Sprintf("_%x", sum[:4]))
		},
	}
	for _, rename := range renames {
		for _, d := range unfitNames(drafts) {
			d.Name = rename(d)
		}
	}
	if unfit := unfitNames(drafts); len(unfit) > 0 {
		return fmt.Errorf("message %s: its table's name %q is taken: give it another with the schema.table option",
			unfit[0].message.Descriptor.FullName(), unfit[0].Name)
	}
	return nil
}

func unfitNames(drafts []*draft) []*draft {
	users := map[string]int{BlocksTable: 1}
	for _, d := range drafts {
		users[d.PostgresName()]++
	}
	var unfit []*draft
	for _, d := range drafts {
		name := d.PostgresName()
		tooLong := len(d.Name) > maxNameSize && !longFileName.MatchString(d.Name)
		if users[name] > 1 || strings.HasPrefix(name, ledgerPrefix) || tooLong {
			unfit = append(unfit, d)
		}
	}
	return unfit
}

// columnNames hands out names that are distinct in both databases.
type columnNames struct {
	postgres, clickHouse map[string]bool
}

func newColumnNames(reserved []string) columnNames {
	n := columnNames{postgres: map[string]bool{}, clickHouse: map[string]bool{}}
	for _, name := range reserved {
		n.take(Column{Name: name})
	}
	return n
}

// take claims the column's name if it is free.
func (n columnNames) take(c Column) bool {
	folded := postgresName(c.Name, c.Key)
	if n.postgres[folded] || n.clickHouse[c.Name] {
		return false
	}
	n.postgres[folded], n.clickHouse[c.Name] = true, true
	return true
}

// assign names the columns, whose field numbers are given. In a clash the lowest number, being the oldest field,
// keeps the name, and the others get their number as a suffix.
func (n columnNames) assign(columns []Column, numbers []int) {
	var clashing []int
	for _, i := range ascending(numbers) {
		// ClickHouse would take a dot for a member of a Nested.
		columns[i].Name = strings.ReplaceAll(columns[i].Name, ".", "_")
		if !n.take(columns[i]) {
			clashing = append(clashing, i)
		}
	}
	for _, i := range clashing {
		n.rename(&columns[i], strconv.Itoa(numbers[i]))
	}
}

func (n columnNames) rename(c *Column, suffix string) {
	base := c.Name
	c.Name = withSuffix(base, "_"+suffix)
	for count := 2; !n.take(*c); count++ {
		c.Name = withSuffix(base, fmt.Sprintf("_%s_%d", suffix, count))
	}
}
