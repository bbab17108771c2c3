package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/cursor"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// adoptedGuard is a constraint on each of the old sink's own tables, which refuses its inserts. With the cursor
// that is still in its file, it would begin by giving a tombstone to every row that Weir has written.
//
// Tables that SQL has made may have other writers too. There it is a table with no key, beside which the old sink does not start.
const adoptedGuard = ownPrefix + "adopted_"

// withDataset runs do with the ledger as it is now.
func (click *Database) withDataset(ctx context.Context, name string, do func(dataset, state) error) error {
	return click.conns.with(ctx, func(c *conn) error {
		d := dataset{conn: c, name: name}
		now, err := d.read(ctx)
		if err == nil {
			d.replicas, err = click.replicasOf(ctx, d, now)
		}
		if err != nil {
			return err
		}
		return do(d, now)
	})
}

// Columns implements db.Adopter.
func (click *Database) Columns(ctx context.Context, database string) (found []db.FoundColumn, err error) {
	err = click.conns.with(ctx, func(c *conn) error {
		var table, name, kind proto.ColStr
		return c.query(ctx, fmt.Sprintf(`SELECT table, name, default_kind FROM system.columns WHERE database = %s AND table IN (
			SELECT name FROM system.tables WHERE database = %[1]s AND engine NOT LIKE '%%View' AND NOT startsWith(name, %s)) ORDER BY table, position`, literal(database), literal(innerPrefix)),
			func(i int) {
				found = append(found, db.FoundColumn{Table: table.Row(i), Name: name.Row(i), Computed: kind.Row(i) != ""})
			}, &table, &name, &kind)
	})
	return found, err
}

// Cursors implements db.Adopter.
func (click *Database) Cursors(ctx context.Context, database, table string) (cursors map[string]string, err error) {
	err = click.conns.with(ctx, func(c *conn) error {
		cursors, err = dataset{conn: c, name: database}.cursors(ctx, table, "1")
		return err
	})
	return cursors, err
}

// PlanAdoption implements db.Adopter.
func (click *Database) PlanAdoption(ctx context.Context, database string, adopted ledger.Dataset) (changes []string, err error) {
	err = click.withDataset(ctx, database, func(d dataset, _ state) error {
		if changes, err = d.readyingStatements(ctx, adopted); edits.In(adopted.Layout) {
			changes = append(changes, "make the table _blocks_")
		}
		if err != nil {
			return err
		}
		for _, table := range adopted.Layout.Upstream().Tables {
			name := d.table(table.Name)
			above, err := d.count(ctx, fmt.Sprintf(`SELECT count() FROM %s WHERE %s >= %d`, name, table.BlockColumn(), adopted.Adoption.Next))
			if err != nil {
				return err
			} else if above == 0 {
				continue
			}
			if watched, err := d.any(ctx, `system.tables WHERE database = `+literal(d.name)+` AND name = `+literal(table.Name)+` AND notEmpty(dependencies_table)`); err != nil || watched {
				return cmp.Or(err, ledger.Refusef("table %s has rows above the cursor, which its materialized views would count twice: "+
					"drop those views, run this again, and then make and fill them anew (docs/clickhouse.md, Rebuilding a view)", name))
			}
			changes = append(changes, fmt.Sprintf("delete the rows and tombstones above the cursor from table %s, which has %d", name, above))
		}
		return nil
	})
	return changes, err
}

// readyingStatements gives the old sink's tables what Weir's own are made with. None reads or writes a row, and each can be repeated.
func (d dataset) readyingStatements(ctx context.Context, adopted ledger.Dataset) (statements []string, err error) {
	tables, err := d.catalogOf(ctx, adopted.Layout)
	if err != nil {
		return nil, err
	}
	cursors := tableID{d.name, adopted.Adoption.Table}
	for _, n := range tables.roots {
		if n.isReplicated() && d.replicas == nil {
			return nil, ledger.Refusef("table %s is replicated: give --cluster, as the old sink had it", n)
		}
	}
	if edits.In(adopted.Layout) {
		if n := tables.byID[cursors]; n == nil || !strings.HasSuffix(n.engine, "ReplacingMergeTree") {
			return nil, ledger.Refusef("table %s is no ReplacingMergeTree, so it does not say which cursor is the last", cursors)
		}
		statements = []string{
			"CREATE TABLE IF NOT EXISTS " + d.table(adoptedGuard) + " (unused UInt8) ENGINE = MergeTree ORDER BY tuple()",
			fmt.Sprintf("ALTER TABLE %s ADD COLUMN IF NOT EXISTS %s UInt8 MATERIALIZED 0", cursors, keptColumn),
		}
	} else if statements, err = d.leasingStatements(ctx, adopted); err != nil {
		return nil, err
	}
	if d.limitsOf(tables, adopted.Layout).AppendOnly != "" {
		for _, n := range tables.reached(tables.roots) {
			if n.tableID != cursors && n.isMergeTree() && ownWindow(n.engine, n.definition) < leastWindow {
				statements = append(statements, n.prepare())
			}
		}
	}
	return statements, nil
}

