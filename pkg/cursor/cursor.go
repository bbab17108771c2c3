// Package cursor reads and makes the cursors of a Substreams endpoint. A run treats them as opaque. Only the
// move from `substreams sink` looks inside, since that sink may keep nothing else to say how far it has got.
package cursor

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/streamingfast/opaque"
)

// The bits of a cursor's step.
const stepNew, stepFinal = 1, 16

var errMalformed = errors.New("it is not the cursor of a whole block")

// Cursor resumes a stream after a block. The zero Cursor is none.
type Cursor struct {
	Text  string
	Block uint64
	Hash  string
	// Final is the highest block that was final when the cursor was made, and at most Block.
	Final uint64
}

// Parse reads a cursor, with any space around it.
func Parse(text string) (Cursor, error) {
	text = strings.TrimSpace(text)
	plain, err := opaque.DecodeToString(text)
	parts := strings.Split(plain, ":")
	// After the form and the step come the block, then the head unless it is that block, and then the last final one.
	form, known := map[string]struct{ parts, final int }{"c1": {6, 4}, "c2": {6, 2}, "c3": {8, 6}}[parts[0]]
	if err != nil || !known || len(parts) != form.parts {
		return Cursor{}, errMalformed
	}
	step, stepErr := strconv.ParseUint(parts[1], 10, 8)
	block, blockErr := strconv.ParseUint(parts[2], 10, 61)
	final, finalErr := strconv.ParseUint(parts[form.final], 10, 61)
	if errors.Join(stepErr, blockErr, finalErr) != nil || step == 0 || step&^(stepNew|stepFinal) != 0 || parts[3] == "" {
		return Cursor{}, errMalformed
	}
	if step&stepFinal != 0 {
		final = block
	}
	return Cursor{Text: text, Block: block, Hash: parts[3], Final: min(final, block)}, nil
}

// AfterFinal returns the cursor that an endpoint gives a final block of its cache.
func AfterFinal(block uint64, hash string) Cursor {
	return Cursor{Text: opaque.EncodeString(fmt.Sprintf("c1:%d:%d:%s:%[2]d:%[3]s", stepNew|stepFinal, block, hash)), Block: block, Hash: hash, Final: block}
}
