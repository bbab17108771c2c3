package schema

import "slices"

// UpstreamRules give the tables that `substreams sink` makes, for a dataset that was adopted from it.
// They are no step from FirstRules to Rules, and no new dataset gets them.
const UpstreamRules = 1000

// asUpstream returns t as those rules have it: with no count of rows, and nothing optional.
func (t Table) asUpstream() Table {
	if t.Upstream = true; t.Name == BlocksTable {
		t.Columns = t.Columns[:len(t.Columns)-1]
	}
	t.Columns = columnsAsUpstream(t.Columns)
	return t
}

func columnsAsUpstream(columns []Column) []Column {
	columns = slices.Clone(columns)
	for i := range columns {
		c := &columns[i]
		c.Upstream, c.Nullable, c.Members = true, false, columnsAsUpstream(c.Members)
	}
	return columns
}

// Replaces reports whether ClickHouse keeps only the table's latest row for each value of its declared order.
func (t Table) Replaces() bool { return t.Upstream && len(t.ClickHouse.OrderBy) > 0 }

// VersionColumn names the column by which ClickHouse tells the later of two rows.
func (t Table) VersionColumn() string {
	if t.Name == BlocksTable {
		return "version"
	}
	return VersionColumn
}

// Upstream returns the tables that `substreams sink` makes.
func (l Layout) Upstream() Layout {
	return Layout{Tables: slices.DeleteFunc(slices.Clone(l.Tables), func(t Table) bool { return !t.Upstream })}
}

func (c Column) inSeconds() bool { return c.Upstream && c.Type == Timestamp }

// LeavesOut reports whether a chunk lacks one of ClickHouse's system columns. A version must be above
// that of any row or tombstone which upstream has left, so the adopted table computes it.
func (t Table) LeavesOut(column string) bool {
	return t.Upstream && column == t.VersionColumn() || t.Replaces() && column == RowIDColumn
}
