package codec

import (
	"fmt"
	"slices"
)

// A row past one of these would be sealed into a segment that PostgreSQL then refuses for ever.
const (
	// maxHeapRowSize is what a page holds of a row, once its long values have been moved out.
	maxHeapRowSize = 8160
	// longRowSize is the least that a row's encoded fields can come to if it exceeds that.
	longRowSize = 2600
	// JSONB holds 256 MiB, and spends up to 16 bytes on a value beyond its text.
	maxJSONBSize   = 128 << 20
	maxJSONBValues = 4 << 20
)

var errJSONBTooLarge = fmt.Errorf("a JSONB value may have %d MiB and %d members: make the field a table of its own", maxJSONBSize>>20, maxJSONBValues)

// checkPostgresRow looks at the encoded fields of a long row, after its system columns.
func (t *table) checkPostgresRow(fields []byte) error {
	const headerSize, systemSize, longestInPage = 23, 16, 24
	heapSize := align(headerSize+(len(t.columns)+2+7)/8, 8) + systemSize
	for i := range t.columns {
		c := &t.columns[i]
		size := int(int32(bigEndian.Uint32(fields)))
		if fields = fields[4+max(size, 0):]; size < 0 {
			continue
		}
		switch {
		case c.List || c.kind == structKind || c.kind == mapKind:
			heapSize += longestInPage
		case slices.Contains([]kind{boolKind, int32Kind, int64Kind, doubleKind, timestampKind, counterKind}, c.kind):
			heapSize = align(heapSize, size) + size
		default:
			heapSize += min(size+1, longestInPage)
		}
		if heapSize > maxHeapRowSize {
			return c.blame(fmt.Errorf("the row's many values exceed the %d bytes that a page holds: move some fields into a child table or an inline message", maxHeapRowSize))
		}
	}
	return nil
}
