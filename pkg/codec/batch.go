package codec

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir-data/weir/pkg/wire"
)

// MaxBlockSize bounds one block's output, and its rows once encoded. It is half of what a chunk holds, so a batch
// that is emptied before it exceeds this size never makes a chunk too large.
const MaxBlockSize = 512 << 20

// maxIdleBuffer is the largest buffer that a batch keeps, so that one huge block does not hold memory for ever.
const maxIdleBuffer = 16 << 20

var errTooLarge = fmt.Errorf("the block's rows exceed %d MiB: make the module emit less", MaxBlockSize>>20)

// Block is the block that a message belongs to.
type Block struct {
	Number uint64
	Hash   string
	Time   time.Time
}

// Batch holds the encoded rows of whole blocks. It is for one goroutine, and is meant to be reused.
type Batch struct {
	reader
	plan   *Plan
	tables []rows
	size   int

	// The block being encoded.
	block Block
	// limit is the size that the batch may reach with it.
	limit int
	// prefix is its system columns, for the formats that write row by row.
	prefix []byte
	// touched lists the tables that it has rows in.
	touched []*table
	// enclosing holds, by node, the nearest frame of that type around the message being walked.
	enclosing []frame
	// jsonValues counts the values in the JSON document being written.
	jsonValues int
	// at is the place of the column being written.
	at     int
	mended []Mended

	keys                                  []mapKey
	scratch, document, blockWire, keyText []byte
}

// rows are one table's buffers. Two batches join by joining each buffer.
type rows struct {
	// chunks come before the rows that are in streams, which count and size measure.
	chunks      []cutChunk
	streams     [][]byte
	count, size int
	// inBlock counts the rows of the block being encoded, of which cut are in chunks. The rest is the table without them.
	inBlock, cut             int
	before                   []int
	chunksBefore, sizeBefore int
}

// NewBatch returns an empty batch.
func (p *Plan) NewBatch() *Batch {
	b := &Batch{plan: p, tables: make([]rows, len(p.tables)), enclosing: make([]frame, p.nodes)}
	b.constants = p.constants
	for i, t := range p.tables {
		b.tables[i] = rows{streams: make([][]byte, t.streams), before: make([]int, t.streams)}
	}
	return b
}

// Encode appends the rows of a block's output, and its _blocks_ row. An empty message writes nothing. After an
// error, which names the block and any table and column, the batch is as it was.
func (b *Batch) Encode(block Block, message []byte) error {
	if b.mended = b.mended[:0]; len(message) == 0 {
		return nil
	}
	return b.add(block, b.plan.upstream, func() error { return b.encode(message) })
}

// EncodeChecksums appends a row of [schema.Checksums].
func (b *Batch) EncodeChecksums(block Block, first uint64, layout string, sums []byte) error {
	b.blockWire = wire.AppendBytes(wire.AppendBytes(wire.AppendVarint(b.blockWire[:0], 1, first), 2, layout), 3, sums)
	return b.add(block, false, func() error { return b.walk(b.plan.checksums, b.start(b.blockWire), origin{}) })
}

// add keeps all the rows that walk writes of a block, or none.
func (b *Batch) add(block Block, upstream bool, walk func() error) error {
	b.block, b.limit, b.touched = block, b.size+MaxBlockSize, b.touched[:0]
	switch b.plan.format {
	case Postgres:
		b.prefix = appendPostgresPrefix(b.prefix[:0], b.block, upstream)
	case JSON:
		b.prefix = appendJSONPrefix(b.prefix[:0], b.block)
	case ClickHouse:
	}
	err := walk()
	if err == nil && b.plan.format == ClickHouse {
		for _, t := range b.touched {
			b.fillSystemColumns(t, &b.tables[t.index])
		}
		if b.size > b.limit {
			err = errTooLarge
		}
	}
	for _, t := range b.touched {
		r := &b.tables[t.index]
		if err == nil {
			r.count += r.inBlock - r.cut
		} else {
			for i, length := range r.before {
				r.streams[i] = r.streams[i][:length]
			}
			for _, c := range r.chunks[r.chunksBefore:] {
				b.size -= c.size
			}
			r.chunks = slices.Delete(r.chunks, r.chunksBefore, len(r.chunks))
			b.measure(r)
		}
		r.inBlock, r.cut = 0, 0
	}
	b.wire = nil
	if err != nil {
		clear(b.enclosing)
		b.mended = b.mended[:0]
		return fmt.Errorf("block %d: %w", block.Number, err)
	}
	return nil
}

