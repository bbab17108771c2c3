package db

import "context"

// RowStore is a Database that fills the tables which a kind has in its [Extras].
// dev/dbtest has a case for each sentence of the method's comment.
type RowStore interface {
	// StoreRows adds some rows, or none, to one of those tables, and leaves the ledger as it is.
	// A row is a JSON object with a value for each column, and its numbers may have any size.
	// Text stays text, however long. A row whose key the table has is no error, and a
	// reader may then find either row, or both. If a row does not fit its table, none is stored.
	// It refuses a table that is missing.
	StoreRows(ctx context.Context, schema, table string, rows [][]byte) error
}
