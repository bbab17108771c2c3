package codec

import "bytes"

// cutSize is how much of one block a table's buffers take before they are cut into a chunk. So a huge block
// costs no buffer that grows by copying, and whatever comes later holds only a part of it at a time.
const cutSize = 3 << 19

// cutChunk is rows that have left their table's buffers. It never changes.
type cutChunk struct {
	rows int
	data []byte
	// size is what the rows counted for in the buffers.
	size int
}

// cutBlock empties a table's buffers, between two rows of the block being encoded.
func (b *Batch) cutBlock(t *table, r *rows) {
	if b.plan.format == ClickHouse {
		b.fillSystemColumns(t, r)
	}
	earlier, own := make([][]byte, len(r.streams)), make([][]byte, len(r.streams))
	for i, stream := range r.streams {
		earlier[i], own[i] = stream[:r.before[i]], stream[r.before[i]:]
	}
	// The rows of earlier blocks stay even if this one fails.
	if r.count > 0 {
		r.chunks = append(r.chunks, b.chunkOf(t, r.count, earlier))
		r.chunksBefore++
	}
	r.chunks = append(r.chunks, b.chunkOf(t, r.inBlock-r.cut, own))
	r.cut = r.inBlock
	r.empty()
}

func (b *Batch) chunkOf(t *table, count int, streams [][]byte) cutChunk {
	return cutChunk{count, bytes.Clone(b.joined(t, streams)), sizeOf(streams)}
}

// joined is a table's buffers as a chunk, which is valid until the next call.
func (b *Batch) joined(t *table, streams [][]byte) []byte {
	if b.plan.format != ClickHouse {
		return streams[0]
	}
	b.scratch = joinColumns(b.scratch[:0], t.natives, streams)
	return b.scratch
}

func (r *rows) empty() {
	for i, stream := range r.streams {
		r.streams[i], r.before[i] = recycle(stream), 0
	}
	r.count, r.size, r.sizeBefore = 0, 0, 0
}

func sizeOf(streams [][]byte) (size int) {
	for _, stream := range streams {
		size += len(stream)
	}
	return size
}
