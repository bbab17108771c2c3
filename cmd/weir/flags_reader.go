package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/notebook"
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

// openDataset is a dataset's rows, a loader of this process, and the ledger as it was when they were opened.
type openDataset struct {
	*ledger.Ledger
	schema string
	rows   *db.Reader
	loader *loaderConn
}

// open fails if the schema holds no dataset. The caller closes what it returns.
func (f *readerFlags) open(ctx context.Context, a *app) (*openDataset, error) {
	conn, err := f.database.startLoader(ctx, a)
	if err != nil {
		return nil, err
	}
	d := &openDataset{loader: conn}
	if d.schema, err = db.ChooseSchema(ctx, conn.database, f.schema); err != nil {
		err = fmt.Errorf("schema %q: %w", d.schema, err)
	} else {
		d.Ledger, err = d.readLedger(ctx)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	d.rows = conn.database.Reader(d.schema)
	return d, nil
}

func (d *openDataset) readLedger(ctx context.Context) (*ledger.Ledger, error) {
	l, err := d.loader.database.Read(ctx, d.schema)
	if errors.Is(err, ledger.ErrNoDataset) {
		return nil, fmt.Errorf("schema %q holds no dataset: name one that `weir status` lists with --schema", d.schema)
	}
	return l, err
}

// upgrade gives the dataset all that the start of a run would: today's format, and its kind's views and tables.
func (d *openDataset) upgrade(ctx context.Context) error {
	upgraded, err := d.loader.database.Update(ctx, d.schema, func(l *ledger.Ledger) error {
		if l.ID != d.ID {
			return errors.New("the dataset was dropped or replaced just now: run the command again")
		}
		l.Upgrade()
		return nil
	})
	if err != nil {
		return fmt.Errorf("schema %q: %w", d.schema, err)
	}
	d.Ledger = upgraded
	return nil
}

func (d *openDataset) readNotes(ctx context.Context) (*notebook.Book, error) {
	return notebook.Read(ctx, loaderv1.NewLoaderServiceClient(d.loader), d.schema)
}

func (d *openDataset) requireState() error {
	if pools.HasState(d.Dataset) {
		return nil
	}
	return fmt.Errorf("schema %q is filled by module %s, which has no pool state: name a dataset of pool-state's db_out or events_out", d.schema, d.Module.Name)
}

func (d *openDataset) close() {
	_ = d.rows.Close() // It has written nothing.
	d.loader.Close()
}
