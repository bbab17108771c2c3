package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader"
	"github.com/weir-data/weir/services/loader/clickhouse"
	"github.com/weir-data/weir/services/loader/ledger"
	"github.com/weir-data/weir/services/loader/postgres"
)

const defaultConnections = 8

var errNoDSN = errors.New("name the database with --dsn or WEIR_DSN")

// database is a loader.Database that this process has opened.
type database interface {
	loader.Database
	LogTo(*slog.Logger)
	Close()
}

// driver is one kind of database, as a DSN names it.
type driver struct {
	connect       connectFunc
	defaultSchema func(loader.DSN) (string, error)
	ddl           func(schemaName string, layout schema.Layout) ([]string, error)
	// constraintDDL is nil for a database that has none.
	constraintDDL func(schemaName string, d ledger.Dataset) []string
}

type connectFunc func(context.Context, loader.DSN, loader.DatabaseOptions) (database, error)

var drivers = map[loaderv1.Database]driver{
	loaderv1.Database_DATABASE_POSTGRES:   {connect: connectWith(postgres.Connect), defaultSchema: postgres.DefaultSchema, ddl: postgres.DDL, constraintDDL: postgres.ConstraintDDL},
	loaderv1.Database_DATABASE_CLICKHOUSE: {connect: connectWith(clickhouse.Connect), defaultSchema: clickhouse.DefaultSchema, ddl: clickhouse.DDL},
}

func connectWith[D database](connect func(context.Context, loader.DSN, loader.DatabaseOptions) (D, error)) connectFunc {
	return func(ctx context.Context, dsn loader.DSN, o loader.DatabaseOptions) (database, error) {
		return connect(ctx, dsn, o)
	}
}

// databaseFlags say how a loader in this process uses its database.
type databaseFlags struct {
	dsn         string
	connections int
	writeMode   string
	effort      effortFlags
	// loads says that the command is of no use on a server that is read-only.
	loads bool
}

// register adds --dsn alone, which is all that a command needs if it loads nothing.
func (f *databaseFlags) register(flags *pflag.FlagSet) {
	f.connections, f.writeMode = defaultConnections, string(loader.WriteAuto)
	flags.StringVar(&f.dsn, "dsn", "", "the database, as postgres://… or clickhouse://…; also read from SUBSTREAMS_SINK_DSN")
}

func (f *databaseFlags) registerForLoading(flags *pflag.FlagSet) {
	f.register(flags)
	f.loads = true
	flags.IntVar(&f.connections, "db-connections", f.connections, "most connections to the database; one is kept for the ledger and one for live blocks")
	flags.StringVar(&f.writeMode, "write-mode", f.writeMode, "how rows are sent: auto, copy, batch-insert or row-insert")
	f.effort.register(flags)
}

func (f *databaseFlags) parseDSN() (loader.DSN, error) {
	text := cmp.Or(f.dsn, os.Getenv("SUBSTREAMS_SINK_DSN"))
	if text == "" {
		return loader.DSN{}, errNoDSN
	}
	return loader.ParseDSN(text)
}

// connect opens the database, which the caller closes.
func (f *databaseFlags) connect(ctx context.Context) (database, error) {
	if f.connections < loader.MinConnections || f.connections > 1000 {
		return nil, fmt.Errorf("--db-connections must be from %d to 1000", loader.MinConnections)
	}
	mode, err := loader.ParseWriteMode(f.writeMode)
	if err != nil {
		return nil, err
	}
	if err := f.effort.check(); err != nil {
		return nil, err
	}
	dsn, err := f.parseDSN()
	if err != nil {
		return nil, err
	}
	return drivers[dsn.Database].connect(ctx, dsn, loader.DatabaseOptions{Connections: f.connections, WriteMode: mode, Writes: f.loads})
}

// loaderConfig also has db report to the loader's log.
func (f *databaseFlags) loaderConfig(db database, log *slog.Logger) loader.Config {
	db.LogTo(log)
	return loader.Config{Database: db, Connections: f.connections, Effort: f.effort.value(), Log: log}
}
