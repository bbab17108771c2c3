package clickhouse

import (
	"context"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// ReadRows implements db.Database.
func (click *Database) ReadRows(ctx context.Context, database string, table schema.Table, blocks span.Span, yield func(db.Chunk)) error {
	var chunk []byte
	var results proto.Results
	columns := table.ClickHouseColumns()
	for i, native := range table.Natives() {
		results = append(results, proto.ResultColumn{Data: &chunkColumn{Native: native, kind: columns[i].Type, chunk: &chunk}})
	}
	query := `SELECT %[1]s FROM %[2]s WHERE %[3]s >= %[4]d AND %[3]s < %[5]d`
	if table.Upstream { // The rows that upstream has undone are still there, with their tombstones.
		query += ` AND _lease_ != 0 UNION ALL ` + strings.Replace(query, "WHERE", "FINAL WHERE _lease_ = 0 AND", 1)
	}
	query = fmt.Sprintf(query+` SETTINGS max_block_size = 8192`,
		list(columns, func(c schema.SQLColumn) string { return quoteName(c.Name) }), qualified(database, table.Name), table.BlockColumn(), blocks.Start, blocks.Stop)
	return click.conns.with(ctx, func(c *conn) error {
		return c.do(ctx, ch.Query{Body: query, Result: results, OnResult: func(_ context.Context, block proto.Block) error {
			if block.Rows > 0 {
				yield(db.Chunk{Rows: block.Rows, Data: chunk})
			}
			chunk = chunk[:0]
			return nil
		}})
	})
}

// chunkColumn adds a column's Native data to a chunk as it is. Only its type says where that ends.
type chunkColumn struct {
	schema.Native
	kind  string
	rows  int
	chunk *[]byte
}

func (c *chunkColumn) Type() proto.ColumnType { return proto.ColumnType(c.kind) }
func (c *chunkColumn) Rows() int              { return c.rows }
func (c *chunkColumn) Reset()                 { c.rows = 0 }

// Infer is stricter than ch-go, which takes a decimal of another scale for the same type.
func (c *chunkColumn) Infer(found proto.ColumnType) error {
	if string(found) != c.kind {
		return fmt.Errorf("column %q has type %s in place of %s", c.Field, found, c.kind)
	}
	return nil
}

func (c *chunkColumn) DecodeColumn(r *proto.Reader, rows int) (err error) {
	start, count := len(*c.chunk), rows
	out := append(*c.chunk, 0, 0, 0, 0)
	take := func(size int) {
		if out = slices.Grow(out, size)[:len(out)+size]; err == nil {
			err = r.ReadFull(out[len(out)-size:])
		}
	}
	for range c.Arrays {
		if take(8 * count); count > 0 && err == nil {
			count = int(binary.LittleEndian.Uint64(out[len(out)-8:]))
		}
	}
	if c.Nullable {
		take(count)
	}
	width := codec.Width(c.Native.Type)
	for take(count * width); width == 0 && count > 0 && err == nil; count-- {
		var size uint64
		if size, err = r.UVarInt(); err == nil {
			out = binary.AppendUvarint(out, size)
			take(int(size))
		}
	}
	binary.LittleEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	*c.chunk, c.rows = out, rows
	return err
}

var quoted = regexp.MustCompile(quotedName + `|'(?:[^'\\]|\\.)*'`)

func hasTTL(definition string) bool {
	return strings.Contains(quoted.ReplaceAllString(definition, ""), " TTL ")
}

// Expiring implements db.Expirer.
func (click *Database) Expiring(ctx context.Context, database string, layout schema.Layout) (names []string, err error) {
	err = click.conns.with(ctx, func(c *conn) error {
		found, err := dataset{conn: c, name: database}.describe(ctx, tableNames(layout)...)
		for _, t := range layout.Tables {
			if t.Replaces() || found[t.Name] != nil && hasTTL(found[t.Name].definition) {
				names = append(names, t.Name)
			}
		}
		return err
	})
	return names, err
}
