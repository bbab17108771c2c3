package editor

import (
	"slices"

	"github.com/weir-data/weir/pkg/graph"
)

// order is how much of the order of a table's edits can show in the result.
type order int

const (
	// byKey: only the order of the edits to one row.
	byKey order = iota
	// byGroup: that of all edits to the tables of its group, which foreign keys, other unique keys or sequences tie together.
	byGroup
	// total: that of all edits, since the user's code runs, and may read or write any table.
	total
)

// freedom is what may be done with a table's edits, besides applying them one by one.
type freedom struct {
	order order
	// group is the same for tables that are tied together.
	group uint32
	// insertsTogether says that consecutive inserts can be one statement.
	insertsTogether bool
	// folds says that nothing looks at a row between two edits.
	folds bool
	// upsertsInTwoSteps says that the server refuses ON CONFLICT here.
	upsertsInTwoSteps bool
}

func (c *Catalog) findFreedoms() {
	children, ties := map[uint32][]*table{}, map[uint32][]uint32{}
	for _, t := range c.tables {
		for _, parent := range t.Parents {
			children[parent] = append(children[parent], t)
		}
		for _, other := range slices.Concat(t.Links, t.Parents) {
			ties[t.OID], ties[other] = append(ties[t.OID], other), append(ties[other], t.OID)
		}
	}
	for _, t := range c.tables {
		t.family = graph.Reach(func(t *table) []*table { return children[t.OID] }, t)
		t.freedom = c.freedomOf(t, graph.Reach(func(oid uint32) []uint32 { return ties[oid] }, t.OID))
	}
}

func (c *Catalog) freedomOf(t *table, group []uint32) freedom {
	f := freedom{group: slices.Min(group), insertsTogether: true, folds: true}
	f.upsertsInTwoSteps = t.LateKey || slices.ContainsFunc(t.Reactions, func(r reaction) bool { return r.Object == "RULE" })
	for _, member := range t.family {
		// The children of a table that is not partitioned may repeat its keys.
		if member.Rivalry || len(member.Links) > 0 || member != t && t.Kind != "p" {
			f.order = byGroup
		}
		// A statement checks its foreign keys at its end, and so would let a row refer to a later one.
		if slices.ContainsFunc(t.family, func(other *table) bool { return slices.Contains(member.Links, other.OID) }) {
			f.insertsTogether = false
		}
		if member.Checked || slices.ContainsFunc(member.Columns, func(c *column) bool { return c.Generated }) {
			f.folds = false
		}
	}
	runsCode := func(oid uint32) bool {
		other := c.byOID[oid]
		return other != nil && (len(other.Reactions) > 0 || other.Calls || other.RowSecurity || other.Kind == "f")
	}
	// The rows of a partition have a second name, under which they may be edited too.
	if slices.ContainsFunc(group, runsCode) || len(t.Parents) > 0 {
		f.order, f.insertsTogether = total, false
	}
	return f
}
