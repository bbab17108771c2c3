// Package postgres loads segments into PostgreSQL. A segment's rows and its
// range's record commit in one transaction, which locks the record first.
//
// Nothing here outlives a transaction, neither locks, settings nor prepared
// statements, so it works behind PgBouncer in transaction mode.
package postgres

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/jackc/pgx/v5"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader"
)

// oldestVersion is the oldest that the tests run.
const oldestVersion = 14

// Database implements loader.Database.
type Database struct {
	pool          *pool
	defaultSchema defaultSchema
	mode          loader.WriteMode
	// foundReadOnly says that the server took no writes when this process connected.
	foundReadOnly bool
}

// Connect opens a pool, and checks that the server lets it in and will do.
func Connect(ctx context.Context, dsn loader.DSN, o loader.DatabaseOptions) (*Database, error) {
	config, err := ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(max(o.Connections, loader.MinConnections))
	db := &Database{mode: o.WriteMode}
	if db.pool, err = newPool(ctx, config); err != nil {
		return nil, fmt.Errorf("open a pool of connections: %w", err)
	}
	if err = db.meet(ctx, dsn); err == nil && o.Writes && db.foundReadOnly {
		err = errReadOnly
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// meet makes the first connection, and learns what the server is like.
func (db *Database) meet(ctx context.Context, dsn loader.DSN) error {
	conn, err := db.pool.conns.Acquire(ctx)
	if err != nil {
		return loginFailure(dsn, db.pool.conns.Config().ConnConfig, err)
	}
	defer conn.Release()
	if version := majorVersion(conn.Conn()); version < oldestVersion {
		return fmt.Errorf("the server is PostgreSQL %d, and Weir needs %d or later: upgrade it", version, oldestVersion)
	}
	defer db.pool.watch(conn.Conn())()
	var searchPath string
	var existing []string
	if err := conn.QueryRow(ctx, `SELECT current_setting('transaction_read_only')::bool, current_setting('search_path'),
		ARRAY(SELECT name::text FROM unnest(current_schemas(false)) name WHERE NOT starts_with(name, 'pg_'))`,
	).Scan(&db.foundReadOnly, &searchPath, &existing); err != nil {
		return loginFailure(dsn, db.pool.conns.Config().ConnConfig, err) // A pooler logs in only now.
	}
	db.defaultSchema.choose(dsn, searchPath, existing)
	return nil
}

// LogTo says where long waits are reported. Call it before the database is used.
func (db *Database) LogTo(log *slog.Logger) { db.pool.log = log }

// Close waits for the connections in use, and closes all.
func (db *Database) Close() { db.pool.conns.Close() }

// Kind implements loader.Database.
func (db *Database) Kind() loaderv1.Database { return loaderv1.Database_DATABASE_POSTGRES }

// transact runs do in a transaction that sees what others commit meanwhile,
// whatever the server's default.
func (db *Database) transact(ctx context.Context, do func(pgx.Tx) error) error {
	err := pgx.BeginTxFunc(ctx, db.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, do)
	if hasCode(err, readOnlyTransaction) {
		if db.foundReadOnly {
			return errReadOnly
		}
		// After a failover, only a new connection reaches the new primary.
		db.pool.conns.Reset()
		return fmt.Errorf("the server has turned read-only, as in a failover: %w", err)
	}
	return classify(err)
}
