package codec

import (
	"fmt"
	"math"
	"slices"
)

const (
	// maxKeySize leaves room for headers in the 2,704 bytes of an entry in a PostgreSQL B-tree. A longer key would be
	// sealed into a segment that PostgreSQL then refuses for ever.
	maxKeySize = 2600
	// maxKeyOverhead is how much longer a key's column can be in such an entry than in a row of any format.
	maxKeyOverhead = 64
)

// planKeys works out how long a row must be for its keys to need measuring.
func (t *table) planKeys() {
	t.shortRow = math.MaxInt
	if len(t.PrimaryKey)+len(t.Unique) > 0 {
		t.shortRow = maxKeySize - maxKeyOverhead*len(t.PrimaryKey)
	}
}

// checkKeys refuses, in every format, a row whose keys PostgreSQL could not index.
func (b *Batch) checkKeys(t *table, fr frame) error {
	primarySize := 0
	for i := range t.columns {
		c := &t.columns[i]
		primary, canLift := c.Key && slices.Contains(t.PrimaryKey, c.Name), b.plan.format != Postgres
		v, set := fr.get(&c.field)
		if b.at = c.place; !set || !primary && !slices.Contains(t.Unique, c.Name) || canLift && b.place().anySize {
			continue
		}
		size := b.indexedSize(&c.field, v)
		if primary {
			primarySize += align(size+4, 8)
		}
		if size = max(size, primarySize); size <= maxKeySize {
			continue
		}
		fix := "use a hash of it as the key"
		if canLift {
			fix += ", or for ClickHouse alone give --unbounded " + b.place().path
		}
		return c.blame(fmt.Errorf("a key or unique value may have %d bytes, and this has %d: %s", maxKeySize, size, fix))
	}
	return nil
}

// indexedSize is the size in PostgreSQL of a value that has been written already, and so is neither refused nor
// counted again.
func (b *Batch) indexedSize(f *field, v value) int {
	if f.kind == stringKind {
		b.keyText, _, _ = appendClean(b.keyText[:0], b.text(v))
		return len(b.keyText)
	}
	b.keyText, _ = b.postgresValue(b.keyText[:0], f, v)
	return len(b.keyText) - 4
}

func align(n, to int) int { return (n + to - 1) / to * to }
