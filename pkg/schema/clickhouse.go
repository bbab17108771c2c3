package schema

import (
	"fmt"
	"slices"
	"strings"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
)

// ClickHouseOptions are a table's declared options. Each Column is the name of one of its ClickHouseColumns.
type ClickHouseOptions struct {
	OrderBy     []Term  `json:"order_by,omitempty"`
	PartitionBy []Term  `json:"partition_by,omitempty"`
	Indexes     []Index `json:"indexes,omitempty"`
}

// Term is a column, or a function of one.
type Term struct {
	Column string `json:"column"`
	// Function is empty, or one of ClickHouse's date functions. It is never a user's text.
	Function   string `json:"function,omitempty"`
	Descending bool   `json:"descending,omitempty"`
}

// Index is a data-skipping index.
type Index struct {
	Name string `json:"name"`
	Term Term   `json:"term"`
	// Type is ready to follow TYPE, with any arguments. It is never a user's text.
	Type        string `json:"type"`
	Granularity uint32 `json:"granularity"`
}

var clickHouseTypes = map[Type]string{
	Bool: "Bool", Int32: "Int32", Int64: "Int64", Uint32: "UInt32", Uint64: "UInt64",
	Float: "Float32", Double: "Float64",
	String: "String", Bytes: "String", Enum: "Int32", Timestamp: "DateTime64(6, 'UTC')",
	Int128: "Int128", Uint128: "UInt128", Int256: "Int256", Uint256: "UInt256",
	Document: "String", RowID: "UInt32", Counter: "UInt64",
}

var clickHouseFunctions = map[schemav1.Function]string{
	schemav1.Function_unset:          "",
	schemav1.Function_toYYYYMM:       "toYYYYMM",
	schemav1.Function_toYYYYDD:       "toYYYYMMDD",
	schemav1.Function_toYear:         "toYear",
	schemav1.Function_toMonth:        "toMonth",
	schemav1.Function_toDate:         "toDate",
	schemav1.Function_toStartOfMonth: "toStartOfMonth",
}

// The options carry no arguments, and three of the types cannot do without.
var clickHouseIndexTypes = map[schemav1.IndexType]string{
	schemav1.IndexType_minmax:       "minmax",
	schemav1.IndexType_set:          "set(0)",
	schemav1.IndexType_ngrambf_v1:   "ngrambf_v1(4, 8192, 3, 0)",
	schemav1.IndexType_tokenbf_v1:   "tokenbf_v1(8192, 3, 0)",
	schemav1.IndexType_bloom_filter: "bloom_filter",
}

// ClickHouseColumns lists every column, in the order of an encoded chunk, with types spelled as the server spells
// them. A Struct or Map is a flattened Nested: an array named "column.member" for each member.
func (t Table) ClickHouseColumns() []SQLColumn {
	flat := t.flatten()
	columns := make([]SQLColumn, len(flat))
	for i, c := range flat {
		columns[i] = SQLColumn{Name: c.Name, Type: c.clickHouseType()}
		if c.member {
			columns[i].Type = "Array(" + columns[i].Type + ")"
		}
	}
	return columns
}

// Native is how one of a table's ClickHouseColumns is laid out: arrays, outermost first, then any null map, then values.
type Native struct {
	// Field is the column's name, or the member's own.
	Field    string
	Arrays   int
	Nullable bool
	Type     Type
}

// Natives runs alongside ClickHouseColumns.
func (t Table) Natives() (all []Native) {
	for _, c := range t.flatten() {
		n := Native{Field: c.Name, Nullable: c.Nullable && !c.List, Type: c.Type}
		if c.inSeconds() {
			n.Type = Uint32
		}
		if c.List {
			n.Arrays++
		}
		if c.member {
			n.Arrays++
			_, n.Field, _ = strings.Cut(c.Name, ".")
		}
		all = append(all, n)
	}
	return all
}

type flatColumn struct {
	Column
	member bool
}

func (t Table) flatten() []flatColumn {
	system := func(name string, of Type) flatColumn {
		return flatColumn{Column: Column{Name: name, Type: of, Upstream: t.Upstream}}
	}
	var flat []flatColumn
	if t.Name != BlocksTable {
		flat = append(flat, system(BlockNumberColumn, Counter), system(BlockTimestampColumn, Timestamp),
			system(VersionColumn, Int64), system(DeletedColumn, Bool), system(RowIDColumn, RowID))
	}
	for _, c := range t.Columns {
		if c.Type != Struct && c.Type != Map && c.Name != RowIDColumn {
			flat = append(flat, flatColumn{Column: c})
		}
		for _, member := range c.Members {
			member.Name = c.Name + "." + member.Name
			flat = append(flat, flatColumn{Column: member, member: true})
		}
	}
	if t.Name == BlocksTable {
		flat = append(flat, system("version", Int64), system("deleted", Bool))
	}
	return slices.DeleteFunc(flat, func(c flatColumn) bool { return t.LeavesOut(c.Name) })
}

