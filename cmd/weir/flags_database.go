package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/services/loader"
)

const defaultConnections = 8

var errNoDSN = errors.New("name the database with --dsn or WEIR_DSN")

// databaseFlags say how a loader in this process uses its database.
type databaseFlags struct {
	dsn         string
	connections int
	writeMode   string
	cluster     string
	effort      effortFlags
	// loads says that the command is of no use on a server that is read-only.
	loads bool
}

// register adds --dsn alone, which is all that a command needs if it loads nothing.
func (f *databaseFlags) register(flags *pflag.FlagSet) {
	f.connections, f.writeMode = defaultConnections, string(db.WriteAuto)
	flags.StringVar(&f.dsn, "dsn", "", "the database, as postgres://… or clickhouse://…; also read from SUBSTREAMS_SINK_DSN")
}

func (f *databaseFlags) registerForLoading(flags *pflag.FlagSet) {
	f.register(flags)
	f.loads = true
	flags.IntVar(&f.connections, "db-connections", f.connections, "most connections to the database; one is kept for the ledger and one for live blocks")
	flags.StringVar(&f.writeMode, "write-mode", f.writeMode, "how rows are sent: auto, copy, batch-insert or row-insert")
	f.registerCluster(flags)
	f.effort.register(flags)
}

func (f *databaseFlags) registerCluster(flags *pflag.FlagSet) {
	flags.StringVar(&f.cluster, "cluster", "", "make a new ClickHouse dataset on every replica of the cluster with this `name`")
}

func (f *databaseFlags) parseDSN() (db.DSN, error) {
	text := cmp.Or(f.dsn, os.Getenv("SUBSTREAMS_SINK_DSN"))
	if text == "" {
		return db.DSN{}, errNoDSN
	}
	return db.ParseDSN(text)
}

// connect opens the database, which the caller closes.
func (f *databaseFlags) connect(ctx context.Context, a *app) (db.Database, error) {
	if f.connections < db.MinConnections || f.connections > 1000 {
		return nil, fmt.Errorf("--db-connections must be from %d to 1000", db.MinConnections)
	}
	mode, err := db.ParseWriteMode(f.writeMode)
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
	driver, err := drivers.For(dsn)
	if err != nil {
		return nil, err
	}
	if f.cluster != "" && !driver.HasClusters {
		return nil, fmt.Errorf("--cluster is not for %s: leave it out", driver.Name)
	}
	return driver.Connect(ctx, dsn, db.Options{Connections: f.connections, WriteMode: mode, Writes: f.loads, Cluster: f.cluster, Extras: allKinds(pools.List{}).Extras, Log: a.log})
}

func (f *databaseFlags) loaderConfig(database db.Database, a *app) loader.Config {
	return loader.Config{Database: database, Connections: f.connections, ReadBack: allKinds(pools.List{}).ReadBack, Effort: f.effort.value(), Log: a.log}
}
