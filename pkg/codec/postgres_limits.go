package codec

import (
	"fmt"
	"slices"
)

// A row past one of these would be sealed into a segment that PostgreSQL then refuses for ever.
const (
	// maxKeySize leaves room for headers in a B-tree entry's 2,704 bytes.
	maxKeySize = 2600
	// maxHeapRowSize is what a page holds of a row, once its long values have been moved out.
	maxHeapRowSize = 8160
	// JSONB holds 256 MiB, and spends up to 16 bytes on a value beyond its text.
	maxJSONBSize   = 128 << 20
	maxJSONBValues = 4 << 20
)

var errJSONBTooLarge = fmt.Errorf("a JSONB value may have %d MiB and %d members: make the field a table of its own", maxJSONBSize>>20, maxJSONBValues)

// checkPostgresRow looks at the encoded fields of a long row, after its system columns.
func (t *table) checkPostgresRow(fields []byte) error {
	const headerSize, systemSize, longestInPage = 23, 16, 24
	align := func(n, to int) int { return (n + to - 1) / to * to }
	keySize, heapSize := 0, align(headerSize+(len(t.columns)+2+7)/8, 8)+systemSize
	for i := range t.columns {
		c := &t.columns[i]
		size := int(int32(bigEndian.Uint32(fields)))
		if fields = fields[4+max(size, 0):]; size < 0 {
			continue
		}
		if c.Key && slices.Contains(t.PrimaryKey, c.Name) {
			keySize += align(size+4, 8)
		}
		if keySize > maxKeySize || size > maxKeySize && slices.Contains(t.Unique, c.Name) {
			return c.blame(fmt.Errorf("a key or unique value may have %d bytes, and this has %d: use a hash of it as the key", maxKeySize, max(size, keySize)))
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
			return c.blame(fmt.Errorf("the row's many values pass the %d bytes that a page holds: move some fields into a child table or an inline message", maxHeapRowSize))
		}
	}
	return nil
}
