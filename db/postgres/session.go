package postgres

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/weir-data/weir/db/watch"
)

// markClass is "weir" in ASCII, and the first half of every mark.
const markClass = 0x77656972

// socket carries one connection. While that has work on the server, it holds a shared advisory lock
// of its own there, its mark. Nothing else could find its session again behind PgBouncer.
type socket struct {
	watch.Socket
	mark int32
}

func dialSocket(dial pgconn.DialFunc) pgconn.DialFunc {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &socket{Socket: watch.Socket{Conn: conn}, mark: rand.Int32()}, nil
	}
}

func socketOf(conn *pgx.Conn) *socket {
	if secure, ok := conn.PgConn().Conn().(*tls.Conn); ok {
		return secure.NetConn().(*socket)
	}
	return conn.PgConn().Conn().(*socket)
}

// markOf is the arguments that name conn's mark to an advisory lock function.
func markOf(conn *pgx.Conn) string { return fmt.Sprintf("(%d, %d)", markClass, socketOf(conn).mark) }

// timeouts lists the settings that would end a healthy statement of Weir's at every try.
func timeouts(conn *pgx.Conn) []string {
	if majorVersion(conn) < 17 {
		return []string{"statement_timeout", "lock_timeout"}
	}
	return []string{"statement_timeout", "lock_timeout", "transaction_timeout"}
}

func majorVersion(conn *pgx.Conn) (major int) {
	_, _ = fmt.Sscanf(conn.PgConn().ParameterStatus("server_version"), "%d", &major) // No number is the lowest.
	return major
}

// preamble lifts the timeouts and takes the mark, until the transaction ends.
func preamble(conn *pgx.Conn) string {
	return "SET LOCAL " + strings.Join(timeouts(conn), " = 0; SET LOCAL ") + " = 0; SELECT pg_advisory_xact_lock_shared" + markOf(conn)
}

// watch looks after conn until stop is called.
func (p *connections) watch(conn *pgx.Conn) (stop func()) {
	s := socketOf(conn)
	return s.Watch(session{p, s.mark}, p.log)
}

// session is the server's side of a socket, and implements watch.Server.
type session struct {
	conns *connections
	mark  int32
}

// describeHolder words a row of pg_stat_activity. It leaves out the statement, which may have somebody's secret.
const describeHolder = `format('process %s of user %I (%s)', holder.pid, coalesce(holder.usename, 'none'), concat_ws(', ',
	coalesce(nullif(holder.application_name, ''), holder.backend_type, 'no application name'), holder.state,
	'for ' || date_trunc('second', clock_timestamp() - holder.xact_start)))`

// A session whose state is hidden counts as busy.
const sighting = `
	a.state IS NULL OR a.wait_event_type IS DISTINCT FROM 'Client',
	concat(a.state_change, (SELECT bytes_processed FROM pg_stat_progress_copy WHERE pid = a.pid)),
	concat((SELECT string_agg(CASE blocker WHEN 0 THEN 'a prepared transaction' ELSE ` + describeHolder + ` END, ' and ')
			FROM unnest(pg_blocking_pids(a.pid)) blocker LEFT JOIN pg_stat_activity holder ON holder.pid = blocker),
		(SELECT ', on table ' || relation::regclass FROM pg_locks WHERE pid = a.pid AND NOT granted AND relation IS NOT NULL LIMIT 1))`

// Look implements watch.Server.
func (s session) Look(ctx context.Context) (seen watch.Sighting, err error) {
	if err = s.ask(ctx, sighting, &seen.Busy, &seen.Progress, &seen.Holder); errors.Is(err, pgx.ErrNoRows) {
		return watch.Sighting{}, nil
	}
	return seen, err
}

// Abandon implements watch.Server.
func (s session) Abandon(ctx context.Context) {
	s.conns.pgx.Reset()
	// If this fails, the next writer of the range ends the session.
	_ = s.ask(ctx, `pg_terminate_backend(a.pid)`, new(bool))
}

// ask selects from the session's row of pg_stat_activity, on a new connection.
func (s session) ask(ctx context.Context, columns string, into ...any) error {
	conn, err := s.conns.dial(ctx)
	if err != nil {
		return err
	}
	defer closeConn(conn)
	// A role that the login switches to may not see the login's own sessions.
	options := pgx.TxOptions{BeginQuery: `BEGIN; SET LOCAL ROLE NONE`}
	return pgx.BeginTxFunc(ctx, conn, options, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `SELECT `+columns+` FROM pg_locks l JOIN pg_stat_activity a USING (pid)
			WHERE locktype = 'advisory' AND objsubid = 2 AND classid = $1::oid AND objid = $2::oid`, markClass, s.mark).Scan(into...)
	})
}
