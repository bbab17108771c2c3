package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
)

// draft is a table in the making.
type draft struct {
	Table
	message *Message
	options *schemav1.Table
	// wanted is the name that the table has unless it clashes.
	wanted string
	// sources and fieldOptions run alongside Columns.
	sources      []Source
	fieldOptions []*schemav1.Column
	names        columnNames
	targets      []*draft
}

// draft gives a message its own columns. In a selective layout a map is one of them.
func (d *deriver) draft(m *Message, selective bool) (*draft, error) {
	t := &draft{message: m, options: d.options[m], names: newColumnNames(reservedColumns)}
	t.wanted = cmp.Or(t.options.GetName(), string(m.Descriptor.Name()))
	t.Name, t.Annotated = t.wanted, d.annotated(m)
	if err := checkName(t.Name); err != nil {
		return nil, err
	}
	var numbers []int
	for field := range descriptor.Each(m.Descriptor.Fields()) {
		options, err := ColumnOptions(field)
		if err != nil {
			return nil, err
		}
		if descriptor.HoldsMessages(field) && !options.GetInline() && (!selective || !field.IsMap()) {
			if options.GetPrimaryKey() || options.GetUnique() {
				return nil, fmt.Errorf("field %s is a message, which cannot be a key: mark a scalar field", field.Name())
			}
			continue
		}
		c, err := d.column(field)
		if err != nil {
			return nil, err
		}
		if d.upstream() && c.List && c.Type == Timestamp {
			continue // It makes no column for those.
		}
		if d.columns += 1 + len(c.Members); d.columns > MaxColumns {
			return nil, fmt.Errorf("the tables have more than %d columns in all: mark fewer messages as tables", MaxColumns)
		}
		c.Field = int(field.Number())
		t.add(c, Source{Field: field}, options)
		numbers = append(numbers, int(field.Number()))
	}
	// Being a key changes a name in PostgreSQL, so keys are marked before names are settled.
	for _, name := range t.keyNames() {
		if i := t.find(name); i >= 0 {
			t.Columns[i].Key, t.Columns[i].Nullable = true, false
		}
	}
	t.names.assign(t.Columns, numbers)
	return t, nil
}

func (d *draft) add(c Column, source Source, options *schemav1.Column) {
	d.Columns = append(d.Columns, c)
	d.sources = append(d.sources, source)
	d.fieldOptions = append(d.fieldOptions, options)
}

// find returns the index of the column that an option means by name, or -1. Options may use the field's name or
// the column's, and any letter case, as unquoted SQL would.
func (d *draft) find(name string) int {
	for _, equal := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		for i, source := range d.sources {
			if source.Field == nil {
				continue
			}
			if equal(name, cmp.Or(d.fieldOptions[i].GetName(), string(source.Field.Name()))) {
				return i
			}
		}
		for i, source := range d.sources {
			if equal(name, d.Columns[i].Name) || source.Field != nil && equal(name, string(source.Field.Name())) {
				return i
			}
		}
	}
	return -1
}

// keyNames lists the primary key as the table's options give it, or else as its fields' do.
func (d *draft) keyNames() []string {
	if names := d.options.GetCompositePrimaryKey().GetColumns(); len(names) > 0 {
		return names
	}
	if name := d.options.GetPrimaryKeyColumn(); name != "" {
		return []string{name}
	}
	for i, options := range d.fieldOptions {
		if options.GetPrimaryKey() {
			return []string{cmp.Or(options.GetName(), string(d.sources[i].Field.Name()))}
		}
	}
	return nil
}

// settleKeys fills in PrimaryKey and Unique.
func (d *draft) settleKeys() error {
	for _, name := range d.keyNames() {
		i := d.find(name)
		if i < 0 || slices.Contains(d.PrimaryKey, d.Columns[i].Name) {
			return fmt.Errorf("the primary key names %q, which is no column or is named twice: list the message's fields", name)
		}
		if err := d.Columns[i].checkKey(); err != nil {
			return err
		}
		if d.Columns[i].Nullable {
			return fmt.Errorf("the primary key names %q, which is NULL in rows that have no parent: choose another column", name)
		}
		d.PrimaryKey = append(d.PrimaryKey, d.Columns[i].Name)
	}
	for i, c := range d.Columns {
		options := d.fieldOptions[i]
		if options.GetPrimaryKey() && !slices.Contains(d.PrimaryKey, c.Name) {
			return fmt.Errorf("%q and %q are both marked as the primary key: keep one, or list both in composite_primary_key", d.PrimaryKey[0], c.Name)
		}
		if options.GetUnique() && !d.identifiedBy(c.Name) {
			if err := c.checkKey(); err != nil {
				return err
			}
			d.Unique = append(d.Unique, c.Name)
		}
	}
	return nil
}

func (c Column) checkKey() error {
	if c.List || c.Type == Struct || c.Type == Map {
		return fmt.Errorf("column %q is a list, map or inline message, which cannot be a key: choose a scalar field", c.Name)
	}
	return nil
}

// sortColumns puts the primary key first and the child_of column next.
func (d *draft) sortColumns() {
	ranks := make([]int, len(d.Columns))
	for i, c := range d.Columns {
		if ranks[i] = slices.Index(d.PrimaryKey, c.Name); ranks[i] >= 0 {
			continue
		}
		if ranks[i] = len(d.PrimaryKey); d.sources[i].Ancestor == nil {
			ranks[i]++
		}
	}
	columns, sources, options := d.Columns, d.sources, d.fieldOptions
	d.Columns, d.sources, d.fieldOptions = nil, nil, nil
	for _, i := range ascending(ranks) {
		d.add(columns[i], sources[i], options[i])
	}
}
