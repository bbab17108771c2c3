// Package checksum sums up a block's rows, so that a dataset can prove with no source that it has what was written.
//
// A [Summer] takes chunks: those that an extractor has just encoded, or those that a database gives back. The same
// rows give the same [Sum] in any order. The sums of a block go into a [Row] of the table _weir_checksums_, which
// also vouches that the blocks just before it had none. So those rows leave out no block that the ledger holds, and
// a block that is gone from every table, this one too, still shows.
//
// Datasets keep these sums for ever: no change here may alter one.
package checksum

import (
	"math"
	"math/bits"
	"slices"

	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
)

// Sum is one block's rows in one table.
type Sum struct {
	// Table is an index into the layout that wrote them.
	Table      int
	Rows, Hash uint64
}

// Sums has the tables in which a block has rows, in ascending order.
type Sums []Sum

// Add counts a row. Tables must come in ascending order.
func (s *Sums) Add(table int, hash uint64) {
	if n := len(*s); n == 0 || (*s)[n-1].Table != table {
		*s = append(*s, Sum{Table: table})
	}
	last := &(*s)[len(*s)-1]
	last.Rows, last.Hash = last.Rows+1, last.Hash+hash
}

// Of returns a table's sum, which has no rows if the block has none there.
func (s Sums) Of(table int) Sum {
	if i, found := slices.BinarySearchFunc(s, table, func(sum Sum, table int) int { return sum.Table - table }); found {
		return s[i]
	}
	return Sum{Table: table}
}

// Summer hashes the rows of some tables. It is for one goroutine.
type Summer struct {
	format   codec.Format
	ignored  []string
	postgres [][]postgresColumn
	natives  [][]schema.Native
	// hashes and text are reused for each chunk.
	hashes []uint64
	text   []byte
}

// NewSummer takes chunks of these tables in a database's format. The columns and members with an ignored name do not count.
func NewSummer(tables []schema.Table, format codec.Format, ignored ...string) *Summer {
	s := &Summer{format: format, ignored: ignored}
	for _, t := range tables {
		if format == codec.Postgres {
			s.postgres = append(s.postgres, postgresColumns(t, ignored))
		} else {
			s.natives = append(s.natives, t.Natives())
		}
	}
	return s
}

// Hash calls add with the block and the hash of each row of a chunk, which must be well formed.
func (s *Summer) Hash(table, rows int, chunk []byte, add func(block, hash uint64)) {
	if s.format == codec.Postgres {
		s.hashPostgres(s.postgres[table], chunk, add)
	} else {
		s.hashClickHouse(s.natives[table], rows, chunk, add)
	}
}

// Block appends the sums of a batch that holds one block.
func (s *Summer) Block(sums Sums, batch *codec.Batch) Sums {
	_ = batch.Chunks(func(table, rows int, data []byte) error { // It has no error of its own.
		s.Hash(table, rows, data, func(_, hash uint64) { sums.Add(table, hash) })
		return nil
	})
	return sums
}

// The first is where a hash begins, and the others stand for values. All are digits of pi.
const (
	seed = 0x243f6a8885a308d3
	null = 0x13198a2e03707344
	nan  = 0xa4093822299f31d0
)

// mix folds a word into a hash. Every bit of either reaches every bit of the result, so that sums of results do not cancel.
func mix(hash, word uint64) uint64 {
	high, low := bits.Mul64(hash^word, 0x9e3779b97f4a7c15)
	return (high ^ low) + seed
}

// mixFloat takes all NaNs for one, since a dump and a restore do.
func mixFloat(hash uint64, x float64) uint64 {
	if math.IsNaN(x) {
		return mix(hash, nan)
	}
	return mix(hash, math.Float64bits(x))
}
