package clickhouse

import (
	"context"
	"fmt"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

var errNewLimits = fmt.Errorf("%w: a materialized view or a table has changed what the dataset may take", ledger.ErrStale)

// withinLimits runs the update under the limits that the tables set now, and sees to the doubts that it raises or ends.
func (u *updater) withinLimits(ctx context.Context, l *ledger.Ledger) error {
	before := l.Dataset
	var tables *catalog
	err := ledger.Limited(u.update, func(d ledger.Dataset) (_ ledger.Limits, err error) {
		if tables, err = u.catalogOf(ctx, d.Layout); err != nil {
			return ledger.Limits{}, err
		}
		return u.limitsOf(tables, d.Layout), nil
	})(l)
	switch {
	case err != nil:
	case before.ID == "":
		return u.checkNew(ctx, l, tables)
	case before.Doubt != nil && l.Doubt == nil && u.replicas != nil:
		return u.checkRemoved(ctx, l, before.Doubt.Blocks)
	case before.Limits.AppendOnly == "" && l.Limits.AppendOnly != "":
		err = u.doubtStrays(ctx, l, tables)
	}
	if err != nil || l.Doubt == nil || l.Doubt.Tables != nil {
		return err
	}
	return u.nameDoubted(ctx, l, tables)
}

// checkNew refuses a new dataset of edits that has no tables to write, or rows already.
func (u *updater) checkNew(ctx context.Context, l *ledger.Ledger, tables *catalog) error {
	switch own := tableNames(l.Layout); {
	case !edits.In(l.Layout):
		return nil
	case !slices.ContainsFunc(tables.roots, func(n *node) bool { return !slices.Contains(own, n.name) }):
		return ledger.Refusef("it has no tables: run `weir setup`, which runs the package's schema.sql; " +
			"if the package has none, give setup --script FILE, or make the tables yourself (docs/sql-packages.md)")
	case u.rowsAccepted:
		return nil
	}
	return u.checkEmpty(ctx)
}

// doubtStrays is for a view that has just been noticed. It may have seen rows that were about to be deleted.
func (u *updater) doubtStrays(ctx context.Context, l *ledger.Ledger, tables *catalog) error {
	var strays span.Set
	unheld := span.Union(span.Span{Stop: span.Open}).Minus(l.Held())
	for _, table := range l.Layout.Tables {
		if n := tables.byID[tableID{u.name, table.Name}]; n == nil || len(n.views) == 0 {
			continue
		}
		for spans := range slices.Chunk(unheld, spansPerDelete) {
			var block proto.ColUInt64
			var found []span.Span
			if err := u.query(ctx, fmt.Sprintf(`SELECT DISTINCT %s FROM %s WHERE (%s) AND %s > 0`, quoteName(table.BlockColumn()), u.table(table.Name), within(table, spans), leaseColumn),
				func(i int) { found = append(found, span.Only(block[i])) }, &block); err != nil {
				return err
			}
			for _, hole := range spans {
				strays = strays.Plus(span.Union(found...).Within(hole).Hull())
			}
		}
	}
	if len(strays) > 0 {
		l.RaiseDoubt("they were half written or undone when Weir noticed a new materialized view", strays)
	}
	return nil
}

// nameDoubted lists the tables of a new doubt, and withdraws one that has none. On one server,
// Weir sweeps its own tables, and its writers have been stopped, so a table that is empty will stay so.
func (u *updater) nameDoubted(ctx context.Context, l *ledger.Ledger, tables *catalog) error {
	partitions, err := u.partitionsOf(ctx, tables)
	if err != nil {
		return err
	}
	for _, n := range tables.reached(tables.roots) {
		stores := n.engine != "MaterializedView" && n.engine != "Null"
		// No sweep brings back the rows that a merge has replaced.
		table, own := edits.Stored(l.Layout).Table(n.name)
		cleared := u.replicas == nil && (n.database == u.name && own && !table.Replaces() || n.isMergeTree() && len(partitions[n.tableID]) == 0)
		if isCursors := l.Adoption != nil && n.tableID == (tableID{u.name, l.Adoption.Table}); stores && !cleared && !isCursors {
			l.Doubt.Tables = append(l.Doubt.Tables, n.String())
		}
	}
	if l.Doubt.Tables == nil {
		l.Doubt = nil
	}
	return nil
}

// checkRemoved holds the user to their word, as far as Weir's own tables show. On replicas it deletes nothing itself.
func (u *updater) checkRemoved(ctx context.Context, l *ledger.Ledger, blocks span.Set) error {
	var statements []string
	for _, table := range edits.Stored(l.Layout).Tables {
		rows := u.table(table.Name) + ` WHERE ` + within(table, blocks)
		if left, err := u.any(ctx, rows); err != nil {
			return err
		} else if left {
			statements = append(statements, "DELETE FROM "+rows)
		}
	}
	if len(statements) > 0 {
		return refuseUntil("some tables still have rows of the blocks in doubt", statements)
	}
	return nil
}
