package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
)

// Schemas implements db.Database.
func (pg *Database) Schemas(ctx context.Context) ([]string, error) {
	rows, _ := pg.conns.Query(ctx, `SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relname = $1 AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
		ORDER BY 1`, datasetTable)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

// Read implements db.Database.
func (pg *Database) Read(ctx context.Context, schema string) (l *ledger.Ledger, err error) {
	err = pgx.BeginTxFunc(ctx, pg.conns, oneMoment, func(tx pgx.Tx) error {
		l, err = records{tx, schema}.read(ctx)
		return err
	})
	if err == nil && !l.Exists() {
		return nil, ledger.ErrNoDataset
	}
	return l, classify(err)
}

// Update implements db.Database.
func (pg *Database) Update(ctx context.Context, schema string, update func(*ledger.Ledger) error) (*ledger.Ledger, error) {
	return pg.update(ctx, schema, nil, update)
}

func (pg *Database) update(ctx context.Context, schema string, script *db.Script, update func(*ledger.Ledger) error) (l *ledger.Ledger, err error) {
	err = pg.transact(ctx, func(tx pgx.Tx) (err error) {
		l, err = pg.updateIn(ctx, records{tx, schema}, script, update)
		return err
	})
	return l, err
}

// updateIn first runs script, if there is one.
func (pg *Database) updateIn(ctx context.Context, r records, script *db.Script, update func(*ledger.Ledger) error) (*ledger.Ledger, error) {
	if err := r.lockDataset(ctx); err != nil {
		return nil, err
	}
	if script != nil {
		if err := pg.runScript(ctx, r, *script, update); err != nil {
			return nil, err
		}
	}
	change, err := r.plan(ctx, ledger.Limited(update, pg.limitsOf(ctx, r)))
	if err == nil && change.Adopts() {
		err = r.takeOver(ctx, change.After)
	}
	if err == nil {
		err = pg.makeDataset(ctx, r, change)
	}
	if err == nil && edits.In(change.After.Layout) {
		err = pg.readyForEdits(ctx, r, change, script != nil || change.Adopts())
	}
	if err != nil {
		return nil, err
	}
	for _, blocks := range change.Cleared {
		if err := pg.removeBlocks(ctx, r, change.After.Layout, blocks); err != nil {
			return nil, err
		}
	}
	if err := r.write(ctx, change); err != nil || change.After.Adoption == nil {
		return change.After, err
	}
	return change.After, r.keepCursor(ctx, change.After.Adoption, "")
}

// makeDataset makes whatever of Weir's own the dataset lacks.
func (pg *Database) makeDataset(ctx context.Context, r records, change ledger.Change) error {
	if !change.Before.Exists() {
		if err := r.create(ctx); err != nil {
			return err
		}
	}
	if change.Before.LayoutRules == 0 {
		if err := r.upgrade(ctx); err != nil {
			return err
		}
	}
	if err := makeTables(ctx, r.tx, r.schema, change); err != nil {
		return err
	}
	extras := pg.extras(r.schema, change.After.Dataset)
	if err := makeViews(ctx, r.tx, r.schema, extras); err != nil {
		return err
	}
	return constrainNewTables(ctx, r.tx, r.schema, change, extras)
}

// lockDataset takes the dataset-wide lock. The timeouts keep a loader that
// stalls while it holds the lock, or waits under it, from stopping all others.
func (r records) lockDataset(ctx context.Context) error {
	if _, err := r.tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '15s'`); err != nil {
		return err
	}
	_, err := r.tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('weir ledger ' || $1, 0))`, r.schema)
	return err
}

// plan returns the change, with every range that it seizes locked.
func (r records) plan(ctx context.Context, update func(*ledger.Ledger) error) (ledger.Change, error) {
	var locked []uint64
	for {
		l, err := r.read(ctx)
		if err != nil {
			return ledger.Change{}, err
		}
		change, err := l.Plan(db.NextEpoch(l.Epoch), update)
		if err != nil {
			return ledger.Change{}, err
		}
		moving := slices.DeleteFunc(change.Seized(), func(seized ledger.Range) bool { return slices.Contains(locked, seized.Start) })
		if len(moving) == 0 {
			return change, nil
		}
		for _, seized := range moving {
			if err := r.seize(ctx, seized); err != nil {
				return ledger.Change{}, err
			}
			locked = append(locked, seized.Start)
		}
	}
}

// seize locks a range's record, and ends the session that has it, and those that write ahead
// of it. No timeout frees the locks of a writer that has stalled in mid-COPY.
func (r records) seize(ctx context.Context, seized ledger.Range) error {
	if err := r.endAhead(ctx, seized.Attempt); err != nil {
		return err
	}
	// A locked row's xmax is the transaction that locked it.
	_, err := r.tx.Exec(ctx, `SELECT pg_terminate_backend(l.pid)
		FROM `+r.table(rangesTable)+` r JOIN pg_locks l ON l.transactionid = r.xmax
		WHERE r.start_block = $1 AND l.granted AND l.mode = 'ExclusiveLock' AND l.pid <> pg_backend_pid()`, seized.Start)
	if err != nil {
		return err
	}
	_, err = r.lockRangeAt(ctx, seized.Start)
	return err
}
