package extractor

import (
	"context"
	"errors"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// shipper drains the spool into the loader.
type shipper struct {
	*lane
	// more ends when the producer will seal nothing further.
	more context.Context

	delay *backoff.ExponentialBackOff
	// reload is the held blocks that have yet to be given up.
	reload span.Set
	buffer []byte
	// suspect is the last segment of a shipment that failed. Up to it, each goes alone.
	suspect uint64
}

func (s *shipper) run(ctx context.Context) error {
	s.delay = newDelay()
	return s.retry(ctx, s.delay, func() error {
		err := s.session(ctx)
		switch {
		case err != nil && s.more.Err() != nil:
			return backoff.Permanent(err)
		case isPassing(err):
			s.agenda.start() // The spool can fill without a loader.
		}
		return err
	})
}

// session opens the dataset and ships until all is loaded or a call fails.
func (s *shipper) session(ctx context.Context) error {
	if err := s.open(ctx); err != nil {
		return err
	}
	for {
		if s.spool.Len() == 0 {
			next := s.agenda.plan(nil)
			if next.from == nil {
				return nil
			}
			// Claiming before the first block is paid for stops any other writer of it.
			if s.owned(next.blocks()) == nil || !next.runnable() {
				if err := s.claim(ctx, next.blocks(), next.finalOnly); err != nil {
					return err
				}
				continue
			}
			s.agenda.start()
			if _, err := s.spool.Oldest(s.more, 1); err != nil && s.spool.Len() == 0 {
				return err
			}
		}
		if err := s.shipOldest(ctx); err != nil {
			return err
		}
	}
}

func (s *shipper) shipOldest(ctx context.Context) error {
	oldest, err := s.spool.Oldest(ctx, maxShipment)
	if err != nil {
		return err
	}
	entry := oldest[0]
	if !s.agenda.records().continuedBy(entry.Header) {
		if err := s.agenda.discard(0); err != nil {
			return err
		}
		if spooled := s.spool.Entries(); len(spooled) == 0 || spooled[0].Sequence != entry.Sequence {
			return nil
		}
	}
	blocks := s.agenda.records().claimFor(entry.Header)
	claim := s.owned(blocks)
	if claim == nil {
		return s.claim(ctx, blocks, false)
	}
	s.agenda.start()

	if entry.Sequence <= s.suspect {
		oldest = oldest[:1]
	}
	shipped := s.agenda.records().nextShipment(oldest, s.sizer.Target())
	applied, err := s.send(ctx, shipped, claim.GetAttempt())
	switch {
	case errors.Is(err, segment.ErrDamaged) && len(shipped) > 1:
		s.suspect = shipped[len(shipped)-1].Sequence
		return nil
	case errors.Is(err, segment.ErrDamaged):
		s.log.Warn("a segment is damaged, so its blocks will be streamed again", "blocks", added(entry.Header).String(), "error", err)
		return s.agenda.discard(1)
	case status.Code(err) == codes.FailedPrecondition && len(shipped) > 1:
		// The blocks before the one that is refused can still land.
		s.suspect = shipped[len(shipped)-1].Sequence
		return s.open(ctx)
	case err != nil:
		// Whatever cuts long commits short may let short ones through.
		s.suspect = max(s.suspect, shipped[len(shipped)-1].Sequence)
		s.sizer.Failed(shipped.size())
		return err
	}
	s.delay.Reset()
	s.sizer.Observe(shipped.size(), applied.GetTook().AsDuration())
	return s.agenda.confirm(shipped, claim, applied.GetRange())
}

// owned returns this spool's claim on exactly the given blocks, or nil.
func (s *shipper) owned(blocks span.Span) *loaderv1.Range {
	if r := s.agenda.records().at(blocks.Start); r.GetOwner() == s.agenda.memory.Owner && pending(r) == blocks {
		return r
	}
	return nil
}

func (s *shipper) writer() *loaderv1.Writer {
	m := s.agenda.memory
	return &loaderv1.Writer{Schema: s.config.Schema, DatasetId: m.DatasetID, ModuleHash: m.ModuleHash, Layout: m.Layout, Owner: m.Owner}
}

func (s *shipper) open(ctx context.Context) error {
	c := s.config
	// Only at the start: later they would undo what somebody else has changed since.
	req := s.openRequest(c.AllowAdditions && !s.opened)
	req.LowestBlock, req.Owner, req.Wanted = c.Lowest, s.agenda.memory.Owner, c.Blocks.Hull().Proto()
	if !s.opened {
		req.Constraints = c.Constraints
	}
	resp, err := c.Loader.Open(ctx, req)
	if err != nil {
		return err
	}
	for _, notice := range resp.GetNotices() {
		s.log.Info(notice)
	}
	s.opened = true
	if err := s.agenda.learn(resp.GetDataset()); err != nil || len(s.reload) == 0 {
		return err
	}
	holes, err := c.Loader.Repair(ctx, &loaderv1.RepairRequest{Writer: s.writer(), Blocks: s.reload.Proto()})
	if err != nil {
		return err
	}
	s.reload, s.agenda.reloading = nil, false
	return s.agenda.learn(holes.GetDataset())
}

func (s *shipper) claim(ctx context.Context, blocks span.Span, finalOnly bool) error {
	resp, err := s.config.Loader.Claim(ctx, &loaderv1.ClaimRequest{Writer: s.writer(), Wanted: blocks.Proto(), FinalOnly: finalOnly, Siblings: s.siblings})
	if err != nil {
		return err
	}
	return s.agenda.learn(resp.GetDataset())
}
