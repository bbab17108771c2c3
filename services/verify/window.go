package verify

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// windowBlocks bounds memory, which is some bytes for each block and table of a window, and what a kind's checks read of it.
const windowBlocks = 20_000

// Block is what the tables hold of one block.
type Block struct {
	Number uint64
	// Headers counts its rows in _blocks_, and Hash and rowCount are from one of them.
	Headers  int
	Hash     string
	rowCount uint64
	// rows counts those of the module's tables.
	rows uint64
	// stored and likened are by the reading's tables. likened leaves out what differs from source to source.
	stored, likened checksum.Sums
	// written is what the table of checksums says, if claims is 1. It is 0 if no row covers the block, and more if rows disagree.
	written checksum.Sums
	claims  int
}

// Absent reports whether no table has a row of the block.
func (b *Block) Absent() bool { return b.Headers == 0 && b.rows == 0 }

// reading says how some blocks are read back.
type reading struct {
	// tables begins with those of a version, as it numbers them. The first hashed of them are read whole, and the rest counted.
	tables []schema.Table
	hashed int
	// tag is that of the version's checksums, if the blocks have them.
	tag string
	// converted tables have checksums that no longer hold.
	converted []string
	// likened also sums the rows as a source's are.
	likened bool
}

// readingOf counts every table's rows, and sums up those of v.
func readingOf(l *ledger.Ledger, v ledger.Version) reading {
	how := reading{hashed: len(v.Layout.Tables), converted: v.Converted}
	for _, t := range v.Layout.Tables {
		how.tables = append(how.tables, l.Layout.AsStored(t))
	}
	for _, t := range edits.Stored(l.Layout).Tables {
		if _, written := v.Layout.Table(t.Name); !written && t.Name != schema.ChecksumsTable {
			how.tables = append(how.tables, t)
		}
	}
	return how
}

// Window is some blocks that are read together.
type Window struct {
	span.Span
	rows   *db.Reader
	blocks []Block
}

// At returns one of the window's blocks.
func (w Window) At(n uint64) *Block { return &w.blocks[n-w.Start] }

// Each scans some columns of a table's rows in the window into targets, and calls row with each one's block.
// rest follows the WHERE clause, and the block number is its column 1. A NULL that damage has left
// should read as some wrong value, and so be a finding.
func (w Window) Each(ctx context.Context, table schema.Table, columns, rest string, targets []any, row func(block uint64)) error {
	var n uint64
	query := fmt.Sprintf(`SELECT %[1]s, %[2]s FROM %[3]s WHERE %[1]s >= %[4]d AND %[1]s < %[5]d %[6]s`,
		table.BlockColumn(), columns, w.rows.Table(w.rows.TableName(table)), w.Start, w.Stop, rest)
	if err := w.rows.Each(ctx, query, nil, append([]any{&n}, targets...), func() error { row(n); return nil }); err != nil {
		return fmt.Errorf("table %s: %w", table.Name, err)
	}
	return nil
}

// stored returns block n of within. It moves the window there, with the block before.
func (r *Run) stored(ctx context.Context, how reading, n uint64, within span.Span) (*Block, error) {
	if n == within.Start || !r.Window.Contains(n) {
		if err := r.readWindow(ctx, how, span.Span{Start: max(n, 1) - 1, Stop: min(n+windowBlocks, within.Stop)}); err != nil {
			return nil, err
		}
	}
	return r.Window.At(n), nil
}

func (r *Run) readWindow(ctx context.Context, how reading, blocks span.Span) error {
	w := Window{Span: blocks, rows: r.checker.Rows, blocks: slices.Grow(r.Window.blocks[:0], int(blocks.Len()))[:blocks.Len()]}
	for i := range w.blocks {
		b := &w.blocks[i]
		*b = Block{Number: blocks.Start + uint64(i), stored: b.stored[:0], likened: b.likened[:0]}
	}
	r.Window = w
	var hash string
	var count int64
	counted := `row_count`
	if how.tables[0].Upstream {
		counted = `0`
	}
	if err := w.Each(ctx, how.tables[0], `hash, CAST(`+counted+` AS bigint)`, ``, []any{&hash, &count}, func(n uint64) {
		b := w.At(n)
		b.Headers, b.Hash, b.rowCount = b.Headers+1, hash, uint64(count)
	}); err != nil {
		return err
	}
	if err := r.readSums(ctx, how); err != nil {
		return err
	}
	for i := max(how.hashed, 1); i < len(how.tables); i++ {
		if err := w.Each(ctx, how.tables[i], `count(*)`, `GROUP BY 1`, []any{&count}, func(n uint64) {
			b, counted := w.At(n), checksum.Sum{Table: i, Rows: uint64(count)}
			b.rows, b.stored, b.likened = b.rows+counted.Rows, append(b.stored, counted), append(b.likened, counted)
		}); err != nil {
			return err
		}
	}
	if how.tag != "" {
		if err := r.readChecksums(ctx, how.tag); err != nil {
			return err
		}
	}
	if r.checker.Checks == nil {
		return nil
	}
	return r.checker.Checks.Read(ctx, w)
}

func (r *Run) readSums(ctx context.Context, how reading) error {
	c, w := r.checker, r.Window
	summer, likener := checksum.NewSummer(how.tables, c.Rows.Format), checksum.NewSummer(how.tables, c.Rows.Format, c.varying()...)
	for i, table := range how.tables[:how.hashed] {
		var misread bool
		add := func(n, hash uint64) {
			if misread = misread || !w.Contains(n); misread {
				return
			}
			b := w.At(n)
			b.stored.Add(i, hash)
			b.rows += uint64(min(i, 1))
		}
		liken := func(n, hash uint64) { w.At(n).likened.Add(i, hash) }
		if err := c.Database.ReadRows(ctx, c.Schema, table, w.Span, func(chunk db.Chunk) {
			if summer.Hash(i, chunk.Rows, chunk.Data, add); how.likened && !misread {
				likener.Hash(i, chunk.Rows, chunk.Data, liken)
			}
		}); err != nil {
			return fmt.Errorf("table %s: %w", table.Name, err)
		}
		if misread {
			return fmt.Errorf("table %s: column %s is no longer of the type that Weir gave it: change it back", table.Name, table.BlockColumn())
		}
	}
	return nil
}

// readChecksums lets a row speak for the blocks before its own only back to the last that has one: those may have been loaded again since.
// For the same reason, only the shortest of a block's rows does.
func (r *Run) readChecksums(ctx context.Context, tag string) error {
	w, table := r.Window, db.Checksums{Database: r.checker.Database, Schema: r.checker.Schema}
	next := w.Start
	take := func(row checksum.Row) {
		if !row.Counts(tag) {
			return
		}
		for n := max(row.Start, next); n < min(row.Block(), w.Stop); n++ {
			w.At(n).claims = 1
		}
		if next = row.Stop; !w.Contains(row.Block()) {
			return
		}
		if b := w.At(row.Block()); b.claims == 0 || !slices.Equal(b.written, row.Sums) {
			b.written, b.claims = row.Sums, b.claims+1
		}
	}
	if err := table.Within(ctx, w.Span, take); err != nil || next == w.Stop {
		return err
	}
	return table.First(ctx, span.Span{Start: w.Stop, Stop: r.Ledger.Held().Hull().Stop}, take)
}
