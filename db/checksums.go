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

// Within yields the rows that are stored under some blocks, in ascending order.
func (c Checksums) Within(ctx context.Context, blocks span.Span, yield func(checksum.Row)) error {
	return c.read(ctx, blocks, "", yield)
}

// First yields only the first of them.
func (c Checksums) First(ctx context.Context, blocks span.Span, yield func(checksum.Row)) error {
	return c.read(ctx, blocks, "LIMIT 1", yield)
}

// Last yields some of the last, in descending order.
func (c Checksums) Last(ctx context.Context, blocks span.Span, count int, yield func(checksum.Row)) error {
	return c.read(ctx, blocks, fmt.Sprint("DESC LIMIT ", count), yield)
}

func (c Checksums) read(ctx context.Context, blocks span.Span, more string, yield func(checksum.Row)) error {
	query := fmt.Sprintf(`SELECT %s FROM %s WHERE %s >= %d AND %[3]s < %[5]d ORDER BY %[3]s %[6]s`,
		checksum.Selection, c.Database.Dialect().Qualified(c.Schema, schema.Checksums()), schema.BlockNumberColumn, blocks.Start, blocks.Stop, more)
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
	encoded := make([][]byte, len(rows))
	for i, row := range rows {
		encoded[i] = row.JSON()
	}
	if err := c.Database.StoreRows(ctx, c.Schema, schema.ChecksumsTable, encoded); err != nil {
		return fmt.Errorf("store checksums: %w", err)
	}
	return nil
}
