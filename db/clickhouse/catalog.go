package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// innerPrefix begins the name of the table that the server makes for a materialized view with no TO.
const innerPrefix = ".inner"

type tableID struct{ database, name string }

func (id tableID) String() string { return qualified(id.database, id.name) }

// in fills in the database of a name that has none.
func (id tableID) in(database string) tableID { return tableID{cmp.Or(id.database, database), id.name} }

// node is a table or a materialized view that the dataset's rows may reach.
type node struct {
	tableID
	// engine is empty for one that is missing, or hidden from the user.
	engine, engineFull, uuid, definition, sortingKey string
	// views read it.
	views []tableID
	// Of a view, query makes the rows that go to target.
	query  string
	target tableID
}

// catalog is the tables that a dataset may write, and all that their materialized views reach, as of one moment.
type catalog struct {
	roots []*node
	byID  map[tableID]*node
}

// familyOf is an engine's name without what makes it replicated.
func familyOf(engine string) (family string, replicated bool) {
	family = strings.TrimPrefix(strings.TrimPrefix(engine, "Replicated"), "Shared")
	return family, family != engine
}

func (n *node) isMergeTree() bool { return strings.HasSuffix(n.engine, "MergeTree") }

func (n *node) isReplicated() bool {
	_, replicated := familyOf(n.engine)
	return replicated
}

// usersTables is the condition for a row of system.tables that an edit may name.
func (d dataset) usersTables() string {
	return fmt.Sprintf(`database = %s AND NOT startsWith(name, %s) AND name != %s AND engine NOT IN ('View', 'Dictionary')`,
		literal(d.name), literal(ownPrefix), literal(schema.BlocksTable))
}

func (d dataset) ownTables(layout schema.Layout) string {
	return `database = ` + literal(d.name) + ` AND name IN (` + list(tableNames(layout)[1:], literal) + `)`
}

// hasViews reports whether a materialized view reads any of Weir's own tables.
func (d dataset) hasViews(ctx context.Context, layout schema.Layout) (bool, error) {
	return d.any(ctx, `system.tables WHERE `+d.ownTables(layout)+` AND notEmpty(dependencies_table)`)
}

func (d dataset) catalogOf(ctx context.Context, layout schema.Layout) (*catalog, error) {
	if edits.In(layout) {
		return d.readCatalog(ctx, d.usersTables(), d.ownTables(layout))
	}
	return d.readCatalog(ctx, d.ownTables(layout))
}

// readCatalog begins with the tables that meet any of some conditions.
func (d dataset) readCatalog(ctx context.Context, conditions ...string) (*catalog, error) {
	c := &catalog{byID: map[tableID]*node{}}
	for first := true; len(conditions) > 0; first = false {
		found, err := d.readNodes(ctx, conditions)
		if err != nil {
			return nil, err
		}
		for _, n := range found {
			if c.byID[n.tableID] = n; first && n.engine != "MaterializedView" {
				c.roots = append(c.roots, n)
			}
		}
		conditions = nil
		for _, n := range found {
			for _, id := range n.next() {
				if c.byID[id] == nil {
					c.byID[id] = &node{tableID: id}
					conditions = append(conditions, `database = `+literal(id.database)+` AND name = `+literal(id.name))
				}
			}
		}
	}
	return c, nil
}

func (d dataset) readNodes(ctx context.Context, conditions []string) (found []*node, err error) {
	var database, name, engine, engineFull, uuid, definition, sortingKey, query proto.ColStr
	viewDatabases, viewNames := new(proto.ColStr).Array(), new(proto.ColStr).Array()
	where := `(` + strings.Join(conditions, `) OR (`) + `)`
	err = d.query(ctx, `SELECT database, name, engine, engine_full, toString(uuid), create_table_query, sorting_key, as_select,
		dependencies_database, dependencies_table FROM system.tables WHERE `+where+` ORDER BY database, name`, func(i int) {
		n := &node{
			tableID: tableID{database.Row(i), name.Row(i)}, engine: engine.Row(i), engineFull: engineFull.Row(i), uuid: uuid.Row(i),
			definition: definition.Row(i), sortingKey: sortingKey.Row(i), query: query.Row(i),
		}
		for j, view := range viewNames.Row(i) {
			n.views = append(n.views, tableID{viewDatabases.Row(i)[j], view})
		}
		slices.SortFunc(n.views, func(a, b tableID) int { return strings.Compare(a.String(), b.String()) })
		if n.engine == "MaterializedView" {
			n.target = n.findTarget()
		}
		found = append(found, n)
	}, &database, &name, &engine, &engineFull, &uuid, &definition, &sortingKey, &query, viewDatabases, viewNames)
	return found, err
}

// findTarget reads a view's definition, since 25.8 has no column for its target.
func (n *node) findTarget() tableID {
	head, _, _ := strings.Cut(n.definition, n.query)
	t := tokenize(head)
	if _, after := t.subject(); t.is(after, "TO") {
		target, _ := t.tableAt(after + 1)
		return target.in(n.database)
	}
	if strings.Trim(n.uuid, "0-") == "" {
		return tableID{n.database, innerPrefix + "." + n.name}
	}
	return tableID{n.database, innerPrefix + "_id." + n.uuid}
}

// next is where a row goes from n.
func (n *node) next() []tableID {
	if n.target.name == "" {
		return n.views
	}
	return append([]tableID{n.target}, n.views...)
}

// walk visits all that a row of some tables reaches, once for each way there. path has the views on that way.
func (c *catalog) walk(from []*node, visit func(n *node, path []*node)) {
	var step func(n *node, path []*node)
	step = func(n *node, path []*node) {
		if slices.Contains(path, n) { // The server refuses to feed a circle of views.
			return
		}
		if visit(n, path); n.engine == "MaterializedView" {
			path = append(slices.Clip(path), n)
		}
		for _, id := range n.next() {
			step(c.byID[id], path)
		}
	}
	for _, n := range from {
		step(n, nil)
	}
}

// reached lists all that a row of some tables reaches, once each.
func (c *catalog) reached(from []*node) (all []*node) {
	c.walk(from, func(n *node, _ []*node) {
		if !slices.Contains(all, n) {
			all = append(all, n)
		}
	})
	return all
}

// limitsOf is what the tables allow.
func (d dataset) limitsOf(c *catalog, layout schema.Layout) (limits ledger.Limits) {
	replaces := slices.IndexFunc(layout.Tables, schema.Table.Replaces)
	watched := slices.IndexFunc(c.roots, func(n *node) bool { return len(n.views) > 0 })
	switch {
	case edits.In(layout):
		limits.AppendOnly = "on ClickHouse no row can be taken back from tables that SQL has made"
	case d.replicas != nil:
		limits.AppendOnly = "no row can be taken back safely from replicas"
	case replaces >= 0:
		limits.AppendOnly = fmt.Sprintf("table %s keeps only the latest row for its order, as `substreams sink` made it", d.table(layout.Tables[replaces].Name))
	case watched >= 0:
		limits.AppendOnly = fmt.Sprintf("materialized view %s reads table %s, and no row can be taken back from it", c.roots[watched].views[0], c.roots[watched])
	}
	if replaces >= 0 { // A block below the adopted ones would replace their rows.
		limits.InOrder = limits.AppendOnly
	}
	for _, n := range c.reached(c.roots) {
		limits.InOrder = cmp.Or(limits.InOrder, c.whyInOrder(n))
	}
	return limits
}
