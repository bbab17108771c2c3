// Package schema turns a protobuf message's descriptor into tables.
//
// [Derive] gives a [Schema]. Its [Layout] is plain data, which a dataset stores and [Diff] compares; the rest says
// which field fills which column. [Table.PostgresColumns] and [Table.ClickHouseColumns] are the one place that spells
// a table for a database, so that statements and encoded rows cannot disagree.
package schema

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
)

// The names that Weir gives to its own table and columns.
const (
	BlocksTable    = "_blocks_"
	ChecksumsTable = ledgerPrefix + "checksums_"

	BlockNumberColumn    = "_block_number_"
	BlockTimestampColumn = "_block_timestamp_"
	VersionColumn        = "_version_"
	DeletedColumn        = "_deleted_"
	RowIDColumn          = "_row_id_"
	ParentRowIDColumn    = "_parent_row_id_"
	ParentTableColumn    = "_parent_table_"
	ParentFieldColumn    = "_parent_field_"
)

// Layout is a dataset's tables. The first is _blocks_, and a table comes after those that it refers to, unless
// they form a cycle. Datasets store its JSON for ever: add to it, but never rename.
type Layout struct {
	Tables []Table `json:"tables"`
}

// Table is one table. Its names are those of ClickHouse and JSON; PostgreSQL's come from its methods.
type Table struct {
	Name string `json:"name"`
	// Annotated tables get constraints, among them a foreign key to _blocks_, which ForeignKeys leaves out.
	Annotated bool `json:"annotated,omitempty"`
	// Columns leaves out the system columns that each database puts first.
	Columns    []Column `json:"columns"`
	PrimaryKey []string `json:"primary_key,omitempty"`
	// Unique lists columns that are each unique on their own.
	Unique      []string          `json:"unique,omitempty"`
	ForeignKeys []ForeignKey      `json:"foreign_keys,omitempty"`
	ClickHouse  ClickHouseOptions `json:"clickhouse,omitzero"`
	// Upstream tables have the system columns of UpstreamRules.
	Upstream bool `json:"upstream,omitempty"`
}

// Column is one column, or one member of a Struct or Map column.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
	// Scale is how many of a decimal's digits follow the point.
	Scale int `json:"scale,omitempty"`
	// Encoding is set where bytes are stored as text.
	Encoding BytesEncoding `json:"encoding,omitempty"`
	List     bool          `json:"list,omitempty"`
	Nullable bool          `json:"nullable,omitempty"`
	// Key marks the primary key's columns and the child_of column, whose names PostgreSQL has in lower case.
	Key bool `json:"key,omitempty"`
	// Members are a Struct's fields in declared order, or a Map's key and value.
	Members []Column `json:"members,omitempty"`
	// JSONName is a member's key in JSON.
	JSONName string `json:"json_name,omitempty"`
	// Field is the number of the field that fills a table's column, by which it is known under another name.
	Field int `json:"field,omitempty"`
	// Upstream columns have the types of UpstreamRules.
	Upstream bool `json:"upstream,omitempty"`
}

// ForeignKey says that Column holds values of Table's column References.
type ForeignKey struct {
	Column     string `json:"column"`
	Table      string `json:"table"`
	References string `json:"references"`
	// ChildOf tells a child_of link from a foreign_key option.
	ChildOf bool `json:"child_of,omitempty"`
}

// Type is what a column holds, whatever the database.
type Type string

// The column types.
const (
	Bool       Type = "bool"
	Int32      Type = "int32"
	Int64      Type = "int64"
	Uint32     Type = "uint32"
	Uint64     Type = "uint64"
	Float      Type = "float"
	Double     Type = "double"
	String     Type = "string"
	Bytes      Type = "bytes"
	Enum       Type = "enum"
	Timestamp  Type = "timestamp"
	Int128     Type = "int128"
	Uint128    Type = "uint128"
	Int256     Type = "int256"
	Uint256    Type = "uint256"
	Decimal128 Type = "decimal128"
	Decimal256 Type = "decimal256"
	// Struct is an inline message.
	Struct Type = "struct"
	Map    Type = "map"
	// Document is a message, list of messages or map inside a Struct or Map. It is JSON in every database.
	Document Type = "document"
	// RowID counts a table's rows within a block.
	RowID Type = "row_id"
	// Counter is a block's number, or its count of rows.
	Counter Type = "counter"
)

// Digits is how many digits a decimal type holds, and 0 for any other type.
func (t Type) Digits() int { return map[Type]int{Decimal128: 38, Decimal256: 76}[t] }

// SQLColumn is a column as one database knows it. Name is not quoted. Type is made only of this package's own words.
type SQLColumn struct {
	Name string
	Type string
	// NotNull is for PostgreSQL. ClickHouse says it in Type.
	NotNull bool
}

func blocksTable() Table {
	return Table{
		Name: BlocksTable,
		Columns: []Column{
			{Name: "number", Type: Counter, Key: true},
			{Name: "hash", Type: String},
			{Name: "timestamp", Type: Timestamp},
			{Name: "row_count", Type: Counter},
		},
		PrimaryKey: []string{"number"},
	}
}

// Checksums is the table of package checksum's rows. In a segment it comes after the layout's own.
func Checksums() Table {
	return Table{Name: ChecksumsTable, Columns: []Column{{Name: "first_block", Type: Counter}, {Name: "layout", Type: String}, {Name: "sums", Type: String}}}
}

// BlockColumn names the column that holds a row's block number, in either database.
func (t Table) BlockColumn() string {
	if t.Name == BlocksTable {
		return "number"
	}
	return BlockNumberColumn
}

// Column finds a column by its name.
func (t Table) Column(name string) (Column, bool) {
	return findColumn(t.Columns, name)
}

func findColumn(columns []Column, name string) (Column, bool) {
	i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return Column{}, false
	}
	return columns[i], true
}

// Table finds a table by its name.
func (l Layout) Table(name string) (Table, bool) {
	i := slices.IndexFunc(l.Tables, func(t Table) bool { return t.Name == name })
	if i < 0 {
		return Table{}, false
	}
	return l.Tables[i], true
}

// Cyclic reports whether a table refers to itself, directly or through others. No order of rows then satisfies
// every foreign key, so they must be checked at commit.
func (l Layout) Cyclic() bool {
	loaded := make(map[string]bool, len(l.Tables))
	for _, t := range l.Tables {
		for _, key := range t.ForeignKeys {
			if !loaded[key.Table] {
				return true
			}
		}
		loaded[t.Name] = true
	}
	return false
}

// Fingerprint is equal for two layouts only if rows encoded for one load into the other.
func (l Layout) Fingerprint() string {
	l.Tables = slices.Clone(l.Tables)
	for i, t := range l.Tables {
		l.Tables[i].Columns = slices.Clone(t.Columns)
		for j := range t.Columns {
			l.Tables[i].Columns[j].Field = 0
		}
	}
	text, _ := json.Marshal(l) //nolint:errchkjson // Strings, numbers and lists of them always marshal.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
