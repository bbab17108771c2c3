package segment

import (
	"fmt"
	"os"
	"path/filepath"
)

// WriteFile replaces a small side file, all at once. If durable is false it
// does not sync: that outlasts a killed process, but after a power cut
// ReadFile may find an earlier content, none, or [ErrDamaged].
func (s *Spool) WriteFile(name string, data []byte, durable bool) error {
	path, err := sideFilePath(s.dir, name)
	if err != nil {
		return err
	}
	if err := s.checkOpen(); err != nil {
		return err
	}
	s.sideFiles.Lock()
	defer s.sideFiles.Unlock()
	d, err := newDraft(s.disk, path)
	if err != nil {
		return err
	}
	if _, err = d.Write(appendChecksum(append(preamble(sideFileMagic), data...))); err == nil {
		err = d.publish(durable)
	}
	if err != nil {
		d.discard()
	}
	return err
}

// ReadFile returns what WriteFile wrote, or an error that matches
// [os.ErrNotExist] or [ErrDamaged].
func (s *Spool) ReadFile(name string) ([]byte, error) { return ReadSideFile(s.dir, name) }

// ReadSideFile is ReadFile for a spool that is not open.
func ReadSideFile(dir, name string) ([]byte, error) {
	path, err := sideFilePath(dir, name)
	if err != nil {
		return nil, err
	}
	return readSideFile(path)
}

func sideFilePath(dir, name string) (string, error) {
	if name != filepath.Base(name) {
		return "", fmt.Errorf("%q is not a plain file name", name)
	}
	return filepath.Join(dir, name+sideFileSuffix), nil
}

func readSideFile(path string) ([]byte, error) {
	b, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if err := checkPreamble(b, sideFileMagic); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	b, ok := cutChecksum(b)
	if !ok || len(b) < preambleSize {
		return nil, fmt.Errorf("%s: %w", path, damaged("it fails its checksum"))
	}
	return b[preambleSize:], nil
}
