package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/poolstate"
)

// Pools implements loader.Database.
func (db *Database) Pools(ctx context.Context, schemaName string, before uint64, yield func(string)) error {
	rows, _ := db.pool.Query(ctx, `SELECT json_build_object('protocol', protocol, 'id', pool, 'token0', token0, 'token1', token1)::text
		FROM `+pgx.Identifier{schemaName, poolstate.ChangesetTable}.Sanitize()+` WHERE created IS NOT NULL AND _block_number_ < $1`, before)
	var line string
	_, err := pgx.ForEachRow(rows, []any{&line}, func() error {
		yield(line)
		return nil
	})
	return classify(err)
}
