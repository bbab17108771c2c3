// Package watch tells a database that is slow from a connection that has gone silent.
//
// A proxy or a firewall may stop carrying an open connection without closing it. No timeout can
// find that out, since a healthy statement may also say nothing for hours. So when nothing has
// arrived for a while, the server is asked on a new connection what it is doing for this one.
package watch

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// interval is the time between two looks at a socket.
	interval = 5 * time.Second
	// patience is how many intervals pass in silence before the server is asked, and again after each answer that it is busy.
	patience = 2
	// strikes is how many times running the server must say that nothing has moved. Once may be an answer on its way.
	strikes = 3
	// askTimeout bounds a question to the server.
	askTimeout = 10 * time.Second
	// reportAfter is when a wait is first logged that has no known cause. It doubles with each report.
	reportAfter = 30 * time.Second
)

// ErrSilent is what a Socket's reads and writes fail with once it is given up.
var ErrSilent = errors.New("a connection to the database went silent while the server still answers new ones, so it was closed: " +
	"look for a proxy or a firewall that drops open connections")

// Sighting is what a server says of one of its connections.
type Sighting struct {
	// Busy says that the server is at work on a statement, or waits for a lock. It is false if it waits for its client, or has none.
	Busy bool
	// Progress changes whenever the server hears from the client.
	Progress string
	// Holder describes whoever keeps the statement waiting, if anyone does.
	Holder string
}

// Server answers for one connection, by way of others.
type Server interface {
	Look(ctx context.Context) (Sighting, error)
	// Abandon frees what the silent connection holds, and closes the idle ones, which are likely silent too.
	Abandon(ctx context.Context)
}

// Socket is a connection that knows when it is waiting for its peer.
type Socket struct {
	net.Conn
	// pending counts the reads and writes under way, and events the signs of life.
	pending, events atomic.Int64
	paused, silent  atomic.Bool
}

// Read implements net.Conn.
func (s *Socket) Read(p []byte) (int, error) {
	n, err := s.await(s.Conn.Read, p)
	if n > 0 {
		s.events.Add(1)
	}
	return n, err
}

// Write implements net.Conn. One that succeeds is no sign of life, since buffers take it.
func (s *Socket) Write(p []byte) (int, error) { return s.await(s.Conn.Write, p) }

func (s *Socket) await(transfer func([]byte) (int, error), p []byte) (int, error) {
	s.pending.Add(1)
	defer s.pending.Add(-1)
	n, err := transfer(p)
	return n, s.Explain(err)
}

// Explain returns ErrSilent in place of an error that giving the socket up has caused.
func (s *Socket) Explain(err error) error {
	if err != nil && s.silent.Load() {
		return ErrSilent
	}
	return err
}

// Pause says that it is the server's turn to wait, in the middle of a statement, until resume is called.
func (s *Socket) Pause() (resume func()) {
	s.paused.Store(true)
	return func() {
		s.events.Add(1)
		s.paused.Store(false)
	}
}

// Watch logs long waits and closes the socket if it goes silent, until stop is called.
// It never closes it on a guess: a server that cannot be asked is waited for.
func (s *Socket) Watch(server Server, log *slog.Logger) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for ctx.Err() == nil {
			w := wait{socket: s, server: server, log: log, events: s.events.Load(), began: time.Now(), due: reportAfter}
			w.follow(ctx)
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// wait is a stretch of time in which nothing arrives.
type wait struct {
	socket *Socket
	server Server
	log    *slog.Logger

	events int64
	began  time.Time
	// reported is the last thing logged, and due is how long the wait will have been when that is said again.
	reported string
	due      time.Duration
}

// follow returns when the wait is over.
func (w *wait) follow(ctx context.Context) {
	var progress string
	for idle, intervals := 0, patience; w.lasts(ctx, intervals); {
		seen, err := w.look(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			w.report(slog.LevelWarn, "waiting for the database, which answers no new connection either", slog.Any("error", err))
			idle, intervals = 0, 1
		case seen.Holder != "":
			w.report(slog.LevelWarn, "waiting for a lock in the database", slog.String("holder", seen.Holder))
			idle, intervals = 0, patience
		case seen.Busy:
			w.report(slog.LevelInfo, "the database is still at work on a statement", slog.Attr{})
			idle, intervals = 0, patience
		case idle == 0 || seen.Progress != progress:
			idle, intervals, progress = 1, 1, seen.Progress
		default:
			if idle++; idle == strikes && w.unbroken() {
				w.giveUp(ctx)
				return
			}
		}
	}
}

// lasts reports whether the wait goes on for some more intervals.
func (w *wait) lasts(ctx context.Context, intervals int) bool {
	for range intervals {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(interval):
		}
		if !w.unbroken() {
			return false
		}
	}
	return true
}

func (w *wait) unbroken() bool {
	s := w.socket
	return s.pending.Load() > 0 && !s.paused.Load() && s.events.Load() == w.events
}

func (w *wait) look(ctx context.Context) (Sighting, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return w.server.Look(ctx)
}

// report logs a new warning at once, and anything else ever more rarely.
func (w *wait) report(level slog.Level, message string, detail slog.Attr) {
	waited := time.Since(w.began)
	if isNews := level == slog.LevelWarn && message != w.reported; !isNews && waited < w.due {
		return
	}
	w.reported, w.due = message, max(2*waited, reportAfter)
	w.log.LogAttrs(context.Background(), level, message, slog.String("waited", waited.Round(time.Second).String()), detail)
}

func (w *wait) giveUp(ctx context.Context) {
	w.log.Warn(ErrSilent.Error(), "waited", time.Since(w.began).Round(time.Second).String())
	w.socket.silent.Store(true)
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	w.server.Abandon(ctx)
	_ = w.socket.Close() // The error is that it was closed already.
}
