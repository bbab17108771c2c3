package schema

import "slices"

// Difference is what a database must do to turn a dataset's tables into those that [Evolve] made of them.
type Difference struct {
	// Tables are new.
	Tables []Table
	// Columns has an entry for each table whose columns change.
	Columns []Extension
}

// Extension is a table before and after. A column keeps its place, and new ones come last.
type Extension struct{ Old, New Table }

// Alteration is a column that gets another name, or is converted between text and a number.
type Alteration struct{ Old, New Column }

// Diff compares a dataset's tables with what they are to be.
func Diff(before, after Layout) (d Difference) {
	for _, t := range after.Tables {
		switch old, existed := before.Table(t.Name); {
		case !existed:
			d.Tables = append(d.Tables, t)
		case !slices.EqualFunc(old.Columns, t.Columns, Column.sameAs):
			d.Columns = append(d.Columns, Extension{Old: old, New: t})
		}
	}
	return d
}

// Empty reports whether the layouts have the same tables.
func (d Difference) Empty() bool { return len(d.Tables)+len(d.Columns) == 0 }

// Untouched returns a table without the columns that d alters, which an interrupted change may have left either way.
func (d Difference) Untouched(t Table) Table {
	for _, e := range d.Columns {
		if e.Old.Name == t.Name {
			t.Columns = slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return !slices.ContainsFunc(e.New.Columns, c.sameAs) })
		}
	}
	return t
}

// Renamed lists the columns that get another name.
func (e Extension) Renamed() []Alteration {
	return e.altered(func(a Alteration) bool { return a.Old.Name != a.New.Name })
}

// Converted lists the columns that get another type.
func (e Extension) Converted() []Alteration {
	return e.altered(func(a Alteration) bool { return a.Old.Type != a.New.Type })
}

func (e Extension) altered(keep func(Alteration) bool) (all []Alteration) {
	for i, old := range e.Old.Columns {
		if a := (Alteration{old, e.New.Columns[i]}); keep(a) {
			all = append(all, a)
		}
	}
	return all
}

// PostgresColumns lists the columns to add. A new member needs none.
func (e Extension) PostgresColumns() []SQLColumn {
	return e.New.PostgresColumns()[len(e.Old.PostgresColumns()):]
}

// ClickHouseColumns lists the columns to add, and those that get another type, once any have been renamed.
func (e Extension) ClickHouseColumns() (added, retyped []SQLColumn) {
	e.Old.Columns = slices.Clone(e.Old.Columns)
	for i := range e.Old.Columns {
		e.Old.Columns[i].Name = e.New.Columns[i].Name
	}
	before := e.Old.ClickHouseColumns()
	for _, c := range e.New.ClickHouseColumns() {
		switch i := slices.IndexFunc(before, func(old SQLColumn) bool { return old.Name == c.Name }); {
		case i < 0:
			added = append(added, c)
		case before[i] != c:
			retyped = append(retyped, c)
		}
	}
	return added, retyped
}

func (c Column) sameAs(other Column) bool {
	return c.Name == other.Name && c.summary() == other.summary() && slices.EqualFunc(c.Members, other.Members, Column.sameAs)
}
