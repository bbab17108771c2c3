package pools

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/weir-data/weir/kinds/pools/blockfiles"
	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/verify"
)

// A provider knows every pool that a log created. A block file does not say which
// contracts are pools, so its rows depend on what was known when it was read. The
// dataset's notes hold that: the pools of every file read, and of every list given.
// Blocks that a note came too late for are outdated, and are loaded again.

// List is what the user says of the pools whose creation a source does not show.
type List struct {
	// File lists them. It may be empty.
	File string
	// Replace drops the pools of earlier lists that this one lacks.
	Replace bool
	// NewOnly does without the pools of blocks that Weir has not seen.
	NewOnly bool

	pools []poolstate.Pool
}

// known is the pools that a run over block files computes with.
type known struct {
	chain *poolstate.Chain
	list  List
	files *blockfiles.Source
	// stop is where the blocks to compute end.
	stop uint64

	pools map[poolstate.PoolID]datedPool
}

type datedPool struct {
	poolstate.Pool
	created uint64
}

// prepare is learn for a run that makes rows. It refuses files that follow unknown
// history, and returns the held blocks that should be computed again.
func (k *known) prepare(ctx context.Context, book *notebook.Book) (span.Set, error) {
	if err := k.learn(ctx, book); err != nil {
		return nil, err
	}
	r := newRegister(book)
	if unknown := r.unseen(k.stop).Minus(r.blocks(listedKey)).Minus(r.blocks(waivedKey)); len(unknown) > 0 {
		return nil, fmt.Errorf("the files follow blocks %s, whose new pools Weir does not know, so those would have no rows: "+
			"add the files of those blocks, list the pools with --pools, or give --new-pools-only to do without them (docs/pool-state.md)", unknown[0])
	}
	again := blocksOf(r.outdated()).Plus(r.doubtful()...)
	if k.list.Replace { // Nothing says what the list was that these had.
		again = again.Plus(r.Blocks(ofFormat1)...)
	}
	return again, nil
}

// learn sets in book what the files, the list and the dataset's rows add to it, and takes all its pools as known.
func (k *known) learn(ctx context.Context, book *notebook.Book) error {
	r, list := newRegister(book), k.list
	if err := upgrade(ctx, book, k.chain); err != nil {
		return err
	}
	r.addBlocks(seenKey, k.files.Spans().Plus(beforeUniswap(k.chain)))
	if err := r.readBack(ctx); err != nil {
		return err
	}
	for pool, block := range k.files.Created {
		r.addCreated(pool, block)
	}
	r.addList(k.chain, list)
	switch {
	case len(list.pools) > 0:
		r.addBlocks(listedKey, r.unseen(k.stop))
	case list.NewOnly:
		r.addBlocks(waivedKey, r.unseen(k.stop))
	}

	k.pools = map[poolstate.PoolID]datedPool{}
	for e := range r.entries {
		if protocol, tokens, known := strings.Cut(r.Get(e.id).Value, " "); known {
			pool, err := parsePool(protocol+" "+e.id+" "+tokens, r.Get(parametersPrefix+e.id).Value)
			if err != nil {
				return fmt.Errorf("the dataset's notes are damaged: %w", err)
			}
			k.pools[pool.ID] = datedPool{pool, e.created}
		}
	}
	return nil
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
	// A pool that is in both has one note, so that the same lists again change nothing.
	listed := poolstate.NewPoolSet(slices.Concat(chain.Pools, list.pools)...)
	if list.Replace {
		r.dropListed(listed)
		r.Set(listedKey, "")
	}
	for _, pool := range listed {
		r.addListed(pool)
	}
}

// at returns the pools that are known at a block. A provider would not know one before its creation either.
func (k *known) at(block uint64) poolstate.Pools { return poolsAt{k.pools, block} }

type poolsAt struct {
	pools map[poolstate.PoolID]datedPool
	block uint64
}

func (p poolsAt) Lookup(id poolstate.PoolID) (poolstate.Pool, bool) {
	pool, ok := p.pools[id]
	return pool.Pool, ok && pool.created <= p.block
}

// prepareEndpoint is prepare for a run whose provider is given the list. A list is
// part of what a provider caches and bills, so one that the dataset keeps is never sent unasked.
func (p *program) prepareEndpoint(ctx context.Context, book *notebook.Book) (span.Set, error) {
	list, given := p.list, map[string]bool{}
	for _, pool := range list.pools {
		given[pool.ID.String()] = true
	}
	if path := formerList(book); path != "" && book.Latest() == "" && len(list.pools) == 0 && !list.Replace {
		return nil, fmt.Errorf("the dataset was loaded with the list %s. If that has pools with no creation log, which would go stale without it, "+
			"give those with --pools; else pass --replace-pools once", path)
	}
	if err := upgrade(ctx, book, p.chain); err != nil {
		return nil, err
	}
	for id := range strings.FieldsSeq(book.Get(streamedKey).Value) {
		if !given[id] && !list.Replace {
			return nil, fmt.Errorf("the dataset was streamed with a list of pools, and without it pool %s would go stale: "+
				"give --pools again, or give --replace-pools to do without", id)
		}
	}
	if len(list.pools) > 0 || list.Replace && book.Get(streamedKey).Value != "" {
		newRegister(book).addList(p.chain, list)
		book.Set(streamedKey, strings.Join(slices.Sorted(maps.Keys(given)), " "))
	}
	outdated, err := findOutdated(ctx, book)
	return blocksOf(outdated), err
}

func blocksOf(outdated []verify.Finding) span.Set {
	blocks := make([]span.Span, len(outdated))
	for i, o := range outdated {
		blocks[i] = o.Blocks
	}
	return span.Union(blocks...)
}
