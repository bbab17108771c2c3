package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

// aheadKey is the advisory lock that the transactions of attempt $2 in schema $1 share while they have no record locked.
const aheadKey = `hashtextextended(concat('weir ahead ', $2::bigint, ' ', $1::text), 0)`

// orderShows finds, in the tables $1 and their partitions, whatever lets a row depend on those before it.
const orderShows = `SELECT EXISTS (
	SELECT FROM unnest($1::text[]::regclass[]) AS t (root), LATERAL (SELECT root UNION SELECT relid FROM pg_partition_tree(root)) AS p (relid)
	WHERE EXISTS (SELECT FROM pg_index WHERE indrelid = relid AND (indisunique OR indisexclusion))
		OR EXISTS (SELECT FROM pg_trigger WHERE tgrelid = relid AND tgname <> '` + guardName + `')
		OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = relid)
		OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = relid AND (atthasdef AND attgenerated = '' OR attidentity <> '')))`

// ApplyAhead implements db.Overlapper. Until the commit nobody sees the rows, so the record is looked at last.
func (pg *Database) ApplyAhead(ctx context.Context, s db.Segment, turn func() error) (record ledger.Range, err error) {
	tables := make([]string, len(s.Layout.Tables))
	for i, table := range s.Layout.Tables {
		tables[i] = tableName(s.Schema, table)
	}
	var ordered bool
	err = pg.transact(ctx, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, orderShows, tables).Scan(&ordered); err != nil || ordered {
			return err
		}
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock_shared(`+aheadKey+`), set_config('idle_in_transaction_session_timeout', '30s', true)`,
			s.Schema, s.Step.Attempt); err != nil {
			return err
		}
		if err := pg.writeRows(ctx, tx, s, s.Step.To.Next); err != nil {
			return err
		}
		resume := socketOf(tx.Conn()).Pause()
		err := turn()
		if resume(); err != nil {
			return err
		}
		r := records{tx, s.Schema}
		if record, err = r.lockRangeAt(ctx, s.Step.From.Next); err != nil {
			return err
		}
		if record, err = record.Advance(s.Step); err != nil {
			return err
		}
		return r.record(ctx, record, s.Adoption, s.Step.To.Cursor)
	})
	if ordered {
		return record, fmt.Errorf("%w: its tables have keys, triggers or defaults", db.ErrNotAhead)
	}
	return record, err
}

func (r records) endAhead(ctx context.Context, attempt uint64) error {
	_, err := r.tx.Exec(ctx, `SELECT pg_terminate_backend(pid) FROM pg_locks
		WHERE locktype = 'advisory' AND objsubid = 1 AND classid::bigint << 32 | objid::bigint = `+aheadKey+`
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, r.schema, attempt)
	return err
}
