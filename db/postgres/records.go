package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

const (
	datasetTable = "_weir_dataset_"
	rangesTable  = "_weir_ranges_"

	rangeColumns = `start_block, stop_block, next_block, last_hash, cursor, reversible_from, last_segment, owner, attempt, live, repair`
	// Format 1 has no such column, and is read without being upgraded.
	detailsColumn = `coalesce(to_json(r) -> 'details', '{}')`
)

// records is one schema's ledger tables, within a transaction.
type records struct {
	tx     pgx.Tx
	schema string
}

func (r records) table(name string) string { return tableIn(r.schema, name) }

// upgrade gives the ledger's tables, new or of format 1, what format 2 adds.
func (r records) upgrade(ctx context.Context) error {
	addDetails := `ALTER TABLE ` + r.table(rangesTable) + ` ADD COLUMN IF NOT EXISTS details JSON NOT NULL DEFAULT '{}'`
	if err := execAll(ctx, r.tx, addDetails, createNotes(r.schema)); err != nil {
		return err
	}
	// Whoever reads the ledger, by a view or by verify, now reads the notes too.
	return r.grantLike(ctx, rangesTable, notesTable)
}

// grantLike gives every role the rights to table that it has to model.
func (r records) grantLike(ctx context.Context, model, table string) error {
	rows, _ := r.tx.Query(ctx, `SELECT format('GRANT %s ON %s TO %s', privilege_type, $2::text, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
		FROM pg_class, aclexplode(relacl) WHERE oid = $1::text::regclass`, r.table(model), r.table(table))
	grants, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	return execAll(ctx, r.tx, grants...)
}

func (r records) createSchema(ctx context.Context) error {
	// IF NOT EXISTS would need the right to create schemas even when this one is there.
	var exists bool
	if err := r.tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, r.schema).Scan(&exists); err != nil || exists {
		return err
	}
	return execAll(ctx, r.tx, `CREATE SCHEMA `+quoteName(r.schema), `COMMENT ON SCHEMA `+quoteName(r.schema)+` IS '`+db.Signature+`'`)
}

func (r records) create(ctx context.Context) error {
	if err := r.createSchema(ctx); err != nil {
		return err
	}
	return execAll(ctx, r.tx, `CREATE TABLE `+r.table(datasetTable)+` (
		only_row BOOLEAN PRIMARY KEY DEFAULT true CHECK (only_row),
		format   INTEGER NOT NULL,
		epoch    BIGINT NOT NULL,
		dataset  JSON NOT NULL)`,
		`CREATE TABLE `+r.table(rangesTable)+` (
		start_block     BIGINT PRIMARY KEY,
		stop_block      BIGINT,
		next_block      BIGINT NOT NULL,
		last_hash       TEXT NOT NULL,
		cursor          TEXT NOT NULL,
		reversible_from BIGINT NOT NULL,
		last_segment    TEXT NOT NULL,
		owner           TEXT NOT NULL,
		attempt         BIGINT NOT NULL,
		live            BOOLEAN NOT NULL,
		repair          BOOLEAN NOT NULL)`)
}

// read returns the zero ledger for a schema that has none.
func (r records) read(ctx context.Context) (*ledger.Ledger, error) {
	var l ledger.Ledger
	var exists bool
	const hasLedger = `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = $2)`
	if err := r.tx.QueryRow(ctx, hasLedger, r.schema, datasetTable).Scan(&exists); err != nil || !exists {
		return &l, err
	}

	var format int
	var dataset []byte
	err := r.tx.QueryRow(ctx, `SELECT format, epoch, dataset FROM `+r.table(datasetTable)).Scan(&format, &l.Epoch, &dataset)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return nil, ledger.Refusef("%s was emptied: drop the schema to start again", r.table(datasetTable))
	case err != nil:
		return nil, err
	case format > ledger.Format:
		return nil, ledger.Refusef("the ledger has format %d, and this release reads up to %d: upgrade Weir", format, ledger.Format)
	}
	if err := json.Unmarshal(dataset, &l.Dataset); err != nil {
		return nil, ledger.Refusef("%s is damaged: %w", r.table(datasetTable), err)
	}

	rows, _ := r.tx.Query(ctx, `SELECT `+rangeColumns+`, `+detailsColumn+` FROM `+r.table(rangesTable)+` r ORDER BY start_block`)
	l.Ranges, err = pgx.CollectRows(rows, scanRange)
	return &l, err
}

// lockRangeAt returns the range whose claim includes block, or the zero
// Range. It waits for a commit in flight, and so settles one of unknown outcome.
func (r records) lockRangeAt(ctx context.Context, block uint64) (ledger.Range, error) {
	rows, _ := r.tx.Query(ctx, `SELECT `+rangeColumns+`, `+detailsColumn+` FROM `+r.table(rangesTable)+` r
		WHERE start_block <= $1 AND (stop_block IS NULL OR stop_block > $1) FOR UPDATE`, block)
	record, err := pgx.CollectOneRow(rows, scanRange)
	if errors.Is(err, pgx.ErrNoRows) {
		return ledger.Range{}, nil
	}
	if hasCode(err, "42P01") { // The schema was dropped. Opening the dataset says what to do about that.
		return ledger.Range{}, fmt.Errorf("%w: %s is gone", ledger.ErrStale, r.table(rangesTable))
	}
	return record, err
}

func scanRange(row pgx.CollectableRow) (ledger.Range, error) {
	var r ledger.Range
	var stop *uint64
	err := row.Scan(&r.Start, &stop, &r.Next, &r.Hash, &r.Cursor, &r.ReversibleFrom, &r.LastSegment, &r.Owner, &r.Attempt, &r.Live, &r.Repair, &r.Details)
	r.Stop = span.Open
	if stop != nil {
		r.Stop = *stop
	}
	return r.Upgraded(), err
}

func (r records) putRange(ctx context.Context, record ledger.Range) error {
	var stop *uint64
	if !record.IsOpen() {
		stop = &record.Stop
	}
	details, err := json.Marshal(record.Details)
	if err != nil {
		return fmt.Errorf("encode the ledger: %w", err)
	}
	_, err = r.tx.Exec(ctx, `INSERT INTO `+r.table(rangesTable)+` (`+rangeColumns+`, details)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)
		ON CONFLICT (start_block) DO UPDATE SET (`+rangeColumns+`, details) = ROW (EXCLUDED.*)`,
		record.Start, stop, record.Next, record.Hash, record.Cursor, record.ReversibleFrom,
		record.LastSegment, record.Owner, record.Attempt, record.Live, record.Repair, string(details))
	return err
}

func (r records) write(ctx context.Context, change ledger.Change) error {
	for _, removed := range change.Removed {
		if _, err := r.tx.Exec(ctx, `DELETE FROM `+r.table(rangesTable)+` WHERE start_block = $1`, removed.Start); err != nil {
			return err
		}
	}
	for _, added := range change.Added {
		if err := r.putRange(ctx, added); err != nil {
			return err
		}
	}
	dataset, err := json.Marshal(change.After.Dataset)
	if err != nil {
		return fmt.Errorf("encode the ledger: %w", err)
	}
	_, err = r.tx.Exec(ctx, `INSERT INTO `+r.table(datasetTable)+` (format, epoch, dataset) VALUES ($1, $2, $3)
		ON CONFLICT (only_row) DO UPDATE SET format = $1, epoch = $2, dataset = $3`, ledger.Format, change.After.Epoch, string(dataset))
	return err
}

func execAll(ctx context.Context, tx pgx.Tx, statements ...string) error {
	for _, statement := range statements {
		if _, err := tx.Exec(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}
