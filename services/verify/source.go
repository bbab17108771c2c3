package verify

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

// Source computes pool state afresh.
type Source struct {
	// Available is the blocks that it can give.
	Available span.Set
	// Stream hands over a module's output for each of some final blocks, in order.
	Stream func(ctx context.Context, m poolstate.Module, blocks span.Span, each func(block uint64, output []byte) error) error
}

// checkAgainstSource compares manifests, and then streams the blocks that lack events again to name them.
func (p *pass) checkAgainstSource(ctx context.Context, blocks span.Set) error {
	var lacking []span.Span
	var digest poolstatev1.DigestOut
	err := p.stream(ctx, poolstate.DigestOut, blocks, &digest, func(b *block) {
		p.checkBlock(b)
		p.Compared++
		if p.compare(b, digest.GetManifest()) {
			lacking = appendSpan(lacking, only(b.number))
		}
	})
	if err != nil {
		return err
	}
	var keys poolstatev1.KeysOut
	return p.stream(ctx, poolstate.KeysOut, lacking, &keys, func(b *block) { p.nameMissing(b, keys.GetKeys()) })
}

// stream calls each with every stored block, once the source's output for it is in output.
func (p *pass) stream(ctx context.Context, m poolstate.Module, blocks span.Set, output proto.Message, each func(*block)) error {
	for _, s := range blocks {
		next := s.Start
		err := p.Source.Stream(ctx, m, s, func(n uint64, encoded []byte) error {
			if n != next || !s.Contains(n) {
				return fmt.Errorf("the source gave block %d in place of %d: use another", n, next)
			}
			next++
			if err := proto.Unmarshal(encoded, output); err != nil {
				return err
			}
			b, err := p.stored(ctx, n, s)
			if err == nil {
				each(b)
			}
			return err
		})
		if err != nil {
			return err
		}
		if next != s.Stop {
			return fmt.Errorf("the source ended before block %d: use another", next)
		}
	}
	return nil
}

// compare goes by log indexes, since ordinals differ between providers. It reports whether the dataset lacks events.
func (p *pass) compare(b *block, manifest []*poolstatev1.EventManifest) (lacks bool) {
	var fresh block
	for _, r := range manifest {
		row := manifestRow{eventType: r.GetEventType(), hash: r.GetBlockHash(), count: uint64(r.GetEventCount())}
		fresh.manifest = append(fresh.manifest, row.withBitmap(r.GetIndexBitmap()))
	}
	here := only(b.number)
	all, _ := fresh.row(poolstate.AllEvents)
	switch {
	case b.headers == 0 && b.rows == 0:
		return false // That the whole block is missing has been said.
	case b.headers > 0 && !sameHash(b.hash, all.hash):
		p.find(here, "its hash is %s, and the source's is %s", b.hash, all.hash)
		if len(b.manifest) > 0 && sameHash(b.hash, b.manifest[0].hash) {
			p.Disputed = appendSpan(p.Disputed, here)
		}
		return false
	}

	storedAll, _ := b.row(poolstate.AllEvents)
	for _, eventType := range eventTypes {
		stored, _ := b.row(eventType)
		given, _ := fresh.row(eventType)
		lacks = lacks || len(without(given.indexes, stored.indexes)) > 0
		for _, index := range without(stored.indexes, given.indexes) {
			p.find(here, "%s at log index %d is in the dataset and not in the source", eventType, index)
			// Damage to one row would not show in both.
			if slices.Contains(storedAll.indexes, index) {
				p.Disputed = appendSpan(p.Disputed, here)
			}
		}
	}
	return lacks
}

func (p *pass) nameMissing(b *block, keys []*poolstatev1.EventKey) {
	named := false
	for _, key := range keys {
		if stored, _ := b.row(key.GetEventType()); !slices.Contains(stored.indexes, key.GetBlockIndex()) {
			p.find(only(b.number), "%s at log index %d is in the source and not in the dataset: transaction %s, pool %s",
				key.GetEventType(), key.GetBlockIndex(), key.GetTxHash(), cmp.Or(key.GetPool(), "none"))
			named = true
		}
	}
	if !named {
		p.find(only(b.number), "the source gave events that the dataset lacks, and left them out when asked again")
	}
}