// leasingStatements are for the tables that the old sink has made from a message.
func (d dataset) leasingStatements(ctx context.Context, adopted ledger.Dataset) (statements []string, err error) {
	found, err := d.describeWithColumns(ctx, tableNames(adopted.Layout))
	if err != nil {
		return nil, err
	}
	for _, table := range adopted.Layout.Tables {
		name, t := d.table(table.Name), cmp.Or(found[table.Name], new(foundTable))
		for _, column := range table.ClickHouseColumns() {
			if !slices.Contains(t.columns, column) {
				return nil, ledger.Refusef("table %s has no column %s of type %s: give the package and module that the old sink ran with", name, quoteName(column.Name), column.Type)
			}
		}
		if err := d.checkEngine(table.Name, t); err != nil {
			return nil, err
		}
		// Versions go on just above the old sink's clock, and so stay below those that it would write after a hand-back.
		latest, err := d.count(ctx, `SELECT toUInt64(greatest(max(`+table.VersionColumn()+`), 0)) FROM `+name)
		if err != nil {
			return nil, err
		}
		alter := fmt.Sprintf("ALTER TABLE %s MODIFY COLUMN %s DEFAULT %d + toInt64(%s), ADD COLUMN IF NOT EXISTS %s UInt64 MATERIALIZED 0, ADD CONSTRAINT IF NOT EXISTS %s CHECK %[5]s != 0",
			name, table.VersionColumn(), latest+1, table.BlockColumn(), leaseColumn, adoptedGuard)
		if _, fenced := fenceGuard.stampIn(t.definition); !fenced {
			alter += ", ADD CONSTRAINT " + fenceGuard.name(0) + " CHECK 1"
		}
		statements = append(statements, alter, modifySettings(name, append([]string{durable}, undoSettings...)...))
	}
	return statements, nil
}

// Adopt implements db.Adopter. The ledger comes last, and all before it is harmless to repeat.
func (click *Database) Adopt(ctx context.Context, database string, adopted ledger.Dataset) error {
	err := click.withDataset(ctx, database, func(d dataset, now state) error {
		if _, err := now.Plan(db.NextEpoch(now.Epoch), func(l *ledger.Ledger) error { return l.Adopt(adopted) }); err != nil {
			return err
		}
		statements, err := d.readyingStatements(ctx, adopted)
		if err != nil {
			return err
		}
		if err := d.execAll(ctx, append([]string{createTrail(d.name)}, statements...)); err != nil {
			return err
		}
		a := adopted.Adoption
		if a.Table == "" {
			return d.deleteRows(ctx, adopted.Layout, span.Union(span.Span{Start: a.Next, Stop: span.Open}), 0, 0)
		}
		if cursors, err := d.cursors(ctx, a.Table, "1"); err != nil || cursors[a.Key] != a.Cursor {
			return cmp.Or(err, db.ErrStillWriting)
		}
		c, err := cursor.Parse(a.Cursor)
		if err != nil {
			return err
		}
		return click.insertCursor(ctx, d, adopted, c)
	})
	if err != nil {
		return err
	}
	_, err = updater{dataset: dataset{name: database}, click: click, rowsAccepted: true, update: func(l *ledger.Ledger) error { return l.Adopt(adopted) }}.commit(ctx)
	return err
}

// HandBack implements db.Adopter. The ledger goes before the guards do, so that it cannot outlive the old sink's next row.
func (click *Database) HandBack(ctx context.Context, database string, leave func(*ledger.Ledger, cursor.Cursor) error) error {
	var begun bool
	if err := click.withDataset(ctx, database, func(d dataset, now state) (err error) {
		if !now.Exists() {
			begun, err = d.any(ctx, `system.tables WHERE database = `+literal(d.name)+` AND name = `+literal(db.TrailTable))
		}
		return err
	}); err != nil {
		return err
	}
	if !begun {
		if _, err := click.Update(ctx, database, (*ledger.Ledger).HandBack); err != nil {
			return err
		}
	}
	return click.withDataset(ctx, database, func(d dataset, now state) error {
		if now.Exists() && now.CheckStaying() == nil {
			return ledger.Refusef("a dataset has just been made here: run the command again")
		}
		if now.Exists() {
			left, err := d.cursorOf(ctx, now.Ledger)
			if err == nil {
				err = leave(now.Ledger, left)
			}
			if err == nil {
				err = d.dropNow(ctx, `TABLE IF EXISTS `+d.table(ledgerTable))
			}
			if err != nil {
				return err
			}
		}
		return d.release(ctx)
	})
}

// release removes all that an adoption has added, even one that was cut short, as the catalog shows it.
// The trail is made first and dropped last, so it says that something is left.
func (d dataset) release(ctx context.Context) error {
	tables, err := d.readCatalog(ctx, `database = `+literal(d.name))
	if err != nil {
		return err
	}
	var statements []string
	for _, n := range tables.reached(tables.roots) {
		stamp, fenced := fenceGuard.stampIn(n.definition)
		guarded, own := strings.Contains(n.definition, "CONSTRAINT "+adoptedGuard), n.database == d.name
		switch alter := "ALTER TABLE " + n.String(); {
		case own && n.name == db.TrailTable:
			continue
		case own && (strings.HasPrefix(n.name, ownPrefix) && strings.HasSuffix(n.name, "_") || fenced && !guarded && n.name == schema.BlocksTable):
			statements = append(statements, "DROP TABLE IF EXISTS "+n.String()+" SYNC")
			continue
		case own && fenced:
			version := schema.Table{Name: n.name}.VersionColumn()
			statements = append(statements, fmt.Sprintf("%s DROP CONSTRAINT IF EXISTS %s, DROP CONSTRAINT %s, DROP COLUMN %s, MODIFY COLUMN %s REMOVE DEFAULT",
				alter, adoptedGuard, fenceGuard.name(stamp), leaseColumn, version))
		case own && strings.Contains(n.definition, quoteName(keptColumn)):
			statements = append(statements, alter+" DROP COLUMN "+keptColumn)
		}
		// The old sink's inserts have no token, so the window would take two that are alike for one.
		if !n.isReplicated() && ownWindow(n.engine, n.definition) == usualWindow {
			statements = append(statements, "ALTER TABLE "+n.String()+" RESET SETTING "+plainWindow)
		}
	}
	if err := d.execAll(ctx, statements); err != nil {
		return err
	}
	return d.dropNow(ctx, `TABLE IF EXISTS `+d.table(db.TrailTable))
}
