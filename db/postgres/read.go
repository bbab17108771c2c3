package postgres

import (
	"bytes"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// ReadRows implements db.Database.
func (pg *Database) ReadRows(ctx context.Context, schemaName string, table schema.Table, blocks span.Span, yield func(db.Chunk)) error {
	query := fmt.Sprintf(`COPY (SELECT %s FROM %s WHERE %s >= %d AND %[3]s < %[5]d) TO STDOUT (FORMAT binary)`,
		columnList(table), tableName(schemaName, table), table.BlockColumn(), blocks.Start, blocks.Stop)
	return classify(pgx.BeginTxFunc(ctx, pg.conns, reading, func(tx pgx.Tx) error {
		_, err := tx.Conn().PgConn().CopyTo(ctx, rowWriter(yield), query)
		return err
	}))
}

// rowWriter is given each message of a COPY, which the protocol says is one row.
type rowWriter func(db.Chunk)

func (yield rowWriter) Write(message []byte) (int, error) {
	if row := bytes.TrimPrefix(message, []byte(codec.CopyHeader)); len(row) > len(codec.CopyTrailer) {
		yield(db.Chunk{Rows: 1, Data: row})
	}
	return len(message), nil
}
