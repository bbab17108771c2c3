package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db/postgres/editor"
	"github.com/weir-data/weir/pkg/schema"
)

const (
	// Writers queue behind a statement that waits for its lock, so it waits
	// briefly at first, and at most long enough for a backfill's commit to end.
	firstLockWait, longestLockWait = 100 * time.Millisecond, 5 * time.Second

	lockNotAvailable, deadlockDetected = "55P03", "40P01"
)

// builder builds and drops constraints while blocks go on landing. Each
// statement commits on its own, and build takes up whatever a killed one left.
type builder struct {
	conn    *pgx.Conn
	schema  string
	workMem uint64
	say     func(string)
}

func (b builder) build(ctx context.Context, c constraint) error {
	err := b.resume(ctx, c)
	if err == nil && c.users != nil {
		return b.takeBack(ctx, c)
	}
	// Left half-built, it would still refuse the rows of live blocks.
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		if cleanup := b.drop(ctx, c); cleanup != nil {
			return fmt.Errorf("%w; and it could not be dropped again: %w", err, cleanup)
		}
	}
	return err
}

func (b builder) read(ctx context.Context, do func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, b.conn, withPreamble(b.conn, reading), do)
}

func (b builder) readCatalog(ctx context.Context) (found catalog, err error) {
	err = b.read(ctx, func(tx pgx.Tx) error {
		found, err = readCatalog(ctx, tx, b.schema)
		return err
	})
	return found, err
}

func (b builder) resume(ctx context.Context, c constraint) error {
	found, err := b.readCatalog(ctx)
	if err != nil {
		return err
	}
	left, begun := found.own(c)
	if c.users != nil && c.users.partitioned && !begun {
		return b.briefly(ctx, c, c.create(b.schema))
	}
	if c.variety == foreignKey {
		if !begun {
			if err := b.briefly(ctx, c, c.addForeignKey(b.schema)+" NOT VALID"); err != nil {
				return err
			}
		}
		return b.concurrently(ctx, c.alter(b.schema, "VALIDATE CONSTRAINT"))
	}

	if !begun || !left.Valid {
		if err := b.drop(ctx, c); err != nil {
			return err
		}
		if err := b.concurrently(ctx, c.createIndex(b.schema, "INDEX CONCURRENTLY")); err != nil {
			return err
		}
	}
	if !c.isKey() {
		return nil
	}
	return b.briefly(ctx, c, c.addKey(b.schema)+" USING INDEX "+quoteName(c.name))
}

// drop removes what there is of c, unless it only has c's name.
func (b builder) drop(ctx context.Context, c constraint) error {
	found, err := b.readCatalog(ctx)
	switch o, own := found.own(c); {
	case err != nil || !own:
		return err
	case c.users != nil && (o.Valid || !c.users.aside):
		return b.setAside(ctx, c)
	case o.IsConstraint:
		return b.briefly(ctx, c, c.alter(b.schema, "DROP CONSTRAINT"))
	}
	return b.concurrently(ctx, "DROP INDEX CONCURRENTLY "+pgx.Identifier{b.schema, c.name}.Sanitize())
}

// concurrently runs a statement that takes long and stops no writer.
//
// Such a statement can be in no transaction, so its settings must be the
// session's. All three go in one write, which keeps PgBouncer from handing the
// session to anyone else before the settings are reset.
func (b builder) concurrently(ctx context.Context, statement string) error {
	workMem := "NULL" // which is the role's own setting
	if b.workMem > 0 {
		workMem = fmt.Sprintf("'%dkB'", b.workMem>>10)
	}
	configure := func(lock, workMem, searchPath, timeout string) string {
		calls := "SELECT " + lock + markOf(b.conn) + ", set_config('maintenance_work_mem', " + workMem + ", false), set_config('search_path', " + searchPath + ", false)"
		for _, name := range timeouts(b.conn) {
			calls += ", set_config('" + name + "', " + timeout + ", false)"
		}
		return calls
	}
	pipeline := b.conn.PgConn().StartPipeline(ctx)
	for _, sql := range []string{
		configure("pg_advisory_lock_shared", workMem, b.searchPath(), "'0'"),
		passTag(b.schema) + statement,
		configure("pg_advisory_unlock_shared", "NULL", "NULL", "NULL"),
	} {
		pipeline.SendQueryParams(sql, nil, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	return errors.Join(pipeline.Flush(), pipeline.Close())
}

// searchPath is the one under which a user's definitions are stored and built, so that they outlive a rename of the schema.
func (b builder) searchPath() string { return editor.Literal(quoteName(b.schema) + ", public") }

// briefly runs a statement that is quick but stops writers. It tries until it has its locks.
func (b builder) briefly(ctx context.Context, c constraint, statement string) error {
	if c.variety == foreignKey || c.users != nil {
		// It may lock several tables. Every writer begins with _blocks_, so taking that first cannot deadlock with one.
		statement = "LOCK TABLE " + pgx.Identifier{b.schema, schema.BlocksTable}.Sanitize() + " IN SHARE ROW EXCLUSIVE MODE; " + statement
	}
	wait, pause := firstLockWait, backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.Multiplier, pause.MaxInterval = firstLockWait, 2, 6*longestLockWait
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		// One message is one transaction, which the server ends by itself. A loader that stalls keeps no lock.
		_, err := b.conn.Exec(ctx, fmt.Sprintf("%s%s; SET LOCAL lock_timeout = %d; SELECT set_config('search_path', %s, true); %s",
			passTag(b.schema), preamble(b.conn), wait.Milliseconds(), b.searchPath(), statement))
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != lockNotAvailable && refusal.Code != deadlockDetected {
			return struct{}{}, backoff.Permanent(err)
		}
		if wait = min(2*wait, longestLockWait); wait == longestLockWait {
			b.say(fmt.Sprintf("still waiting to lock %s, which is in use by %s", c.table, b.holder(ctx, c)))
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pause), backoff.WithMaxElapsedTime(0))
	return err
}

// holder describes the oldest transaction that has a lock on a table which c needs.
func (b builder) holder(ctx context.Context, c constraint) string {
	tables := []string{c.table}
	if c.variety == foreignKey {
		tables = append(tables, c.parent, schema.BlocksTable)
	}
	holder := "a long transaction"
	// If it has ended meanwhile, or cannot be seen, that will have to do.
	_ = b.read(ctx, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT `+describeHolder+` FROM pg_locks l JOIN pg_stat_activity holder USING (pid)
			JOIN pg_class t ON t.oid = l.relation JOIN pg_namespace n ON n.oid = t.relnamespace
			WHERE l.granted AND holder.datname = current_database() AND n.nspname = $1 AND t.relname = ANY ($2::text[])
			ORDER BY holder.xact_start NULLS FIRST LIMIT 1`, b.schema, tables).Scan(&holder)
	})
	return holder
}
