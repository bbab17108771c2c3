package schema

import (
	"fmt"
	"reflect"
	"slices"
)

// Difference is what must happen to one layout to make it another. Order does not count.
type Difference struct {
	// Tables are new.
	Tables []Table
	// Columns has an entry for each table that gains some.
	Columns []Extension
	// Breaking names every other change. The old rows cannot be kept across any of them.
	Breaking []string
}

// Extension is a table before and after it gains columns, or members of its Struct columns.
type Extension struct {
	Old, New Table
	// Names lists what was added, a member as "column.member".
	Names []string
}

// PostgresColumns lists the columns to add. A new member needs none.
func (e Extension) PostgresColumns() []SQLColumn {
	return added(e.Old.PostgresColumns(), e.New.PostgresColumns())
}

// ClickHouseColumns lists the columns to add.
func (e Extension) ClickHouseColumns() []SQLColumn {
	return added(e.Old.ClickHouseColumns(), e.New.ClickHouseColumns())
}

func added(before, after []SQLColumn) []SQLColumn {
	return slices.DeleteFunc(after, func(c SQLColumn) bool { return slices.Contains(before, c) })
}

// Empty reports whether the layouts have the same tables.
func (d Difference) Empty() bool {
	return len(d.Tables)+len(d.Columns)+len(d.Breaking) == 0
}

// Additions names the new tables and columns.
func (d Difference) Additions() (names []string) {
	for _, t := range d.Tables {
		names = append(names, fmt.Sprintf("table %q", t.Name))
	}
	for _, e := range d.Columns {
		for _, name := range e.Names {
			names = append(names, fmt.Sprintf("column %q", e.New.Name+"."+name))
		}
	}
	return names
}

// Diff compares a dataset's layout with a newer one.
func Diff(before, after Layout) Difference {
	var d Difference
	for _, old := range before.Tables {
		if _, kept := after.Table(old.Name); !kept {
			d.Breaking = append(d.Breaking, fmt.Sprintf("table %q is gone", old.Name))
		}
	}
	for _, t := range after.Tables {
		old, existed := before.Table(t.Name)
		if !existed {
			d.Tables = append(d.Tables, t)
			continue
		}
		names, changes := diffColumns("", old.Columns, t.Columns)
		for _, change := range append(changes, diffKeys(old, t)...) {
			d.Breaking = append(d.Breaking, fmt.Sprintf("table %q: %s", t.Name, change))
		}
		if len(names) > 0 {
			d.Columns = append(d.Columns, Extension{Old: old, New: t, Names: names})
		}
	}
	return d
}

func diffColumns(prefix string, before, after []Column) (names, changes []string) {
	for _, old := range before {
		if _, kept := findColumn(after, old.Name); !kept {
			changes = append(changes, fmt.Sprintf("column %q is gone", prefix+old.Name))
		}
	}
	for _, c := range after {
		name := prefix + c.Name
		switch old, existed := findColumn(before, c.Name); {
		case !existed && c.Key:
			changes = append(changes, fmt.Sprintf("key column %q is new, and the old rows have no value for it", name))
		case !existed:
			names = append(names, name)
		case old.summary() != c.summary():
			changes = append(changes, fmt.Sprintf("column %q was %s and is now %s", name, old.summary(), c.summary()))
		default:
			members, changed := diffColumns(name+".", old.Members, c.Members)
			names, changes = append(names, members...), append(changes, changed...)
		}
	}
	return names, changes
}

// summary says everything about a column but its name and members.
func (c Column) summary() string {
	text := string(c.Type)
	if c.Type.Digits() > 0 {
		text += fmt.Sprintf("(scale %d)", c.Scale)
	}
	if c.Encoding != Raw {
		text += " as " + string(c.Encoding)
	}
	if c.List {
		text = "repeated " + text
	}
	if c.Nullable {
		text = "optional " + text
	}
	if c.Key {
		text += " key"
	}
	if c.JSONName != "" {
		text += fmt.Sprintf(" (%q in JSON)", c.JSONName)
	}
	return text
}

func diffKeys(before, after Table) (changes []string) {
	compare := func(what string, was, now any) {
		if !reflect.DeepEqual(was, now) {
			changes = append(changes, fmt.Sprintf("%s changed from %v to %v", what, was, now))
		}
	}
	foreignKeys := func(t Table) (keys []string) {
		for _, key := range t.ForeignKeys {
			keys = append(keys, fmt.Sprintf("%s -> %s on %s", key.Column, key.Table, key.References))
		}
		return slices.Sorted(slices.Values(keys))
	}
	compare("the primary key", before.PrimaryKey, after.PrimaryKey)
	compare("the unique columns", slices.Sorted(slices.Values(before.Unique)), slices.Sorted(slices.Values(after.Unique)))
	compare("the foreign keys", foreignKeys(before), foreignKeys(after))
	compare("the ClickHouse order", before.ClickHouse.OrderBy, after.ClickHouse.OrderBy)
	compare("the ClickHouse partitions", before.ClickHouse.PartitionBy, after.ClickHouse.PartitionBy)
	compare("the ClickHouse indexes", before.ClickHouse.Indexes, after.ClickHouse.Indexes)
	return changes
}
