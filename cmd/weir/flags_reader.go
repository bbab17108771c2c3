package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader"
	"github.com/weir-data/weir/services/loader/clickhouse"
	"github.com/weir-data/weir/services/loader/ledger"
	"github.com/weir-data/weir/services/loader/poolviews"
	"github.com/weir-data/weir/services/loader/postgres"
	"github.com/weir-data/weir/services/reader"
)

// readerFlags name a dataset that a command reads from its database.
type readerFlags struct {
	database databaseFlags
	schema   string
}

func (f *readerFlags) register(flags *pflag.FlagSet) {
	f.database.register(flags)
	registerSchema(flags, &f.schema)
}

// openDataset is a dataset's rows, and its ledger as it was when opened.
type openDataset struct {
	*ledger.Ledger
	schema string
	rows   *reader.Conn
	db     database
}

// open fails if the schema holds no dataset. The caller closes what it returns.
func (f *readerFlags) open(ctx context.Context) (*openDataset, error) {
	db, err := f.database.connect(ctx)
	if err != nil {
		return nil, err
	}
	d := &openDataset{db: db}
	if d.schema, err = loader.ChooseSchema(ctx, db, f.schema); err != nil {
		err = fmt.Errorf("schema %q: %w", d.schema, err)
	} else if d.Ledger, err = d.readLedger(ctx); err == nil {
		d.rows, err = f.connect(db.Kind(), d.schema)
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return d, nil
}

func (f *readerFlags) connect(kind loaderv1.Database, schema string) (*reader.Conn, error) {
	dsn, err := f.database.parseDSN()
	if err != nil {
		return nil, err
	}
	if kind == loaderv1.Database_DATABASE_POSTGRES {
		config, err := postgres.ParseConfig(dsn)
		if err != nil {
			return nil, err
		}
		return reader.OpenPostgres(*config.ConnConfig, schema), nil
	}
	options, err := clickhouse.ParseOptions(dsn)
	if err != nil {
		return nil, err
	}
	return reader.OpenClickHouse(*options, schema), nil
}

func (d *openDataset) readLedger(ctx context.Context) (*ledger.Ledger, error) {
	l, err := d.db.Read(ctx, d.schema)
	if errors.Is(err, ledger.ErrNoDataset) {
		return nil, fmt.Errorf("schema %q holds no dataset: name one that `weir status` lists with --schema", d.schema)
	}
	return l, err
}

func (d *openDataset) requireChangeset() error {
	if poolviews.Fit(d.Layout) {
		return nil
	}
	return fmt.Errorf("schema %q is filled by module %s, which has no pool state: name a dataset of pool-state's db_out or events_out", d.schema, d.Module.Name)
}

func (d *openDataset) close() {
	_ = d.rows.Close() // It has written nothing.
	d.db.Close()
}
