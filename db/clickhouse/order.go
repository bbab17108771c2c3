package clickhouse

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/schema"
)

// byArrival matches the aggregate functions whose result depends on which row came first, with any combinators.
var byArrival = regexp.MustCompile(`^(any|anyLast|first_value|last_value|any_value|groupArray|groupArrayLast|groupConcat|array_agg)` +
	`(_respect_nulls|RespectNulls|If|Array|Map|State|SimpleState|Merge|OrNull|OrDefault)*$`)

// whyInOrder returns the reason why n's rows depend on the order in which blocks arrive, or nothing.
func (c *catalog) whyInOrder(n *node) string {
	if n.engine == "MaterializedView" {
		return c.whyViewIsInOrder(n)
	}
	// Rows that merge are then of one block. Upstream's table of cursors, which scripts declare, gets no row.
	if strings.Contains(n.sortingKey, schema.BlockNumberColumn) || n.name == "cursors" {
		return ""
	}
	switch family, _ := familyOf(n.engine); {
	case family == "ReplacingMergeTree" && !n.hasVersion():
		return fmt.Sprintf("table %s is a ReplacingMergeTree with no version, which keeps the row that came last", n)
	case family == "CollapsingMergeTree" || family == "CoalescingMergeTree":
		return fmt.Sprintf("table %s is a %s, which merges rows in the order that they came", n, family)
	case family == "AggregatingMergeTree" || family == "SummingMergeTree":
		t := tokenize(n.definition)
		for i := range t {
			if t.is(i-2, "AggregateFunction", "SimpleAggregateFunction") && byArrival.MatchString(t[i].text) {
				return fmt.Sprintf("table %s aggregates with %s, which depends on the order of rows", n, t[i].text)
			}
		}
	}
	return ""
}

// hasVersion reports whether the engine has an argument that is a column. Those of replication are texts.
func (n *node) hasVersion() bool {
	t := tokenize(n.engineFull)
	for i := 2; t.is(1, "(") && i < len(t) && !t.is(i, ")"); i++ {
		if !t.is(i, ",") && !strings.HasPrefix(t[i].text, "'") {
			return true
		}
	}
	return false
}

// whyViewIsInOrder looks for a second table of the dataset's in a view's query, where the server has given each name its database.
func (c *catalog) whyViewIsInOrder(view *node) string {
	t := tokenize(view.query)
	for i := range t {
		id, _ := t.tableAt(i)
		// Each FROM of its own source, as in a UNION, stands for the inserted rows.
		if n := c.byID[id]; n != nil && (t.is(i-1, "JOIN", "IN") || t.is(i-1, "FROM") && !slices.Contains(n.views, view.tableID)) {
			return fmt.Sprintf("materialized view %s looks into table %s, which earlier blocks fill", view, id)
		}
	}
	return ""
}
