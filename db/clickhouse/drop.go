package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

// Drop implements db.Database. The ledger first gives up every block, and goes last, since it names the rest.
func (click *Database) Drop(ctx context.Context, database, id string, last func() error) error {
	return click.conns.with(ctx, func(c *conn) error {
		u := &updater{dataset: dataset{conn: c, name: database}, click: click, patience: firstPatience}
		now, err := u.read(ctx)
		if err == nil {
			err = now.CheckIs(id)
		}
		if err != nil {
			return err
		}
		if u.replicas = now.replicas; !now.Dropping {
			if err := u.checkDroppable(ctx, now); err != nil {
				return err
			}
			if now, err = u.beginDrop(ctx, id); err != nil {
				return err
			}
		}
		if err := u.dropAllButLedger(ctx, now); err != nil {
			return err
		}
		if err := last(); err != nil {
			return err
		}
		return u.dropLedger(ctx)
	})
}

// checkDroppable finds what would stop a drop halfway, or leave a materialized view with nothing to read.
func (d dataset) checkDroppable(ctx context.Context, now state) error {
	views, err := d.texts(ctx, `SELECT concat(view.1, '.', view.2, ' reads table ', name) FROM system.tables
		ARRAY JOIN arrayZip(dependencies_database, dependencies_table) AS view WHERE `+d.ownTables(now.Layout))
	if err != nil {
		return err
	}
	if len(views) > 0 {
		return ledger.Refusef("nothing was dropped, since materialized view %s: drop that first", strings.Join(views, ", and "))
	}
	var granted proto.ColUInt8
	var may bool
	if err := d.query(ctx, `CHECK GRANT DROP TABLE, DROP VIEW ON `+quoteName(d.name)+`.*`, func(i int) { may = granted[i] == 1 }, &granted); err != nil || may {
		return err
	}
	return ledger.Refusef("nothing was dropped, since the user lacks DROP TABLE or DROP VIEW on %s: grant those", quoteName(d.name))
}

// beginDrop stores a ledger that has no range, and takes no update.
func (u *updater) beginDrop(ctx context.Context, id string) (state, error) {
	if u.replicas == nil {
		if err := u.lock(ctx); err != nil {
			return state{}, err
		}
	}
	for {
		now, err := u.read(ctx)
		if err == nil {
			err = now.CheckIs(id)
		}
		if err != nil {
			return state{}, err
		}
		emptied := &ledger.Ledger{Dataset: now.Dataset, Epoch: db.NextEpoch(now.Epoch)}
		if emptied.Dropping = true; u.replicas == nil {
			after := state{Ledger: emptied, stamp: u.stamp}
			return after, u.writeSnapshot(ctx, after)
		}
		if after, won, err := u.replace(ctx, now, emptied); won || err != nil {
			return after, err
		}
	}
}

// dropAllButLedger knows a view for Weir's as [db.Extras.Due] does.
func (u *updater) dropAllButLedger(ctx context.Context, now state) error {
	views := append(u.click.extras(dialect, u.name, now.Dataset).Names(), rangesView)
	for _, table := range now.Layout.Tables {
		views = append(views, viewName(now.Layout, table))
	}
	names, err := u.texts(ctx, fmt.Sprintf(`SELECT name FROM system.tables WHERE database = %s AND (startsWith(name, %s) AND endsWith(name, '_')
		OR engine = 'View' AND name IN (%s) AND (startsWith(comment, %s) OR position(as_select, %[2]s) > 0)) ORDER BY engine != 'View', name`,
		literal(u.name), literal(ownPrefix), list(views, literal), literal(db.Signature)))
	if err != nil {
		return err
	}
	for _, name := range slices.Concat(names, tableNames(now.Layout)) {
		if name == ledgerTable {
			continue
		}
		if err := u.dropNow(ctx, `TABLE IF EXISTS `+u.table(name)); err != nil {
			return err
		}
	}
	return nil
}

// dropLedger takes the database with it if it can, so that no step is left for when the dataset is gone.
func (d dataset) dropLedger(ctx context.Context) error {
	tables := `system.tables`
	if d.replicas != nil && d.replicas.Cluster != "" {
		tables = `clusterAllReplicas(` + literal(d.replicas.Cluster) + `, system.tables)`
	}
	inUse, err := d.any(ctx, tables+` WHERE database = `+literal(d.name)+` AND name != `+literal(ledgerTable))
	if err != nil {
		return err
	}
	ours, err := d.any(ctx, `system.databases WHERE name = `+literal(d.name)+` AND comment = `+literal(db.Signature)+
		` AND name NOT IN (SELECT database FROM system.detached_tables WHERE database = `+literal(d.name)+`)`)
	if err != nil && !ch.IsErr(err, accessDenied) {
		return err
	}
	if ours && !inUse {
		if err := d.dropNow(ctx, `DATABASE IF EXISTS `+quoteName(d.name)); !ch.IsErr(err, accessDenied) {
			return err
		}
	}
	return d.dropNow(ctx, `TABLE IF EXISTS `+d.table(ledgerTable))
}

// dropNow lifts the server's limit on a table's size, which would stop it halfway through any large dataset.
func (d dataset) dropNow(ctx context.Context, what string) error {
	return d.execAll(ctx, []string{`DROP ` + what + ` SYNC SETTINGS max_table_size_to_drop = 0`})
}
