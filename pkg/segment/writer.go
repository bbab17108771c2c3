package segment

import (
	"errors"
	"fmt"
	"math"

	"google.golang.org/protobuf/proto"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

// maxUnsynced keeps a large segment from reaching the disk in one burst, which would hold up everyone else's fsync.
const maxUnsynced = 8 << 20

// maxCached is how much of a spool stays in the page cache. Beyond that, it would push out the database's pages.
const maxCached = 256 << 20

var errWriterEnded = fmt.Errorf("segment writer: %w", ErrClosed)

// Writer builds the open segment, for one goroutine. When the disk fails it,
// as with [syscall.ENOSPC], it aborts itself; the spool can go on with another.
type Writer struct {
	spool    *Spool
	draft    *draft // nil once sealed or aborted
	sequence uint64
	size     int64
	unsynced int
	chunks   []*segmentv1.Chunk
}

// Create opens the next segment. The one before must be sealed or aborted.
func (s *Spool) Create() (*Writer, error) {
	if err := s.checkOpen(); err != nil {
		return nil, err
	}
	var w *Writer
	s.update(func() {
		if !s.writing {
			s.writing = true
			s.sequence++
			w = &Writer{spool: s, sequence: s.sequence}
		}
	})
	if w == nil {
		return nil, fmt.Errorf("spool %s already has an open segment", s.dir)
	}
	var err error
	if w.draft, err = newDraft(s.disk, s.segmentPath(w.sequence)); err != nil {
		s.update(func() { s.writing = false })
		return nil, err
	}
	w.draft.cold = s.Size() > maxCached
	if err := w.write(preamble(segmentMagic)); err != nil {
		return nil, err
	}
	return w, nil
}

// WriteChunk appends whole rows of one table. It does not keep data.
func (w *Writer) WriteChunk(table, rows int, data []byte) error {
	switch {
	case w.draft == nil:
		return errWriterEnded
	case len(data) > MaxChunkSize:
		return fmt.Errorf("a chunk of %d bytes is over the limit of %d", len(data), MaxChunkSize)
	case uint64(table) > math.MaxUint32 || uint64(rows) > math.MaxUint32:
		return fmt.Errorf("a chunk cannot hold %d rows of table %d", rows, table)
	}
	stored, compression := w.spool.packer.pack(data)
	w.chunks = append(w.chunks, &segmentv1.Chunk{
		Table:       uint32(table),
		Rows:        uint32(rows),
		Offset:      uint64(w.size),
		StoredSize:  uint64(len(stored)),
		Size:        uint64(len(data)),
		Checksum:    checksum(stored),
		Compression: compression,
	})
	return w.write(stored)
}

// Size is the bytes written so far, after compression.
func (w *Writer) Size() int64 { return w.size }

// Seal ends the segment and makes it durable and visible. It keeps a copy of header.
func (w *Writer) Seal(header *segmentv1.Header) (Entry, error) {
	if w.draft == nil {
		return Entry{}, errWriterEnded
	}
	defer w.Abort()
	if header == nil {
		return Entry{}, errors.New("a segment needs a header")
	}
	if err := w.spool.checkOpen(); err != nil {
		return Entry{}, err
	}
	tail, err := marshalTail(&segmentv1.Footer{Header: header, Chunks: w.chunks})
	if err != nil {
		return Entry{}, err
	}
	if err := w.write(tail); err != nil {
		return Entry{}, err
	}
	if err := w.draft.publish(true); err != nil {
		// It may have its name already, and must not turn up after a restart.
		return Entry{}, errors.Join(err, w.spool.disk.Remove(w.draft.path))
	}

	w.draft, w.chunks = nil, nil
	entry := Entry{Header: proto.CloneOf(header), Size: w.size, Sequence: w.sequence}
	w.spool.update(func() {
		w.spool.entries = append(w.spool.entries, entry)
		w.spool.writing = false
	})
	return entry, nil
}

// Abort drops the segment. It does nothing once the writer has ended.
func (w *Writer) Abort() {
	if w.draft == nil {
		return
	}
	w.draft.discard()
	w.draft, w.chunks = nil, nil
	w.spool.update(func() {
		w.spool.size -= w.size
		w.spool.writing = false
	})
}

func (w *Writer) write(b []byte) error {
	_, err := w.draft.Write(b)
	if w.unsynced += len(b); err == nil && w.unsynced >= maxUnsynced {
		w.unsynced, err = 0, w.draft.Sync()
	}
	if err != nil {
		w.Abort()
		return err
	}
	w.size += int64(len(b))
	w.spool.mu.Lock() // growth is nothing to wake a waiter for
	defer w.spool.mu.Unlock()
	w.spool.size += int64(len(b))
	return nil
}
