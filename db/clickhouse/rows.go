package clickhouse

import (
	"bytes"
	"context"
)

// StoreRows implements db.Database.
func (click *Database) StoreRows(ctx context.Context, schema, table string, rows [][]byte) error {
	if len(rows) == 0 {
		return nil // With no data in the statement, the server would wait for some.
	}
	return click.conns.with(ctx, func(c *conn) error {
		everywhere, err := click.everywhere(ctx, c, schema)
		if err != nil {
			return err
		}
		return c.exec(ctx, `INSERT INTO `+qualified(schema, table)+" FORMAT JSONEachRow\n"+string(bytes.Join(rows, []byte("\n"))), everywhere...)
	})
}
