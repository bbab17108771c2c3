package clickhouse

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db/watch"
)

// statement is the server's side of a query, and implements watch.Server.
type statement struct {
	conns *connections
	// address is where its server was reached, and server what that calls itself.
	address, server string
	id, body        string
	// answering says that rows have begun to come. From then on a healthy server keeps sending its progress.
	answering atomic.Bool
}

// follow has q tell the statement when its rows begin.
func follow(c *conn, q *ch.Query) *statement {
	s := &statement{conns: c.conns, address: c.address, server: c.client.ServerInfo().DisplayName, id: q.QueryID, body: q.Body}
	if onResult := q.OnResult; onResult != nil {
		q.OnResult = func(ctx context.Context, block proto.Block) error {
			if block.Rows > 0 {
				s.answering.Store(true)
			}
			return onResult(ctx, block)
		}
	}
	return s
}

// Look implements watch.Server. An insert that hears nothing is soon ended by the server (insert.go), so one that runs is busy.
func (s *statement) Look(ctx context.Context) (seen watch.Sighting, err error) {
	options := s.conns.options
	options.Address = s.address
	c, err := dial(ctx, options)
	if err != nil {
		return seen, err
	}
	defer c.close()
	if reached := c.client.ServerInfo().DisplayName; reached != s.server {
		return seen, fmt.Errorf("a load balancer led to replica %s, and the statement is on %s", reached, s.server)
	}
	var read proto.ColUInt64
	err = c.query(ctx, `SELECT read_rows FROM system.processes WHERE query_id = `+literal(s.id), func(i int) {
		seen.Busy, seen.Progress = !s.answering.Load(), number(read[i])
	}, &read)
	if seen.Busy && (strings.HasPrefix(s.body, "DELETE") || strings.HasPrefix(s.body, "ALTER")) {
		seen.Holder = s.holder(ctx, c)
	}
	return seen, err
}

// holder describes somebody else's mutation of the statement's table. A table's mutations take turns.
func (s *statement) holder(ctx context.Context, c *conn) (holder string) {
	var database, table, id, since proto.ColStr
	// A user that may not see mutations still hears that the statement is slow.
	_ = c.query(ctx, `SELECT database, table, mutation_id, toString(create_time, 'UTC') FROM system.mutations
		WHERE NOT is_done AND position(command, `+literal(leaseColumn)+`) = 0 ORDER BY create_time DESC`, func(i int) {
		if name := qualified(database.Row(i), table.Row(i)); strings.Contains(s.body, name) {
			holder = fmt.Sprintf("%s of table %s, unfinished since %s UTC", id.Row(i), name, since.Row(i))
		}
	}, &database, &table, &id, &since)
	return holder
}

// Abandon implements watch.Server. What the statement may still do is made harmless by the next lease.
func (s *statement) Abandon(context.Context) { s.conns.open.Reset() }
