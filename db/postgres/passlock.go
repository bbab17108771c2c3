package postgres

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	lockPoll = 200 * time.Millisecond
	// A loader that has stalled misses its heartbeats, and the server ends its hold on the lock.
	heartbeat       = 5 * time.Second
	heartbeatLapsed = "'30s'"
)

// passKey is the advisory lock that a schema's pass holds.
func passKey(schemaName string) int64 {
	sum := sha256.Sum256([]byte("weir pass " + schemaName))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 1)
}

// passTag begins each statement of a pass, so that the next pass can find those that outlive it.
func passTag(schemaName string) string {
	return fmt.Sprintf("/* weir pass %d */ ", passKey(schemaName))
}

func passIsRunning(ctx context.Context, q querier, schemaName string) (bool, error) {
	rows, _ := q.Query(ctx, `SELECT EXISTS (SELECT FROM pg_locks l JOIN pg_database d ON d.oid = l.database
		WHERE d.datname = current_database() AND locktype = 'advisory' AND objsubid = 1 AND (classid::bigint << 32 | objid::bigint) = $1)`, passKey(schemaName))
	return pgx.CollectOneRow(rows, pgx.RowTo[bool])
}

// withPassLock runs do while no other pass can, and ends its context if the lock is lost.
//
// The lock belongs to a transaction, as it must behind PgBouncer. That one uses
// the simple protocol alone: an open portal would keep a snapshot, and CREATE
// INDEX CONCURRENTLY would wait for it for ever.
func (pg *Database) withPassLock(ctx context.Context, schemaName string, waiting func(), do func(context.Context) error) error {
	conn, hangUp, err := pg.dial(ctx)
	if err != nil {
		return err
	}
	defer hangUp()
	if err := takePassLock(ctx, conn, schemaName, sync.OnceFunc(waiting)); err != nil {
		return err
	}

	locked, release := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for tick := time.Tick(heartbeat); ; {
			select {
			case <-locked.Done():
				return
			case <-tick:
				if _, err := conn.Exec(ctx, `SELECT`); err != nil {
					release(fmt.Errorf("the pass lost its lock: %w", err))
				}
			}
		}
	})
	if err = do(locked); err != nil && locked.Err() != nil {
		err = context.Cause(locked)
	}
	release(nil)
	beating.Wait()
	// Hanging up would free the lock too, but only after the caller has looked.
	_, _ = conn.Exec(ctx, `ROLLBACK`)
	return err
}

func takePassLock(ctx context.Context, conn *pgx.Conn, schemaName string, waiting func()) error {
	const simple = pgx.QueryExecModeSimpleProtocol
	if _, err := conn.Exec(ctx, `BEGIN ISOLATION LEVEL READ COMMITTED; `+preamble(conn)+`; SET LOCAL idle_in_transaction_session_timeout = `+heartbeatLapsed); err != nil {
		return err
	}
	for {
		var taken bool
		if err := conn.QueryRow(ctx, `SELECT pg_try_advisory_xact_lock($1::bigint)`, simple, passKey(schemaName)).Scan(&taken); err != nil {
			return err
		}
		if taken {
			break
		}
		waiting()
		select {
		case <-time.After(lockPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	// The server goes on with a statement whose loader was killed.
	_, err := conn.Exec(ctx, `SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
		WHERE datname = current_database() AND state <> 'idle' AND starts_with(query, $1)`, simple, passTag(schemaName))
	return err
}

// dial opens a connection outside the limit, so that a pass of hours takes none from segments.
func (pg *Database) dial(ctx context.Context) (conn *pgx.Conn, hangUp func(), err error) {
	if conn, err = pg.conns.dial(ctx); err != nil {
		return nil, nil, err
	}
	stopWatching := pg.conns.watch(conn)
	return conn, func() {
		stopWatching()
		closeConn(conn)
	}, nil
}
