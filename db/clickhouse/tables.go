package clickhouse

import (
	"context"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// dataset is one ClickHouse database, through one connection.
type dataset struct {
	*conn
	name string
	// replicas is nil on one server.
	replicas *replicas
}

func (d dataset) table(name string) string { return qualified(d.name, name) }

// foundTable is a table or view as the server describes it.
type foundTable struct {
	engine, definition string
	columns            []schema.SQLColumn
}

// describe looks at the named tables alone: somebody else's may be broken, or slow to open.
func (d dataset) describe(ctx context.Context, names ...string) (map[string]*foundTable, error) {
	found := map[string]*foundTable{}
	var name, engine, definition proto.ColStr
	err := d.query(ctx, `SELECT name, engine, create_table_query FROM system.tables
		WHERE database = `+literal(d.name)+` AND name IN (`+list(names, literal)+`)`,
		func(i int) { found[name.Row(i)] = &foundTable{engine: engine.Row(i), definition: definition.Row(i)} },
		&name, &engine, &definition)
	return found, err
}

func (d dataset) describeWithColumns(ctx context.Context, names []string) (map[string]*foundTable, error) {
	found, err := d.describe(ctx, names...)
	if err != nil {
		return nil, err
	}
	var table, name, kind proto.ColStr
	err = d.query(ctx, `SELECT table, name, type FROM system.columns
		WHERE database = `+literal(d.name)+` AND table IN (`+list(names, literal)+`)`,
		func(i int) {
			if t := found[table.Row(i)]; t != nil {
				t.columns = append(t.columns, schema.SQLColumn{Name: name.Row(i), Type: kind.Row(i)})
			}
		}, &table, &name, &kind)
	return found, err
}

// tableNames lists every table that a lease writes to.
func tableNames(layout schema.Layout) []string {
	names := []string{ledgerTable}
	for _, table := range edits.Stored(layout).Tables {
		names = append(names, table.Name)
	}
	return names
}

// checkTables refuses a dataset whose tables are not as its ledger says, and
// tables in the way of those that the change adds. It takes an empty one that
// fits as it is: a DBA may have made it from `weir setup --print`.
func (d dataset) checkTables(ctx context.Context, change ledger.Change) error {
	if err := edits.Stored(change.After.Layout).CheckClickHouse(); err != nil {
		return ledger.Refusef("%w", err)
	}
	if replicated, err := d.isReplicated(ctx); err != nil {
		return err
	} else if replicated && d.replicas == nil {
		return ledger.Refusef("the first release made this dataset in a Replicated database, where each replica got only some of the rows: load into another --schema")
	}
	found, err := d.describeWithColumns(ctx, tableNames(change.After.Layout))
	if err != nil {
		return err
	}
	if t := found[ledgerTable]; t != nil {
		if err := d.checkEngine(ledgerTable, t); err != nil {
			return err
		}
	}
	const fix = "restore it, or if an upgrade was cut short, run that again"
	for _, table := range edits.Stored(change.Before.Layout).Tables {
		if found[table.Name] == nil {
			return ledger.Refusef("table %s is gone, though the ledger counts on it: restore it, or drop the database and load again", d.table(table.Name))
		}
		if err := d.checkShape(change.Layout.Untouched(table), found[table.Name], fix); err != nil {
			return err
		}
	}
	for _, table := range change.Layout.Tables {
		if t := found[table.Name]; t != nil {
			if err := d.checkAdoptable(ctx, table, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d dataset) checkEngine(name string, found *foundTable) error {
	family, replicated := familyOf(found.engine)
	switch fits := family == "ReplacingMergeTree" || family == "MergeTree"; {
	case d.replicas == nil && (replicated || found.engine == "KeeperMap"):
		return ledger.Refusef("%s has engine %s, and a new dataset would be on this server alone: give --cluster (docs/clickhouse.md, Replicas)", d.table(name), found.engine)
	case d.replicas != nil && name == ledgerTable && found.engine == "KeeperMap":
	case d.replicas != nil && !replicated:
		return ledger.Refusef("%s has engine %s, so each replica would get only some of the rows: rename it, or use another --schema", d.table(name), found.engine)
	case !fits:
		return ledger.Refusef("%s has engine %s, and Weir's own tables are exactly-once only as MergeTree or ReplacingMergeTree: "+
			"rename it, or use another --schema (docs/clickhouse.md, Limits)", d.table(name), found.engine)
	}
	return nil
}

func (d dataset) checkShape(table schema.Table, found *foundTable, fix string) error {
	if err := d.checkEngine(table.Name, found); err != nil {
		return err
	}
	// The server would convert what it is sent to another type without a word.
	for _, column := range storedColumns(table) {
		if !slices.Contains(found.columns, column) {
			return ledger.Refusef("table %s has no column %s of type %s: %s", d.table(table.Name), quoteName(column.Name), column.Type, fix)
		}
	}
	if _, ok := fenceGuard.stampIn(found.definition); !ok {
		return ledger.Refusef("table %s has no fence: add one with ALTER TABLE %[1]s ADD CONSTRAINT %s CHECK 1", d.table(table.Name), fenceGuard.name(0))
	}
	return nil
}

func (d dataset) checkAdoptable(ctx context.Context, table schema.Table, found *foundTable) error {
	if err := d.checkEngine(table.Name, found); err != nil {
		return err
	}
	hasRows, err := d.any(ctx, d.table(table.Name))
	if err != nil {
		return err
	}
	if hasRows {
		return ledger.Refusef("table %s holds rows that no ledger accounts for: if `substreams sink` wrote them, run `weir adopt`; else use another --schema, or drop it", d.table(table.Name))
	}
	const fix = "it is empty, so drop it, or use another --schema"
	if err := d.checkShape(table, found, fix); err != nil || !strings.Contains(found.engine, "Replacing") || table.Replaces() {
		return err
	}
	for _, column := range []string{table.BlockColumn(), schema.RowIDColumn} {
		unsorted, err := d.any(ctx, `system.columns WHERE NOT is_in_sorting_key AND database = `+literal(d.name)+
			` AND table = `+literal(table.Name)+` AND name = `+literal(column))
		if err != nil {
			return err
		}
		if unsorted {
			return ledger.Refusef("table %s would lose rows in merges, since its ORDER BY lacks %s: %s", d.table(table.Name), column, fix)
		}
	}
	return nil
}

// create makes the database, and whichever of the ledger's tables it lacks.
func (d dataset) create(ctx context.Context) error {
	if err := d.createDatabase(ctx); err != nil {
		return err
	}
	create := createLedger
	if d.replicas != nil {
		create = createKeeperLedger
	}
	return d.execAll(ctx, []string{create(d.name), createNotes(d.name), createRangesView(d.name)})
}

func (d dataset) createDatabase(ctx context.Context) error {
	// IF NOT EXISTS would need the right to create databases even when this one is there.
	exists, err := d.any(ctx, `system.databases WHERE name = `+literal(d.name))
	if err != nil || exists && (d.replicas == nil || d.replicas.Cluster == "") {
		return err
	}
	return d.execAll(ctx, []string{createDatabase(d.name) + " COMMENT " + literal(db.Signature)})
}

// makeTables adds and alters what change does. An update that failed may have made some of it.
func (d dataset) makeTables(ctx context.Context, change ledger.Change) error {
	var statements []string
	layout := change.After.Layout
	for _, table := range change.Layout.Tables {
		statements = append(statements, createTable(d.name, table))
	}
	if err := d.alterTables(ctx, change.Layout.Columns); err != nil {
		return err
	}
	if err := d.execAll(ctx, statements); err != nil {
		return err
	}
	// Another layout may have got there first, so all of this one is checked as if it were in force.
	made := change
	made.Before, made.Layout.Columns = change.After, nil
	if err := d.checkTables(ctx, made); err != nil {
		return err
	}
	for _, table := range layout.Tables {
		if hasView(table) {
			if err := d.makeLatestView(ctx, layout, table); err != nil {
				return err
			}
		}
	}
	return nil
}

// execAll runs statements that make or change tables, wherever the dataset is.
func (d dataset) execAll(ctx context.Context, statements []string) error {
	for _, statement := range statements {
		var settings []ch.Setting
		if d.replicas != nil {
			statement, settings = d.replicas.spread(statement), d.replicas.ddlSettings()
		}
		if err := d.exec(ctx, statement, settings...); err != nil {
			return err
		}
	}
	return nil
}

// makeLatestView replaces Weir's own view, whose columns were fixed when it was made,
// and leaves anything else of that name alone.
func (d dataset) makeLatestView(ctx context.Context, layout schema.Layout, table schema.Table) error {
	own, err := d.any(ctx, `system.tables WHERE database = `+literal(d.name)+
		` AND name = `+literal(viewName(layout, table))+` AND comment = `+literal(viewComment))
	if err != nil {
		return err
	}
	kind := "VIEW IF NOT EXISTS"
	if own {
		kind = "OR REPLACE VIEW"
	}
	return d.execAll(ctx, []string{createView(kind, d.name, layout, table)})
}
