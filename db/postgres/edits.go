package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// This file has what a dataset of edits adds to Update and Apply.

func lasts(err error) bool {
	answer, answered := errors.AsType[*pgconn.PgError](err)
	return answered && !passes(answer)
}

// limitsOf returns a function for ledger.Limited, which reads the catalog anew.
func (pg *Database) limitsOf(ctx context.Context, r records) func(ledger.Dataset) (ledger.Limits, error) {
	pg.editor.Forget(r.schema)
	return func(d ledger.Dataset) (ledger.Limits, error) {
		if !edits.In(d.Layout) {
			return ledger.Limits{}, nil
		}
		tables, err := pg.editor.Catalog(ctx, r.tx, r.schema)
		if err != nil {
			return ledger.Limits{}, err
		}
		return tables.Limits(), nil
	}
}

// readyForEdits gives a schema's own tables what they need. rowsAccepted says that a new dataset need not be empty.
func (pg *Database) readyForEdits(ctx context.Context, r records, change ledger.Change, rowsAccepted bool) error {
	tables, err := pg.editor.Catalog(ctx, r.tx, r.schema)
	if err != nil {
		return err
	}
	if !change.Before.Exists() {
		if len(tables.Tables()) == 0 {
			return ledger.Refusef("it has no tables: run `weir setup`, which runs the package's schema.sql; " +
				"if the package has none, give setup --script FILE, or make the tables yourself (docs/sql-packages.md)")
		}
		if !rowsAccepted {
			if err := tables.CheckEmpty(ctx, r.tx); err != nil {
				return err
			}
		}
		if err := editor.CreateTables(ctx, r.tx, r.schema); err != nil {
			return err
		}
		if err := execAll(ctx, r.tx, createAside(r.schema)); err != nil {
			return err
		}
	}
	return tables.Ready(ctx, r.tx)
}

// removeBlocks takes back what some blocks have written.
func (pg *Database) removeBlocks(ctx context.Context, r records, layout schema.Layout, blocks span.Span) error {
	return pg.counting(ctx, r, layout, func() error {
		if err := deleteBlocks(ctx, r.tx, r.schema, edits.Stored(layout), blocks); err != nil {
			return fmt.Errorf("delete from the dataset's tables: %w", err)
		}
		if !edits.In(layout) {
			return nil
		}
		return pg.editor.Undo(ctx, r.tx, r.schema, blocks)
	})
}

// counting runs write, and keeps count of the rows in the tables that have no checksums.
func (pg *Database) counting(ctx context.Context, r records, layout schema.Layout, write func() error) error {
	if !edits.In(layout) {
		return write()
	}
	return pg.editor.Counting(ctx, r.tx, r.schema, write)
}

// SetUp implements db.Editor.
func (pg *Database) SetUp(ctx context.Context, schemaName string, script db.Script, update func(*ledger.Ledger) error) (*ledger.Ledger, error) {
	return pg.update(ctx, schemaName, &script, func(l *ledger.Ledger) error {
		err := update(l)
		l.NoteScript(script.Sum())
		return err
	})
}

// runScript runs one that the dataset has not run yet, unless update would refuse anyway.
func (pg *Database) runScript(ctx context.Context, r records, script db.Script, update func(*ledger.Ledger) error) error {
	l, err := r.read(ctx)
	if err != nil || l.HasRun(script.Sum()) {
		if err == nil && script.Text != "" {
			pg.options.Log.InfoContext(ctx, "the dataset has run this script before, so it is not run again", "script", script.Name)
		}
		return err
	}
	if _, err := l.Plan(db.NextEpoch(l.Epoch), update); err != nil {
		return err
	}
	if !l.Exists() && !script.KeepRows {
		tables, err := pg.editor.Catalog(ctx, r.tx, r.schema)
		if err == nil {
			err = tables.CheckEmpty(ctx, r.tx)
		}
		if err != nil {
			return err
		}
	}
	if err := r.createSchema(ctx); err != nil {
		return err
	}
	run := func() error { return execScript(ctx, r.tx, r.schema, script) }
	if l.Exists() {
		err = editor.Amending(ctx, r.tx, r.schema, run)
	} else {
		err = run()
	}
	if err != nil {
		return err
	}
	return r.lockDataset(ctx) // For its timeouts, which the end of the script has reset.
}