func (c Column) clickHouseType() string {
	name := clickHouseTypes[c.Type]
	if digits := c.Type.Digits(); digits > 0 {
		name = fmt.Sprintf("Decimal(%d, %d)", digits, c.Scale)
	} else if c.inSeconds() {
		name = "DateTime"
	}
	switch {
	case c.List:
		return "Array(" + name + ")"
	case c.Nullable:
		return "Nullable(" + name + ")"
	default:
		return name
	}
}

// clickHouseOptions reads the declared options. A name that is no field's is kept, since it may be a system column's.
func (d *draft) clickHouseOptions() (options ClickHouseOptions, err error) {
	term := func(name string, function schemav1.Function) Term {
		if i := d.find(name); i >= 0 {
			name = d.Columns[i].Name
		}
		spelled, known := clickHouseFunctions[function]
		if !known {
			err = fmt.Errorf("unknown ClickHouse function %d on %q: choose one that schema.Function lists", function, name)
		}
		return Term{Column: name, Function: spelled}
	}
	declared := d.options.GetClickhouseTableOptions()
	for _, field := range declared.GetOrderByFields() {
		t := term(field.GetName(), field.GetFunction())
		t.Descending = field.GetDescending()
		options.OrderBy = append(options.OrderBy, t)
	}
	for _, field := range declared.GetPartitionFields() {
		options.PartitionBy = append(options.PartitionBy, term(field.GetName(), field.GetFunction()))
	}
	for _, field := range declared.GetIndexFields() {
		kind, known := clickHouseIndexTypes[field.GetType()]
		if !known {
			return options, fmt.Errorf("unknown type %d of index %q: choose one that schema.IndexType lists", field.GetType(), field.GetName())
		}
		options.Indexes = append(options.Indexes, Index{
			Name:        field.GetName(),
			Term:        term(field.GetFieldName(), field.GetFunction()),
			Type:        kind,
			Granularity: max(field.GetGranularity(), 1),
		})
	}
	return options, err
}

// CheckClickHouse refuses a layout whose tables ClickHouse could not create.
func (l Layout) CheckClickHouse() error {
	for _, t := range l.Tables {
		if err := t.checkClickHouse(); err != nil {
			return fmt.Errorf("table %q: %w", t.Name, err)
		}
	}
	return nil
}

func (t Table) checkClickHouse() error {
	// The server parses a statement of at most 256 KiB and 50,000 syntax elements.
	const maxColumns, maxDefinitionSize = 4000, 200 << 10
	flat, size := t.flatten(), 0
	for _, c := range t.ClickHouseColumns() {
		size += len(c.Name) + len(c.Type) + len(`"" , `)
	}
	if len(flat) > maxColumns || size > maxDefinitionSize {
		return fmt.Errorf("its %d columns are more than ClickHouse takes in one statement: move some fields into a child table", len(flat))
	}
	for _, term := range slices.Concat(t.ClickHouse.OrderBy, t.ClickHouse.PartitionBy) {
		if _, err := term.check(flat); err != nil {
			return fmt.Errorf("clickhouse_table_options: %w", err)
		}
	}
	for _, term := range t.ClickHouse.PartitionBy {
		if c, _ := term.check(flat); c.Type == Float || c.Type == Double {
			return fmt.Errorf("ClickHouse cannot partition by the floating-point column %q: choose another", c.Name)
		}
	}
	names := map[string]bool{}
	for _, index := range t.ClickHouse.Indexes {
		if checkName(index.Name) != nil || names[index.Name] {
			return fmt.Errorf("the index on %q needs a name of its own", index.Term.Column)
		}
		names[index.Name] = true
		if err := index.check(flat); err != nil {
			return fmt.Errorf("index %q: %w", index.Name, err)
		}
	}
	return nil
}

func (t Term) check(columns []flatColumn) (flatColumn, error) {
	i := slices.IndexFunc(columns, func(c flatColumn) bool { return c.Name == t.Column })
	if i < 0 && t.Column == VersionColumn { // A chunk of upstream's tables lacks it.
		return flatColumn{}, nil
	}
	if i < 0 {
		return flatColumn{}, fmt.Errorf("there is no column %q: name a field of the message, %s or %s",
			t.Column, BlockNumberColumn, BlockTimestampColumn)
	}
	c := columns[i]
	dated := c.Type == Timestamp || t.Function == "toDate" && slices.Contains([]Type{Int32, Int64, Uint32, Uint64}, c.Type)
	if t.Function != "" && (!dated || c.List || c.member) {
		return c, fmt.Errorf("%s needs a time, which column %q is not: name a Timestamp field or %s", t.Function, c.Name, BlockTimestampColumn)
	}
	return c, nil
}

func (i Index) check(columns []flatColumn) error {
	c, err := i.Term.check(columns)
	if err != nil {
		return err
	}
	text := clickHouseTypes[c.Type] == "String"
	if strings.Contains(i.Type, "bf_v1") && (!text || c.Nullable || c.List && c.member) {
		return fmt.Errorf("its type needs text that is never NULL, which column %q is not: use set or minmax", c.Name)
	}
	if i.Type == "bloom_filter" && (c.Type.Digits() > 0 || c.List && c.member) {
		return fmt.Errorf("ClickHouse has no bloom filter for the type of column %q: use set or minmax", c.Name)
	}
	return nil
}
