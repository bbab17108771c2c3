package segment

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"google.golang.org/protobuf/proto"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

var (
	// ErrDamaged matches any torn, flipped or vanished segment, and any torn or flipped side file.
	ErrDamaged = errors.New("damaged")
	// ErrNewerFormat matches a sound file that only a later release can read. It is never deleted.
	ErrNewerFormat = errors.New("written by a newer Weir")
)

const (
	segmentMagic  = "WEIRSEGM"
	sideFileMagic = "WEIRSIDE"
	formatVersion = 2

	magicSize     = 8
	checksumSize  = 4
	preambleSize  = magicSize + 4 + checksumSize // magic, version, checksum
	trailerSize   = 4 + checksumSize             // the footer's length, checksum
	maxFooterSize = 64 << 20                     // some two million chunks
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

func appendChecksum(b []byte) []byte { return binary.LittleEndian.AppendUint32(b, checksum(b)) }

// cutChecksum undoes appendChecksum, and reports whether the checksum holds.
func cutChecksum(b []byte) ([]byte, bool) {
	end := len(b) - checksumSize
	if end < 0 {
		return nil, false
	}
	return b[:end], checksum(b[:end]) == binary.LittleEndian.Uint32(b[end:])
}

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrDamaged, fmt.Sprintf(format, args...))
}

// preamble starts every file. It has a checksum of its own, which tells a
// newer version from a flipped bit without knowing that version's layout.
func preamble(magic string) []byte {
	return appendChecksum(binary.LittleEndian.AppendUint32([]byte(magic), formatVersion))
}

func checkPreamble(file []byte, magic string) error {
	if len(file) < preambleSize {
		return damaged("only %d bytes long", len(file))
	}
	b, ok := cutChecksum(file[:preambleSize])
	if !ok || string(b[:magicSize]) != magic {
		return damaged("bad preamble at offset 0")
	}
	switch version := binary.LittleEndian.Uint32(b[magicSize:]); {
	case version > formatVersion:
		return fmt.Errorf("%w: format version %d, and this one reads %d; upgrade Weir, or use another spool directory",
			ErrNewerFormat, version, formatVersion)
	case version == 0:
		return damaged("format version %d does not exist", version)
	}
	return nil
}

// marshalTail returns what follows the chunks: the footer and the trailer.
func marshalTail(footer *segmentv1.Footer) ([]byte, error) {
	b, err := proto.Marshal(footer)
	if err != nil {
		return nil, fmt.Errorf("encode a segment's footer: %w", err)
	}
	if len(b) > maxFooterSize {
		return nil, fmt.Errorf("a footer of %d chunks is over the limit of %d bytes", len(footer.GetChunks()), maxFooterSize)
	}
	return appendChecksum(binary.LittleEndian.AppendUint32(b, uint32(len(b)))), nil
}

// readFooter checks all of a segment file but its chunks' bytes.
func readFooter(file io.ReaderAt, size int64) (*segmentv1.Footer, error) {
	var edge [preambleSize]byte
	if err := readAt(file, edge[:], 0); err != nil {
		return nil, err
	}
	if err := checkPreamble(edge[:], segmentMagic); err != nil {
		return nil, err
	}
	if size < preambleSize+trailerSize {
		return nil, damaged("only %d bytes long", size)
	}
	if err := readAt(file, edge[:trailerSize], size-trailerSize); err != nil {
		return nil, err
	}
	length := int64(binary.LittleEndian.Uint32(edge[:]))
	start := size - trailerSize - length
	if length > maxFooterSize || start < preambleSize {
		return nil, damaged("bad footer length at offset %d", size-trailerSize)
	}

	tail := make([]byte, length+trailerSize)
	if err := readAt(file, tail, start); err != nil {
		return nil, err
	}
	if _, ok := cutChecksum(tail); !ok {
		return nil, damaged("the footer at offset %d fails its checksum", start)
	}
	footer := new(segmentv1.Footer)
	if err := proto.Unmarshal(tail[:length], footer); err != nil || footer.GetHeader() == nil {
		return nil, damaged("the footer at offset %d holds no header", start)
	}
	return footer, checkLayout(footer.GetChunks(), uint64(start))
}

// checkLayout requires chunks to fill the file exactly, from the preamble to end.
func checkLayout(chunks []*segmentv1.Chunk, end uint64) error {
	at := uint64(preambleSize)
	for _, c := range chunks {
		if c.GetOffset() != at || c.GetStoredSize() > c.GetSize() || c.GetSize() > MaxChunkSize {
			return damaged("the footer misplaces the chunk at offset %d", at)
		}
		at += c.GetStoredSize()
	}
	if at != end {
		return damaged("the chunks end at offset %d, but the footer begins at %d", at, end)
	}
	return nil
}

// readAt fills b. A file that ends early is damaged; a failing disk is another matter.
func readAt(file io.ReaderAt, b []byte, offset int64) error {
	n, err := file.ReadAt(b, offset)
	switch {
	case n == len(b):
		return nil
	case errors.Is(err, io.EOF):
		return damaged("cut short before offset %d", offset+int64(len(b)))
	}
	return err
}
