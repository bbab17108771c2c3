package clickhouse

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/db/watch"
)

// conn is one connection, for one goroutine at a time.
type conn struct {
	client *ch.Client
	socket *watch.Socket
	// conns is nil for a connection that only asks about another, and is not watched itself.
	conns   *connections
	address string
	// settings go with every statement, for the time being.
	settings []ch.Setting
}

// watchedReads leaves writes to the TCPConn, which sends a block's columns in one system call.
type watchedReads struct {
	*net.TCPConn
	socket *watch.Socket
}

func (w watchedReads) Read(p []byte) (int, error) { return w.socket.Read(p) }

func dial(ctx context.Context, o ch.Options) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, o.DialTimeout)
	defer cancel()
	tcp, err := new(net.Dialer).DialContext(ctx, "tcp", o.Address)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: &watch.Socket{Conn: tcp}, address: o.Address}
	var carrier net.Conn = watchedReads{tcp.(*net.TCPConn), c.socket}
	if o.TLS != nil {
		config := o.TLS.Clone()
		host, _, _ := net.SplitHostPort(o.Address) // It has just been dialed.
		config.ServerName = cmp.Or(config.ServerName, host)
		carrier = tls.Client(carrier, config)
	}
	if c.client, err = ch.Connect(ctx, carrier, o); err != nil {
		_ = tcp.Close()
		return nil, fmt.Errorf("log in at %s: %w", tcp.RemoteAddr(), err)
	}
	return c, nil
}

func (c *conn) close() { _ = c.client.Close() } // The error is that it was closed already.

func (c *conn) ping(ctx context.Context, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.client.Ping(ctx)
}

// statementHead matches a statement up to the table that it is about, if it names one.
var statementHead = regexp.MustCompile("^(?s:(SELECT) .*?( FROM )|([A-Z ]+))(" + quotedName + `\.(?:` + quotedName + `|\w+))`)

const quotedName = "`(?:[^`\\\\]|\\\\.)*`"

// do runs q, and closes the connection if it may be left in mid-conversation.
func (c *conn) do(ctx context.Context, q ch.Query) error {
	q.QueryID, q.Settings = cmp.Or(q.QueryID, rand.Text()), append(q.Settings, c.settings...)
	if c.conns != nil {
		defer c.socket.Watch(follow(c, &q), c.conns.log)()
	}
	// ch-go heeds its context only between packets.
	stop := context.AfterFunc(ctx, c.close)
	err := c.socket.Explain(c.client.Do(ctx, q))
	if !stop() || err != nil && (q.Input != nil || !ch.IsException(err)) {
		c.close()
	}
	if err == nil {
		return nil
	}
	if exception, ok := ch.AsException(err); ok {
		err = exception
	}
	if head := statementHead.FindStringSubmatch(q.Body); head != nil {
		err = fmt.Errorf("%s: %w", strings.Join(head[1:], ""), err)
	}
	return cmp.Or(context.Cause(ctx), classify(err))
}

// exec runs a statement, and drops whatever it returns.
func (c *conn) exec(ctx context.Context, statement string, settings ...ch.Setting) error {
	var dropped proto.Results
	return c.do(ctx, ch.Query{
		Body:     statement,
		Settings: settings,
		Result:   dropped.Auto(),
		OnResult: func(context.Context, proto.Block) error { return nil },
	})
}

// query calls row with each index into columns, as blocks of the result arrive.
func (c *conn) query(ctx context.Context, query string, row func(i int), columns ...proto.ColResult) error {
	results := make(proto.Results, len(columns))
	for i, column := range columns {
		results[i].Data = column
	}
	return c.do(ctx, ch.Query{Body: query, Result: results, OnResult: func(_ context.Context, block proto.Block) error {
		for i := range block.Rows {
			row(i)
		}
		return nil
	}})
}

// any reports whether from, a table with perhaps a WHERE clause, has a row.
func (c *conn) any(ctx context.Context, from string) (found bool, err error) {
	err = c.query(ctx, `SELECT 1 FROM `+from+` LIMIT 1`, func(int) { found = true }, new(proto.ColUInt8))
	return found, err
}

// texts returns the one column of text that a query selects.
func (c *conn) texts(ctx context.Context, query string) (texts []string, err error) {
	var column proto.ColStr
	err = c.query(ctx, query, func(i int) { texts = append(texts, column.Row(i)) }, &column)
	return texts, err
}

// count returns the one UInt64 that a query selects.
func (c *conn) count(ctx context.Context, query string) (n uint64, err error) {
	var column proto.ColUInt64
	err = c.query(ctx, query, func(i int) { n = column[i] }, &column)
	return n, err
}

// sleep waits for d, or for ctx to end.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
