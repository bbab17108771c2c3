// Package postgres loads segments into PostgreSQL. A segment's rows and its
// range's record commit in one transaction, which locks the record first.
//
// Nothing here outlives a transaction, neither locks, settings nor prepared
// statements, so it works behind PgBouncer in transaction mode. Only a replay's
// temporary tables do, where there is no pooler.
package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// oldestVersion is the oldest that the tests run.
const oldestVersion = 14

// Driver is PostgreSQL.
var Driver = db.Driver{Dialect: dialect, Schemes: []string{"postgres", "postgresql", "psql", ""}, Connect: connect, DefaultSchema: schemaInDSN, DDL: ddl}

var dialect = db.Dialect{
	Database: loaderv1.Database_DATABASE_POSTGRES, Format: codec.Postgres, Name: "postgres",
	Quote: quoteName, TableName: schema.Table.PostgresName,
	SizeBesideLive: 2 << 20, // A commit syncs all of the log so far, whoever wrote it.
}

// Database implements db.Database, db.Constrainer, db.Editor, db.Counter and db.Prover.
type Database struct {
	conns         *connections
	defaultSchema defaultSchema
	options       db.Options
	editor        editor.Editor
	// foundReadOnly says that the server took no writes when this process connected.
	foundReadOnly bool
}

func connect(ctx context.Context, dsn db.DSN, o db.Options) (db.Database, error) {
	config, err := parseConfig(dsn)
	if err != nil {
		return nil, err
	}
	config.MaxConns = int32(max(o.Connections, db.MinConnections))
	pg := &Database{options: o, editor: editor.Editor{WriteMode: o.WriteMode, Lasts: lasts}}
	if pg.conns, err = newConnections(ctx, config, o.Log); err != nil {
		return nil, fmt.Errorf("set up the connections: %w", err)
	}
	if err = pg.meet(ctx, dsn); err == nil && o.Writes && pg.foundReadOnly {
		err = errReadOnly
	}
	if err != nil {
		pg.Close()
		return nil, err
	}
	return pg, nil
}

// meet makes the first connection, and learns what the server is like.
func (pg *Database) meet(ctx context.Context, dsn db.DSN) error {
	conn, err := pg.conns.pgx.Acquire(ctx)
	if err != nil {
		return loginFailure(dsn, pg.conns.pgx.Config().ConnConfig, err)
	}
	defer conn.Release()
	if version := majorVersion(conn.Conn()); version < oldestVersion {
		return fmt.Errorf("the server is PostgreSQL %d, and Weir needs %d or later: upgrade it", version, oldestVersion)
	}
	defer pg.conns.watch(conn.Conn())()
	var searchPath string
	var existing []string
	if err := conn.QueryRow(ctx, `SELECT current_setting('transaction_read_only')::bool, current_setting('search_path'),
		ARRAY(SELECT name::text FROM unnest(current_schemas(false)) name WHERE NOT starts_with(name, 'pg_'))`,
	).Scan(&pg.foundReadOnly, &searchPath, &existing); err != nil {
		return loginFailure(dsn, pg.conns.pgx.Config().ConnConfig, err) // A pooler logs in only now.
	}
	pg.defaultSchema.choose(dsn, searchPath, existing)
	return nil
}

// Close implements db.Database.
func (pg *Database) Close() { pg.conns.pgx.Close() }

// Dialect implements db.Database.
func (pg *Database) Dialect() db.Dialect { return dialect }

// Reader implements db.Database.
func (pg *Database) Reader(schemaName string) *db.Reader {
	return &db.Reader{Dialect: dialect, DB: stdlib.OpenDB(*pg.conns.pgx.Config().ConnConfig), Prefix: quoteName(schemaName) + "."}
}

func (pg *Database) extras(schemaName string, d ledger.Dataset) db.Extras {
	return pg.options.Extras(dialect, schemaName, d)
}

// transact runs do in a transaction that sees what others commit meanwhile,
// whatever the server's default.
func (pg *Database) transact(ctx context.Context, do func(pgx.Tx) error) error {
	err := pgx.BeginTxFunc(ctx, pg.conns, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, do)
	if hasCode(err, readOnlyTransaction) {
		if pg.foundReadOnly {
			return errReadOnly
		}
		// After a failover, only a new connection reaches the new primary.
		pg.conns.pgx.Reset()
		return fmt.Errorf("the server has turned read-only, as in a failover: %w", err)
	}
	return classify(err)
}
