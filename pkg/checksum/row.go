package checksum

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Row is one of _weir_checksums_. The last of its blocks has the sums, which may be none, and the others have no rows.
type Row struct {
	span.Span
	// Layout is the [Tag] of the layout that the sums are of.
	Layout string
	Sums   Sums
}

// Block is the one that the row is stored under.
func (r Row) Block() uint64 { return r.Stop - 1 }

// Counts reports whether the row says anything of blocks that were written in the layout with that tag.
func (r Row) Counts(tag string) bool { return r.Layout == tag || len(r.Sums) == 0 }

// Tag is short for a layout's fingerprint.
func Tag(fingerprint string) string { return fingerprint[:8] }

// Append writes the sums as the table has them: TABLE:ROWS:HASH for each, with commas between.
func (s Sums) Append(text []byte) []byte {
	for i, sum := range s {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(strconv.AppendInt(text, int64(sum.Table), 10), ':')
		text = append(strconv.AppendUint(text, sum.Rows, 10), ':')
		text = strconv.AppendUint(text, sum.Hash, 16)
	}
	return text
}

// Selection is SQL, for every database, that gives a row as [Parse] takes it.
const Selection = `concat(first_block, ' ', _block_number_, ' ', layout, ' ', sums)`

// Parse reports false for a row that is damaged.
func Parse(line string) (r Row, ok bool) {
	ok = true
	number := func(text *string, separator string, base int) uint64 {
		var digits string
		digits, *text, _ = strings.Cut(*text, separator)
		n, err := strconv.ParseUint(digits, base, 64)
		ok = ok && err == nil
		return n
	}
	r.Start, r.Stop = number(&line, " ", 10), number(&line, " ", 10)+1
	r.Layout, line, _ = strings.Cut(line, " ")
	for last := -1; ok && line != ""; {
		sum := Sum{Table: int(number(&line, ":", 10)), Rows: number(&line, ":", 10), Hash: number(&line, ",", 16)}
		ok, last, r.Sums = ok && sum.Table > last, sum.Table, append(r.Sums, sum)
	}
	return r, ok && !r.Empty()
}

// JSON is the row as a database stores one outside a segment, which knows no time for it.
func (r Row) JSON() []byte {
	return fmt.Appendf(nil, `{%q: %d, %q: "1970-01-01 00:00:00", "first_block": %d, "layout": %q, "sums": %q}`,
		schema.BlockNumberColumn, r.Block(), schema.BlockTimestampColumn, r.Start, r.Layout, r.Sums.Append(nil))
}
