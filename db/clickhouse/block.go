package clickhouse

import (
	"encoding/binary"
	"fmt"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// block shows one chunk after another to ch-go as a table's columns, and adds the lease's.
type block struct {
	table   string
	stored  []schema.SQLColumn
	blocks  span.Span
	lease   uint64
	input   proto.Input
	columns []rawColumn
	leases  []byte
}

func newBlock(table schema.Table, blocks span.Span, lease uint64) *block {
	columns := storedColumns(table)
	b := &block{table: table.Name, stored: columns, blocks: blocks, lease: lease, columns: make([]rawColumn, len(columns))}
	for i, column := range columns {
		b.columns[i].kind = column.Type
		b.input = append(b.input, proto.InputColumn{Name: column.Name, Data: &b.columns[i]})
	}
	return b
}

func (b *block) clear() {
	for i := range b.columns {
		b.columns[i].rows, b.columns[i].data = 0, nil
	}
}

func (b *block) load(chunk db.Chunk) error {
	columns, err := codec.SplitColumns(chunk.Data)
	if err == nil {
		err = checkColumns(b.stored, chunk.Rows, columns, b.blocks)
	}
	if err != nil {
		return err
	}
	for len(b.leases) < 8*chunk.Rows {
		b.leases = binary.LittleEndian.AppendUint64(b.leases, b.lease)
	}
	for i, data := range append(columns, b.leases[:8*chunk.Rows]) {
		b.columns[i].rows, b.columns[i].data = chunk.Rows, data
	}
	return nil
}

// checkColumns checks a chunk before it is trusted. Native data has no framing, so the
// server would take a byte too many as the start of whatever comes next, even a query.
func checkColumns(stored []schema.SQLColumn, rows int, columns [][]byte, blocks span.Span) error {
	if len(columns) != len(stored)-1 {
		return fmt.Errorf("it has %d columns, not %d", len(columns), len(stored)-1)
	}
	for i, data := range columns {
		if !holdsExactly(stored[i].Type, uint64(rows), data) {
			return fmt.Errorf("column %q is not %d values of type %s", stored[i].Name, rows, stored[i].Type)
		}
	}
	// Every table begins with the block number. Rows are deleted by it, so a stray one would be doubled or lost.
	for numbers := columns[0]; len(numbers) > 0; numbers = numbers[8:] {
		if n := binary.LittleEndian.Uint64(numbers); !blocks.Contains(n) {
			return fmt.Errorf("it has a row of block %d, in a segment of blocks %s", n, blocks)
		}
	}
	return nil
}

func refuseChunk(table string, err error) error {
	return ledger.Refusef("a chunk of table %q is malformed: %w", table, err)
}

// rawColumn is a column that is already in Native format.
type rawColumn struct {
	kind string
	rows int
	data []byte
}

func (c *rawColumn) Type() proto.ColumnType       { return proto.ColumnType(c.kind) }
func (c *rawColumn) Rows() int                    { return c.rows }
func (c *rawColumn) EncodeColumn(b *proto.Buffer) { b.PutRaw(c.data) }
func (c *rawColumn) WriteColumn(w *proto.Writer)  { w.ChainWrite(c.data) }

// widths has the size in bytes of each fixed-size type, by its name up to any comma.
var widths = map[string]uint64{
	"Bool": 1, "DateTime": 4, "Int32": 4, "UInt32": 4, "Float32": 4, "Int64": 8, "UInt64": 8, "Float64": 8, "DateTime64(6": 8,
	"Int128": 16, "UInt128": 16, "Decimal(38": 16, "Int256": 32, "UInt256": 32, "Decimal(76": 32,
}

// holdsExactly reports whether data is count values of a type, and nothing more.
func holdsExactly(kind string, count uint64, data []byte) bool {
	size := uint64(len(data))
	if count > size { // Every value takes a byte. This also rules out overflow below.
		return false
	}
	if inner, ok := strings.CutPrefix(kind, "Nullable("); ok {
		return holdsExactly(inner[:len(inner)-1], count, data[count:])
	}
	if inner, ok := strings.CutPrefix(kind, "Array("); ok {
		if 8*count > size {
			return false
		}
		var elements uint64
		for offsets := data[:8*count]; len(offsets) > 0; offsets = offsets[8:] {
			end := binary.LittleEndian.Uint64(offsets)
			if end < elements {
				return false
			}
			elements = end
		}
		return holdsExactly(inner[:len(inner)-1], elements, data[8*count:])
	}
	if kind == "String" {
		return holdsStrings(count, data)
	}
	name, _, _ := strings.Cut(kind, ",")
	return count*widths[name] == size
}

func holdsStrings(count uint64, data []byte) bool {
	for range count {
		length, n := binary.Uvarint(data)
		if n <= 0 || n > binary.MaxVarintLen32 || length > uint64(len(data)-n) {
			return false
		}
		data = data[n+int(length):]
	}
	return len(data) == 0
}
