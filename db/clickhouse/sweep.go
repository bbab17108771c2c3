package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// spansPerDelete keeps a statement within the server's limit on syntax elements.
const spansPerDelete = 500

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
		for _, table := range layout.Tables {
			within := make([]string, len(spans))
			for i, s := range spans {
				within[i] = fmt.Sprintf("%s >= %d AND %[1]s < %[3]d", quoteName(table.BlockColumn()), s.Start, s.Stop)
			}
			rows := fmt.Sprintf("%s WHERE (%s) AND %s BETWEEN %d AND %d", d.table(table.Name), strings.Join(within, " OR "), leaseColumn, oldest, newest)
			// A DELETE makes a new version of every part, even if it matches no row.
			found, err := d.any(ctx, rows)
			if err == nil && found {
				err = d.exec(ctx, "DELETE FROM "+rows)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}
