package constraints

import (
	"context"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
)

// passLog is what a pass has said so far. A caller that reads slowly, or has left, cannot hold the pass up.
type passLog struct {
	mu     sync.Mutex
	unread []*loaderv1.PassProgress
	grown  chan struct{}
}

func (l *passLog) add(p *loaderv1.PassProgress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unread = append(l.unread, p)
	select {
	case l.grown <- struct{}{}:
	default:
	}
}

func (l *passLog) take() (unread []*loaderv1.PassProgress) {
	l.mu.Lock()
	defer l.mu.Unlock()
	unread, l.unread = l.unread, nil
	return unread
}

// followPass starts a pass, and sends its progress for as long as the caller stays.
func (s *Service) followPass(ctx context.Context, pass db.Pass, send func(*loaderv1.PassProgress) error) error {
	if s.constrainer == nil {
		return send(&loaderv1.PassProgress{Message: nothingToBuild})
	}
	log := &passLog{grown: make(chan struct{}, 1)}
	ended := s.startPass(pass, log)
	var outcome error
	for running := true; running; {
		select {
		case <-log.grown:
		case outcome = <-ended:
			running = false
		case <-ctx.Done():
			return status.FromContextError(ctx.Err()).Err()
		}
		for _, p := range log.take() {
			if err := send(p); err != nil {
				return err
			}
		}
	}
	return outcome
}

// startPass runs a pass until it ends or the loader stops. With no log, it is the loader's own that says what happens.
func (s *Service) startPass(pass db.Pass, log *passLog) <-chan error {
	ended := make(chan error, 1)
	s.chores.Go(func() {
		var failed []*loaderv1.Constraint
		err := s.runPass(pass, func(p *loaderv1.PassProgress) {
			if log != nil {
				log.add(p)
			}
			if p.GetConstraint().GetFailure() == "" {
				s.log.Info(p.GetMessage(), "schema", pass.Schema)
				return
			}
			s.log.Error(p.GetMessage(), "schema", pass.Schema)
			failed = append(failed, p.GetConstraint())
		})
		switch {
		case s.alive.Err() != nil && err != nil:
			err = status.Error(codes.Unavailable, "the loader is stopping: the pass keeps what it has finished, so run it again")
		case err != nil:
			if ledger.IsRefusal(err) { // Status logs the others.
				s.log.Error("the pass has stopped", "schema", pass.Schema, "error", err)
			}
			err = s.host.Status(pass.Schema, err)
		case len(failed) > 0:
			err = status.Errorf(codes.FailedPrecondition, "the pass did all but %s; the first failed so: %s (docs/constraints.md)", listNames(failed), failed[0].GetFailure())
		}
		ended <- err
	})
	return ended
}

// runPass takes one pass at a time, which bounds the connections that passes use.
func (s *Service) runPass(pass db.Pass, report func(*loaderv1.PassProgress)) error {
	if !s.passes.TryAcquire(1) {
		report(&loaderv1.PassProgress{Message: "waiting for this loader's other pass to end"})
		if err := s.passes.Acquire(s.alive, 1); err != nil {
			return err
		}
	}
	defer s.passes.Release(1)
	if err := s.constrainer.RunPass(s.alive, pass, report); err != nil {
		return err
	}
	l, err := s.db.Read(s.alive, pass.Schema)
	if err == nil {
		_, err = s.inspect(s.alive, pass.Schema, l)
	}
	return err
}
