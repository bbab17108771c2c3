package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

// Reader reads one sealed segment. Several goroutines may read chunks at once.
type Reader struct {
	file   *os.File
	size   int64
	footer *segmentv1.Footer
}

// Open reads a segment's footer. The caller closes the reader.
func (s *Spool) Open(e Entry) (*Reader, error) {
	r, err := openReader(s.segmentPath(e.Sequence))
	if err != nil {
		return nil, err
	}
	if !proto.Equal(r.footer.GetHeader(), e.Header) {
		return nil, errors.Join(r.wrap(damaged("another segment has taken its place")), r.Close())
	}
	return r, nil
}

func openReader(path string) (*Reader, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("segment %s: %w", path, damaged("the file is gone"))
	} else if err != nil {
		return nil, err
	}
	r := &Reader{file: f}
	info, err := f.Stat()
	if err == nil {
		r.size = info.Size()
		r.footer, err = readFooter(f, r.size)
	}
	if err != nil {
		return nil, errors.Join(r.wrap(err), r.Close())
	}
	return r, nil
}

// Chunks lists the segment's chunks as they were written.
func (r *Reader) Chunks() []*segmentv1.Chunk { return r.footer.GetChunks() }

// ReadChunk returns the stored bytes of one of Chunks, checksum verified, in
// buf or in a new buffer if buf is too small.
func (r *Reader) ReadChunk(c *segmentv1.Chunk, buf []byte) ([]byte, error) {
	size := int(c.GetStoredSize())
	stored := slices.Grow(buf[:0], size)[:size]
	if err := readAt(r.file, stored, int64(c.GetOffset())); err != nil {
		return nil, r.wrap(err)
	}
	if err := verify(c, stored); err != nil {
		return nil, r.wrap(err)
	}
	return stored, nil
}

// Close releases the file.
func (r *Reader) Close() error { return r.file.Close() }

func (r *Reader) wrap(err error) error { return fmt.Errorf("segment %s: %w", r.file.Name(), err) }
