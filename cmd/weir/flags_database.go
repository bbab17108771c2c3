package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"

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
	Close()
}

// driver is one kind of database, as a DSN's scheme names it.
type driver struct {
	connect       connectFunc
	defaultSchema func(loader.DSN) string
	ddl           func(schemaName string, layout schema.Layout) ([]string, error)
	// constraintDDL is nil for a database that has none.
	constraintDDL func(schemaName string, d ledger.Dataset) []string
}

type connectFunc func(context.Context, loader.DSN, loader.DatabaseOptions) (database, error)

func driverFor(dsn loader.DSN) (driver, error) {
	switch dsn.URL.Scheme {
	case "postgres", "postgresql", "psql":
		return driver{connect: connectWith(postgres.Connect), defaultSchema: postgres.DefaultSchema, ddl: postgres.DDL, constraintDDL: postgres.ConstraintDDL}, nil
	case "clickhouse":
		return driver{connect: connectWith(clickhouse.Connect), defaultSchema: clickhouse.DefaultSchema, ddl: clickhouse.DDL}, nil
	}
	return driver{}, errors.New("the DSN must begin with postgres:// or clickhouse://")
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
}

// register adds --dsn alone, which is all that a command needs if it loads nothing.
func (f *databaseFlags) register(flags *pflag.FlagSet) {
	f.connections, f.writeMode = defaultConnections, string(loader.WriteAuto)
	flags.StringVar(&f.dsn, "dsn", "", "the database, as postgres://… or clickhouse://…; also read from SUBSTREAMS_SINK_DSN")
}

func (f *databaseFlags) registerForLoading(flags *pflag.FlagSet) {
	f.register(flags)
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
	d, err := driverFor(dsn)
	if err != nil {
		return nil, err
	}
	return d.connect(ctx, dsn, loader.DatabaseOptions{Connections: f.connections, WriteMode: mode})
}

func (f *databaseFlags) loaderConfig(db database, log *slog.Logger) loader.Config {
	return loader.Config{Database: db, Connections: f.connections, Effort: f.effort.value(), Log: log}
}
