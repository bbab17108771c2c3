// Package clickhouse loads segments into ClickHouse, exactly once, with neither
// transactions nor Keeper. Any process may stall or die between two statements.
//
// Every unfinished range has a lease: a number that is never used twice, and
// that each row written under it carries in a hidden column. Four rules do the rest.
//
//  1. The record is written last. Rows above it may exist, but it never claims
//     a row that is missing (apply.go).
//  2. Only the process that made a lease writes under it, one segment at a
//     time, and only until something fails. Anyone else makes a new one first.
//  3. A lease ends by a fence: a constraint on each table refuses its inserts,
//     and those already running are killed and waited for (fence.go). Only then
//     is its record read for the last time (update.go).
//  4. Every DELETE names the leases that it may touch, so one that arrives late
//     cannot reach rows written since (sweep.go).
//
// The one atomic step that ClickHouse offers is ALTER TABLE. Dropping a
// constraint by name and adding its successor is a compare-and-swap, and both
// the fences and the dataset-wide lock are made of that.
package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader"
)

// The oldest version that the tests run.
const oldestMajor, oldestMinor = 25, 8

// Database implements loader.Database.
type Database struct {
	pool          *pool
	defaultSchema string
	// idle has the leases that this process made and may write under, while no
	// segment is using them. Losing an entry costs a new lease, and nothing else.
	idle sync.Map // slotKey -> tenure
}

// Connect opens a pool, and checks that the server lets it in. The DSN's
// database need not exist yet.
func Connect(ctx context.Context, dsn loader.DSN, o loader.DatabaseOptions) (*Database, error) {
	if mode := cmp.Or(o.WriteMode, loader.WriteAuto); mode != loader.WriteAuto && mode != loader.WriteBatchInsert {
		return nil, fmt.Errorf("ClickHouse cannot take --write-mode %s: use %s, or leave the flag out", mode, loader.WriteBatchInsert)
	}
	options, err := ParseOptions(dsn)
	if err != nil {
		return nil, err
	}
	db := &Database{
		pool:          newPool(dialOptions(options), max(o.Connections, loader.MinConnections)),
		defaultSchema: schemaOf(dsn, options),
	}
	if err := db.meet(ctx, dsn); err != nil {
		db.Close()
		return nil, err
	}
	return db, nil
}

// meet checks that the server lets Weir in, and will do.
func (db *Database) meet(ctx context.Context, dsn loader.DSN) error {
	var server proto.ServerHello
	var canLift bool
	err := db.pool.with(ctx, func(c *conn) (err error) {
		server = c.client.ServerInfo()
		// As the first query, it also shows whether the settings in the DSN are right.
		canLift, err = c.any(ctx, `system.settings WHERE name = 'max_execution_time' AND NOT readonly AND min IS NULL AND max IS NULL`)
		return err
	})
	if version := []int{server.Major, server.Minor}; server.Major > 0 && slices.Compare(version, []int{oldestMajor, oldestMinor}) < 0 {
		return fmt.Errorf("the server is ClickHouse %d.%d, and Weir needs %d.%d or later: upgrade it", server.Major, server.Minor, oldestMajor, oldestMinor)
	}
	if err != nil {
		return loginFailure(dsn, err)
	}
	if canLift {
		// It would end a large insert, or a DELETE, at every try.
		db.pool.closeIdle()
		db.pool.options.Settings = append(db.pool.options.Settings, ch.SettingInt("max_execution_time", 0))
	}
	return nil
}

// LogTo says where long waits are reported. Call it before the database is used.
func (db *Database) LogTo(log *slog.Logger) { db.pool.log = log }

// Close waits for the connections in use, and closes all.
func (db *Database) Close() { db.pool.close() }

// Kind implements loader.Database.
func (db *Database) Kind() loaderv1.Database { return loaderv1.Database_DATABASE_CLICKHOUSE }

// DefaultSchema implements loader.Database.
func (db *Database) DefaultSchema() string { return db.defaultSchema }
