package main

import (
	"context"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/loader/clickhouse"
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

// openDataset is a dataset's rows, and a loader in this process that knows its ledger.
type openDataset struct {
	*loaderv1.Dataset
	rows   *reader.Conn
	loader *loaderConn
}

// open fails if the schema holds no dataset. The caller closes what it returns.
func (f *readerFlags) open(ctx context.Context, a *app) (*openDataset, error) {
	conn, err := f.database.startLoader(ctx, a)
	if err != nil {
		return nil, err
	}
	d := &openDataset{Dataset: &loaderv1.Dataset{Schema: f.schema}, loader: conn}
	if err = d.refresh(ctx); err == nil {
		d.rows, err = f.connect(d.Dataset)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return d, nil
}

func (f *readerFlags) connect(dataset *loaderv1.Dataset) (*reader.Conn, error) {
	dsn, err := f.database.parseDSN()
	if err != nil {
		return nil, err
	}
	if dataset.GetDatabase() == loaderv1.Database_DATABASE_POSTGRES {
		return reader.OpenPostgres(*dsn.URL, dataset.GetSchema())
	}
	options, err := clickhouse.ParseOptions(dsn)
	if err != nil {
		return nil, err
	}
	return reader.OpenClickHouse(*options, dataset.GetSchema()), nil
}

// refresh reads the ledger again.
func (d *openDataset) refresh(ctx context.Context) error {
	resp, err := loaderv1.NewLoaderServiceClient(d.loader).Status(ctx, &loaderv1.StatusRequest{Schema: new(d.GetSchema())})
	if err != nil {
		return plainly(err)
	}
	d.Dataset = resp.GetDatasets()[0]
	return nil
}

func (d *openDataset) close() {
	_ = d.rows.Close() // It has written nothing.
	d.loader.Close()
}
