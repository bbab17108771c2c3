package postgres

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// connections runs everything in a transaction that is watched, and free of the role's timeouts.
type connections struct {
	pgx *pgxpool.Pool
	log *slog.Logger
}

func newConnections(ctx context.Context, config *pgxpool.Config, log *slog.Logger) (*connections, error) {
	config.ConnConfig.DialFunc = dialSocket(config.ConnConfig.DialFunc)
	// Nothing would watch a ping. BEGIN does its job.
	config.ShouldPing = func(context.Context, pgxpool.ShouldPingParams) bool { return false }
	conns, err := pgxpool.NewWithConfig(ctx, config)
	return &connections{pgx: conns, log: log}, err
}

// dial opens a connection outside the limit.
func (p *connections) dial(ctx context.Context) (*pgx.Conn, error) {
	return pgx.ConnectConfig(ctx, p.pgx.Config().ConnConfig)
}

func closeConn(conn *pgx.Conn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx)
}

// BeginTx is what pgx.BeginTxFunc calls.
func (p *connections) BeginTx(ctx context.Context, o pgx.TxOptions) (pgx.Tx, error) {
	for again := false; ; again = true {
		conn, err := p.pgx.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		stopWatching := p.watch(conn.Conn())
		release := sync.OnceFunc(func() {
			stopWatching()
			conn.Release()
		})
		tx, err := conn.BeginTx(ctx, withPreamble(conn.Conn(), o))
		if err == nil {
			return transaction{tx, release}, nil
		}
		broken := conn.Conn().IsClosed()
		release()
		if !broken || again || ctx.Err() != nil {
			return nil, err
		}
		// It ended while it was idle, and so have the others.
		p.pgx.Reset()
	}
}

func withPreamble(conn *pgx.Conn, o pgx.TxOptions) pgx.TxOptions {
	return pgx.TxOptions{BeginQuery: fmt.Sprintf("BEGIN ISOLATION LEVEL %s %s; %s", o.IsoLevel, o.AccessMode, preamble(conn))}
}

// transaction gives its connection back when it ends.
type transaction struct {
	pgx.Tx
	release func()
}

func (t transaction) Commit(ctx context.Context) error {
	defer t.release()
	return t.Tx.Commit(ctx)
}

func (t transaction) Rollback(ctx context.Context) error {
	defer t.release()
	return t.Tx.Rollback(ctx)
}

var (
	reading   = pgx.TxOptions{IsoLevel: pgx.ReadCommitted, AccessMode: pgx.ReadOnly}
	oneMoment = pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
)

// Query reads. As with pgx, its error is also that of the rows.
func (p *connections) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	tx, err := p.BeginTx(ctx, reading)
	if err != nil {
		return noRows{err: classify(err)}, classify(err)
	}
	rows, err := tx.Query(ctx, sql, args...)
	// It has written nothing, so how it ends does not matter.
	return ownRows{rows, func() { _ = tx.Rollback(ctx) }}, classify(err)
}

// ownRows have a transaction to themselves.
type ownRows struct {
	pgx.Rows
	end func()
}

func (r ownRows) Err() error { return classify(r.Rows.Err()) }

func (r ownRows) Close() {
	r.Rows.Close()
	r.end()
}

// noRows are those of a query that could not be sent.
type noRows struct {
	pgx.Rows
	err error
}

func (noRows) Next() bool   { return false }
func (noRows) Close()       {}
func (r noRows) Err() error { return r.err }
