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
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/ClickHouse/ch-go"
	driver "github.com/ClickHouse/clickhouse-go/v2"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader"
)

const defaultConnectTimeout = 10 * time.Second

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
		defaultSchema: DefaultSchema(dsn),
	}
	// A query, because only that shows a setting in the DSN to be wrong.
	if err := db.pool.with(ctx, func(c *conn) error { return c.exec(ctx, `SELECT 1 WHERE 0`) }); err != nil {
		db.Close()
		return nil, fmt.Errorf("cannot connect to ClickHouse at %s as %q: %w; check the DSN, whose port must be "+
			"the native protocol's (9000, or 9440 with secure=true)", options.Addr[0], cmp.Or(options.Auth.Username, ch.DefaultUser), err)
	}
	return db, nil
}

// DefaultSchema is the database that dsn names.
func DefaultSchema(dsn loader.DSN) string {
	return cmp.Or(dsn.Schema, dsn.URL.Query().Get("database"), strings.TrimPrefix(dsn.URL.Path, "/"), ch.DefaultDatabase)
}

// ParseOptions reads a DSN as clickhouse-go does, and fills in the usual port.
func ParseOptions(dsn loader.DSN) (*driver.Options, error) {
	options, err := driver.ParseDSN(dsn.URL.String())
	if err != nil {
		return nil, fmt.Errorf("the DSN for %s: %w", dsn.URL.Host, err)
	}
	if len(options.Addr) > 1 {
		return nil, errors.New("the DSN names several ClickHouse servers, and a dataset lives on one: name only that one")
	}
	if dsn.URL.Port() == "" {
		port := ch.DefaultPort
		if options.TLS != nil {
			port = 9440
		}
		options.Addr[0] = net.JoinHostPort(dsn.URL.Hostname(), strconv.Itoa(port))
	}
	return options, nil
}

var compressions = map[driver.CompressionMethod]ch.Compression{
	driver.CompressionLZ4:   ch.CompressionLZ4,
	driver.CompressionLZ4HC: ch.CompressionLZ4HC,
	driver.CompressionZSTD:  ch.CompressionZSTD,
}

// requiredSettings come after the DSN's and the user's profile's, and so win.
var requiredSettings = []ch.Setting{
	// A statement that has returned has had its effect, and a read sees it.
	{Key: "async_insert", Value: "0"},
	{Key: "lightweight_deletes_sync", Value: "2"},
	{Key: "use_query_cache", Value: "0"},
	// The lease column is MATERIALIZED, which keeps it out of SELECT *.
	{Key: "insert_allow_materialized_columns", Value: "1"},
	// A segment of sparse rows may span any number of months.
	{Key: "max_partitions_per_insert_block", Value: "0"},
	{Key: "max_query_size", Value: strconv.Itoa(16 << 20)},
}

func dialOptions(o *driver.Options) ch.Options {
	timeout := cmp.Or(o.DialTimeout, defaultConnectTimeout)
	dial := ch.Options{
		Address:  o.Addr[0],
		Database: "system", // It always exists. Every statement names its own.
		User:     o.Auth.Username, Password: o.Auth.Password,
		TLS: o.TLS, ClientName: "weir",
		DialTimeout: timeout, HandshakeTimeout: timeout,
	}
	if o.Compression != nil {
		dial.Compression = compressions[o.Compression.Method]
	}
	for name, value := range o.Settings {
		dial.Settings = append(dial.Settings, ch.Setting{Key: name, Value: fmt.Sprint(value), Important: true})
	}
	dial.Settings = append(dial.Settings, requiredSettings...)
	return dial
}

// Close waits for the connections in use, and closes all.
func (db *Database) Close() { db.pool.close() }

// Kind implements loader.Database.
func (db *Database) Kind() loaderv1.Database { return loaderv1.Database_DATABASE_CLICKHOUSE }

// DefaultSchema implements loader.Database.
func (db *Database) DefaultSchema() string { return db.defaultSchema }
