package dbtest

import (
	"bytes"
	"context"
	"log/slog"
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/clickhouse"
	"github.com/weir-data/weir/db/postgres"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// No other file names the package of the interface, or of a database.
type (
	database = db.Database
	segment  = db.Segment
	chunk    = db.Chunk
)

// backend is what the suite must know of a database.
type backend struct {
	kind   loaderv1.Database
	format codec.Format
	start  func(testdb.Options) (*testdb.Server, error)
	driver db.Driver

	// query runs SQL as a user does, without the code under test.
	query  func(ctx context.Context, dsn, statement string) ([][]string, error)
	escape *strings.Replacer // for a name in double quotes
	// In these statements @ stands for the schema. setFormat changes the ledger's, and insertItem adds a user's row to a block.
	createSchema, dropSchema, setFormat, insertItem, feedView string
	// onlyReads spares the suite a fault at messages that can change nothing. It may always say no.
	onlyReads func(message []byte) bool
}

var backends = map[string]backend{
	"postgres": {
		kind: loaderv1.Database_DATABASE_POSTGRES, format: codec.Postgres,
		start: testdb.StartPostgres, driver: postgres.Driver,
		query: harness.TryQuery, escape: strings.NewReplacer(`"`, `""`),
		createSchema: `CREATE SCHEMA @`, dropSchema: `DROP SCHEMA IF EXISTS @ CASCADE`,
		setFormat:  `UPDATE @._weir_dataset_ SET format = %d`,
		insertItem: `INSERT INTO @.items (_block_number_, _block_timestamp_, label) VALUES (%d, now(), 'theirs')`,
		feedView:   `CREATE MATERIALIZED VIEW @.fed AS SELECT label FROM @.items`,
		onlyReads:  func([]byte) bool { return false }, // A SELECT may take a lock.
	},
	"clickhouse": {
		kind: loaderv1.Database_DATABASE_CLICKHOUSE, format: codec.ClickHouse,
		start: testdb.StartClickHouse, driver: clickhouse.Driver,
		query: harness.TryQuery, escape: strings.NewReplacer(`"`, `""`, `\`, `\\`),
		createSchema: `CREATE DATABASE @`, dropSchema: `DROP DATABASE IF EXISTS @`,
		setFormat:  `INSERT INTO @._weir_ledger_ SELECT 0, 18446744073709551615, 0, '{"format": %d}'`,
		insertItem: `INSERT INTO @.items (_block_number_, _block_timestamp_, _row_id_, label) VALUES (%d, 1700000000, 99, 'theirs')`,
		feedView:   `CREATE MATERIALIZED VIEW @.fed ENGINE = Null AS SELECT label FROM @.items`,
		onlyReads: func(message []byte) bool {
			const query, data = 1, 2 // The first byte of a packet.
			return message[0] != data && (message[0] != query || bytes.Contains(message, []byte("SELECT ")))
		},
	},
}

// connect is one loader's hold on a database.
func (b backend) connect(ctx context.Context, dsn string) (database, error) {
	parsed, err := db.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	return b.driver.Connect(ctx, parsed, db.Options{Connections: 6, Writes: true, Extras: kinds.All{}.Extras, Log: slog.Default()})
}

func (b backend) ddl(schemaName string, layout schema.Layout) ([]string, error) {
	return b.driver.DDL(schemaName, ledger.Dataset{Layout: layout}, db.Extras{})
}
