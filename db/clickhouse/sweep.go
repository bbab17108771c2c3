package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/ClickHouse/ch-go"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// spansPerDelete keeps a statement within the server's limit on syntax elements.
const spansPerDelete = 500

// An ordinary DELETE makes a new version of every part of a table. One that writes a patch part touches
// none, but each row of it costs every query until merges have applied it.
const largestPatch = 1_000_000

var asPatch = []ch.Setting{{Key: "lightweight_delete_mode", Value: "lightweight_update_force"}, {Key: "allow_experimental_lightweight_update", Value: "1"}}

// undoSettings let a table take patches, and a DELETE although it has projections.
var undoSettings = []string{"enable_block_number_column = 1", "enable_block_offset_column = 1", "lightweight_mutation_projection_mode = 'rebuild'"}

// sweep deletes the rows that Weir wrote in some blocks, under leases up to newest.
// Nothing can fence a DELETE, so that bound is what makes a late one harmless.
func (d dataset) sweep(ctx context.Context, layout schema.Layout, blocks span.Set, newest uint64) error {
	return d.deleteRows(ctx, layout, blocks, 1, newest)
}

// clear is sweep for blocks that the ledger has given up. Their rows go whoever
// wrote them: a copy of Weir's own has no lease.
func (d dataset) clear(ctx context.Context, layout schema.Layout, blocks span.Set, newest uint64) error {
	return d.deleteRows(ctx, layout, blocks, 0, newest)
}

func (d dataset) deleteRows(ctx context.Context, layout schema.Layout, blocks span.Set, oldest, newest uint64) error {
	for spans := range slices.Chunk(blocks, spansPerDelete) {
		// They share the wait for the disk.
		if err := sideBySide(ctx, d.conn, true, edits.Stored(layout).Tables, func(c *conn, table schema.Table) error {
			return c.deleteFrom(ctx, fmt.Sprintf("%s WHERE (%s) AND %s BETWEEN %d AND %d", d.table(table.Name), within(table, spans), leaseColumn, oldest, newest))
		}); err != nil {
			return err
		}
	}
	return nil
}

// deleteFrom takes a table with a WHERE clause.
func (c *conn) deleteFrom(ctx context.Context, rows string) error {
	switch found, err := c.count(ctx, fmt.Sprintf(`SELECT count() FROM (SELECT 1 FROM %s LIMIT %d)`, rows, largestPatch+1)); {
	case err != nil || found == 0:
		return err
	case found > largestPatch:
		return c.exec(ctx, "DELETE FROM "+rows, ch.Setting{Key: "lightweight_delete_mode", Value: "alter_update"})
	}
	return c.exec(ctx, "DELETE FROM "+rows, asPatch...)
}

// within is the condition that a table's row is of some blocks.
func within(table schema.Table, blocks span.Set) string {
	conditions := make([]string, len(blocks))
	for i, s := range blocks {
		conditions[i] = fmt.Sprintf("%s >= %d AND %[1]s < %[3]d", quoteName(table.BlockColumn()), s.Start, s.Stop)
	}
	return strings.Join(conditions, " OR ")
}
