// Package reader reads a dataset back, from either database. It never writes,
// and knows no ledger: whoever opens it finds out what the dataset holds.
package reader

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
)

// Conn reads one schema. It connects at the first query, and is safe for concurrent use.
type Conn struct {
	db *sql.DB
	// schema is empty on ClickHouse, where it is the connection's database. That
	// driver binds values into the text, and would take a $1 in a name for one.
	schema string
}

// OpenPostgres returns a connection to a PostgreSQL schema.
func OpenPostgres(config pgx.ConnConfig, schema string) *Conn {
	return &Conn{db: stdlib.OpenDB(config), schema: schema}
}

// OpenClickHouse returns a connection to a ClickHouse database.
func OpenClickHouse(options clickhouse.Options, database string) *Conn {
	options.Auth.Database = database
	return &Conn{db: clickhouse.OpenDB(&options)}
}

// Close ends the connection.
func (c *Conn) Close() error { return c.db.Close() }

func (c *Conn) isClickHouse() bool { return c.schema == "" }

// Pick returns the SQL that is written for c's kind of database.
func (c *Conn) Pick(postgres, clickHouse string) string {
	if c.isClickHouse() {
		return clickHouse
	}
	return postgres
}

// Table returns how a query names one of the schema's tables, views or functions.
func (c *Conn) Table(name string) string {
	if c.isClickHouse() {
		return pgx.Identifier{strings.ReplaceAll(name, `\`, `\\`)}.Sanitize()
	}
	return pgx.Identifier{c.schema, name}.Sanitize()
}

// Each runs a query, in which args are $1, $2 and so on in both databases. As
// each row arrives it scans it into columns, by database/sql's rules, and calls row.
func (c *Conn) Each(ctx context.Context, query string, args, columns []any, row func() error) error {
	rows, err := c.db.QueryContext(ctx, query, args...)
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
