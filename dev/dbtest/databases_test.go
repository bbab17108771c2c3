package dbtest

import (
	"bytes"
	"context"
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader"
	"github.com/weir-data/weir/services/loader/clickhouse"
	"github.com/weir-data/weir/services/loader/postgres"
)

// No other file names the package of the interface, or of a database.
type (
	database = loader.Database
	segment  = loader.Segment
	chunk    = loader.Chunk
)

// process is one loader's hold on a database.
type process interface {
	database
	Close()
}

// backend is what the suite must know of a database.
type backend struct {
	kind    loaderv1.Database
	format  codec.Format
	start   func(testdb.Options) (*testdb.Server, error)
	connect func(ctx context.Context, dsn string) (process, error)
	ddl     func(schemaName string, layout schema.Layout) ([]string, error)

	// query runs SQL as a user does, without the code under test.
	query  func(ctx context.Context, dsn, statement string) ([][]string, error)
	escape *strings.Replacer // for a name in double quotes
	// In these statements @ stands for the schema. setFormat changes the ledger's, and insertItem adds a user's row to a block.
	createSchema, dropSchema, setFormat, insertItem string
	// onlyReads spares the suite a fault at messages that can change nothing. It may always say no.
	onlyReads func(message []byte) bool
}

var backends = map[string]backend{
	"postgres": {
		kind: loaderv1.Database_DATABASE_POSTGRES, format: codec.Postgres,
		start: testdb.StartPostgres, connect: connector(postgres.Connect), ddl: postgres.DDL,
		query: harness.TryQuery, escape: strings.NewReplacer(`"`, `""`),
		createSchema: `CREATE SCHEMA @`, dropSchema: `DROP SCHEMA IF EXISTS @ CASCADE`,
		setFormat:  `UPDATE @._weir_dataset_ SET format = %d`,
		insertItem: `INSERT INTO @.items (_block_number_, _block_timestamp_, label) VALUES (%d, now(), 'theirs')`,
		onlyReads:  func([]byte) bool { return false }, // A SELECT may take a lock.
	},
	"clickhouse": {
		kind: loaderv1.Database_DATABASE_CLICKHOUSE, format: codec.ClickHouse,
		start: testdb.StartClickHouse, connect: connector(clickhouse.Connect), ddl: clickhouse.DDL,
		query: harness.TryQuery, escape: strings.NewReplacer(`"`, `""`, `\`, `\\`),
		createSchema: `CREATE DATABASE @`, dropSchema: `DROP DATABASE IF EXISTS @`,
		setFormat:  `INSERT INTO @._weir_ledger_ SELECT 0, 18446744073709551615, 0, '{"format": %d}'`,
		insertItem: `INSERT INTO @.items (_block_number_, _block_timestamp_, _row_id_, label) VALUES (%d, 1700000000, 99, 'theirs')`,
		onlyReads: func(message []byte) bool {
			const query, data = 1, 2 // The first byte of a packet.
			return message[0] != data && (message[0] != query || bytes.Contains(message, []byte("SELECT ")))
		},
	},
}

func connector[P process](connect func(context.Context, loader.DSN, loader.DatabaseOptions) (P, error)) func(context.Context, string) (process, error) {
	return func(ctx context.Context, dsn string) (process, error) {
		parsed, err := loader.ParseDSN(dsn)
		if err != nil {
			return nil, err
		}
		return connect(ctx, parsed, loader.DatabaseOptions{Connections: 6, Writes: true})
	}
}
