package segment

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// These names are the spool's own. It touches no other file in its directory.
const (
	lockName       = "weir.lock"
	segmentSuffix  = ".weirseg"
	sideFileSuffix = ".weirside"
	draftSuffix    = ".tmp"
)

// segmentName pads the number, so that names sort in the order of sealing.
func segmentName(sequence uint64) string { return fmt.Sprintf("%016d%s", sequence, segmentSuffix) }

func (s *Spool) segmentPath(sequence uint64) string {
	return filepath.Join(s.dir, segmentName(sequence))
}

func parseSegmentName(name string) (sequence uint64, ok bool) {
	sequence, err := strconv.ParseUint(strings.TrimSuffix(name, segmentSuffix), 10, 53)
	return sequence, err == nil && name == segmentName(sequence)
}

func isDraftName(name string) bool {
	name, isDraft := strings.CutSuffix(name, draftSuffix)
	_, isSegment := parseSegmentName(name)
	return isDraft && (isSegment || strings.HasSuffix(name, sideFileSuffix))
}

// debris is a file that recovery will delete.
type debris struct {
	path  string
	cause error // nil for a draft
}

func (s *Spool) recover(log *slog.Logger) error {
	// Nothing is deleted until every file is known to be of this format.
	doomed, err := s.scan()
	if err != nil {
		return err
	}
	for _, d := range doomed {
		if err := s.disk.Remove(d.path); err != nil {
			return err
		}
		if d.cause == nil {
			log.Info("deleted an unsealed spool file", "file", d.path)
		} else {
			log.Warn("deleted a damaged segment; any blocks that are missing will be streamed again", "file", d.path, "error", d.cause)
		}
	}
	// The last owner may have died before its last renames and deletions were synced.
	return s.disk.SyncDir(s.dir)
}

// scan takes in the sound segments, and returns what is left of the others.
func (s *Spool) scan() ([]debris, error) {
	files, err := os.ReadDir(s.dir)
	if err != nil {
		return nil, err
	}
	var doomed []debris
	for _, f := range files {
		path := filepath.Join(s.dir, f.Name())
		sequence, isSegment := parseSegmentName(f.Name())
		if isSegment {
			s.sequence = sequence
		}
		switch {
		case f.IsDir():
		case isDraftName(f.Name()):
			doomed = append(doomed, debris{path: path})
		case strings.HasSuffix(f.Name(), sideFileSuffix):
			if _, err := readSideFile(path); errors.Is(err, ErrNewerFormat) {
				return nil, err
			}
		case isSegment:
			if err := s.adopt(sequence); errors.Is(err, ErrDamaged) {
				doomed = append(doomed, debris{path, err})
			} else if err != nil {
				return nil, err
			}
		}
	}
	return doomed, nil
}

func (s *Spool) adopt(sequence uint64) error {
	r, err := openReader(s.segmentPath(sequence))
	if err != nil {
		return err
	}
	s.entries = append(s.entries, Entry{Header: r.footer.GetHeader(), Size: r.size, Sequence: sequence})
	s.size += r.size
	return r.Close()
}

// HasSegments reports whether dir is a spool with a sealed segment in it. It takes no lock.
func HasSegments(dir string) bool {
	files, _ := os.ReadDir(dir)
	return slices.ContainsFunc(files, func(file os.DirEntry) bool {
		_, ok := parseSegmentName(file.Name())
		return ok
	})
}
