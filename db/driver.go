package db

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// Driver is all that the rest of Weir knows of one database.
type Driver struct {
	Dialect
	// Schemes begin its DSNs. The empty one stands for a DSN of name=value settings.
	Schemes []string
	// HasClusters says that it heeds [Options.Cluster].
	HasClusters bool
	// Connect checks that the server lets Weir in, and will do.
	Connect func(context.Context, DSN, Options) (Database, error)
	// DefaultSchema is the schema that a DSN names, as far as that can be told without a server.
	DefaultSchema func(DSN) (string, error)
	// DDL returns the statements that make a new dataset's tables, and what goes with them.
	DDL func(schema string, d ledger.Dataset, extras Extras) ([]string, error)
}

// Dialect is what a query, or whoever sends rows, must know of its database.
type Dialect struct {
	// Database tells an extractor to encode rows in Format.
	Database loaderv1.Database
	Format   codec.Format
	// SizeBesideLive is how many bytes a backfill's commit may have without holding up a live one for long.
	SizeBesideLive uint64
	// Name is in lower case, such as postgres.
	Name string
	// Quote makes a name safe in a statement.
	Quote func(name string) string
	// TableName is what the database calls one of a layout's tables.
	TableName func(schema.Table) string
}

// Qualified is how a query names a table of a schema.
func (d Dialect) Qualified(schema string, table schema.Table) string {
	return d.Quote(schema) + "." + d.Quote(d.TableName(table))
}

// Drivers is the databases that a program knows.
type Drivers []Driver

// For returns the driver that a DSN is for.
func (all Drivers) For(dsn DSN) (Driver, error) {
	var usual []string
	for _, d := range all {
		if slices.Contains(d.Schemes, dsn.Scheme) {
			return d, nil
		}
		usual = append(usual, d.Schemes[0]+"://")
	}
	return Driver{}, fmt.Errorf("the DSN must begin with %s", strings.Join(usual, " or "))
}

// MinConnections is one each for a backfill, a live stream and the ledger.
const MinConnections = 3

// WriteMode is how rows are sent to the database. Every mode stores the same rows.
type WriteMode string

// The write modes, by the names that `substreams sink` gives them.
const (
	WriteAuto        WriteMode = "auto"
	WriteCopy        WriteMode = "copy"
	WriteBatchInsert WriteMode = "batch-insert"
	WriteRowInsert   WriteMode = "row-insert"
)

// ParseWriteMode returns the mode called name.
func ParseWriteMode(name string) (WriteMode, error) {
	modes := []WriteMode{WriteAuto, WriteCopy, WriteBatchInsert, WriteRowInsert}
	if !slices.Contains(modes, WriteMode(name)) {
		return "", fmt.Errorf("unknown write mode %q: use one of %v", name, modes)
	}
	return WriteMode(name), nil
}

// Options is what a driver takes to connect.
type Options struct {
	// Connections is the most that may be open at once, and at least MinConnections.
	Connections int
	WriteMode   WriteMode
	// Writes refuses a server that is read-only.
	Writes bool
	// Cluster, unless it is empty, names the servers on which a new dataset is made.
	Cluster string
	// Extras says what goes with a dataset's tables.
	Extras func(dialect Dialect, schema string, d ledger.Dataset) Extras
	// Log hears of long waits.
	Log *slog.Logger
}
