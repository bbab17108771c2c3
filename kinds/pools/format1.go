package pools

import (
	"context"
	"slices"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

// upgradedKey says that a dataset's blocks of format 1 have been looked at.
const upgradedKey = "upgraded"

// formerList is the path of the list that a dataset of format 1 was loaded with. It kept only that.
func formerList(book *notebook.Book) string { return book.Module.Recipe.GetFormerList() }

func ofFormat1(s notebook.Stretch) bool { return s.Rules == 1 }

// upgrade gives a dataset of format 1 its first notes: the pools that its blocks were
// computed with. Format 1 does not say whether those came from files. If they seem
// to have, they depend on the notes from now on, like any others.
func upgrade(ctx context.Context, book *notebook.Book, chain *poolstate.Chain) error {
	r, old := newRegister(book), book.Blocks(ofFormat1)
	if len(old) == 0 || book.Latest() != "" {
		return nil
	}
	history := span.Union(span.Span{Start: beforeUniswap(chain).Stop, Stop: old.Hull().Stop})
	streamed := slices.ContainsFunc(book.Ranges, func(r ledger.Range) bool { return r.Cursor != "" })
	var fromFiles span.Set
	if !streamed && (len(history.Minus(old)) > 0 || formerList(book) != "") {
		listed, _ := readList(formerList(book)) // If it is gone, a run over files asks for one.
		r.addBlocks(seenKey, span.Union(beforeUniswap(chain)))
		if err := r.readBack(ctx); err != nil {
			return err
		}
		if r.seemFromFiles(listed) {
			fromFiles = old
			r.takeAsListed(listed, history.Hull().Stop)
		} else {
			book.Discard()
		}
	}
	book.Set(upgradedKey, "yes")
	if book.Writer == nil {
		return nil
	}
	return book.Write(ctx, fromFiles...)
}

// seemFromFiles goes by the pools that have rows but no creation. A provider knows all
// of those, and files only the ones of a list. An endpoint also needed --chain.
func (r *register) seemFromFiles(listed []poolstate.Pool) bool {
	if r.Module.Recipe.GetChain() == "" || formerList(r.Book) != "" && len(listed) == 0 {
		return true
	}
	inList := poolstate.NewPoolSet(listed...)
	for e := range r.entries {
		if id, _ := poolstate.ParsePoolID(e.id); e.dated == 0 && inList[id].Protocol == 0 {
			return false
		}
	}
	// Rows that name no pool leave only the list to go by.
	module, _ := poolstate.ParseModule(r.Module.Name)
	return !module.ReadsDigest() || len(listed) > 0
}

// takeAsListed notes the list that the blocks below stop had. Where the rows have a pool otherwise, the file has changed since.
func (r *register) takeAsListed(listed []poolstate.Pool, stop uint64) {
	for e := range r.entries {
		if e.dated == 0 {
			r.Set(createdPrefix+e.id, onlyListed)
		}
	}
	for _, pool := range listed {
		if r.Get(pool.ID.String()).Revision == 0 {
			r.addListed(pool)
		}
	}
	if len(listed) > 0 {
		r.addBlocks(listedKey, r.unseen(stop))
	}
}
