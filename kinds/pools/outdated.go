package pools

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/verify"
)

// findOutdated returns the blocks from files that were computed without a pool which is known now, in ascending order.
func findOutdated(ctx context.Context, book *notebook.Book) ([]verify.Finding, error) {
	r := newRegister(book)
	// Only a block that no run over files has seen can tell of another pool.
	if len(r.unseen(r.Blocks(fromFiles).Hull().Stop)) > 0 {
		if err := r.readBack(ctx); err != nil {
			return nil, err
		}
	}
	return r.outdated(), nil
}

func fromFiles(s notebook.Stretch) bool { return s.Noted }

// firstBlock returns the lowest block in which each pool can have been at work.
// One with no creation log that is known was made in blocks that nobody has seen, or has none.
func (r *register) firstBlock() func(entry) uint64 {
	undated := r.unseen(r.blocks(seenKey).Hull().Stop).Hull().Start
	return func(e entry) uint64 {
		if e.dated > 0 {
			return e.created
		}
		return undated
	}
}

func (r *register) outdated() (found []verify.Finding) {
	// missed is, for each revision, the earliest of the pools that later ones brought.
	type news struct {
		block uint64
		pool  string
	}
	earlier := func(a, b news) news {
		if cmp.Or(cmp.Compare(a.block, b.block), cmp.Compare(a.pool, b.pool)) < 0 {
			return a
		}
		return b
	}
	missed, firstBlock := slices.Repeat([]news{{block: span.Open}}, r.Next()+1), r.firstBlock()
	for e := range r.entries {
		missed[e.defined-1] = earlier(missed[e.defined-1], news{firstBlock(e), e.id})
	}
	if len(r.blocks(waivedKey).Minus(r.blocks(listedKey)).Within(span.Span{Start: r.unnamed, Stop: span.Open})) > 0 {
		missed[r.Next()] = news{block: r.unnamed}
	}
	for revision := r.Next() - 1; revision >= 0; revision-- {
		missed[revision] = earlier(missed[revision], missed[revision+1])
	}
	for _, s := range r.Stretches() {
		m := missed[s.Revision]
		if blocks := s.Intersect(span.Span{Start: m.block, Stop: span.Open}); s.Noted && !blocks.Empty() {
			problem := fmt.Sprintf("computed without pool %s as it is known now, and perhaps others: load them again", m.pool)
			if m.pool == "" {
				problem = "computed without the pools that earlier blocks created: load them again, from an endpoint or with --pools"
			}
			found = append(found, verify.Finding{Blocks: blocks, Problem: problem})
		}
	}
	return found
}

// doubtful returns blocks that may be outdated, though nothing shows it. They are worth reading from files again.
func (r *register) doubtful() span.Set {
	stretches, firstBlock := r.Stretches(), r.firstBlock()
	// Blocks of format 1 that may have come from files knew at most the pools of its other blocks, and of its list.
	old := r.Blocks(func(s notebook.Stretch) bool { return ofFormat1(s) && !s.Noted })
	oldFrom := uint64(span.Open)
	var doubtful span.Set
	for e := range r.entries {
		if e.dated > 0 && !old.Contains(e.created) || formerList(r.Book) == "" && r.Get(createdPrefix+e.id).Value == onlyListed {
			oldFrom = min(oldFrom, firstBlock(e))
		}
		if e.dated <= e.defined {
			continue
		}
		// It was listed before it was created, when a transfer to its address was no pool's.
		for _, s := range stretches {
			if s.Noted && e.defined <= s.Revision && s.Revision < e.dated && s.Start < e.created {
				doubtful = doubtful.Plus(s.Intersect(span.Span{Stop: e.created}))
			}
		}
	}
	return doubtful.Plus(old.Within(span.Span{Start: oldFrom, Stop: span.Open})...)
}
