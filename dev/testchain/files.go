package testchain

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/klauspost/compress/zstd"
)

const (
	blockTypeURL   = "type.googleapis.com/sf.ethereum.type.v2.Block"
	blocksPerMerge = 100
)

// Bstream returns the block wrapped in an sf.bstream.v1.Block, as block files and live streams carry it.
func (b *Block) Bstream(detail Detail) []byte {
	m := message{}.uint(1, b.Number).hex(2, b.Hash[:]).hex(3, b.Parent[:]).time(4, b.Time).uint(5, b.LastFinal())
	if b.Number > 0 {
		m = m.uint(10, b.Number-1)
	}
	return m.bytes(11, message{}.bytes(1, []byte(blockTypeURL)).bytes(2, b.Firehose(detail)))
}

// Dbin returns the blocks as one uncompressed dbin file.
func Dbin(blocks []*Block, detail Detail) []byte {
	file := binary.BigEndian.AppendUint16([]byte("dbin\x01"), uint16(len(blockTypeURL)))
	file = append(file, blockTypeURL...)
	for _, b := range blocks {
		wrapped := b.Bstream(detail)
		file = append(binary.BigEndian.AppendUint32(file, uint32(len(wrapped))), wrapped...)
	}
	return file
}

// WriteMerged writes the chain into dir as merged-blocks files, 0000000100.dbin.zst
// and so on. The last is short unless the chain's length is a multiple of 100.
func (c *Chain) WriteMerged(dir string, detail Detail) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	encoder := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression), zstd.WithEncoderConcurrency(1)))
	for blocks := range slices.Chunk(c.Blocks, blocksPerMerge) {
		name := fmt.Sprintf("%010d.dbin.zst", blocks[0].Number)
		if err := os.WriteFile(filepath.Join(dir, name), encoder.EncodeAll(Dbin(blocks, detail), nil), 0o644); err != nil {
			return err
		}
	}
	return nil
}
