package extractor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// passing are the codes after which opening the dataset again may help. Weir's
// loader sends the first two; proxies and broken connections cause the others.
var passing = []codes.Code{codes.Unavailable, codes.Aborted, codes.Canceled, codes.DeadlineExceeded, codes.Internal, codes.DataLoss}

// shipper drains the spool into the loader.
type shipper struct {
	*Extractor
	// more ends when the producer will seal nothing further.
	more context.Context

	delay    *backoff.ExponentialBackOff
	opened   bool
	repaired bool
	buffer   []byte
}

func (s *shipper) run(ctx context.Context) error {
	s.delay = backoff.NewExponentialBackOff()
	s.delay.InitialInterval, s.delay.MaxInterval = 50*time.Millisecond, 5*time.Second
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := s.session(ctx)
		if err != nil && (!slices.Contains(passing, status.Code(err)) || s.more.Err() != nil) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(s.delay), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, wait time.Duration) {
		s.log.Warn("the loader took nothing; trying again", "error", status.Convert(err).Message(), "in", wait.Round(time.Millisecond).String(), "spooled_segments", s.spool.Len())
		s.tally.retried()
		s.agenda.start()
	}))
	if refusal, ok := status.FromError(err); ok && err != nil {
		return loaderError{refusal}
	}
	return err
}

// loaderError shows the loader's own words, without gRPC's around them.
type loaderError struct{ status *status.Status }

func (e loaderError) Error() string              { return e.status.Message() }
func (e loaderError) GRPCStatus() *status.Status { return e.status }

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
			if _, err := s.spool.Oldest(s.more); err != nil && s.spool.Len() == 0 {
				return err
			}
		}
		if err := s.shipOldest(ctx); err != nil {
			return err
		}
	}
}

func (s *shipper) shipOldest(ctx context.Context) error {
	entry, err := s.spool.Oldest(ctx)
	if err != nil {
		return err
	}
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

	applied, err := s.send(ctx, entry, claim.GetAttempt())
	if errors.Is(err, segment.ErrDamaged) {
		s.log.Warn("a segment is damaged, so its blocks will be streamed again", "blocks", added(entry.Header).String(), "error", err)
		return s.agenda.discard(1)
	}
	if err != nil {
		return err
	}
	s.delay.Reset()
	s.sizer.Observe(entry.Size, applied.GetTook().AsDuration())
	return s.agenda.confirm(entry, claim, applied.GetRange())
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
	req := c.Module.OpenRequest(c.Schema)
	req.LowestBlock, req.Owner = c.Lowest, s.agenda.memory.Owner
	// Only at the start: later it would undo somebody else's upgrade.
	req.AllowAdditions = c.AllowAdditions && !s.opened
	if n := len(c.Blocks); n > 0 {
		req.Wanted = span.Span{Start: c.Blocks[0].Start, Stop: c.Blocks[n-1].Stop}.Proto()
	}
	resp, err := c.Loader.Open(ctx, req)
	if err != nil {
		return err
	}
	if !s.opened {
		for _, notice := range resp.GetNotices() {
			s.log.Warn(notice)
		}
	}
	s.opened = true
	if err := s.agenda.learn(resp.GetDataset()); err != nil || !c.Repair || s.repaired {
		return err
	}
	holes, err := c.Loader.Repair(ctx, &loaderv1.RepairRequest{Writer: s.writer(), Blocks: c.Blocks.Proto()})
	if err != nil {
		return err
	}
	s.repaired = true
	return s.agenda.learn(holes.GetDataset())
}

func (s *shipper) claim(ctx context.Context, blocks span.Span, finalOnly bool) error {
	resp, err := s.config.Loader.Claim(ctx, &loaderv1.ClaimRequest{Writer: s.writer(), Wanted: blocks.Proto(), FinalOnly: finalOnly})
	if err != nil {
		return err
	}
	return s.agenda.learn(resp.GetDataset())
}
