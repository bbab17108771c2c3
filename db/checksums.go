package db

import (
	"context"
	"fmt"

	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Checksums is a dataset's table of checksums. A row that is damaged reads as missing.
type Checksums struct {
	Database Database
	Schema   string
}

// Within yields the rows that are stored under some blocks, in ascending order. Of those under one block, the shortest comes first.
func (c Checksums) Within(ctx context.Context, blocks span.Span, yield func(checksum.Row)) error {
	return c.read(ctx, c.from(blocks)+ascending, yield)
}

// First yields only those under the first block that has any.
func (c Checksums) First(ctx context.Context, blocks span.Span, yield func(checksum.Row)) error {
	return c.read(ctx, fmt.Sprintf(`%s AND %s = (SELECT %[2]s %[1]s ORDER BY 1 LIMIT 1)`, c.from(blocks), schema.BlockNumberColumn)+ascending, yield)
}

// Last yields some of the last, in descending order.
func (c Checksums) Last(ctx context.Context, blocks span.Span, count int, yield func(checksum.Row)) error {
	return c.read(ctx, fmt.Sprintf(`%s ORDER BY %s DESC LIMIT %d`, c.from(blocks), schema.BlockNumberColumn, count), yield)
}

const ascending = ` ORDER BY ` + schema.BlockNumberColumn + `, first_block DESC`

func (c Checksums) from(blocks span.Span) string {
	return fmt.Sprintf(`FROM %s WHERE %s >= %d AND %[2]s < %[4]d`, c.Database.Dialect().Qualified(c.Schema, schema.Checksums()), schema.BlockNumberColumn, blocks.Start, blocks.Stop)
}

func (c Checksums) read(ctx context.Context, from string, yield func(checksum.Row)) error {
	query := `SELECT ` + checksum.Selection + ` ` + from
	err := c.Database.Query(ctx, query, func(line string) {
		if row, ok := checksum.Parse(line); ok {
			yield(row)
		}
	})
	if err != nil {
		return fmt.Errorf("read the checksums: %w", err)
	}
	return nil
}

// Store adds rows outside a segment.
func (c Checksums) Store(ctx context.Context, rows []checksum.Row) error {
	if len(rows) == 0 {
		return nil // A dataset with no checksums has no table either.
	}
	encoded := make([][]byte, len(rows))
	for i, row := range rows {
		encoded[i] = row.JSON()
	}
	if err := c.Database.StoreRows(ctx, c.Schema, schema.ChecksumsTable, encoded); err != nil {
		return fmt.Errorf("store checksums: %w", err)
	}
	return nil
}
