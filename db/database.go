// Package db says what Weir needs of a database. Each database has a package under this one, and knows no kind of module.
//
// A [Driver] connects to a DSN and gives a [Database], which keeps a dataset's
// ledger and writes its segments. The rules are not the database's to make: it asks
// package ledger, and makes the answer true. dev/dbtest holds every database to this contract.
package db

import (
	"context"
	"errors"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Database keeps a dataset's tables and ledger in a schema, apart from those of
// every other schema. The name of a schema, a table or a column is never taken for
// SQL. Any number of processes and goroutines may use one dataset at once, and
// each block still gets its rows once.
//
// At no moment does the ledger hold a block that lacks a row. What a call has
// confirmed outlives a crash of the server. If the server is restored to an earlier
// moment, the ledger goes back with the rows, and a segment under way is not recorded.
//
// Users' own tables stay as they are, and so do users' rows in the dataset's
// tables, except in blocks that the ledger gives up. A removal of such blocks that
// a failure interrupts is finished when the caller tries again, whoever wrote the rows.
//
// An error that no retry can mend is a [ledger.RefusalError], and the same call
// succeeds once its cause is gone. A ledger of a newer format is refused. A server
// that cannot be reached is no refusal, and calls succeed again once it is back.
// A call that waits for the server ends when its context does, which is no refusal either.
//
// The caller stops at a refusal, opens the dataset again after [ledger.ErrStale],
// and may repeat a call after any other error. With an error, the other results
// mean nothing. Block numbers fit in an int64, and names of schemas in 63 bytes.
type Database interface {
	// Dialect says which database this is, and so in which format it takes chunks.
	Dialect() Dialect

	// Close ends the connections, after which every call fails.
	Close()

	// Reader reads a schema's tables by the dialect's names for them, on connections of its own.
	Reader(schema string) *Reader

	// DefaultSchema is the DSN's schemaName, or else the schema in which a plain
	// CREATE TABLE would put its table.
	DefaultSchema() string

	// Schemas lists every schema that has a dataset, in ascending order, and none
	// in which no Update has begun to make one.
	Schemas(ctx context.Context) ([]string, error)

	// Read returns a schema's ledger, with all that Update and Apply have confirmed
	// in any process. A schema that is missing, or has no dataset, gives
	// [ledger.ErrNoDataset]. The ledger is that of one moment, whatever changes
	// meanwhile. Read waits for no segment or update that is under way.
	Read(ctx context.Context, schema string) (*ledger.Ledger, error)

	// Update lets update change a schema's ledger, and stores and returns the result.
	// A schema with no dataset has the zero ledger, and is made if it is missing.
	// The ledger that update sees has an Epoch higher than any that was stored before.
	// While the clock goes forward, that includes those which a restore has taken back.
	// If update fails, Update returns its error, makes nothing and disturbs no writer.
	// Updates of one schema take effect one at a time, each on the result of the last.
	//
	// It makes the tables and columns that the layout has gained, and keeps the rows
	// that are there. It renames and converts columns in place, and refuses a conversion,
	// naming a block, unless every value is within the column's [schema.Bounds]. It takes on an empty table that is as it would have made it. If
	// anything else has a new table's name, it refuses and makes nothing. It refuses a
	// dataset that has lost a table or a column, or whose column has changed its type.
	// It removes every row of the blocks that the ledger no longer holds, whoever wrote
	// it, and no other row.
	//
	// To change or remove an unfinished range ends its attempt, and Update does not wait
	// for that writer. The change is made to the last record that the attempt wrote. When
	// Update returns, no row that the attempt wrote above that record is left, even in
	// blocks that nobody claims now. No write of an ended attempt can land later,
	// wherever its process had stalled. Writers of other ranges go on, even in mid-segment.
	//
	// A process that stalls in Update holds up others only for a while, and harms
	// nothing of theirs when it wakes. An Update that loses its connection has stored
	// all of its change or none, and can be repeated.
	//
	// The caller's update may run several times, even on its own stored result, so it
	// must be safe to apply twice. It gives a new dataset an ID, or fails. In the ledger
	// that Update returns, the ranges of other writers may have moved on already.
	Update(ctx context.Context, schema string, update func(*ledger.Ledger) error) (*ledger.Ledger, error)

	// Drop removes the dataset with that id: the tables, views and ledger that Weir made,
	// and the schema too if Weir made that and nothing else is in it. It takes a dataset
	// that has lost a table. It refuses, and changes nothing, while a view of a user's is
	// fed by one of those tables. A schema with no dataset gives [ledger.ErrNoDataset],
	// and one with another is refused.
	//
	// It calls last before the ledger goes, and fails if that does. A Drop that fails can be
	// repeated, and until then the ledger holds no block that lacks a row.
	Drop(ctx context.Context, schema, id string, last func() error) error

	// WriteNotes adds some notes, or none, to a revision, and leaves the ledger as it
	// is. It refuses a schema that has no dataset.
	//
	// The caller writes a key once in each revision, so after an error it begins another.
	// Keys and values have no NUL, and a key has at most 1,024 bytes.
	WriteNotes(ctx context.Context, schema, revision string, notes []*loaderv1.Note) error

	// ReadNotes yields each of a dataset's notes once, with its revision and in no
	// order, whether or not the ledger lists that revision.
	ReadNotes(ctx context.Context, schema string, yield func(*loaderv1.Note)) error

	// Query yields each row of a query that selects one column of text.
	Query(ctx context.Context, query string, yield func(string)) error

	// ReadRows yields a table's rows in some blocks as chunks, in no order, with the
	// columns that the table it is given has, and no others.
	ReadRows(ctx context.Context, schema string, table schema.Table, blocks span.Span, yield func(Chunk)) error

	// StoreRows adds some rows, or none, to one of Weir's own tables, and leaves the ledger as it is.
	// A row is a JSON object with a value for each column, and its numbers may have any size.
	// Text stays text, however long. A row whose key the table has is no error, and a
	// reader may then find either row, or both. If a row does not fit its table, none is stored.
	// It refuses a table that is missing.
	StoreRows(ctx context.Context, schema, table string, rows [][]byte) error

	// Apply writes a segment's rows, moves its range's record as [ledger.Range.Advance]
	// says, and returns the new record. A segment with no chunks moves the record all the
	// same. An undo removes every row of its blocks, whoever wrote it, and no other row.
	// Rows that were undone can be loaded again. Any process may apply a range's next
	// segment, whichever one applied the last.
	//
	// A range's last segment, sent again, is confirmed and writes nothing. A step that
	// Advance rejects gives that error, and changes nothing. A step for a dataset that
	// has been dropped gives [ledger.ErrStale]. An Apply that loses its connection can be
	// repeated with no Update in between, and takes effect once. Of two segments that are
	// sent at once for one record, at most one is recorded, and only its rows stay.
	// Segments of different ranges do not wait for each other.
	//
	// Unless Chunks reaches io.EOF, Apply fails and records nothing. A chunk that does not
	// hold the rows that it says is refused. Rows of a segment that failed may show, but
	// only until its range takes another. Apply waits for a chunk that is slow to come. It
	// needs a chunk's Data only until it asks for the next. It is done with Chunks when it returns.
	Apply(ctx context.Context, s Segment) (ledger.Range, error)
}

// Segment is one segment on its way into a database.
type Segment struct {
	Schema string
	// Layout is what [ledger.Dataset.Written] gave when the step's attempt began. A
	// column that it lacks is left NULL, and one that it has may be optional in the database alone.
	Layout schema.Layout
	// Step names its segment with an id that is not empty, and that no other segment has.
	Step ledger.Step
	// Chunks is never nil. It has rows only of the blocks that the step adds, and so none for an undo.
	Chunks Chunks
	// Singly is set when the segment comes again after [ErrTogether].
	Singly bool
	// BesideLive marks a backfill that shares the database with live blocks, whose delay matters more than its speed.
	BesideLive bool
	// Adoption is the dataset's.
	Adoption *ledger.Adoption
}

// Chunks is a segment's rows, in the order of their tables. A table may have any number of chunks.
type Chunks interface {
	// Next returns io.EOF after the last chunk, and any other error if the segment
	// did not arrive whole or its context has ended. A chunk's Data is valid until the next call.
	Next() (Chunk, error)
}

// Chunk is some whole rows of one table, encoded for the database.
type Chunk struct {
	// Table is an index into the layout's tables.
	Table int
	Rows  int
	Data  []byte
}

// Expirer is a Database that may remove a table's rows by itself.
type Expirer interface {
	// Expiring names the tables of a layout in which it does.
	Expiring(ctx context.Context, schema string, layout schema.Layout) ([]string, error)
}

// Expiring is that of any database.
func Expiring(ctx context.Context, d Database, schema string, layout schema.Layout) ([]string, error) {
	if expirer, ok := d.(Expirer); ok {
		return expirer.Expiring(ctx, schema, layout)
	}
	return nil, nil
}

// Overlapper is a Database that can write several segments of one range at once.
type Overlapper interface {
	// ApplyAhead is Apply for a segment of final blocks whose predecessor may not be recorded yet. It writes the
	// rows, waits for turn to return, and only then looks at the record. It waits only for a while, since what
	// it holds may be what the predecessor waits for. If the order of rows could show in the tables, it gives [ErrNotAhead].
	ApplyAhead(ctx context.Context, s Segment, turn func() error) (ledger.Range, error)
}

// ErrNotAhead means that a segment must be applied in its turn. Nothing was written.
var ErrNotAhead = errors.New("the segment cannot be applied ahead of its turn")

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
