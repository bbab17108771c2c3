package postgres

import (
	"bytes"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// StoreRows implements db.Database.
func (pg *Database) StoreRows(ctx context.Context, schemaName, table string, rows [][]byte) error {
	return pg.transact(ctx, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf(`INSERT INTO %[1]s SELECT * FROM json_populate_recordset(NULL::%[1]s, $1::text::json) ON CONFLICT DO NOTHING`,
			pgx.Identifier{schemaName, table}.Sanitize()), "["+string(bytes.Join(rows, []byte(",")))+"]")
		return err
	})
}
