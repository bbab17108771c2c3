package db

import (
	"context"
	"database/sql"
	"fmt"
)

// Reader reads one schema back, and never writes. It connects at the first query, and is safe for concurrent use.
type Reader struct {
	Dialect
	DB *sql.DB
	// Prefix goes before each name. It is empty where the schema is the connection's own.
	Prefix string
}

// Close ends the connections.
func (r *Reader) Close() error { return r.DB.Close() }

// Table returns how a query names one of the schema's tables, views or functions.
func (r *Reader) Table(name string) string { return r.Prefix + r.Quote(name) }

// Each runs a query, in which args are $1, $2 and so on in every database. As
// each row arrives it scans it into columns, by database/sql's rules, and calls row.
func (r *Reader) Each(ctx context.Context, query string, args, columns []any, row func() error) error {
	rows, err := r.DB.QueryContext(ctx, query, args...)
	if err != nil {
		return fmt.Errorf("read the database: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(columns...); err != nil {
			return fmt.Errorf("read the database: %w", err)
		}
		if err := row(); err != nil {
			return err
		}
	}
	if err := rows.Err(); err != nil {
		return fmt.Errorf("read the database: %w", err)
	}
	return nil
}
