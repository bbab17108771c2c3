package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// volatileDisk hands each call to the real disk, and tracks what of it a power
// cut would leave. It calls step before each, which may make the call fail.
type volatileDisk struct {
	unsyncedDisk
	step func() error

	dir         string
	dirSynced   bool                     // whether the spool directory itself would be left
	names, safe map[string]*volatileFile // the directory now, and as last synced
}

type volatileFile struct {
	file
	disk       *volatileDisk
	data, safe []byte
}

func newVolatileDisk(t *testing.T) *volatileDisk {
	return &volatileDisk{dir: filepath.Join(t.TempDir(), "spool"), names: map[string]*volatileFile{}, step: func() error { return nil }}
}

func (d *volatileDisk) Create(path string) (file, error) {
	if err := d.step(); err != nil {
		return nil, err
	}
	f, err := d.unsyncedDisk.Create(path)
	d.names[path] = &volatileFile{file: f, disk: d}
	return d.names[path], err
}

func (d *volatileDisk) Rename(from, to string) error {
	if err := d.step(); err != nil {
		return err
	}
	d.names[to] = d.names[from]
	delete(d.names, from)
	return d.unsyncedDisk.Rename(from, to)
}

func (d *volatileDisk) Remove(path string) error {
	delete(d.names, path)
	return d.unsyncedDisk.Remove(path)
}

func (d *volatileDisk) SyncDir(path string) error {
	if err := d.step(); err != nil {
		return err
	}
	switch path {
	case d.dir:
		d.safe = maps.Clone(d.names)
	case filepath.Dir(d.dir):
		d.dirSynced = true
	}
	return nil
}

func (f *volatileFile) Write(b []byte) (int, error) {
	refusal := f.disk.step()
	if refusal != nil {
		b = b[:len(b)/2]
	}
	f.data = append(f.data, b...)
	n, err := f.file.Write(b)
	return n, errors.Join(refusal, err)
}

func (*volatileFile) Uncache() {}

func (f *volatileFile) Sync() error {
	if err := f.disk.step(); err != nil {
		return err
	}
	f.safe = slices.Clone(f.data)
	return nil
}

// afterPowerCut opens each spool that could be left: a file system may write
// the directory before the files or after them, and a file's pages in any order.
func (d *volatileDisk) afterPowerCut(t *testing.T, check func(*Spool)) {
	for _, names := range []map[string]*volatileFile{d.safe, d.names} {
		for _, content := range []func(*volatileFile) []byte{
			func(f *volatileFile) []byte { return f.safe },
			func(f *volatileFile) []byte { return f.data },
			func(f *volatileFile) []byte { // all but one byte early in the file
				data := slices.Clone(f.data)
				if lost := max(len(f.safe), preambleSize); lost < len(data) {
					data[lost] = 0
				}
				return data
			},
		} {
			dir := t.TempDir()
			for path, f := range names {
				if d.dirSynced {
					require.NoError(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), content(f), 0o600))
				}
			}
			s := openUnsynced(t, dir, SpoolOptions{})
			check(s)
			require.NoError(t, s.Close())
		}
	}
}

func TestPowerCutAtEachStep(t *testing.T) {
	var (
		promised []string // segments that were sealed, and not removed
		owners   = []string{""}
		cuts     int
	)
	d := newVolatileDisk(t)
	d.step = func() error {
		cuts++
		d.afterPowerCut(t, func(s *Spool) {
			require.Subset(t, ids(s), promised, "cut %d", cuts)
			require.True(t, slices.IsSorted(ids(s)))
			for _, e := range s.Entries() {
				chunks, err := read(s, e)
				require.NoError(t, err, "cut %d", cuts)
				require.Equal(t, sample, chunks)
			}
			owner, err := s.ReadFile("owner")
			if !errors.Is(err, fs.ErrNotExist) {
				require.NoError(t, err, "cut %d", cuts)
			}
			require.Contains(t, owners, string(owner), "cut %d", cuts)
		})
		return nil
	}

	s, err := openSpool(d, d.dir, SpoolOptions{})
	require.NoError(t, err)
	defer s.Close()
	for n := range 3 {
		owners = append(owners, fmt.Sprint("owner-", n))
		require.NoError(t, s.WriteFile("owner", []byte(owners[1]), true))
		owners = owners[1:]
		promised = append(promised, seal(t, s, n, sample...).Header.GetId())
		require.NoError(t, d.step())
		if n == 1 {
			promised = promised[1:]
			require.NoError(t, s.Remove(s.Entries()[0]))
		}
	}
	assert.Greater(t, cuts, 40)
}

func TestRecoveredSegmentsOutlastAPowerCut(t *testing.T) {
	d := newVolatileDisk(t)
	s, err := openSpool(d, d.dir, SpoolOptions{})
	require.NoError(t, err)
	seal(t, s, 0, sample...)
	d.safe = nil // the process was killed just before it synced the directory
	require.NoError(t, s.Close())

	s, err = openSpool(d, d.dir, SpoolOptions{})
	require.NoError(t, err)
	defer s.Close()
	d.afterPowerCut(t, func(s *Spool) { require.Equal(t, []string{"segment-0"}, ids(s)) })
}

func TestFullDiskAtEachStep(t *testing.T) {
	const sealSteps, sideFileSteps = 8, 5
	for failing := range sealSteps + sideFileSteps {
		d := newVolatileDisk(t)
		s, err := openSpool(d, d.dir, SpoolOptions{})
		require.NoError(t, err)
		first := seal(t, s, 0, sample...)
		require.NoError(t, s.WriteFile("owner", []byte("old"), true))

		steps := 0
		d.step = func() error {
			if steps++; steps == failing+1 {
				return &fs.PathError{Op: "write", Path: d.dir, Err: syscall.ENOSPC}
			}
			return nil
		}
		want := []string{"segment-0", "segment-2"}
		if _, err = trySeal(s, 1, sample...); err == nil {
			want = slices.Insert(want, 1, "segment-1")
			err = s.WriteFile("owner", []byte("new"), true)
		} else {
			require.Equal(t, first.Size, s.Size())
		}
		require.ErrorIs(t, err, syscall.ENOSPC, "step %d", failing)

		seal(t, s, 2, sample...)
		require.Equal(t, want, ids(s))
		require.Len(t, names(t, d.dir), len(want)+2, "with the lock and the side file")
		owner, err := s.ReadFile("owner")
		require.NoError(t, err)
		require.Contains(t, []string{"old", "new"}, string(owner))
		d.afterPowerCut(t, func(s *Spool) { require.Equal(t, want, ids(s)) })
		require.NoError(t, s.Close())
	}
}
