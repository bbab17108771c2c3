// Package db says what Weir needs of a database. Each database has a package under this one, and knows no kind of module.
//
// A [Driver] connects to a DSN and gives a [Database], which keeps a dataset's
// ledger and writes its segments. The rules are not the database's to make: it asks
// package ledger, and makes the answer true. dev/dbtest holds every database to this contract.
package db

import (
	"context"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// Database is what the loader needs of PostgreSQL or ClickHouse. Several
// loaders use one database at once, and any of them may stall or die between
// any two statements.
//
// An error that no retry can mend is a ledger.RefusalError. Writers retry all others.
type Database interface {
	// Dialect says how its SQL differs.
	Dialect() Dialect
	// Close waits for the connections in use, and closes all.
	Close()
	// Reader returns connections of their own to a schema, which the caller closes.
	Reader(schema string) *Reader

	// DefaultSchema is the schema that the DSN names.
	DefaultSchema() string

	// Schemas lists the schemas that have a ledger.
	Schemas(ctx context.Context) ([]string, error)

	// Read returns a schema's ledger, or ledger.ErrNoDataset.
	Read(ctx context.Context, schema string) (*ledger.Ledger, error)

	// Update changes a schema's ledger under the dataset-wide lock, at a new
	// epoch, and makes the tables agree as ledger.Change says. A schema with no
	// dataset has the zero ledger, and is left alone if update fails. When Update
	// returns, no write of an attempt that it ended can land, and the ranges that
	// it handed out have no rows above their records. It may call update more than once.
	Update(ctx context.Context, schema string, update func(*ledger.Ledger) error) (*ledger.Ledger, error)

	// WriteNotes stores some notes of a revision, which count once the ledger lists it.
	WriteNotes(ctx context.Context, schema, revision string, notes []*loaderv1.Note) error
	// ReadNotes yields every note that was stored, in no order.
	ReadNotes(ctx context.Context, schema string, yield func(*loaderv1.Note)) error
	// Query yields each row of a query that selects one column of text.
	Query(ctx context.Context, query string, yield func(string)) error

	// Apply asks the step's range whether it is Applied or may Advance, writes
	// the rows or deletes those undone, and returns the new record. It records
	// nothing unless Chunks reached io.EOF.
	Apply(ctx context.Context, s Segment) (ledger.Range, error)
}

// Segment is one segment on its way into a database.
type Segment struct {
	Schema string
	Layout schema.Layout
	Step   ledger.Step
	Chunks Chunks
}

// Chunks is a segment's rows, in the order of their tables.
type Chunks interface {
	// Next returns io.EOF after the last chunk, and any other error if the segment
	// did not arrive whole. A chunk's Data is valid until the next call.
	Next() (Chunk, error)
}

// Chunk is some whole rows of one table, encoded for the database.
type Chunk struct {
	// Table is an index into the layout's tables.
	Table int
	Rows  int
	Data  []byte
}

// SchemaSearcher is a Database whose default schema comes from a search path, and so can move.
type SchemaSearcher interface {
	// CheckDefaultSchema refuses the default if the dataset that it stands for may be in another schema.
	CheckDefaultSchema(ctx context.Context) error
}

// ChooseSchema returns the schema that was typed, or else d's default.
func ChooseSchema(ctx context.Context, d Database, typed string) (string, error) {
	if typed != "" {
		return typed, nil
	}
	if searcher, ok := d.(SchemaSearcher); ok {
		return d.DefaultSchema(), searcher.CheckDefaultSchema(ctx)
	}
	return d.DefaultSchema(), nil
}
