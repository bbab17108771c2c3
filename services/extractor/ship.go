package extractor

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// maxShipment bounds the segments on their way, and so the files that are open at once.
const maxShipment = 64

// shipper drains a lane's spool into the loader. It makes the moves that the ledger
// calls for; reconcile.go has those that change the ledger, and flights.go and send.go the shipping itself.
type shipper struct {
	*lane
	// more ends when the producer will seal nothing further.
	more context.Context
	// reload is the held blocks that have yet to be given up.
	reload span.Set

	delay *backoff.ExponentialBackOff
	// flights are in the order of their blocks. mayGoAhead is how many may follow the first, as
	// the loader last said, and inTurn how many shipments are yet to go before any does.
	flights            []*flight
	mayGoAhead, inTurn int
	// suspect is the last segment of a shipment that failed. Up to it, each goes alone.
	suspect uint64
}

// run returns nil once the dataset holds the round's blocks. After any failure that may pass it begins anew.
func (s *shipper) run(ctx context.Context) error {
	s.delay = newDelay()
	return s.retry(ctx, s.delay, func() error {
		defer s.callOff()
		err := s.open(ctx)
		for done := false; err == nil && !done; {
			done, err = s.move(ctx)
		}
		switch {
		case err != nil && s.more.Err() != nil:
			return backoff.Permanent(err)
		case isPassing(err):
			s.agenda.start() // The spool can fill without a loader.
		}
		return err
	})
}

func (s *shipper) move(ctx context.Context) (done bool, err error) {
	move, oldest := s.agenda.nextMove(ctx)
	switch {
	case move.Drop > 0:
		return false, s.agenda.discard(0)
	case !move.Claim.Empty():
		return false, s.claim(ctx, move)
	case move.Ship > 0:
		s.agenda.start()
		return false, s.ship(ctx, oldest, move)
	case move.Wait:
		s.agenda.start()
		if _, err := s.spool.Oldest(s.more, 1); s.spool.Len() == 0 {
			return false, err
		}
		return false, nil
	}
	return true, nil
}

// gather takes the oldest segment, and as many after it as the database should take
// at once. Those sealed while it was away are small, and would each pay for a commit.
func (s *shipper) gather(segments []segment.Entry) shipment {
	n, size := 1, s.sizer.Target()
	if s.overlaps() {
		size = min(size, segmentSize)
	}
	for n < len(segments) && segments[0].Sequence > s.suspect && shipment(segments[:n+1]).size() <= size {
		n++
	}
	return segments[:n]
}

// ship sends what it may of the oldest segments, and deletes the first once the loader has committed them.
func (s *shipper) ship(ctx context.Context, oldest []segment.Entry, move ledger.Move) error {
	seen := math.MaxInt
	if s.launchAll(ctx, oldest[:move.Ship], move) && move.Ship == len(oldest) && move.Ship < maxShipment {
		seen = len(oldest)
	}
	f := s.awaitFirst(ctx, seen)
	if f == nil {
		return nil
	}
	shipped, err := f.shipment, f.err
	switch {
	case err == nil:
		s.delay.Reset()
		s.mayGoAhead, s.inTurn = int(f.applied.GetAhead()), max(s.inTurn-1, 0)
		s.sizer.Limit(int64(f.applied.GetMaxSize()))
		s.sizer.Observe(shipped.size(), f.applied.GetTook().AsDuration())
		return s.agenda.confirm(shipped, ledger.RangeFromProto(f.applied.GetRange()))
	case len(shipped) == 1 && asksSingly(err) && !f.singly:
		s.log.Info("the database refused some rows together, so it gets them one by one", "error", status.Convert(err).Message())
		s.launch(ctx, shipped, move.Attempt, true)
		return nil
	case f.ahead:
		if s.inTurn = inTurnFor; status.Code(err) == codes.ResourceExhausted {
			s.log.Debug("sending one segment at a time", "reason", status.Convert(err).Message())
			return nil
		}
	}
	// Alone, the segments before one that is damaged or refused can still land, and short commits may get through where long ones are cut.
	s.suspect = max(s.suspect, shipped[len(shipped)-1].Sequence)
	switch damaged := errors.Is(err, segment.ErrDamaged); {
	case (len(shipped) > 1 || f.ahead) && !move.Replay && (damaged || asksSingly(err) || status.Code(err) == codes.FailedPrecondition):
		return s.open(ctx)
	case damaged:
		s.log.Warn("a segment is damaged, so its blocks will be streamed again", "blocks", ledger.StepOf(shipped[0].Header).Added().String(), "error", err)
		return s.agenda.discard(1)
	}
	s.sizer.Failed(shipped.size())
	return err
}

func asksSingly(err error) bool {
	return slices.ContainsFunc(status.Convert(err).Details(), func(detail any) bool {
		_, asks := detail.(*loaderv1.SendSingly)
		return asks
	})
}
