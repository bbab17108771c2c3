package scripted

import (
	"fmt"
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
		cursor = decoded[strings.LastIndexByte(decoded, ':')+1:]
	}
	_, err := fmt.Sscanf(cursor, cursorFormat, &r.Number, &r.Fork)
	return r, err == nil
}
