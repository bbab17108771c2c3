package extractor

import (
	"context"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/segment"
)

// inTurnFor is how many shipments go one at a time after the loader has turned one away that came ahead.
const inTurnFor = 16

// flight is a shipment on its way. One that is ahead follows another flight: its rows are written
// at once, on a connection of their own, and committed when it is given its turn.
type flight struct {
	shipment
	attempt       uint64
	ahead, singly bool
	turn          chan struct{}
	cancel        context.CancelFunc

	// The rest may be read once ended is closed.
	ended   chan struct{}
	applied *loaderv1.ApplyResponse
	err     error
}

func (s *shipper) launch(ctx context.Context, shipped shipment, attempt uint64, singly bool) {
	f := &flight{shipment: shipped, attempt: attempt, ahead: len(s.flights) > 0, singly: singly, turn: make(chan struct{}), ended: make(chan struct{})}
	if !f.ahead {
		close(f.turn)
	}
	ctx, f.cancel = context.WithCancel(ctx)
	s.flights = append(s.flights, f)
	go func() {
		defer close(f.ended)
		defer f.cancel()
		f.applied, f.err = s.send(ctx, f)
	}()
}

// launchAll sends as many of the segments as may be on their way at once. The first of them may be already.
func (s *shipper) launchAll(ctx context.Context, segments []segment.Entry, move ledger.Move) (mayTakeMore bool) {
	if !move.Replay {
		segments = segments[:min(len(segments), maxShipment)]
	}
	for _, f := range s.flights {
		segments = segments[len(f.shipment):]
	}
	if len(s.flights) == 0 {
		shipped := shipment(segments)
		if !move.Replay {
			shipped = s.gather(segments)
		}
		s.launch(ctx, shipped, move.Attempt, false)
		segments = segments[len(shipped):]
	}
	for s.overlaps() && len(s.flights) <= s.mayGoAhead {
		if len(segments) == 0 {
			return true
		}
		if first := segments[0]; first.Header.GetLive() || first.Sequence <= s.suspect {
			break
		}
		shipped := s.gather(segments)
		s.launch(ctx, shipped, move.Attempt, false)
		segments = segments[len(shipped):]
	}
	return false
}

func (s *shipper) overlaps() bool { return s.mayGoAhead > 0 && s.inTurn == 0 }

// awaitFirst returns the oldest flight once it has ended, or nil as soon as the spool has more than so many segments.
func (s *shipper) awaitFirst(ctx context.Context, orMoreThan int) *flight {
	s.tally.shipperWaitsOn(Database)
	defer s.tally.shipperWaitsOn(nothing)
	first := s.flights[0]
	waiting, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	go func() {
		if s.spool.AwaitMore(waiting, orMoreThan) == nil {
			stop()
		}
	}()
	select {
	case <-first.ended:
	case <-waiting.Done():
		return nil
	}
	if s.flights = s.flights[1:]; first.err != nil {
		s.callOff()
	} else if len(s.flights) > 0 {
		close(s.flights[0].turn)
	}
	return first
}

// callOff ends every flight. One that has had its turn may still be committed, which the next Open settles.
func (s *shipper) callOff() {
	for _, f := range s.flights {
		f.cancel()
		<-f.ended
	}
	s.flights = nil
}
