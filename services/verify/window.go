package verify

import (
	"context"
	"fmt"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// windowBlocks bounds memory, which is some bytes for each block of a window, and what a kind's checks read of it.
const windowBlocks = 20_000

// Block is what the tables hold of one block.
type Block struct {
	Number uint64
	// Headers counts its rows in _blocks_, and Hash and rowCount are from one of them.
	Headers  int
	Hash     string
	rowCount uint64
	// rows counts those of every other table.
	rows uint64
}

// Absent reports whether no table has a row of the block.
func (b *Block) Absent() bool { return b.Headers == 0 && b.rows == 0 }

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

func readWindow(ctx context.Context, rows *db.Reader, layout schema.Layout, blocks span.Span) (Window, error) {
	w := Window{Span: blocks, rows: rows, blocks: make([]Block, blocks.Len())}
	for i := range w.blocks {
		w.blocks[i].Number = blocks.Start + uint64(i)
	}
	var hash string
	var count uint64
	err := w.Each(ctx, layout.Tables[0], `hash, row_count`, ``, []any{&hash, &count}, func(n uint64) {
		b := w.At(n)
		b.Headers, b.Hash, b.rowCount = b.Headers+1, hash, count
	})
	for _, table := range edits.Stored(layout).Tables[1:] {
		if err == nil {
			err = w.Each(ctx, table, `count(*)`, `GROUP BY 1`, []any{&count}, func(n uint64) { w.At(n).rows += count })
		}
	}
	return w, err
}
