package pools

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/verify"
)

// Varying implements verify.Checks. Each provider counts ordinals in its own way.
func (*checks) Varying() []string { return []string{"ordinal", "ordinal_bitmap"} }

// Compare implements verify.Checks. Every module that has a manifest has it where digest_out does.
func (c *checks) Compare(run *verify.Run, stored *verify.Block, output []byte) (rowsToo bool, err error) {
	if c.module == poolstate.KeysOut {
		return true, nil
	}
	var digest poolstatev1.DigestOut
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(output, &digest); err != nil {
		return false, err
	}
	b := c.blocks[stored.Number]
	lacks, differs := b.compare(run, digest.GetManifest())
	if lacks {
		c.lacking = append(c.lacking, block{Block: &verify.Block{Number: b.Number}, manifest: b.manifest})
	}
	if all, ok := b.row(poolstate.AllEvents); ok && !lacks && !differs && all.detail != digest.GetManifest()[0].GetDetailLevel() {
		c.otherDetail++
		return false, nil
	}
	return !lacks && !differs, nil
}

// Explain implements verify.Checks. It streams the blocks that lack events again, to name those.
func (c *checks) Explain(ctx context.Context, run *verify.Run) error {
	lacking, otherDetail := c.lacking, c.otherDetail
	if c.lacking, c.otherDetail = nil, 0; otherDetail > 0 {
		run.LeftOut = append(run.LeftOut, fmt.Sprintf("against the source, all but the events of %s, which it has at another detail level",
			english.Plural(otherDetail, "block", "")))
	}
	if len(lacking) == 0 {
		return nil
	}
	src, err := c.Open(ctx, poolstate.KeysOut.String())
	if err != nil {
		return err
	}
	var blocks []span.Span
	for _, b := range lacking {
		blocks = verify.AppendSpan(blocks, span.Only(b.Number))
	}
	var keys poolstatev1.KeysOut
	for _, s := range blocks {
		if err := (extractor.Inspection{Source: src, Module: src.Module}).Sum(ctx, s, codec.Postgres, nil, func(given extractor.Inspected) error {
			err := proto.Unmarshal(given.Message, &keys)
			lacking[0].nameMissing(run, keys.GetKeys())
			lacking = lacking[1:]
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// compare goes by log indexes, since ordinals differ between providers. It reports whether the dataset
// lacks events, and whether it has made some other finding.
func (b *block) compare(run *verify.Run, manifest []*poolstatev1.EventManifest) (lacks, differs bool) {
	var fresh block
	for _, r := range manifest {
		row := manifestRow{eventType: r.GetEventType(), hash: r.GetBlockHash(), count: uint64(r.GetEventCount())}
		fresh.manifest = append(fresh.manifest, row.withBitmap(r.GetIndexBitmap()))
	}
	here := span.Only(b.Number)
	all, _ := fresh.row(poolstate.AllEvents)
	switch {
	case b.Absent():
		return false, true // That the whole block is missing has been said.
	case b.Headers > 0 && !sameHash(b.Hash, all.hash):
		run.Find(here, "its hash is %s, and the source's is %s", b.Hash, all.hash)
		if len(b.manifest) > 0 && sameHash(b.Hash, b.manifest[0].hash) {
			run.Disputed = verify.AppendSpan(run.Disputed, here)
		}
		return false, true
	}

	storedAll, _ := b.row(poolstate.AllEvents)
	for _, eventType := range eventTypes {
		stored, _ := b.row(eventType)
		given, _ := fresh.row(eventType)
		lacks = lacks || len(without(given.indexes, stored.indexes)) > 0
		for _, index := range without(stored.indexes, given.indexes) {
			run.Find(here, "%s at log index %d is in the dataset and not in the source", eventType, index)
			// Damage to one row would not show in both.
			if differs = true; slices.Contains(storedAll.indexes, index) {
				run.Disputed = verify.AppendSpan(run.Disputed, here)
			}
		}
	}
	return lacks, differs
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
