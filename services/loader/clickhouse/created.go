package clickhouse

import (
	"context"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/poolstate"
)

// Pools implements loader.Database.
func (db *Database) Pools(ctx context.Context, schema string, before uint64, yield func(string)) error {
	return db.pool.with(ctx, func(c *conn) error {
		var line proto.ColStr
		return c.query(ctx, `SELECT toJSONString(map('protocol', protocol, 'id', pool, 'token0', token0, 'token1', token1))
			FROM `+qualified(schema, poolstate.ChangesetTable)+` WHERE notEmpty(created.tx_hash) AND _block_number_ < `+number(before),
			func(i int) { yield(line.Row(i)) }, &line)
	})
}
