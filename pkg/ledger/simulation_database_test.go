package ledger_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// row stands for all the rows that one segment wrote for one block.
type row struct {
	block  *block
	origin ledger.Origin
	// final says that a segment has told the database so.
	final bool
}

// fence is some blocks that an owner has lost to another.
type fence struct {
	owner  string
	blocks span.Span
}

// database is all that a restore takes back: the stored ledger, and the model.
// The model is kept by plain rules of its own, and asks the package nothing.
type database struct {
	ledger *ledger.Ledger

	rows      map[uint64][]row
	id        string
	module    module
	setUp     bool
	lowest    *uint64
	revisions []string
	fences    []fence
	// layoutRules is 0 in a ledger of format 1, until it is opened.
	layoutRules uint32
}

// rememberedFences is the figure in docs/operating.md.
const rememberedFences = 256

// format1Origin is that of rows whose segment names none.
var format1Origin = ledger.Origin{Rules: 1}

func newDatabase() database { return database{ledger: &ledger.Ledger{}, rows: map[uint64][]row{}} }

// clone relies on the ledger and the slices being replaced, never changed.
func (d database) clone() database {
	d.rows = maps.Clone(d.rows)
	return d
}

func (d *database) exists() bool { return d.id != "" }

func (d *database) holds(n uint64) bool { return len(d.rows[n]) > 0 }

func anyRow(row) bool { return true }

func finalRow(r row) bool { return r.final }

func reversibleRow(r row) bool { return !r.final }

// blocks returns those that have such a row.
func (d *database) blocks(such func(row) bool) (set span.Set) {
	for n, left := uint64(0), len(d.rows); left > 0; n++ {
		rows, ok := d.rows[n]
		if !ok {
			continue
		}
		left--
		switch last := len(set) - 1; {
		case !such(rows[0]):
		case last >= 0 && set[last].Stop == n:
			set[last].Stop++
		default:
			set = append(set, span.Only(n))
		}
	}
	return set
}

func (d *database) delete(blocks span.Span) {
	maps.DeleteFunc(d.rows, func(n uint64, _ []row) bool { return blocks.Contains(n) })
}

func (d *database) fenced(owner string, blocks span.Span) bool {
	return slices.ContainsFunc(d.fences, func(f fence) bool { return f.owner == owner && f.blocks.Overlaps(blocks) })
}

// store replaces some records, by their first block, as the databases do.
func (d *database) store(dataset ledger.Dataset, epoch uint64, removed []ledger.Range, added ...ledger.Range) {
	replaced := func(r ledger.Range) bool {
		same := func(other ledger.Range) bool { return other.Start == r.Start }
		return slices.ContainsFunc(removed, same) || slices.ContainsFunc(added, same)
	}
	ranges := append(slices.DeleteFunc(slices.Clone(d.ledger.Ranges), replaced), added...)
	slices.SortFunc(ranges, func(a, b ledger.Range) int { return cmp.Compare(a.Start, b.Start) })
	d.ledger = &ledger.Ledger{Dataset: dataset, Epoch: epoch, Ranges: ranges}
}

// The checks read records by these, so that a fault in Range.Held cannot hide itself.

func held(r ledger.Range) span.Span { return span.Span{Start: r.Start, Stop: r.Next} }

func pending(r ledger.Range) span.Span { return span.Span{Start: r.Next, Stop: r.Stop} }

// checkRows holds the ledger to the rows, and the rows to the chain. It follows every change of either.
func (w *world) checkRows() {
	l, count, end := w.db.ledger, 0, uint64(0)
	for _, r := range l.Ranges {
		if r.Start < end || r.Start >= r.Stop || r.Next < r.Start || r.Next > r.Stop {
			w.failf("the range of blocks %s, at %d, is empty, overrun, or not above the one before", r.Span, r.Next)
		}
		end, count = r.Stop, count+int(r.Next-r.Start)
		var origins ledger.Stretches
		for n := r.Start; n < r.Next; n++ {
			row := w.checkRow(r, n)
			if last := len(origins) - 1; last >= 0 && origins[last].Origin == row.origin {
				origins[last].Stop++
			} else {
				origins = append(origins, ledger.Stretch{Span: span.Only(n), Origin: row.origin})
			}
		}
		if !slices.Equal(r.Stretches, origins) {
			w.failf("the ledger has origins %#v, and the rows %#v", r.Stretches, origins)
		}
		if r.Next == r.Stop && (r.Owner != "" || r.Attempt != 0 || r.Cursor != "" || r.Live || r.Repair) {
			w.failf("the finished range of blocks %s still has something of its writer", r.Span)
		}
	}
	if count != len(w.db.rows) {
		w.failf("the ledger claims %d blocks, and the rows hold %v", count, w.db.blocks(anyRow))
	}
}

func (w *world) checkRow(r ledger.Range, n uint64) row {
	rows := w.db.rows[n]
	if len(rows) != 1 {
		w.failf("the ledger claims block %d, which the rows hold %d times", n, len(rows))
	}
	switch row := rows[0]; {
	case row.final != (n < r.ReversibleFrom):
		w.failf("block %d is final: %t, and the ledger says otherwise", n, row.final)
	case row.final && (n >= w.chain.final || !w.chain.has(row.block)):
		w.failf("finality has passed block %s, which the chain has lost or may yet lose", row.block.hash)
	case !row.final && r.Stop != span.Open:
		w.failf("block %d is not final, and no tail would hear of its undo", n)
	}
	return rows[0]
}

// checkDataset holds the rest of the ledger to the model, and all that it tells its readers.
func (w *world) checkDataset() {
	d, l := &w.db, w.db.ledger
	m := module{version{l.Module.Name, l.Module.Hash, l.Message}, l.Module.Chain, strings.Join(l.Module.Served, " ")}
	if l.ID != d.id || m != d.module || l.SetUp != d.setUp || l.LayoutRules != d.layoutRules || !slices.Equal(l.Revisions, d.revisions) {
		w.failf("the ledger is of %+v, and should be of %+v", l.Dataset, *d)
	}
	w.must(len(l.Takeovers) <= rememberedFences, "the ledger keeps every takeover")

	rows := d.blocks(anyRow)
	w.must(slices.Equal(l.Held(), rows), "Held is not what the rows hold")
	w.must(slices.Equal(l.Final(), d.blocks(finalRow)), "Final is not the final rows")
	lowest := uint64(span.Open)
	if d.lowest != nil {
		lowest = *d.lowest
	}
	expected := span.Span{Start: lowest}
	w.must(slices.Equal(l.Gaps(), span.Union(span.Span{Start: min(lowest, rows.Hull().Start), Stop: rows.Hull().Stop}).Minus(rows)), "Gaps is not what the rows lack")
	for _, r := range l.Ranges {
		if expected = (span.Span{Start: min(expected.Start, r.Start), Stop: r.Stop}); r.Stop == span.Open {
			expected.Stop = r.Next
		}
	}
	w.must(l.Expected() == expected || expected.Start == span.Open, "Expected is not what was asked for and claimed")
	_, hasTail := l.Tail()
	w.must(hasTail == (claimOn(l, span.Open-1).Owner != ""), "Tail is not the range with no end")
}

// checkCompact follows each update that hands out or finishes a range.
func (w *world) checkCompact() {
	ranges := w.db.ledger.Ranges
	for i := 1; i < len(ranges); i++ {
		if ranges[i-1].Next == ranges[i].Start && ranges[i].Next == ranges[i].Stop {
			w.failf("the finished ranges on both sides of block %d stay apart", ranges[i].Start)
		}
	}
}
