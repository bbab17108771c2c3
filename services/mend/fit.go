package mend

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// This file checks that the old sink's tables are those of a package. Their types are the database's to check.

const otherPackage = "give the package and module that the old sink ran with"

// foundTables is each table's columns.
type foundTables map[string][]db.FoundColumn

func (o OldSink) findTables(ctx context.Context) (foundTables, error) {
	columns, err := o.Database.Columns(ctx, o.Schema)
	found := foundTables{}
	for _, c := range columns {
		found[c.Table] = append(found[c.Table], c)
	}
	return found, err
}

func (f foundTables) has(table, column string) bool {
	return slices.ContainsFunc(f[table], func(c db.FoundColumn) bool { return c.Name == column })
}

func isAmong(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// madeTable finds the plainest statements of a script. Any other table that is missing stops the first run that names it, with nothing lost.
var madeTable = regexp.MustCompile("(?im)^[ \t]*CREATE TABLE (?:IF NOT EXISTS )?[\"`]?(\\w+)[\"`]?\\s*\\(")

func (f foundTables) checkScript(m Move) error {
	known := slices.AppendSeq(slices.Clone(m.Leave), maps.Keys(f))
	for _, match := range madeTable.FindAllStringSubmatch(m.Script, -1) {
		if !isAmong(known, match[1]) {
			return fmt.Errorf("it lacks table %q of the package's schema.sql: %s, or make the table, or if the module does not need it give --leave %[1]s", match[1], otherPackage)
		}
	}
	return nil
}

// checkRows is for tables that are made from a message. The old sink keeps no module hash with them, so only they can show another package.
func (o OldSink) checkRows(ctx context.Context, found foundTables, d ledger.Dataset, leave []string) error {
	dialect, others := o.Database.Dialect(), maps.Clone(found)
	for _, table := range d.Layout.Tables {
		name, written := dialect.TableName(table), table.PostgresColumns()
		if dialect.Format == codec.ClickHouse {
			written = append(table.ClickHouseColumns(), schema.SQLColumn{Name: table.VersionColumn()})
		}
		if delete(others, name); found[name] == nil {
			return fmt.Errorf("it lacks the package's table %q: %s", name, otherPackage)
		}
		for _, c := range found[name] {
			isWritten := slices.ContainsFunc(written, func(w schema.SQLColumn) bool { return w.Name == c.Name })
			if path := name + "." + c.Name; !isWritten && !c.Computed && !isAmong(leave, path) {
				return fmt.Errorf("the package does not fill column %q: %s, or if the column is your own give --leave %[1]s", path, otherPackage)
			}
		}
		for _, c := range table.Columns {
			if c.Type == schema.Bytes && !c.List && !isAmong(leave, table.Path(c)) {
				if err := o.checkEncoding(ctx, found, table, c); err != nil {
					return err
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if found.has(name, schema.BlockNumberColumn) && found.has(name, schema.BlockTimestampColumn) && name != schema.ChecksumsTable && !isAmong(leave, name) {
			return fmt.Errorf("the package does not fill table %q: %s, or if the table is your own give --leave %[1]s", name, otherPackage)
		}
	}
	return o.checkBlocks(ctx, d)
}

// checkBlocks refuses a start above the first row, since a run would load those blocks again, and a cursor of other tables.
func (o OldSink) checkBlocks(ctx context.Context, d ledger.Dataset) error {
	a, blocks := d.Adoption, o.Database.Dialect().Qualified(o.Schema, d.Layout.Tables[0])
	var refusal error
	err := o.Database.Query(ctx, fmt.Sprintf(`SELECT concat(number, '') FROM %s WHERE number < %d ORDER BY number LIMIT 1`, blocks, a.Start), func(first string) {
		refusal = fmt.Errorf("the tables have rows of block %s, below the start at %d: give -s %[1]s or lower", first, a.Start)
	})
	if err != nil || refusal != nil {
		return cmp.Or(err, refusal)
	}
	if a.Table != "" {
		return nil
	}
	// Nothing else ties a file to its tables.
	var hashes []string
	err = o.Database.Query(ctx, fmt.Sprintf(`SELECT hash FROM %s FINAL WHERE number = %d`, blocks, a.Next-1), func(hash string) { hashes = append(hashes, hash) })
	if err == nil && len(hashes) > 0 && !slices.Contains(hashes, a.Hash) {
		return fmt.Errorf("the cursor's block %d is %s, and in _blocks_ it is %s: give --cursor-file-path the file that belongs to these tables", a.Next-1, a.Hash, hashes[0])
	}
	return err
}

// encodings are in the order in which a text that several could have made is put down to one.
var encodings = []struct {
	schema.BytesEncoding
	*regexp.Regexp
}{
	{schema.PrefixedHex, regexp.MustCompile(`^(0x([0-9a-f]{2})+ )+$`)},
	{schema.Hex, regexp.MustCompile(`^(([0-9a-f]{2})+ )+$`)},
	{schema.Base58, regexp.MustCompile(`^([1-9A-HJ-NP-Za-km-z]+ )+$`)},
	{schema.Base64, regexp.MustCompile(`^([0-9A-Za-z+/]+={0,2} )+$`)},
	{schema.Raw, regexp.MustCompile(``)},
}

// checkEncoding looks at some values of a column of bytes, whose type is the same in most encodings.
func (o OldSink) checkEncoding(ctx context.Context, found foundTables, table schema.Table, c schema.Column) error {
	dialect, name := o.Database.Dialect(), c.Name
	if dialect.Format == codec.Postgres {
		name = table.PostgresColumn(name)
	}
	if !found.has(dialect.TableName(table), name) {
		return nil // The database refuses that.
	}
	// Short values may be anything. The first rows are enough, and a column that is mostly empty is not searched.
	var sample string
	err := o.Database.Query(ctx, fmt.Sprintf(`SELECT concat(bytes, ' ') FROM (SELECT %s AS bytes FROM %s LIMIT 10000) AS first WHERE length(bytes) >= 20 LIMIT 50`,
		dialect.Quote(name), dialect.Qualified(o.Schema, table)), func(value string) { sample += value })
	for _, e := range encodings {
		if err != nil || sample == "" || e.MatchString(sample) && e.BytesEncoding == c.Encoding {
			break
		}
		if e.MatchString(sample) {
			return fmt.Errorf("the values of column %q look like %s, and new ones would be %s: give --bytes-encoding as the old sink had it, or if it did, --leave %[1]s",
				table.Path(c), e.BytesEncoding, c.Encoding)
		}
	}
	return err
}
