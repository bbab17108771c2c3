// Package pools keeps track of which Uniswap pools a pool-state dataset knows.
//
// A provider knows every pool that a log created. A block file does not say which
// contracts are pools, so its rows depend on what was known when it was read. The
// dataset's notes hold that: the pools of every file read, and of every list given.
// Blocks that a note came too late for are outdated, and are loaded again.
package pools

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

// List is what the user says of the pools whose creation a source does not show.
type List struct {
	Pools []poolstate.Pool
	// Replace drops the pools of earlier lists that this one lacks.
	Replace bool
	// NewOnly does without the pools of blocks that Weir has not seen.
	NewOnly bool
}

// Known is the pools that a run over block files computes with.
type Known struct {
	Chain *poolstate.Chain
	List  List
	// ReadList reads the file of a list.
	ReadList func(path string) ([]poolstate.Pool, error)
	// Files is the blocks that the files hold, and Created yields each pool that they create, with its block.
	Files   span.Set
	Created iter.Seq2[poolstate.Pool, uint64]
	// Stop is where the blocks to compute end.
	Stop uint64

	pools map[poolstate.PoolID]datedPool
}

type datedPool struct {
	poolstate.Pool
	created uint64
}

// Prepare is Learn for a run that makes rows. It refuses files that follow unknown
// history, and returns the held blocks that should be computed again.
func (k *Known) Prepare(ctx context.Context, book *notebook.Book) (span.Set, error) {
	r, err := k.learn(ctx, book)
	if err != nil {
		return nil, err
	}
	if unknown := r.unseen(k.Stop).Minus(r.blocks(listedKey)).Minus(r.blocks(waivedKey)); len(unknown) > 0 {
		return nil, fmt.Errorf("the files follow blocks %s, whose new pools Weir does not know, so those would have no rows: "+
			"add the files of those blocks, list the pools with --pools, or pass --new-pools-only to do without them (docs/pool-state.md)", unknown[0])
	}
	r.unnamed = span.Open // These files would give those blocks the same rows again.
	return blocksOf(r.outdated()).Plus(r.doubtful()...), nil
}

// Learn sets in book what the files, the list and the dataset's rows add to it, and takes all its pools as known.
func (k *Known) Learn(ctx context.Context, book *notebook.Book) error {
	_, err := k.learn(ctx, book)
	return err
}

func (k *Known) learn(ctx context.Context, book *notebook.Book) (*register, error) {
	r, list := newRegister(book), k.List
	if path := formerList(book); path != "" && book.Latest() == "" && len(list.Pools) == 0 && !list.Replace {
		list.Pools, _ = k.ReadList(path) // If it is gone, Prepare asks for it.
	}
	r.addBlocks(seenKey, k.Files.Plus(beforeUniswap(k.Chain)))
	if err := r.readBack(ctx); err != nil {
		return nil, err
	}
	for pool, block := range k.Created {
		r.addCreated(pool, block)
	}
	r.addList(k.Chain, list)
	switch {
	case len(list.Pools) > 0:
		r.addBlocks(listedKey, r.unseen(k.Stop))
	case list.NewOnly:
		r.addBlocks(waivedKey, r.unseen(k.Stop))
	}

	k.pools = map[poolstate.PoolID]datedPool{}
	for e := range r.entries {
		if protocol, tokens, known := strings.Cut(r.Get(e.id).Value, " "); known {
			pool, err := parsePool(protocol, e.id, tokens)
			if err != nil {
				return nil, fmt.Errorf("the dataset's notes are damaged: %w", err)
			}
			k.pools[pool.ID] = datedPool{pool, e.created}
		}
	}
	return r, nil
}

func beforeUniswap(chain *poolstate.Chain) span.Span {
	before := span.Span{Stop: span.Open}
	for _, contract := range []poolstate.Contract{chain.V2Factory, chain.V3Factory, chain.PoolManager} {
		if contract.Address != (poolstate.Address{}) {
			before.Stop = min(before.Stop, contract.StartBlock)
		}
	}
	return before
}

func (r *register) addList(chain *poolstate.Chain, list List) {
	listed := slices.Concat(chain.Pools, list.Pools)
	if list.Replace {
		r.dropListed(listed)
		r.Set(listedKey, "")
	}
	for _, pool := range listed {
		r.addListed(pool)
	}
}

// At returns the pools that are known at a block. A provider would not know one before its creation either.
func (k *Known) At(block uint64) poolstate.Pools { return poolsAt{k.pools, block} }

type poolsAt struct {
	pools map[poolstate.PoolID]datedPool
	block uint64
}

func (p poolsAt) Lookup(id poolstate.PoolID) (poolstate.Pool, bool) {
	pool, ok := p.pools[id]
	return pool.Pool, ok && pool.created <= p.block
}

// PrepareEndpoint is Prepare for a run whose provider is given list. A list is
// part of what a provider caches and bills, so one that the dataset keeps is never sent unasked.
func PrepareEndpoint(ctx context.Context, book *notebook.Book, chain *poolstate.Chain, list List) (span.Set, error) {
	given := map[string]bool{}
	for _, pool := range list.Pools {
		given[pool.ID.String()] = true
	}
	for id := range strings.FieldsSeq(book.Get(streamedKey).Value) {
		if !given[id] && !list.Replace {
			return nil, fmt.Errorf("the dataset was streamed with a list of pools, and without it pool %s would go stale: "+
				"give --pools again, or pass --replace-pools to do without", id)
		}
	}
	if len(list.Pools) > 0 || list.Replace {
		newRegister(book).addList(chain, list)
		book.Set(streamedKey, strings.Join(slices.Sorted(maps.Keys(given)), " "))
	}
	outdated, err := FindOutdated(ctx, book)
	return blocksOf(outdated), err
}

func blocksOf(outdated []Outdated) span.Set {
	blocks := make([]span.Span, len(outdated))
	for i, o := range outdated {
		blocks[i] = o.Blocks
	}
	return span.Union(blocks...)
}
