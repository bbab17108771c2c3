package clickhouse

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/ClickHouse/ch-go"
	"golang.org/x/sync/semaphore"
)

// pool bounds the connections. An operation takes all that it needs before it
// reads the ledger, and never dials again: a server that is restarted or
// restored meanwhile breaks them, so nothing is recorded on top of lost rows.
type pool struct {
	options ch.Options
	log     *slog.Logger
	size    int64
	idle    chan *conn
	// segments is one short of all, which leaves a connection for the ledger.
	all, segments *semaphore.Weighted
}

func newPool(options ch.Options, size int) *pool {
	return &pool{
		options:  options,
		log:      slog.Default(),
		size:     int64(size),
		idle:     make(chan *conn, size),
		all:      semaphore.NewWeighted(int64(size)),
		segments: semaphore.NewWeighted(int64(size - 1)),
	}
}

// with runs do on one connection.
func (p *pool) with(ctx context.Context, do func(*conn) error) error {
	if err := p.all.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.all.Release(1)
	c, err := p.take(ctx)
	if err != nil {
		return err
	}
	defer p.put(c)
	return do(c)
}

// withLanes runs do on a segment's connection, and on as many more as nobody is
// waiting for, up to most in all.
func (p *pool) withLanes(ctx context.Context, most int, do func([]*conn) error) error {
	if err := p.segments.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.segments.Release(1)
	return p.with(ctx, func(first *conn) error {
		lanes := []*conn{first}
		for len(lanes) < most && p.segments.TryAcquire(1) {
			defer p.segments.Release(1)
			if !p.all.TryAcquire(1) {
				break
			}
			defer p.all.Release(1)
			c, err := p.take(ctx)
			if err != nil {
				return err
			}
			defer p.put(c)
			lanes = append(lanes, c)
		}
		return do(lanes)
	})
}

// take returns a connection that has just answered.
func (p *pool) take(ctx context.Context) (*conn, error) {
	for {
		select {
		case c := <-p.idle:
			err := c.ping(ctx, p.options.DialTimeout)
			if err == nil {
				return c, nil
			}
			c.close()
			if errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() == nil {
				p.log.Warn("an idle connection to the database went silent, so all were closed: " +
					"unless the server has stalled, look for a proxy or a firewall that drops open connections")
				p.closeIdle() // Or each would take as long.
			}
		default:
			c, err := dial(ctx, p.options)
			if ch.IsException(err) {
				err = classify(err)
			}
			if err != nil {
				return nil, err
			}
			c.pool = p
			return c, nil
		}
	}
}

func (p *pool) put(c *conn) {
	if !c.client.IsClosed() {
		p.idle <- c
	}
}

func (p *pool) close() {
	_ = p.all.Acquire(context.Background(), p.size) // Fails only when its context ends.
	defer p.all.Release(p.size)
	p.closeIdle()
}

func (p *pool) closeIdle() {
	for {
		select {
		case c := <-p.idle:
			c.close()
		default:
			return
		}
	}
}
