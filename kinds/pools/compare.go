package pools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/verify"
)

// source opens a module only when it is needed, since opening block files reads them all.
func (c *checks) source(ctx context.Context, m poolstate.Module) (src *kinds.Source, err error) {
	if c.sources[m] != nil {
		return c.sources[m], nil
	}
	if src, err = c.Open(ctx, m.String()); err != nil {
		return nil, err
	}
	if c.sources[m] = src; src.Learn == nil {
		return src, nil
	}
	book, err := c.Notes(ctx)
	if err != nil {
		return nil, err
	}
	return src, src.Learn(ctx, book)
}

// Comparable implements verify.Checks.
func (c *checks) Comparable(ctx context.Context) (span.Set, error) {
	if c.Open == nil || c.module == poolstate.KeysOut {
		return nil, nil
	}
	digest, err := c.source(ctx, poolstate.DigestOut)
	if err != nil {
		return nil, err
	}
	return digest.Available, nil
}

// Compare implements verify.Checks. It compares manifests, and then streams the blocks that lack events again to name them.
func (c *checks) Compare(ctx context.Context, run *verify.Run, blocks span.Set) error {
	var lacking []span.Span
	var digest poolstatev1.DigestOut
	err := c.stream(ctx, run, poolstate.DigestOut, blocks, &digest, func(b *block) {
		run.CheckBlock(b.Block)
		run.Compared++
		if b.compare(run, digest.GetManifest()) {
			lacking = verify.AppendSpan(lacking, span.Only(b.Number))
		}
	})
	if err != nil {
		return err
	}
	var keys poolstatev1.KeysOut
	return c.stream(ctx, run, poolstate.KeysOut, lacking, &keys, func(b *block) { b.nameMissing(run, keys.GetKeys()) })
}

// stream calls each with every stored block, once the source's output for it is in output.
func (c *checks) stream(ctx context.Context, run *verify.Run, m poolstate.Module, blocks span.Set, output proto.Message, each func(*block)) error {
	for _, s := range blocks {
		src, err := c.source(ctx, m)
		if err != nil {
			return err
		}
		next := s.Start
		err = src.Stream(ctx, extractor.Request{Start: s.Start, Stop: s.Stop, FinalOnly: true}, finalBlocks(func(b extractor.Block) error {
			if b.Number != next || !s.Contains(b.Number) {
				return fmt.Errorf("the source gave block %d in place of %d: use another", b.Number, next)
			}
			next++
			mapped, err := src.Map(b)
			if err = cmp.Or(err, proto.Unmarshal(mapped.Message, output)); err != nil {
				return fmt.Errorf("block %d: %w", b.Number, err)
			}
			if _, err = run.Stored(ctx, b.Number, s); err == nil {
				each(c.blocks[b.Number])
			}
			return err
		}))
		if err != nil {
			return err
		}
		if next != s.Stop {
			return fmt.Errorf("the source ended before block %d: use another", next)
		}
	}
	return nil
}

// finalBlocks is a receiver that takes no undo.
type finalBlocks func(extractor.Block) error

func (take finalBlocks) Block(b extractor.Block) error { return take(b) }

func (finalBlocks) Undo(extractor.Undo) error {
	return errors.New("the source undid a final block: use another")
}

// compare goes by log indexes, since ordinals differ between providers. It reports whether the dataset lacks events.
func (b *block) compare(run *verify.Run, manifest []*poolstatev1.EventManifest) (lacks bool) {
	var fresh block
	for _, r := range manifest {
		row := manifestRow{eventType: r.GetEventType(), hash: r.GetBlockHash(), count: uint64(r.GetEventCount())}
		fresh.manifest = append(fresh.manifest, row.withBitmap(r.GetIndexBitmap()))
	}
	here := span.Only(b.Number)
	all, _ := fresh.row(poolstate.AllEvents)
	switch {
	case b.Absent():
		return false // That the whole block is missing has been said.
	case b.Headers > 0 && !sameHash(b.Hash, all.hash):
		run.Find(here, "its hash is %s, and the source's is %s", b.Hash, all.hash)
		if len(b.manifest) > 0 && sameHash(b.Hash, b.manifest[0].hash) {
			run.Disputed = verify.AppendSpan(run.Disputed, here)
		}
		return false
	}

	storedAll, _ := b.row(poolstate.AllEvents)
	for _, eventType := range eventTypes {
		stored, _ := b.row(eventType)
		given, _ := fresh.row(eventType)
		lacks = lacks || len(without(given.indexes, stored.indexes)) > 0
		for _, index := range without(stored.indexes, given.indexes) {
			run.Find(here, "%s at log index %d is in the dataset and not in the source", eventType, index)
			// Damage to one row would not show in both.
			if slices.Contains(storedAll.indexes, index) {
				run.Disputed = verify.AppendSpan(run.Disputed, here)
			}
		}
	}
	return lacks
}

func (b *block) nameMissing(run *verify.Run, keys []*poolstatev1.EventKey) {
	named := false
	for _, key := range keys {
		if stored, _ := b.row(key.GetEventType()); !slices.Contains(stored.indexes, key.GetBlockIndex()) {
			run.Find(span.Only(b.Number), "%s at log index %d is in the source and not in the dataset: transaction %s, pool %s",
				key.GetEventType(), key.GetBlockIndex(), key.GetTxHash(), cmp.Or(key.GetPool(), "none"))
			named = true
		}
	}
	if !named {
		run.Find(span.Only(b.Number), "the source gave events that the dataset lacks, and left them out when asked again")
	}
}
