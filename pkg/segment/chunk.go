package segment

import (
	"fmt"
	"slices"

	"github.com/klauspost/compress/zstd"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

const (
	// MaxChunkSize bounds a chunk before compression. It is also the most that
	// a Substreams message or a PostgreSQL field can hold.
	MaxChunkSize = 1 << 30

	// maxKeptBuffer stops one huge row from pinning its buffer for ever.
	maxKeptBuffer = 16 << 20
)

// Their only errors are bad options. A chunk has a checksum of its own.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true))
)

// packer turns a chunk's bytes into the bytes to store.
type packer struct {
	compression segmentv1.Compression
	buf         []byte
}

// pack returns data itself unless compression makes it smaller. The result holds until the next call.
func (p *packer) pack(data []byte) ([]byte, segmentv1.Compression) {
	if p.compression == segmentv1.Compression_COMPRESSION_ZSTD {
		packed := compressor.EncodeAll(data, p.buf[:0])
		if cap(packed) <= maxKeptBuffer {
			p.buf = packed
		}
		if len(packed) < len(data) {
			return packed, p.compression
		}
	}
	return data, segmentv1.Compression_COMPRESSION_UNSPECIFIED
}

// Unpack checks a chunk's stored bytes and returns its rows: stored itself if
// it is not compressed, and otherwise buf, or a new buffer if buf is too small.
// It trusts neither c nor stored.
func Unpack(c *segmentv1.Chunk, stored, buf []byte) ([]byte, error) {
	if c.GetSize() > MaxChunkSize {
		return nil, fmt.Errorf("a chunk of %d bytes is over the limit of %d", c.GetSize(), MaxChunkSize)
	}
	if err := verify(c, stored); err != nil {
		return nil, err
	}
	switch c.GetCompression() {
	case segmentv1.Compression_COMPRESSION_UNSPECIFIED:
		if c.GetSize() != c.GetStoredSize() {
			return nil, damagedChunk(c, "has the wrong size")
		}
		return stored, nil
	case segmentv1.Compression_COMPRESSION_ZSTD:
		data, err := decompressor.DecodeAll(stored, slices.Grow(buf[:0], int(c.GetSize())))
		if err != nil || uint64(len(data)) != c.GetSize() {
			return nil, damagedChunk(c, "does not decompress to its size")
		}
		return data, nil
	}
	return nil, fmt.Errorf("%w: unknown compression %d", ErrNewerFormat, c.GetCompression())
}

func verify(c *segmentv1.Chunk, stored []byte) error {
	if uint64(len(stored)) != c.GetStoredSize() || checksum(stored) != c.GetChecksum() {
		return damagedChunk(c, "fails its checksum")
	}
	return nil
}

func damagedChunk(c *segmentv1.Chunk, how string) error {
	return damaged("the chunk at offset %d %s", c.GetOffset(), how)
}
