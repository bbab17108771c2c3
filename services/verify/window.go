package verify

import (
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/mr-tron/base58"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/loader/ledger"
	"github.com/weir-data/weir/services/reader"
)

// windowBlocks bounds memory, which is some bytes for each manifest row and event of a window.
const windowBlocks = 20_000

// window is what the tables hold of some blocks.
type window struct {
	span.Span
	blocks []block

	// poolState says that module fills the dataset, and so that every block has rows.
	poolState bool
	module    poolstate.Module
}

func (w window) at(n uint64) *block { return &w.blocks[n-w.Start] }

// block is what the tables hold of one block.
type block struct {
	number uint64
	// headers counts its rows in _blocks_, and hash and rowCount are from one of them.
	headers  int
	hash     string
	rowCount uint64
	// rows counts those of every other table.
	rows uint64

	manifest   []manifestRow
	changesets uint64
	// repeatedPools is those with more than one changeset row.
	repeatedPools []string
	// events is the log index of each row, by table.
	events map[string][]uint32
}

type manifestRow struct {
	eventType, hash, parent string
	count                   uint64
	// indexes is in ascending order. It is empty, and unreadable set, if the bitmap does not decode to count of them.
	indexes    []uint32
	unreadable bool
}

func readWindow(ctx context.Context, conn *reader.Conn, d ledger.Dataset, blocks span.Span) (window, error) {
	w := window{Span: blocks, blocks: make([]block, blocks.Len())}
	w.module, w.poolState = PoolModule(d)
	for i := range w.blocks {
		w.blocks[i].number = blocks.Start + uint64(i)
	}
	for _, table := range d.Layout.Tables {
		r := tableReader{conn, table, w}
		read := r.counts
		switch {
		case table.Name == schema.BlocksTable:
			read = r.headers
		case !w.poolState:
		case table.Name == poolstate.ManifestTable:
			read = r.manifest
		case table.Name == poolstate.ChangesetTable:
			read = r.changesets
		case slices.Contains(poolstate.EventTypes(), table.Name):
			read = r.events
		}
		if err := read(ctx); err != nil {
			return window{}, fmt.Errorf("table %s: %w", table.Name, err)
		}
	}
	return w, nil
}

// tableReader adds one table to a window. A NULL that damage has left reads as some wrong value, and so is a finding.
type tableReader struct {
	conn   *reader.Conn
	table  schema.Table
	window window
}

// each selects the window's rows. rest follows the WHERE clause, and the block number is its column 1.
func (r tableReader) each(ctx context.Context, columns, rest string, targets []any, row func(*block)) error {
	var n uint64
	query := fmt.Sprintf(`SELECT %[1]s, %[2]s FROM %[3]s WHERE %[1]s >= %[4]d AND %[1]s < %[5]d %[6]s`, r.table.BlockColumn(), columns,
		r.conn.Table(r.conn.Pick(r.table.PostgresName(), r.table.Name)), r.window.Start, r.window.Stop, rest)
	return r.conn.Each(ctx, query, nil, append([]any{&n}, targets...), func() error {
		row(r.window.at(n))
		return nil
	})
}

func (r tableReader) headers(ctx context.Context) error {
	var hash string
	var rowCount uint64
	return r.each(ctx, `hash, row_count`, ``, []any{&hash, &rowCount}, func(b *block) {
		b.headers, b.hash, b.rowCount = b.headers+1, hash, rowCount
	})
}

func (r tableReader) counts(ctx context.Context) error {
	var rows uint64
	return r.each(ctx, `count(*)`, `GROUP BY 1`, []any{&rows}, func(b *block) { b.rows += rows })
}

func (r tableReader) changesets(ctx context.Context) error {
	var pool string
	var rows uint64
	return errors.Join(
		r.each(ctx, `count(*)`, `GROUP BY 1`, []any{&rows}, func(b *block) { b.rows, b.changesets = b.rows+rows, rows }),
		r.each(ctx, `coalesce(pool, '')`, `GROUP BY 1, 2 HAVING count(*) > 1`, []any{&pool}, func(b *block) {
			b.repeatedPools = append(b.repeatedPools, pool)
		}))
}

func (r tableReader) events(ctx context.Context) error {
	var index uint32
	return r.each(ctx, `coalesce(block_index, 4294967295)`, ``, []any{&index}, func(b *block) {
		if b.rows++; b.events == nil {
			b.events = map[string][]uint32{}
		}
		b.events[r.table.Name] = append(b.events[r.table.Name], index)
	})
}

func (r tableReader) manifest(ctx context.Context) error {
	var row manifestRow
	var bitmap []byte
	column, _ := r.table.Column("index_bitmap")
	const columns = `coalesce(event_type, ''), coalesce(block_hash, ''), coalesce(parent_hash, ''), coalesce(event_count, 0), index_bitmap`
	return r.each(ctx, columns, ``, []any{&row.eventType, &row.hash, &row.parent, &row.count, &bitmap}, func(b *block) {
		b.rows++
		b.manifest = append(b.manifest, row.withBitmap(decode(column.Encoding, bitmap)))
	})
}

func (row manifestRow) withBitmap(portable []byte) manifestRow {
	bitmap := roaring.New()
	if row.eventType == poolstate.ChangesetRows {
		return row
	}
	row.unreadable = bitmap.UnmarshalBinary(portable) != nil || bitmap.Validate() != nil || bitmap.GetCardinality() != row.count
	if !row.unreadable {
		row.indexes = bitmap.ToArray()
	}
	return row
}

// decode undoes --bytes-encoding. It returns nil, which is no bitmap, for text of another kind.
func decode(encoding schema.BytesEncoding, stored []byte) []byte {
	var err error
	switch text := string(stored); encoding {
	case schema.Raw:
	case schema.Base64:
		stored, err = base64.StdEncoding.DecodeString(text)
	case schema.Base58:
		stored, err = base58.Decode(text)
	default:
		stored, err = hex.DecodeString(strings.TrimPrefix(text, "0x"))
	}
	if err != nil {
		return nil
	}
	return stored
}
