package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"text/tabwriter"

	"github.com/jackc/pgx/v5/pgconn"
)

var queries = []struct{ title, sql string }{
	{"The busiest pools", `
		SELECT protocol, left(pool, 12) AS pool, sum(swap_count) AS swaps, sum(add_liquidity_count) AS adds, sum(remove_liquidity_count) AS removes
		FROM block_digest_pool_changeset GROUP BY protocol, pool ORDER BY swaps DESC, pool LIMIT 5`},
	{"The latest prices, decoded from the pools' storage", `
		SELECT block_num AS block, protocol, left(pool, 12) AS pool, tick, round((sqrt_price_x96 / 2::numeric ^ 96) ^ 2, 6) AS price
		FROM block_digest_pool_changeset WHERE sqrt_price_x96 > 0 ORDER BY global_sequence DESC LIMIT 5`},
	{"The latest token balances, with no call to a node", `
		SELECT block_num AS block, left(pool, 12) AS pool, left(b->>'token', 12) AS token, b->>'amount' AS balance
		FROM block_digest_pool_changeset, unnest(balances) AS b WHERE b->>'kind' = 'absolute' ORDER BY global_sequence DESC, token LIMIT 5`},
	{"Each swap is there once: the manifest's count beside the pools' own", `
		SELECT (SELECT count(*) FROM _blocks_) AS blocks,
		       (SELECT sum(event_count) FROM block_digest_event_manifest WHERE event_type LIKE '%_swap') AS manifest,
		       (SELECT sum(swap_count) FROM block_digest_pool_changeset) AS pools`},
}

func show(ctx context.Context, dsn string) error {
	conn, err := pgconn.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for _, query := range queries {
		result := conn.ExecParams(ctx, query.sql, nil, nil, nil, nil).Read()
		if result.Err != nil {
			return fmt.Errorf("%s: %w", query.title, result.Err)
		}
		var header [][]byte
		for _, field := range result.FieldDescriptions {
			header = append(header, []byte(field.Name))
		}
		fmt.Printf("\n%s\n", query.title)
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', tabwriter.AlignRight)
		for _, row := range append([][][]byte{header}, result.Rows...) {
			fmt.Fprintf(table, "%s\t\n", bytes.Join(row, []byte("\t")))
		}
		if err := table.Flush(); err != nil {
			return err
		}
	}
	return nil
}
