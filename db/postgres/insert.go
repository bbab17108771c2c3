package postgres

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

const (
	batchInsertRows = 1000
	maxParameters   = math.MaxUint16
	// insertBytes ends a statement early, and is how much is sent before the answers are read.
	insertBytes = 4 << 20
)

var binaryFormat = []int16{1}

// insertRows sends a table's chunks as INSERTs of up to perStatement rows. It binds the bytes that COPY would send,
// so the modes cannot store different values.
func insertRows(ctx context.Context, conn *pgconn.PgConn, schemaName string, table schema.Table, rows *tableRows, perStatement int) error {
	in := inserter{
		conn:  conn,
		head:  `INSERT INTO ` + tableName(schemaName, table) + ` (` + columnList(table) + `) VALUES `,
		width: len(table.PostgresColumns()),
	}
	in.maxValues = in.width * min(perStatement, maxParameters/in.width)
	for {
		chunk, err := rows.next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if err := in.queueChunk(ctx, chunk.Data); err != nil {
			return err
		}
	}
	if err := in.flush(ctx); err != nil {
		return err
	}
	return checkRowCount(schemaName, table, in.inserted, rows.count)
}

// inserter pipelines statements. It uses only the unnamed prepared statement, which PgBouncer allows within a transaction.
type inserter struct {
	conn             *pgconn.PgConn
	head             string
	width, maxValues int
	values           [][]byte

	// prepared is how many values the unnamed statement takes.
	prepared int
	batch    pgconn.Batch
	queued   int
	inserted int64
}

func (in *inserter) queueChunk(ctx context.Context, data []byte) error {
	for len(data) > 0 {
		in.values = in.values[:0]
		start := len(data)
		for len(data) > 0 && len(in.values) < in.maxValues && start-len(data) < insertBytes {
			var ok bool
			if in.values, data, ok = splitRow(in.values, data, in.width); !ok {
				return ledger.Refusef("a chunk does not hold whole rows of %d columns: run the same release of Weir for extractor and loader", in.width)
			}
		}
		if err := in.prepare(ctx, len(in.values)); err != nil {
			return err
		}
		in.batch.ExecPrepared("", in.values, binaryFormat, nil)
		if in.queued += start - len(data); in.queued >= insertBytes {
			if err := in.flush(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// splitRow appends the fields of the first COPY row in data to values, with nil for NULL.
func splitRow(values [][]byte, data []byte, width int) (_ [][]byte, rest []byte, ok bool) {
	if len(data) < 2 || int(binary.BigEndian.Uint16(data)) != width {
		return nil, nil, false
	}
	data = data[2:]
	for range width {
		if len(data) < 4 {
			return nil, nil, false
		}
		size := int(int32(binary.BigEndian.Uint32(data)))
		switch data = data[4:]; {
		case size == -1:
			values = append(values, nil)
		case size < 0 || size > len(data):
			return nil, nil, false
		default:
			values, data = append(values, data[:size]), data[size:]
		}
	}
	return values, data, true
}

func (in *inserter) prepare(ctx context.Context, values int) error {
	if values == in.prepared {
		return nil
	}
	if err := in.flush(ctx); err != nil {
		return err
	}
	var sql strings.Builder
	sql.WriteString(in.head)
	for i := range values {
		switch {
		case i == 0:
			sql.WriteString("($")
		case i%in.width == 0:
			sql.WriteString("),($")
		default:
			sql.WriteString(",$")
		}
		sql.WriteString(strconv.Itoa(i + 1))
	}
	in.prepared = values
	_, err := in.conn.Prepare(ctx, "", sql.String()+")", nil)
	return err
}

func (in *inserter) flush(ctx context.Context) error {
	if in.queued == 0 {
		return nil
	}
	results, err := in.conn.ExecBatch(ctx, &in.batch).ReadAll()
	for _, result := range results {
		in.inserted += result.CommandTag.RowsAffected()
	}
	in.batch, in.queued = pgconn.Batch{}, 0
	return err
}
