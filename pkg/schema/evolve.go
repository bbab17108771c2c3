package schema

import (
	"fmt"
	"reflect"
	"slices"
)

// Evolution is how a dataset's tables take on another version of its module.
type Evolution struct {
	// Layout has every table and column that any version has written.
	Layout Layout
	// Changes says what the version does that the one before did not, each to follow "it".
	Changes []string
	// Breaking names what the old rows could not be kept across. If there is any, the rest means nothing.
	Breaking []string
}

// Evolve returns what becomes of the stored tables when next is written in place of current.
// Nothing is ever removed, and a column that some version leaves out can be NULL.
func Evolve(stored, current, next Layout) Evolution {
	e := Evolution{Layout: Layout{Tables: slices.Clone(stored.Tables)}}
	for i, old := range stored.Tables {
		was, wasWritten := current.Table(old.Name)
		t, isWritten := next.Table(old.Name)
		if isWritten {
			e.Layout.Tables[i] = e.table(old, was, t)
		}
		e.noteWriting(fmt.Sprintf("table %q", old.Name), wasWritten, isWritten)
	}
	for _, t := range next.Tables {
		if _, exists := stored.Table(t.Name); !exists {
			e.Layout.Tables = append(e.Layout.Tables, t)
			e.notef("adds table %q", t.Name)
		}
	}
	return e
}

func (e *Evolution) notef(format string, args ...any) {
	e.Changes = append(e.Changes, fmt.Sprintf(format, args...))
}

func (e *Evolution) refusef(format string, args ...any) {
	e.Breaking = append(e.Breaking, fmt.Sprintf(format, args...))
}

func (e *Evolution) noteWriting(what string, was, is bool) {
	switch {
	case was && !is:
		e.notef("retires %s", what)
	case is && !was:
		e.notef("brings back %s", what)
	}
}

func (e *Evolution) table(stored, was, next Table) Table {
	for _, change := range diffKeys(stored, next) {
		e.refusef("table %q: %s", next.Name, change)
	}
	merged := stored
	merged.Columns, was.Columns = slices.Clone(stored.Columns), slices.Clone(was.Columns)
	for i, old := range was.Columns {
		_, kept := next.Column(old.Name)
		j := slices.IndexFunc(next.Columns, func(c Column) bool { return c.Field == old.Field })
		if kept || old.Field == 0 || j < 0 || len(old.Members) > 0 || stored.pins(old) {
			continue
		}
		if _, taken := stored.Column(next.Columns[j].Name); !taken && (old.storedLike(next.Columns[j]) || old.convertsTo(next.Columns[j])) {
			name := next.Columns[j].Name
			merged.Columns[slices.IndexFunc(stored.Columns, named(old.Name))].Name, was.Columns[i].Name = name, name
			e.notef("renames column %q to %q", next.Name+"."+old.Name, name)
		}
	}
	merged.Columns = e.columns(next.Name+".", merged.Columns, was.Columns, next.Columns, stored.pins)
	return merged
}

// columns also takes the members of a column. Those that are pinned cannot change.
func (e *Evolution) columns(prefix string, stored, was, next []Column, pinned func(Column) bool) []Column {
	merged := slices.Clone(stored)
	for i, old := range stored {
		path := prefix + old.Name
		before, wasWritten := findColumn(was, old.Name)
		c, isWritten := findColumn(next, old.Name)
		e.noteWriting(fmt.Sprintf("column %q", path), wasWritten, isWritten)
		switch isMember := old.JSONName != ""; {
		case !isWritten && pinned(old):
			e.refusef("column %q is gone, and a key or an option needs it", path)
		case !isWritten:
			merged[i] = old.optional()
		case old.storedLike(c) && (old.Nullable == c.Nullable || !pinned(old)):
			merged[i].Nullable = old.Nullable || c.Nullable
			merged[i].Members = e.columns(path+".", old.Members, before.Members, c.Members, func(Column) bool { return pinned(old) })
		case old.convertsTo(c) && !isMember && !pinned(old):
			merged[i].Type, merged[i].Scale, merged[i].Nullable = c.Type, c.Scale, old.Nullable || c.Nullable
			e.notef("converts column %q from %s to %s", path, old.Type, c.Type)
		default:
			e.refusef("column %q was %s and is now %s", path, old.summary(), c.summary())
		}
	}
	for _, c := range next {
		switch {
		case slices.ContainsFunc(stored, named(c.Name)):
		case c.Key:
			e.refusef("key column %q is new, and the old rows have no value for it", prefix+c.Name)
		default:
			merged = append(merged, c.optional())
			e.notef("adds column %q", prefix+c.Name)
		}
	}
	return merged
}

