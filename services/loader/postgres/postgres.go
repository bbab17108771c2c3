// Package postgres loads segments into PostgreSQL. A segment's rows and its
// range's record commit in one transaction, which locks the record first.
//
// Nothing here outlives a transaction, neither locks, settings nor prepared
// statements, so it works behind PgBouncer in transaction mode.
package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader"
	"github.com/weir-data/weir/services/loader/ledger"
)

const defaultConnectTimeout = 10 * time.Second

// Database implements loader.Database.
type Database struct {
	pool          *pgxpool.Pool
	defaultSchema string
	mode          loader.WriteMode
}

// Connect opens a pool, and checks that the server lets it in.
func Connect(ctx context.Context, dsn loader.DSN, o loader.DatabaseOptions) (*Database, error) {
	u := *dsn.URL
	u.Scheme = "postgres"
	config, err := pgxpool.ParseConfig(u.String())
	if err != nil {
		// The error itself quotes the DSN. Only its cause is safe to show.
		return nil, fmt.Errorf("the DSN for %s: %w", u.Host, cmp.Or(errors.Unwrap(err), errors.New("an option is invalid")))
	}
	config.MaxConns = int32(max(o.Connections, loader.MinConnections))
	conn := config.ConnConfig
	conn.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn.ConnectTimeout = cmp.Or(conn.ConnectTimeout, defaultConnectTimeout)
	conn.RuntimeParams["application_name"] = cmp.Or(conn.RuntimeParams["application_name"], "weir")
	conn.RuntimeParams["client_encoding"] = "UTF8"

	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if err := pool.Ping(ctx); err != nil {
		pool.Close()
		address := net.JoinHostPort(conn.Host, strconv.Itoa(int(conn.Port)))
		return nil, fmt.Errorf("cannot connect to PostgreSQL at %s as %q: %w; check the DSN", address, conn.User, firstCause(err))
	}
	return &Database{pool: pool, defaultSchema: DefaultSchema(dsn), mode: o.WriteMode}, nil
}

// DefaultSchema is the schema that dsn names.
func DefaultSchema(dsn loader.DSN) string { return cmp.Or(dsn.Schema, "public") }

// firstCause picks one line from pgx's report of every address and TLS mode that it tried.
func firstCause(err error) error {
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refused
	}
	if unreachable, ok := errors.AsType[*net.OpError](err); ok {
		return unreachable.Err
	}
	return err
}

// Close waits for the connections in use, and closes all.
func (db *Database) Close() { db.pool.Close() }

// Kind implements loader.Database.
func (db *Database) Kind() loaderv1.Database { return loaderv1.Database_DATABASE_POSTGRES }

// DefaultSchema implements loader.Database.
func (db *Database) DefaultSchema() string { return db.defaultSchema }

// transact runs do in a transaction that sees what others commit meanwhile,
// whatever the server's default.
func (db *Database) transact(ctx context.Context, do func(pgx.Tx) error) error {
	return classify(pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, do))
}

// permanentClasses are the SQLSTATE classes of errors that come back at every
// retry: unsupported, bad data, constraint, dependent objects, no such schema,
// syntax or rights, and limits.
var permanentClasses = []string{"0A", "22", "23", "2B", "3F", "42", "54"}

// classify turns the server's permanent errors into refusals.
func classify(err error) error {
	pgErr, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || len(pgErr.Code) < 2 || !slices.Contains(permanentClasses, pgErr.Code[:2]) {
		return err
	}
	if pgErr.Code[:2] == "23" {
		return ledger.Refusef("%w %s Nothing was written: mend the data, or run `weir constraints drop`", err, pgErr.Detail)
	}
	return ledger.Refusef("%w", err)
}