func (b *Batch) encode(message []byte) error {
	if len(message) > MaxBlockSize {
		return errTooLarge
	}
	if b.block.Number > math.MaxInt64 {
		return errors.New("its number does not fit in a signed 64-bit integer")
	}
	if b.block.Number > math.MaxInt32 && b.plan.upstream && b.plan.format == Postgres {
		return errors.New("its number does not fit in the INTEGER of tables that were adopted: load into another --schema")
	}
	if err := b.walk(b.plan.root, b.start(message), origin{}); err != nil {
		return err
	}
	count := 0
	for _, t := range b.touched {
		count += b.tables[t.index].inBlock
	}
	b.blockWire = appendBlock(b.blockWire[:0], b.block, count)
	return b.walk(b.plan.blocks, b.start(b.blockWire), origin{})
}

// appendBlock writes a _blocks_ row as a message.
func appendBlock(out []byte, block Block, rowCount int) []byte {
	out = wire.AppendVarint(out, 1, block.Number)
	out = wire.AppendBytes(out, 2, block.Hash)
	out = wire.AppendTimestamp(out, 3, block.Time.Unix(), block.Time.Nanosecond())
	return wire.AppendVarint(out, 4, uint64(rowCount))
}

// measure brings the sizes up to date with a table's buffers.
func (b *Batch) measure(r *rows) {
	size := sizeOf(r.streams)
	b.size += size - r.size
	r.size = size
}

// Append adds the rows of another batch of the same plan, which it leaves as it is.
func (b *Batch) Append(other *Batch) {
	for i := range other.tables {
		from, to := &other.tables[i], &b.tables[i]
		if len(from.chunks) > 0 && to.count > 0 {
			to.chunks = append(to.chunks, b.chunkOf(b.plan.tables[i], to.count, to.streams))
			to.empty()
		}
		for _, c := range from.chunks {
			to.chunks, b.size = append(to.chunks, c), b.size+c.size
		}
		if from.count == 0 {
			continue
		}
		for j, stream := range from.streams {
			to.streams[j] = append(to.streams[j], stream...)
		}
		to.count += from.count
		b.measure(to)
	}
}

// Size is the bytes of rows in the batch.
func (b *Batch) Size() int { return b.size }

// Reset empties the batch.
func (b *Batch) Reset() {
	for i := range b.tables {
		r := &b.tables[i]
		if r.chunks = nil; r.count > 0 {
			r.empty()
		}
	}
	b.size, b.scratch, b.document, b.keyText = 0, recycle(b.scratch), recycle(b.document), recycle(b.keyText)
}

func recycle(buffer []byte) []byte {
	if cap(buffer) > maxIdleBuffer {
		return nil
	}
	return buffer[:0]
}

// Chunks yields the rows in the order of their tables: one chunk for each, unless a block is huge. data is valid only during the call.
func (b *Batch) Chunks(yield func(table, rows int, data []byte) error) error {
	for i, r := range b.tables {
		for _, c := range r.chunks {
			if err := yield(i, c.rows, c.data); err != nil {
				return err
			}
		}
		if r.count == 0 {
			continue
		}
		if err := yield(i, r.count, b.joined(b.plan.tables[i], r.streams)); err != nil {
			return err
		}
	}
	return nil
}
