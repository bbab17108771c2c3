package segment

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// Held is a spool that no process can open. It has not been read, so it may be of any format.
type Held struct {
	dir  string
	lock *flock.Flock
}

// Hold takes the lock of a spool that exists, or fails with [ErrLocked].
func Hold(dir string) (Held, error) {
	h := Held{dir, flock.New(filepath.Join(dir, lockName), flock.SetPermissions(0o600))}
	switch locked, err := h.lock.TryLock(); {
	case err != nil:
		return h, fmt.Errorf("spool %s: take its lock: %w", dir, err)
	case !locked:
		return h, fmt.Errorf("spool %s is %w", dir, ErrLocked)
	}
	return h, nil
}

// Release gives the lock back.
func (h Held) Release() error { return h.lock.Unlock() }

// Remove deletes the spool's own files, and then its directory unless that has others.
// Segments sort first, so one that is cut short still has its side files.
func (h Held) Remove() error {
	files, err := os.ReadDir(h.dir)
	for _, f := range files {
		_, isSegment := parseSegmentName(f.Name())
		if err == nil && (isSegment || isDraftName(f.Name()) || strings.HasSuffix(f.Name(), sideFileSuffix) || f.Name() == lockName) {
			err = osDisk{}.Remove(filepath.Join(h.dir, f.Name()))
		}
	}
	if err != nil {
		return fmt.Errorf("remove spool %s: %w", h.dir, err)
	}
	if err := os.Remove(h.dir); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}
