package segment

import (
	"fmt"
	"io/fs"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

const compressed = segmentv1.Compression_COMPRESSION_ZSTD

// rows is a chunk as a test writes it and expects it back.
type rows struct {
	Table, Count int
	Data         string
}

func header(n int) *segmentv1.Header {
	return &segmentv1.Header{
		Id:   fmt.Sprint("segment-", n),
		From: &segmentv1.Position{NextBlock: uint64(n) * 10},
		To:   &segmentv1.Position{NextBlock: uint64(n+1) * 10, Cursor: fmt.Sprint("cursor-", n)},
	}
}

func open(t testing.TB, dir string, o SpoolOptions) *Spool {
	t.Helper()
	s, err := OpenSpool(dir, o)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func trySeal(s *Spool, n int, chunks ...rows) (Entry, error) {
	w, err := s.Create()
	if err != nil {
		return Entry{}, err
	}
	for _, c := range chunks {
		if err := w.WriteChunk(c.Table, c.Count, []byte(c.Data)); err != nil {
			return Entry{}, err
		}
	}
	return w.Seal(header(n))
}

func seal(t testing.TB, s *Spool, n int, chunks ...rows) Entry {
	t.Helper()
	e, err := trySeal(s, n, chunks...)
	require.NoError(t, err)
	return e
}

func read(s *Spool, e Entry) (chunks []rows, err error) {
	r, err := s.Open(e)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	for _, c := range r.Chunks() {
		data, err := r.ReadChunk(c, nil)
		if err == nil {
			data, err = Unpack(c, data, nil)
		}
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, rows{int(c.GetTable()), int(c.GetRows()), string(data)})
	}
	return chunks, nil
}

func ids(s *Spool) (ids []string) {
	for _, e := range s.Entries() {
		ids = append(ids, e.Header.GetId())
	}
	return ids
}

func names(t testing.TB, dir string) []string {
	t.Helper()
	found, err := fs.Glob(os.DirFS(dir), "*")
	require.NoError(t, err)
	return found
}

func readBytes(t testing.TB, path string) []byte {
	t.Helper()
	b, err := os.ReadFile(path)
	require.NoError(t, err)
	return b
}

// unsyncedDisk is the real disk without its syncs, for tests that seal thousands of times.
type unsyncedDisk struct{ osDisk }

type unsyncedFile struct{ file }

func (d unsyncedDisk) Create(path string) (file, error) {
	f, err := d.osDisk.Create(path)
	return unsyncedFile{f}, err
}
func (unsyncedDisk) SyncDir(string) error { return nil }
func (unsyncedFile) Sync() error          { return nil }

func openUnsynced(t testing.TB, dir string, o SpoolOptions) *Spool {
	t.Helper()
	s, err := openSpool(unsyncedDisk{}, dir, o)
	require.NoError(t, err)
	return s
}
