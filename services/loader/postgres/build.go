package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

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
	// Left half-built, it would still refuse the rows of live blocks.
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		if cleanup := b.drop(ctx, c); cleanup != nil {
			return fmt.Errorf("%w; and it could not be dropped again: %w", err, cleanup)
		}
	}
	return err
}

func (b builder) resume(ctx context.Context, c constraint) error {
	found, err := readCatalog(ctx, b.conn, b.schema)
	if err != nil {
		return err
	}
	left, begun := found.own(c)
	if c.kind == foreignKey {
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

// drop removes what Weir has made of c, if anything.
func (b builder) drop(ctx context.Context, c constraint) error {
	found, err := readCatalog(ctx, b.conn, b.schema)
	switch o, own := found.own(c); {
	case err != nil || !own:
		return err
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
	const configure = `SELECT set_config('maintenance_work_mem', $1, false), set_config('statement_timeout', $2, false), set_config('lock_timeout', $2, false)`
	var workMem []byte // NULL is the server's setting.
	if b.workMem > 0 {
		workMem = fmt.Appendf(nil, "%dkB", b.workMem>>10)
	}
	pipeline := b.conn.PgConn().StartPipeline(ctx)
	for _, step := range []struct {
		sql    string
		values [][]byte
	}{{configure, [][]byte{workMem, []byte("0")}}, {passTag(b.schema) + statement, nil}, {configure, [][]byte{nil, nil}}} {
		pipeline.SendQueryParams(step.sql, step.values, nil, nil, nil)
		pipeline.SendPipelineSync()
	}
	return errors.Join(pipeline.Flush(), pipeline.Close())
}

// briefly runs a statement that is quick but stops writers. It tries until it has its locks.
func (b builder) briefly(ctx context.Context, c constraint, statement string) error {
	if c.kind == foreignKey {
		// It locks two tables. Every writer begins with _blocks_, so taking that first cannot deadlock with one.
		statement = "LOCK TABLE " + pgx.Identifier{b.schema, schema.BlocksTable}.Sanitize() + " IN SHARE ROW EXCLUSIVE MODE; " + statement
	}
	wait, pause := firstLockWait, backoff.NewExponentialBackOff()
	pause.InitialInterval, pause.Multiplier, pause.MaxInterval = firstLockWait, 2, 6*longestLockWait
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		// One message is one transaction, which the server ends by itself. A loader that stalls keeps no lock.
		_, err := b.conn.Exec(ctx, fmt.Sprintf("%sSET LOCAL lock_timeout = %d; %s", passTag(b.schema), wait.Milliseconds(), statement))
		if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != lockNotAvailable && refusal.Code != deadlockDetected {
			return struct{}{}, backoff.Permanent(err)
		}
		if wait = min(2*wait, longestLockWait); wait == longestLockWait {
			b.say(fmt.Sprintf("still waiting to lock %s, which a long transaction is using", c.table))
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pause), backoff.WithMaxElapsedTime(0))
	return err
}
