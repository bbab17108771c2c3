package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"sync/atomic"

	"github.com/ClickHouse/ch-go"
	"github.com/jackc/puddle/v2"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
)

// connections bounds what is open. An operation reads and writes the ledger on one
// connection, and never dials that again: a server that is restarted or
// restored meanwhile breaks it, so nothing is recorded on top of lost rows.
type connections struct {
	options ch.Options
	// addresses are tried in turn, from the one that last answered.
	addresses []string
	answered  atomic.Int64
	log       *slog.Logger
	open      *puddle.Pool[*conn]
	// segments is one short of all, which leaves a connection for the ledger.
	segments *semaphore.Weighted
}

func newConnections(options ch.Options, addresses []string, size int, log *slog.Logger) *connections {
	p := &connections{options: options, addresses: addresses, log: log, segments: semaphore.NewWeighted(int64(size - 1))}
	p.open, _ = puddle.NewPool(&puddle.Config[*conn]{MaxSize: int32(size), Constructor: p.dial, Destructor: (*conn).close}) // Only a size of 0 fails.
	return p
}

func (p *connections) dial(ctx context.Context) (*conn, error) {
	return p.dialInto(ctx, p.options.Database)
}

// dialInto opens a connection on which a name with no database is one of that database.
func (p *connections) dialInto(ctx context.Context, database string) (c *conn, err error) {
	options, first := p.options, int(p.answered.Load())
	options.Database = database
	for i := range p.addresses {
		host := (first + i) % len(p.addresses)
		options.Address = p.addresses[host]
		if c, err = dial(ctx, options); err == nil {
			if i > 0 && p.answered.Swap(int64(host)) != int64(host) {
				p.log.Warn("a host of the DSN does not answer, so the next is used", "host", host+1)
			}
			c.conns = p
			return c, nil
		}
	}
	if ch.IsException(err) {
		err = classify(err)
	}
	return nil, err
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

// withSegment is with for a segment.
func (p *connections) withSegment(ctx context.Context, do func(*conn) error) error {
	if err := p.segments.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.segments.Release(1)
	return p.with(ctx, do)
}

// withSpare runs do on an idle connection, if there is one. A backfill leaves the last for the head.
func (p *connections) withSpare(ctx context.Context, live bool, do func(*conn)) (ran bool) {
	needed := int64(2)
	if live {
		needed = 1
	}
	if !p.segments.TryAcquire(needed) {
		return false
	}
	p.segments.Release(needed - 1)
	defer p.segments.Release(1)
	// If none is idle, one is opened for the next time.
	taken, err := p.open.TryAcquire(context.WithoutCancel(ctx))
	if err != nil || !p.answers(ctx, taken) {
		return false
	}
	defer release(taken)
	do(taken.Value())
	return true
}

// sideBySide does some jobs in any order, on c and on spare connections. It begins none after one has failed.
func sideBySide[Job any](ctx context.Context, c *conn, live bool, jobs []Job, do func(*conn, Job) error) error {
	var begun atomic.Int64
	work := func(c *conn) error {
		for i := begun.Add(1); i <= int64(len(jobs)); i = begun.Add(1) {
			if err := do(c, jobs[i-1]); err != nil {
				begun.Add(int64(len(jobs)))
				return err
			}
		}
		return nil
	}
	var helpers errgroup.Group
	for range min(spares, len(jobs)-1) {
		helpers.Go(func() (err error) {
			c.conns.withSpare(ctx, live, func(spare *conn) { err = work(spare) })
			return err
		})
	}
	return cmp.Or(work(c), helpers.Wait())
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
