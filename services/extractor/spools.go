package extractor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir-data/weir/pkg/segment"
)

// Spools is those of one dataset, which no extractor can open until they are released.
type Spools struct {
	held []segment.Held
	// Dirs has a folder for each, which may have one for each lane in it.
	Dirs []string
}

// HoldSpools finds a dataset's spools among the folders in root, whatever their names. It fails if one is in use.
func HoldSpools(root, datasetID string) (*Spools, error) {
	children, err := os.ReadDir(root)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("look for spools: %w", err)
	}
	s := new(Spools)
	for _, child := range children {
		top := filepath.Join(root, child.Name())
		for _, dir := range slices.Backward(spoolsUnder(top)) {
			if identityOf(dir).DatasetID != datasetID {
				continue
			}
			held, err := segment.Hold(dir)
			if err != nil {
				return nil, errors.Join(err, s.Release())
			}
			s.held, s.Dirs = append(s.held, held), slices.Compact(append(s.Dirs, top))
		}
	}
	return s, nil
}

// Remove deletes them.
func (s *Spools) Remove() error {
	for _, held := range s.held {
		if err := held.Remove(); err != nil {
			return err
		}
	}
	for _, dir := range s.Dirs {
		_ = os.Remove(dir) // Only one that had lanes, and has nothing else, is still there and empty.
	}
	return nil
}

// Release lets others open what is left of them.
func (s *Spools) Release() (err error) {
	for _, held := range s.held {
		err = errors.Join(err, held.Release())
	}
	return err
}
