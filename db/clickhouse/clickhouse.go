// Package clickhouse loads segments into ClickHouse, exactly once, with no
// transactions. Any process may stall or die between two statements.
//
// On one server it needs no Keeper. Every unfinished range has a lease: a number that is never used twice, and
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
//
// No DELETE reaches a materialized view, the tables of a schema.sql have no lease,
// and on replicas no fence binds. There Weir only appends, and makes a late or
// repeated insert harmless instead (append.go). Replicas have no leases at all,
// and keep their ledger in Keeper (replicas.go).
package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"
	driver "github.com/ClickHouse/clickhouse-go/v2"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// The oldest version that the tests run.
const oldestMajor, oldestMinor = 25, 8

// Driver is ClickHouse.
var Driver = db.Driver{Dialect: dialect, Schemes: []string{"clickhouse"}, HasClusters: true, Connect: connect, DefaultSchema: schemaInDSN, DDL: ddl}

var dialect = db.Dialect{
	Database: loaderv1.Database_DATABASE_CLICKHOUSE, Format: codec.ClickHouse, Name: "clickhouse",
	Quote: quoteName, TableName: func(t schema.Table) string { return t.Name },
	SizeBesideLive: 8 << 20, // Smaller parts cost the server more to merge than they spare a live insert.
}

// Database implements db.Database.
type Database struct {
	conns         *connections
	defaultSchema string
	parsed        driver.Options
	extras        func(db.Dialect, string, ledger.Dataset) db.Extras
	// cluster is where a new dataset goes, if it is not empty.
	cluster string
	// cloud says that the server is ClickHouse Cloud, and untimed that the user may choose max_execution_time.
	cloud, untimed bool
	// idle has the leases that this process made and may write under, while no
	// segment is using them. Losing an entry costs a new lease, and nothing else.
	idle sync.Map // slotKey -> tenure
}

// connect does not need the DSN's database to exist yet.
func connect(ctx context.Context, dsn db.DSN, o db.Options) (db.Database, error) {
	if mode := cmp.Or(o.WriteMode, db.WriteAuto); mode != db.WriteAuto && mode != db.WriteBatchInsert {
		return nil, fmt.Errorf("ClickHouse cannot take --write-mode %s: use %s, or leave the flag out", mode, db.WriteBatchInsert)
	}
	options, err := parseOptions(dsn)
	if err != nil {
		return nil, err
	}
	click := &Database{
		conns:  newConnections(dialOptions(options), options.Addr, max(o.Connections, db.MinConnections), o.Log),
		parsed: *options, extras: o.Extras, cluster: o.Cluster,
		defaultSchema: schemaOf(dsn, options),
	}
	if err := click.meet(ctx, dsn); err != nil {
		click.Close()
		return nil, err
	}
	return click, nil
}

// meet checks that the server lets Weir in, and will do.
func (click *Database) meet(ctx context.Context, dsn db.DSN) error {
	var server proto.ServerHello
	err := click.conns.with(ctx, func(c *conn) error {
		server = c.client.ServerInfo()
		// As the first query, it also shows whether the settings in the DSN are right.
		found, err := c.texts(ctx, `SELECT name FROM system.settings
			WHERE name = 'max_execution_time' AND NOT readonly AND min IS NULL AND max IS NULL OR name = 'cloud_mode' AND value = '1'`)
		click.cloud, click.untimed = slices.Contains(found, "cloud_mode"), slices.Contains(found, "max_execution_time")
		return err
	})
	if version := []int{server.Major, server.Minor}; server.Major > 0 && slices.Compare(version, []int{oldestMajor, oldestMinor}) < 0 {
		return fmt.Errorf("the server is ClickHouse %d.%d, and Weir needs %d.%d or later: upgrade it", server.Major, server.Minor, oldestMajor, oldestMinor)
	}
	if err != nil {
		return loginFailure(dsn, err)
	}
	if click.untimed || click.cloud {
		click.conns.open.Reset()
	}
	if click.cloud {
		// Any replica must see what another has confirmed.
		const sequential = "select_sequential_consistency"
		click.conns.options.Settings = append(click.conns.options.Settings, ch.SettingInt(sequential, 1))
		click.parsed.Settings[sequential] = 1
	}
	if click.untimed {
		// It would end a large insert, or a DELETE, at every try.
		click.conns.options.Settings = append(click.conns.options.Settings, ch.SettingInt("max_execution_time", 0))
	}
	return nil
}

// Close implements db.Database.
func (click *Database) Close() { click.conns.open.Close() }

// Dialect implements db.Database.
func (click *Database) Dialect() db.Dialect { return dialect }

// Reader implements db.Database. Its queries do not name the database: the driver
// binds values into the text, and would take a $1 in that name for one.
func (click *Database) Reader(database string) *db.Reader {
	options := click.parsed
	options.Auth.Database = database
	return &db.Reader{Dialect: dialect, DB: driver.OpenDB(&options)}
}

// DefaultSchema implements db.Database.
func (click *Database) DefaultSchema() string { return click.defaultSchema }
