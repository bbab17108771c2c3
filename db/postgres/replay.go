package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/ledger"
)

// CountRows implements db.Counter.
func (pg *Database) CountRows(ctx context.Context, schemaName string) (db.TableReport, error) {
	return editor.CountRows(ctx, func(do func(pgx.Tx) error) error { return classify(pgx.BeginTxFunc(ctx, pg.conns, reading, do)) }, schemaName)
}

// FindStale implements db.Prover.
func (pg *Database) FindStale(ctx context.Context, schemaName string) (string, error) {
	return editor.FindStale(ctx, func(do func(pgx.Tx) error) error { return pg.transact(ctx, do) }, schemaName)
}

// AcceptCounts implements db.Prover.
func (pg *Database) AcceptCounts(ctx context.Context, schemaName string) error {
	return editor.AcceptCounts(ctx, func(do func(pgx.Tx) error) error { return pg.transact(ctx, do) }, schemaName)
}

// Replay implements db.Prover.
func (pg *Database) Replay(ctx context.Context, schemaName string, source db.EditSource) (report db.TableReport, err error) {
	var l *ledger.Ledger
	var originals *editor.Originals
	if err := pgx.BeginTxFunc(ctx, pg.conns, oneMoment, func(tx pgx.Tx) error {
		if l, err = (records{tx, schemaName}).read(ctx); err == nil {
			originals, err = pg.editor.Originals(ctx, tx, schemaName, l.Final().Hull().Stop)
		}
		return err
	}); err != nil {
		return report, classify(err)
	}
	if originals.Empty() {
		return db.TableReport{LeftOut: originals.LeftOut()}, nil
	}
	if pg.foundReadOnly {
		return report, errReadOnly
	}

	conn, err := pg.conns.dial(ctx)
	if err != nil {
		return report, err
	}
	defer closeConn(conn)
	// The session is idle for as long as the source takes, so it is watched only while it has work.
	watched := func(do func() error) error {
		defer pg.conns.watch(conn)()
		return do()
	}
	var replay *editor.Replay
	if err := watched(func() error {
		replay, err = pg.beginReplay(ctx, conn, originals)
		return err
	}); err != nil {
		return report, classify(err)
	}
	if err := source(l, func(chunk db.Chunk) error { return watched(func() error { return replay.Add(ctx, chunk) }) }); err != nil {
		return report, err
	}
	err = watched(func() error {
		report, err = replay.Compare(ctx)
		return err
	})
	return report, err
}

// beginReplay leaves a transaction open, which ends with conn.
func (pg *Database) beginReplay(ctx context.Context, conn *pgx.Conn, originals *editor.Originals) (*editor.Replay, error) {
	patient := preamble(conn) + `; SET LOCAL idle_in_transaction_session_timeout = 0`
	tx, err := conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: `BEGIN ISOLATION LEVEL READ COMMITTED; ` + patient})
	if err != nil {
		return nil, err
	}
	var process uint32
	if err := tx.QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&process); err != nil {
		return nil, err
	}
	replay, err := pg.editor.Replay(ctx, tx, originals)
	if err != nil {
		return nil, err
	}
	// A commit lets the server forget old rows. A pooler, which makes up the id
	// of its client's process, would hand the session on with the tables in it.
	between := `RELEASE edits`
	if process == conn.PgConn().PID() {
		between = `COMMIT; BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; ` + patient
	}
	replay.Between = func() error {
		_, err := tx.Exec(ctx, between)
		return err
	}
	return replay, nil
}
