package clickhouse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"math"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// batchSize is how many bytes of pieces are held at once. A piece must be whole before its checksum is known.
const batchSize = 32 << 20

// cutter joins and cuts a segment's chunks into pieces. A replay from another spool has the same rows in other chunks.
type cutter struct {
	segment db.Segment
	// The chunk in hand has its own copy of its columns, whose first taken rows are in a piece.
	table, rows, taken int
	stored             []schema.SQLColumn
	columns            [][]byte
	ended              bool
	// size counts the bytes that the batch has drawn.
	size int
}

// batch returns the next pieces, and none at the segment's end.
func (c *cutter) batch() (pieces []*piece, _ error) {
	for c.size = 0; c.size < batchSize; {
		p, err := c.piece(math.MaxInt)
		if err != nil {
			return nil, err
		}
		if p == nil {
			break
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

// piece returns the next rows of one table, or nil at the segment's end. With math.MaxInt for most, it takes all that the batch has room for.
func (c *cutter) piece(most int) (p *piece, _ error) {
	for p == nil || p.rows < most && (most < math.MaxInt || c.size < batchSize) {
		for c.taken == c.rows && !c.ended {
			if err := c.draw(); err != nil {
				return nil, err
			}
		}
		if c.ended || p != nil && p.table != c.table {
			break
		}
		if p == nil {
			p = &piece{table: c.table, stored: c.stored, columns: make([]joinedColumn, len(c.columns))}
		}
		n := min(c.rows-c.taken, most-p.rows)
		for i, data := range c.columns {
			p.columns[i].add(c.stored[i].Type, 0, c.rows, data, c.taken, c.taken+n)
		}
		p.rows, c.taken = p.rows+n, c.taken+n
	}
	return p, nil
}

func (c *cutter) draw() error {
	chunk, err := c.segment.Chunks.Next()
	if c.ended = errors.Is(err, io.EOF); err != nil {
		if c.ended {
			return nil
		}
		return err
	}
	table, data := c.segment.Layout.Tables[chunk.Table], bytes.Clone(chunk.Data)
	c.table, c.rows, c.taken, c.stored, c.size = chunk.Table, chunk.Rows, 0, storedColumns(table), c.size+len(data)
	switch {
	case !edits.In(c.segment.Layout):
		c.columns, err = codec.SplitColumns(data)
	case chunk.Table == edits.Table:
		c.stored, c.columns = []schema.SQLColumn{{Type: copyRows}}, [][]byte{data}
		if rest, ok := skipCopyRows(data, chunk.Rows); !ok || len(rest) > 0 {
			return refuseChunk(table.Name, errNotCopyRows)
		}
		return nil
	default:
		c.columns, err = blocksFromCopy(c.stored, chunk.Rows, data)
	}
	if err == nil {
		err = checkColumns(c.stored, chunk.Rows, c.columns, c.segment.Step.Added())
	}
	if err != nil {
		return refuseChunk(table.Name, err)
	}
	return nil
}

// piece is some consecutive rows of one table, which are inserted as one block.
type piece struct {
	table, rows int
	stored      []schema.SQLColumn
	columns     []joinedColumn
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (p *piece) describe() ledger.Piece {
	var sum uint32
	for _, column := range p.columns {
		column.each(func(data []byte) { sum = crc32.Update(sum, castagnoli, data) })
	}
	return ledger.Piece{Table: p.table, Rows: p.rows, Sum: sum}
}

func (p *piece) input(lease uint64) (input proto.Input) {
	for i := range p.columns {
		p.columns[i].kind, p.columns[i].rows = p.stored[i].Type, p.rows
		input = append(input, proto.InputColumn{Name: p.stored[i].Name, Data: &p.columns[i]})
	}
	leases := bytes.Repeat(binary.LittleEndian.AppendUint64(nil, lease), p.rows)
	return append(input, proto.InputColumn{Name: leaseColumn, Data: &rawColumn{"UInt64", p.rows, leases}})
}

// joinedColumn is a column in Native format, made of parts of others. Each array's offsets, any null map and the values are a layer.
type joinedColumn struct {
	kind   string
	rows   int
	layers []layer
}

type layer struct {
	parts [][]byte
	// elements is the last of an array's offsets.
	elements uint64
}

// add takes the values from one index up to another, of data that holds exactly count of them.
func (c *joinedColumn) add(kind string, depth, count int, data []byte, from, to int) {
	if depth == len(c.layers) {
		c.layers = append(c.layers, layer{})
	}
	l := &c.layers[depth]
	outer, inner, _ := strings.Cut(strings.TrimSuffix(kind, ")"), "(")
	switch outer {
	case "Nullable":
		l.parts = append(l.parts, data[from:to])
		c.add(inner, depth+1, count, data[count:], from, to)
	case "Array":
		before := func(i int) uint64 {
			if i == 0 {
				return 0
			}
			return binary.LittleEndian.Uint64(data[8*(i-1):])
		}
		offsets := make([]byte, 0, 8*(to-from))
		for i := from + 1; i <= to; i++ {
			offsets = binary.LittleEndian.AppendUint64(offsets, l.elements+before(i)-before(from))
		}
		l.parts, l.elements = append(l.parts, offsets), l.elements+before(to)-before(from)
		c.add(inner, depth+1, int(before(count)), data[8*count:], int(before(from)), int(before(to)))
	default:
		if data = skipValues(kind, data, from); to < count {
			data = data[:len(data)-len(skipValues(kind, data, to-from))]
		}
		l.parts = append(l.parts, data)
	}
}

// skipValues returns what follows the first n values of a type that has one layer.
func skipValues(kind string, data []byte, n int) []byte {
	switch kind {
	case "String":
		for range n {
			length, size := binary.Uvarint(data)
			data = data[size+int(length):]
		}
	case copyRows:
		data, _ = skipCopyRows(data, n)
	default:
		name, _, _ := strings.Cut(kind, ",")
		data = data[n*int(widths[name]):]
	}
	return data
}

func (c *joinedColumn) each(yield func([]byte)) {
	for _, l := range c.layers {
		for _, part := range l.parts {
			yield(part)
		}
	}
}

func (c *joinedColumn) Type() proto.ColumnType       { return proto.ColumnType(c.kind) }
func (c *joinedColumn) Rows() int                    { return c.rows }
func (c *joinedColumn) EncodeColumn(b *proto.Buffer) { c.each(b.PutRaw) }
func (c *joinedColumn) WriteColumn(w *proto.Writer)  { c.each(w.ChainWrite) }
