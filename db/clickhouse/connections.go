package clickhouse

import (
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/ClickHouse/ch-go"
	"github.com/jackc/puddle/v2"
	"golang.org/x/sync/semaphore"
)

// connections bounds what is open. An operation takes all that it needs before it
// reads the ledger, and never dials again: a server that is restarted or
// restored meanwhile breaks them, so nothing is recorded on top of lost rows.
type connections struct {
	options ch.Options
	log     *slog.Logger
	open    *puddle.Pool[*conn]
	// segments is one short of all, which leaves a connection for the ledger.
	segments *semaphore.Weighted
}

func newConnections(options ch.Options, size int, log *slog.Logger) *connections {
	p := &connections{options: options, log: log, segments: semaphore.NewWeighted(int64(size - 1))}
	p.open, _ = puddle.NewPool(&puddle.Config[*conn]{MaxSize: int32(size), Constructor: p.dial, Destructor: (*conn).close}) // Only a size of 0 fails.
	return p
}

func (p *connections) dial(ctx context.Context) (*conn, error) {
	c, err := dial(ctx, p.options)
	if err == nil {
		c.conns = p
	} else if ch.IsException(err) {
		err = classify(err)
	}
	return c, err
}

// with runs do on one connection, which has just answered.
func (p *connections) with(ctx context.Context, do func(*conn) error) error {
	for {
		taken, err := p.open.Acquire(ctx)
		if err != nil {
			return err
		}
		if p.answers(ctx, taken) {
			defer release(taken)
			return do(taken.Value())
		}
	}
}

// withSeveral runs do on a segment's connection, and on as many more as are idle, up to most in all.
func (p *connections) withSeveral(ctx context.Context, most int, do func([]*conn) error) error {
	if err := p.segments.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.segments.Release(1)
	return p.with(ctx, func(first *conn) error {
		several := []*conn{first}
		for len(several) < most && p.segments.TryAcquire(1) {
			defer p.segments.Release(1)
			// If none is idle, one is opened for the next time.
			if taken, err := p.open.TryAcquire(context.WithoutCancel(ctx)); err == nil && p.answers(ctx, taken) {
				defer release(taken)
				several = append(several, taken.Value())
			} else {
				most--
			}
		}
		return do(several)
	})
}

// answers closes a connection that does not.
func (p *connections) answers(ctx context.Context, taken *puddle.Resource[*conn]) bool {
	err := taken.Value().ping(ctx, p.options.DialTimeout)
	if err != nil {
		taken.Destroy()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() == nil {
		p.log.Warn("an idle connection to the database went silent, so all were closed: " +
			"unless the server has stalled, look for a proxy or a firewall that drops open connections")
		p.open.Reset() // Or each would take as long.
	}
	return err == nil
}

// release closes a connection that has broken.
func release(taken *puddle.Resource[*conn]) {
	if taken.Value().client.IsClosed() {
		taken.Destroy()
	} else {
		taken.Release()
	}
}
