package pools

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/span"
)

// Outdated is blocks from files that were computed without a pool which is known now.
type Outdated struct {
	Blocks span.Span
	// Pool is one such pool. It is empty if the dataset's rows do not name it.
	Pool string
}

func (o Outdated) String() string {
	if o.Pool == "" {
		return "computed without the pools that earlier blocks created: load them again, from an endpoint or with --pools"
	}
	return fmt.Sprintf("computed without pool %s as it is known now, and perhaps others: load them again", o.Pool)
}

// FindOutdated returns a dataset's outdated blocks, in ascending order.
func FindOutdated(ctx context.Context, book *notebook.Book) ([]Outdated, error) {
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

func (r *register) outdated() (found []Outdated) {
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
			found = append(found, Outdated{blocks, m.pool})
		}
	}
	return found
}

// doubtful returns blocks that may be outdated, though nothing shows it. They are worth reading from files again.
func (r *register) doubtful() span.Set {
	stretches, firstBlock := r.Stretches(), r.firstBlock()
	// Format 1 does not say which blocks came from files. They knew the pools of its other blocks, and of its list.
	old := r.Blocks(func(s notebook.Stretch) bool { return s.Rules == 1 })
	oldFrom, hadList := uint64(span.Open), formerList(r.Book) != ""
	var doubtful span.Set
	for e := range r.entries {
		if e.dated > 0 && !slices.ContainsFunc(old, func(s span.Span) bool { return s.Contains(e.created) }) ||
			!hadList && r.Get(createdPrefix+e.id).Value == onlyListed {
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

// formerList is the path of the list that a dataset of format 1 was loaded with. It kept only that.
func formerList(book *notebook.Book) string { return book.Dataset.GetModule().GetSettings()["pools"] }
