package checksum

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
)

var littleEndian = binary.LittleEndian

// hashClickHouse takes one column after another into every row's hash. Every table begins with the block's number.
func (s *Summer) hashClickHouse(columns []schema.Native, rows int, chunk []byte, add func(block, hash uint64)) {
	blocks := chunk[4:]
	s.hashes = s.hashes[:0]
	hashes := s.newHashes(rows)
	for _, c := range columns {
		end := 4 + littleEndian.Uint32(chunk)
		if !slices.Contains(s.ignored, c.Field) {
			s.mixColumn(hashes, c, chunk[4:end])
		}
		chunk, s.hashes = chunk[end:], s.hashes[:rows]
	}
	for i, hash := range hashes {
		add(littleEndian.Uint64(blocks[8*i:]), hash)
	}
}

// newHashes leaves those that it has given before as they are.
func (s *Summer) newHashes(count int) []uint64 {
	start := len(s.hashes)
	s.hashes = slices.Grow(s.hashes, count)[:start+count]
	hashes := s.hashes[start:]
	for i := range hashes {
		hashes[i] = seed
	}
	return hashes
}

// mixColumn hashes a value alike whether or not its column can be NULL, since an upgrade may make it so.
func (s *Summer) mixColumn(hashes []uint64, c schema.Native, data []byte) {
	count := len(hashes)
	switch {
	case count == 0:
	case c.Arrays > 0:
		c.Arrays--
		elements := s.newHashes(int(littleEndian.Uint64(data[8*count-8:])))
		s.mixColumn(elements, c, data[8*count:])
		start := uint64(0)
		for i := range hashes {
			end := littleEndian.Uint64(data[8*i:])
			hashes[i] = mix(hashes[i], end-start)
			for _, element := range elements[start:end] {
				hashes[i] = mix(hashes[i], element)
			}
			start = end
		}
	case c.Nullable:
		// What lies under a NULL is anything.
		before := s.newHashes(count)
		copy(before, hashes)
		mixValues(hashes, c.Type, data[count:])
		for i, isNull := range data[:count] {
			if isNull != 0 {
				hashes[i] = mix(before[i], null)
			}
		}
	default:
		mixValues(hashes, c.Type, data)
	}
}

func mixValues(hashes []uint64, t schema.Type, data []byte) {
	switch width := codec.Width(t); {
	case t == schema.Float:
		for i := range hashes {
			hashes[i] = mixFloat(hashes[i], float64(math.Float32frombits(littleEndian.Uint32(data[4*i:]))))
		}
	case t == schema.Double:
		for i := range hashes {
			hashes[i] = mixFloat(hashes[i], math.Float64frombits(littleEndian.Uint64(data[8*i:])))
		}
	case width == 0:
		for i := range hashes {
			size, n := binary.Uvarint(data)
			end := n + int(size)
			hashes[i], data = mix(hashes[i], xxh3.Hash(data[n:end])), data[end:]
		}
	case width == 1:
		for i := range hashes {
			hashes[i] = mix(hashes[i], uint64(data[i]))
		}
	case width == 4:
		for i := range hashes {
			hashes[i] = mix(hashes[i], uint64(littleEndian.Uint32(data[4*i:])))
		}
	default:
		for word := 0; word < width; word += 8 {
			for i := range hashes {
				hashes[i] = mix(hashes[i], littleEndian.Uint64(data[width*i+word:]))
			}
		}
	}
}