func named(name string) func(Column) bool { return func(c Column) bool { return c.Name == name } }

// optional is c for rows that may have no value for it. A list, or a column with members, is empty there in ClickHouse.
func (c Column) optional() Column {
	c.Nullable = c.Nullable || !c.List && len(c.Members) == 0
	return c
}

// storedLike reports whether one column of a database can hold the values of both.
func (c Column) storedLike(other Column) bool {
	c.Nullable = other.Nullable
	return c.summary() == other.summary()
}

// convertsTo reports whether the two differ only in that one has a convertTo.
func (c Column) convertsTo(other Column) bool {
	isOne := c.Type == String && other.Type.converted() || c.Type.converted() && other.Type == String
	c.Type, c.Scale = other.Type, other.Scale
	return isOne && !c.List && c.storedLike(other)
}

// pins reports whether a key or a ClickHouse option names the column, or one of its members.
func (t Table) pins(c Column) bool {
	names := slices.Concat(t.PrimaryKey, t.Unique)
	for _, key := range t.ForeignKeys {
		names = append(names, key.Column)
	}
	for _, term := range slices.Concat(t.ClickHouse.OrderBy, t.ClickHouse.PartitionBy) {
		names = append(names, term.Column)
	}
	for _, index := range t.ClickHouse.Indexes {
		names = append(names, index.Term.Column)
	}
	return c.Key || slices.Contains(names, c.Name) ||
		slices.ContainsFunc(c.Members, func(member Column) bool { return slices.Contains(names, c.Name+"."+member.Name) })
}

// Following returns a layout that was written before a change, with the names that its columns have after it.
func (l Layout) Following(change Difference) Layout {
	l.Tables = slices.Clone(l.Tables)
	for _, e := range change.Columns {
		for i, t := range l.Tables {
			for _, a := range e.Renamed() {
				if j := slices.IndexFunc(t.Columns, named(a.Old.Name)); j >= 0 && t.Name == e.Old.Name {
					l.Tables[i].Columns = slices.Clone(l.Tables[i].Columns)
					l.Tables[i].Columns[j].Name = a.New.Name
				}
			}
		}
	}
	return l
}

// Covers reports whether l has every table, column and member that other has.
func (l Layout) Covers(other Layout) bool {
	return !slices.ContainsFunc(other.Tables, func(t Table) bool {
		own, has := l.Table(t.Name)
		return !has || !covers(own.Columns, t.Columns)
	})
}

func covers(columns, others []Column) bool {
	return !slices.ContainsFunc(others, func(c Column) bool {
		own, has := findColumn(columns, c.Name)
		return !has || !covers(own.Members, c.Members)
	})
}

// AsStored returns a table that some version writes, with its columns as l has them.
func (l Layout) AsStored(written Table) Table {
	stored, _ := l.Table(written.Name)
	written.Columns = asStored(stored.Columns, written.Columns)
	return written
}

func asStored(stored, written []Column) []Column {
	columns := make([]Column, len(written))
	for i, c := range written {
		columns[i], _ = findColumn(stored, c.Name)
		columns[i].Members = asStored(columns[i].Members, c.Members)
	}
	return columns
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
