package db

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/weir-data/weir/pkg/ledger"
)

// Editor is a Database that also takes datasets of edits (package edits), whose tables are the user's own.
//
// For such a dataset Update makes only _blocks_ and what undo needs, and sets the
// ledger's limits from what it finds in the catalog. It refuses a new one if the
// schema has no table, or has rows.
//
// Apply gives the tables as they are at that moment the result of each edit in turn,
// and an undo, or blocks that the ledger gives up, put them back as they were. A step
// that the tables no longer allow gives [ledger.ErrStale]. An edit that cannot be
// applied is refused by its block, table, key and column, or else gives [ErrTogether].
// A database that can only append says so in the limits, and takes inserts and upserts alone.
type Editor interface {
	// SetUp is Update after a script, unless the dataset has run that one before. Where the database
	// has transactions for them, both take effect or neither.
	SetUp(ctx context.Context, schema string, script Script, update func(*ledger.Ledger) error) (*ledger.Ledger, error)
}

// Script is a user's SQL, which makes or changes the tables. Its Text may be empty.
type Script struct {
	// Name is what errors call it.
	Name, Text string
	// KeepRows lets a new dataset begin with rows that the script did not insert.
	KeepRows bool
}

// Sum is how a ledger knows the script.
func (s Script) Sum() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s.Text))) }

// ErrTogether means that the database refused rows which were written together, and does not say
// which. Nothing is recorded. It is never the error of a segment that is sent [Segment.Singly].
var ErrTogether = errors.New("some rows were refused together")

// RefuseEdits is the answer of a database that is no Editor.
func (d Dialect) RefuseEdits() error {
	return ledger.Refusef("this module changes tables that SQL has made, which Weir cannot load on %s: load it into PostgreSQL, "+
		"or if it only inserts, write a message for each table and give --proto-file-override (docs/tables.md)", d.Name)
}
