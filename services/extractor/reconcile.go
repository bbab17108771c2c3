package extractor

import (
	"cmp"
	"context"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
)

// This file has the calls by which a shipper changes the ledger. Each answer is the ledger as it now is, which the agenda learns.

// open begins a new attempt. That settles every commit whose answer was lost: it has landed, or never will.
func (s *shipper) open(ctx context.Context) error {
	c := s.config
	// Only at the start of a run: later they would undo what somebody else has changed since.
	req := s.openRequest(c.AllowAdditions && !s.opened)
	if !s.opened {
		req.Constraints, req.SkipRowCheck = c.Constraints, c.SkipRowCheck
	}
	req.LowestBlock, req.Owner, req.Wanted = c.Lowest, s.memory.Owner, c.Blocks.Hull().Proto()
	req.Part = c.Part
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
	return s.giveUp(ctx)
}

// giveUp has the dataset delete the blocks that are to be loaded again.
func (s *shipper) giveUp(ctx context.Context) error {
	resp, err := s.config.Loader.Repair(ctx, &loaderv1.RepairRequest{Writer: s.writer(), Blocks: s.reload.Proto()})
	if err != nil {
		return err
	}
	s.reload, s.agenda.reloading = nil, false
	return s.agenda.learn(resp.GetDataset())
}

func (s *shipper) claim(ctx context.Context, move ledger.Move) error {
	resp, err := s.config.Loader.Claim(ctx, &loaderv1.ClaimRequest{Writer: s.writer(), Wanted: move.Claim.Proto(), FinalOnly: move.FinalOnly, Siblings: s.siblings})
	if err != nil {
		return err
	}
	return s.agenda.learn(resp.GetDataset())
}

// openRequest asks for the dataset, and not yet to write.
func (l *lane) openRequest(allowAdditions bool) *loaderv1.OpenRequest {
	req := l.config.Module.OpenRequest(l.config.Schema)
	req.DatasetId, req.AllowAdditions = cmp.Or(l.memory.DatasetID, l.memory.former), allowAdditions
	return req
}

func (l *lane) writer() *loaderv1.Writer {
	m := l.memory
	return &loaderv1.Writer{Schema: l.config.Schema, DatasetId: m.DatasetID, ModuleHash: m.ModuleHash, Layout: m.Layout, Owner: m.Owner}
}
