package postgres

import (
	"context"
	"io"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// copyRows sends a table's chunks, just as they are, in one binary COPY.
func copyRows(ctx context.Context, conn *pgconn.PgConn, schemaName string, table schema.Table, rows *tableRows) error {
	data := io.MultiReader(strings.NewReader(copyHeader), &chunkReader{rows: rows}, strings.NewReader(copyTrailer))
	tag, err := conn.CopyFrom(ctx, data, `COPY `+tableName(schemaName, table)+` (`+columnList(table)+`) FROM STDIN (FORMAT binary)`)
	if err != nil {
		return err
	}
	return checkRowCount(schemaName, table, tag.RowsAffected(), rows.count)
}

func checkRowCount(schemaName string, table schema.Table, took, sent int64) error {
	if took != sent {
		return ledger.Refusef("table %s took %d of a segment's %d rows: remove any trigger that drops rows",
			tableName(schemaName, table), took, sent)
	}
	return nil
}

type chunkReader struct {
	rows   *tableRows
	unread []byte
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for len(r.unread) == 0 {
		chunk, err := r.rows.next()
		if err != nil {
			return 0, err
		}
		r.unread = chunk.Data
	}
	n := copy(p, r.unread)
	r.unread = r.unread[n:]
	return n, nil
}
