package segment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
)

var (
	// ErrLocked matches a spool that another process has open.
	ErrLocked = errors.New("in use by another process")
	// ErrClosed matches the use of a closed spool, or of a writer that has ended.
	ErrClosed = errors.New("already closed")
)

// SpoolOptions configures a spool. The zero value is usable.
type SpoolOptions struct {
	// MaxSize is the disk budget in bytes. Zero is no limit.
	MaxSize     int64
	Compression segmentv1.Compression
	// Log gets a line for each file that recovery deletes.
	Log *slog.Logger
}

// Entry is a sealed segment. Its Header is shared, and must not be changed.
type Entry struct {
	Header *segmentv1.Header
	// Size is the file's length.
	Size int64
	// Sequence names the file, and rises in the order of sealing.
	Sequence uint64
}

// Spool is a directory of segments that one process owns. It is safe for
// concurrent use, and has at most one [Writer] at a time.
type Spool struct {
	dir    string
	disk   disk
	lock   *flock.Flock
	packer packer // belongs to the open writer

	sideFiles sync.Mutex

	mu       sync.Mutex
	changed  sync.Cond
	entries  []Entry
	size     int64 // sealed and open
	maxSize  int64
	sequence uint64
	writing  bool
	closed   bool
}

// OpenSpool creates or locks dir, and recovers the segments in it. It deletes
// those that were never sealed or whose footer is damaged, so what remains may
// have holes. If it fails with [ErrNewerFormat] it has deleted nothing.
func OpenSpool(dir string, o SpoolOptions) (*Spool, error) {
	s, err := openSpool(osDisk{}, dir, o)
	if err != nil {
		return nil, fmt.Errorf("spool %s: %w", dir, err)
	}
	return s, nil
}

func openSpool(d disk, dir string, o SpoolOptions) (*Spool, error) {
	s := &Spool{
		dir:     filepath.Clean(dir),
		disk:    d,
		lock:    flock.New(filepath.Join(dir, lockName), flock.SetPermissions(0o600)),
		maxSize: o.MaxSize,
		packer:  packer{compression: o.Compression},
	}
	s.changed.L = &s.mu
	if err := makeDir(d, s.dir); err != nil {
		return nil, err
	}
	switch locked, err := s.lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("take its lock: %w", err)
	case !locked:
		return nil, fmt.Errorf("%w; give each extractor a spool directory of its own", ErrLocked)
	}
	if err := s.recover(cmp.Or(o.Log, slog.New(slog.DiscardHandler))); err != nil {
		return nil, errors.Join(fmt.Errorf("recover its segments: %w", err), s.lock.Unlock())
	}
	return s, nil
}

// Close wakes all waiters and releases the directory. End the writer first.
func (s *Spool) Close() error {
	s.update(func() { s.closed = true })
	return s.lock.Unlock()
}

// Entries returns the sealed segments, oldest first.
func (s *Spool) Entries() []Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.entries)
}

// Len is the number of sealed segments.
func (s *Spool) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.entries)
}

// Oldest waits for a sealed segment, and returns up to n of the oldest. They stay in the spool.
func (s *Spool) Oldest(ctx context.Context, n int) ([]Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.await(ctx, func() bool { return len(s.entries) > 0 }); err != nil {
		return nil, err
	}
	return slices.Clone(s.entries[:min(n, len(s.entries))]), nil
}

// AwaitMore waits until there are more than n sealed segments.
func (s *Spool) AwaitMore(ctx context.Context, n int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.await(ctx, func() bool { return len(s.entries) > n })
}

// Remove deletes segments; one that is gone already is no error. It does not
// sync, so a power cut before the next seal may bring them back.
func (s *Spool) Remove(entries ...Entry) error {
	if err := s.checkOpen(); err != nil {
		return err
	}
	for _, e := range entries {
		if err := s.disk.Remove(s.segmentPath(e.Sequence)); err != nil {
			return err
		}
		s.update(func() { s.forget(e.Sequence) })
	}
	return nil
}

func (s *Spool) forget(sequence uint64) {
	i, found := slices.BinarySearchFunc(s.entries, sequence, func(e Entry, n uint64) int { return cmp.Compare(e.Sequence, n) })
	if !found {
		return
	}
	s.size -= s.entries[i].Size
	if i == 0 { // the usual case, which must not move the rest
		s.entries[0] = Entry{}
		s.entries = s.entries[1:]
		return
	}
	s.entries = slices.Delete(s.entries, i, i+1)
}

// Size is the bytes in sealed segments and in the open one.
func (s *Spool) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size
}

// MaxSize is the disk budget, or zero if there is none.
func (s *Spool) MaxSize() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.maxSize
}

// SetMaxSize changes the budget, as when the disk turns out to be smaller.
func (s *Spool) SetMaxSize(bytes int64) { s.update(func() { s.maxSize = bytes }) }

// Full reports whether the budget is used up. Writes succeed all the same.
func (s *Spool) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.hasRoom()
}

// WaitForRoom waits until the spool is not full. Seal the open segment first:
// only a sealed one can be shipped to make room.
func (s *Spool) WaitForRoom(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.await(ctx, s.hasRoom)
}

func (s *Spool) hasRoom() bool { return s.maxSize <= 0 || s.size < s.maxSize }

func (s *Spool) checkOpen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return fmt.Errorf("spool %s: %w", s.dir, ErrClosed)
	}
	return nil
}

// update runs change under the lock, and has the waiters look again.
func (s *Spool) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

// await waits until ready holds. The caller has the lock.
func (s *Spool) await(ctx context.Context, ready func() bool) error {
	if ready() {
		return nil
	}
	defer context.AfterFunc(ctx, func() { s.update(func() {}) })()
	for !ready() {
		if s.closed {
			return fmt.Errorf("spool %s: %w", s.dir, ErrClosed)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		s.changed.Wait()
	}
	return nil
}
