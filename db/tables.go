package db

import (
	"context"

	"github.com/weir-data/weir/pkg/ledger"
)

// Counter is an [Editor] that answers for the number of rows in the user's tables. It is safe beside a writer.
type Counter interface {
	// CountRows compares each table with the rows that edits, and all that they set off, have left in it.
	CountRows(ctx context.Context, schema string) (TableReport, error)
}

// Prover is a Counter that can also make the user's tables afresh. It is safe beside a writer.
type Prover interface {
	// FindStale describes a table that has been restored or emptied, and has fewer rows than it should. It counts no other.
	FindStale(ctx context.Context, schema string) (problem string, _ error)
	// AcceptCounts takes the tables' rows as they are now for right.
	AcceptCounts(ctx context.Context, schema string) error
	// Replay applies a source's edits to empty copies of the tables, and compares those with the
	// tables as the last final block left them. It changes nothing else, and leaves nothing behind.
	Replay(ctx context.Context, schema string, source EditSource) (TableReport, error)
}

// EditSource yields the edits of a ledger's final blocks, in order. A chunk's Data is valid until the next.
type EditSource func(l *ledger.Ledger, yield func(Chunk) error) error

// TableReport is the outcome of a check of whole tables.
type TableReport struct {
	// Tables counts those that were checked, and Rows their rows.
	Tables, Rows uint64
	// Problems each begin with a table, and LeftOut with what was not checked.
	Problems, LeftOut []string
}
