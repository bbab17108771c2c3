package scripted

import (
	"fmt"
	"math"
	"strings"

	"github.com/streamingfast/opaque"
)

// cursor resumes a stream after a block. A real one has the plain one for the id of the last final block, which no client looks at.
func (s *Server) cursor(block Ref, finalHeight uint64) string {
	if !s.options.RealCursors {
		return block.Cursor()
	}
	const isNew, isNewAndFinal = 1, 17
	step := isNew
	if block.Number <= finalHeight {
		step = isNewAndFinal
	}
	hash, _ := s.options.Clock(block.Number, block.Fork)
	return opaque.EncodeString(fmt.Sprintf("c1:%d:%d:%s:%d:%s", step, block.Number, hash, finalHeight, block.Cursor()))
}

func (s *Server) parseCursor(cursor string) (r Ref, ok bool) {
	if s.options.RealCursors {
		decoded, _ := opaque.DecodeToString(cursor) // An empty one is refused below.
		if r, ok := s.findByHash(decoded); ok {
			return r, true
		}
		cursor = decoded[strings.LastIndexByte(decoded, ':')+1:]
	}
	_, err := fmt.Sscanf(cursor, cursorFormat, &r.Number, &r.Fork)
	return r, err == nil
}

// findByHash reads a real cursor that another server, or a client, has made of one of the chain's blocks.
func (s *Server) findByHash(decoded string) (r Ref, ok bool) {
	var step int
	var hash string
	if _, err := fmt.Sscanf(strings.ReplaceAll(decoded, ":", " "), "c1 %d %d %s", &step, &r.Number, &hash); err != nil || strings.Contains(decoded, ":block-") {
		return r, false
	}
	for newest := s.Canonical(math.MaxUint64).Fork; r.Fork <= newest; r.Fork++ {
		if found, _ := s.options.Clock(r.Number, r.Fork); found == hash {
			return r, true
		}
	}
	return r, false
}
