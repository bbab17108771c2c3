package segment

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// disk is every call that changes the spool directory, so that tests can cut
// the power or run out of space at each of them.
type disk interface {
	Create(path string) (file, error)
	Rename(from, to string) error
	Remove(path string) error
	SyncDir(path string) error
}

type file interface {
	io.WriteCloser
	Sync() error
	// Uncache lets the system drop the file's pages that have been synced.
	Uncache()
}

type osFile struct{ *os.File }

type osDisk struct{}

func (osDisk) Create(path string) (file, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	return osFile{f}, err
}

func (osDisk) Rename(from, to string) error { return os.Rename(from, to) }

func (osDisk) Remove(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (osDisk) SyncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// makeDir creates dir and its missing parents, each synced into its own parent.
func makeDir(d disk, dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDir(d, parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.SyncDir(parent)
}

// draft is a file that is written under a temporary name, so that its own name never shows half of it.
type draft struct {
	file
	disk disk
	path string
	// cold says that it will not be read soon.
	cold bool
}

func newDraft(d disk, path string) (*draft, error) {
	f, err := d.Create(path + draftSuffix)
	if err != nil {
		return nil, err
	}
	return &draft{file: f, disk: d, path: path}, nil
}

// Sync also frees the memory of a draft that is cold.
func (d *draft) Sync() error {
	err := d.file.Sync()
	if d.cold {
		d.Uncache()
	}
	return err
}

// publish gives the file its name. If durable, it then survives a power cut.
func (d *draft) publish(durable bool) error {
	if durable {
		// Otherwise the name could reach the disk before the bytes do.
		if err := d.Sync(); err != nil {
			return err
		}
	}
	if err := d.Close(); err != nil {
		return err
	}
	if err := d.disk.Rename(d.path+draftSuffix, d.path); err != nil || !durable {
		return err
	}
	// A rename is a write to the directory, and as easily lost as any other.
	return d.disk.SyncDir(filepath.Dir(d.path))
}

// discard drops the draft. Recovery deletes it if this cannot.
func (d *draft) discard() {
	_ = d.Close()
	_ = d.disk.Remove(d.path + draftSuffix)
}
