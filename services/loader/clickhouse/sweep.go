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

// sweep deletes the rows of some blocks that were written under leases up to
// newest. Nothing can fence a DELETE, so that bound is what makes a late one harmless.
func (d dataset) sweep(ctx context.Context, layout schema.Layout, blocks span.Set, newest uint64) error {
	for spans := range slices.Chunk(blocks, spansPerDelete) {
		for _, table := range layout.Tables {
			within := make([]string, len(spans))
			for i, s := range spans {
				within[i] = fmt.Sprintf("%s >= %d AND %[1]s < %[3]d", QuoteName(table.BlockColumn()), s.Start, s.Stop)
			}
			rows := fmt.Sprintf("%s WHERE (%s) AND %s <= %d", d.table(table.Name), strings.Join(within, " OR "), leaseColumn, newest)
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
