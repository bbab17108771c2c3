// Package audit compares the state that a dataset stores with what a node says
// of the same block: raw slots with eth_getStorageAt, and absolute balances with balanceOf.
package audit

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ethnode"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/verify"
)

// windowBlocks bounds memory. A window is read whole, so that no query waits on the node.
const windowBlocks = 500

// Result says how much was compared, and what did not hold.
type Result struct {
	Blocks, Slots, Balances uint64

	Findings uint64
	Damaged  span.Set

	// Unavailable counts the values that the node has no state for, which lie within UnavailableIn.
	Unavailable   uint64
	UnavailableIn span.Span
}

// Auditor audits one dataset of db_out or events_out.
type Auditor struct {
	Rows  *db.Reader
	Chain *poolstate.Chain
	Node  *ethnode.Node
	// Report is given each finding as it is made.
	Report func(verify.Finding)
}

// Audit compares every value of some final blocks.
func (a Auditor) Audit(ctx context.Context, blocks span.Set) (Result, error) {
	var r Result
	if err := a.Node.CheckChain(ctx, a.Chain.Name, a.Chain.ID); err != nil {
		return r, err
	}
	for _, s := range blocks {
		for start := s.Start; start < s.Stop; start += windowBlocks {
			if err := a.auditWindow(ctx, span.Span{Start: start, Stop: min(start+windowBlocks, s.Stop)}, &r); err != nil {
				return r, err
			}
		}
	}
	r.Damaged = span.Union(r.Damaged...)
	return r, nil
}

func (a Auditor) auditWindow(ctx context.Context, blocks span.Span, r *Result) error {
	values, err := readValues(ctx, a.Rows, blocks)
	if err != nil {
		return err
	}
	var damaged []span.Span
	find := func(v value, problem string) {
		here := span.Only(v.block)
		r.Findings, damaged = r.Findings+1, append(damaged, here)
		a.Report(verify.Finding{Blocks: here, Problem: v.String() + " " + problem})
	}

	var asked []value
	var calls []ethnode.Call
	for _, v := range values {
		if c, ok := v.call(a.Chain); ok {
			asked, calls = append(asked, v), append(calls, c)
		} else {
			find(v, "is not well formed")
		}
	}
	compared := map[uint64]bool{}
	err = a.Node.Each(ctx, calls, func(i int, got ethnode.Answer) error {
		v := asked[i]
		switch {
		case got.LacksState():
			r.Unavailable++
			r.UnavailableIn = span.Union(r.UnavailableIn, span.Only(v.block)).Hull()
			return nil
		case got.Error == nil && got.Text() == "":
			return fmt.Errorf("the node gave no result for %s at block %d: use another", calls[i].Method, v.block)
		case got.Error != nil && !got.Reverted():
			return fmt.Errorf("the node refused %s at block %d: %s", calls[i].Method, v.block, got.Error.Message)
		}
		if compared[v.block] = true; v.isSlot {
			r.Slots++
		} else {
			r.Balances++
		}
		if want := v.spell(got); want != v.stored {
			find(v, fmt.Sprintf("is %.100q, and the node has %s", v.stored, want))
		}
		return nil
	})
	r.Blocks += uint64(len(compared))
	r.Damaged = append(r.Damaged, span.Union(damaged...)...)
	return err
}

// Sample returns up to n random blocks that have changeset rows, one from each of n equal parts of blocks.
func Sample(ctx context.Context, rows *db.Reader, blocks span.Set, n uint64) (span.Set, error) {
	if n >= blocks.Len() {
		return blocks, nil
	}
	var sample []span.Span
	for i := range n {
		part := span.Span{Stop: blocks.Len()}.Shard(i, n)
		from := part.Start + rand.Uint64N(part.Len())
		// The first such block from a random one on, and else the first of the part.
		for _, s := range append(slice(blocks, from, part.Stop), slice(blocks, part.Start, from)...) {
			found, err := firstWithChanges(ctx, rows, s)
			if err != nil {
				return nil, err
			}
			if !found.Empty() {
				sample = append(sample, found)
				break
			}
		}
	}
	return span.Union(sample...), nil
}

// slice returns a set's blocks from its i-th up to its j-th.
func slice(set span.Set, i, j uint64) (part []span.Span) {
	for _, s := range set {
		if cut := s.Intersect(span.Span{Start: s.Start + i, Stop: s.Start + j}); !cut.Empty() {
			part = append(part, cut)
		}
		i, j = i-min(i, s.Len()), j-min(j, s.Len())
	}
	return part
}

func firstWithChanges(ctx context.Context, rows *db.Reader, blocks span.Span) (found span.Span, err error) {
	query := fmt.Sprintf(`SELECT _block_number_ FROM %s WHERE _block_number_ >= %d AND _block_number_ < %d
		AND event_type = '%s' AND event_count > 0 ORDER BY 1 LIMIT 1`, rows.Table(poolstate.ManifestTable), blocks.Start, blocks.Stop, poolstate.ChangesetRows)
	err = rows.Each(ctx, query, nil, []any{&found.Start}, func() error {
		found.Stop = found.Start + 1
		return nil
	})
	return found, err
}
