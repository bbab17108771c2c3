package postgres

import (
	"context"
	"io"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// copyRows sends a table's chunks, just as they are, in one binary COPY.
func copyRows(ctx context.Context, conn *pgconn.PgConn, schemaName string, table schema.Table, rows *tableRows) error {
	chunks := &chunkReader{rows: rows}
	defer chunks.close()
	data := io.MultiReader(strings.NewReader(codec.CopyHeader), chunks, strings.NewReader(codec.CopyTrailer))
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

// chunkReader is read by a goroutine of pgx's, which CopyFrom does not wait for when the connection breaks.
type chunkReader struct {
	mu     sync.Mutex
	rows   *tableRows
	unread []byte
}

// close waits for a read that is under way, and ends later ones.
func (r *chunkReader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = nil
}

func (r *chunkReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.rows == nil {
		return 0, io.ErrClosedPipe
	}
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
