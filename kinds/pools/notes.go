package pools

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"

	"github.com/weir-data/weir/pkg/notebook"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

// A pool has up to three notes, since only a change to the first makes rows wrong. The
// views read that one too: its revision says from when the pool was known.
const (
	// A pool's id is the key of "PROTOCOL TOKEN0 TOKEN1", which is empty once a list has dropped it.
	poolPrefix = "0x"
	// createdPrefix and the id is the key of the block that created the pool, or of one of the two words below.
	createdPrefix = "created "
	onlyListed    = "listed"
	onlyInRows    = "in rows"
	// parametersPrefix and the id is the key of a v3 or v4 pool's parameters. The views give them to rows that lack them.
	parametersPrefix = "parameters "

	// seenKey has the blocks whose new pools are all in the notes.
	seenKey = "seen"
	// listedKey has the unseen blocks that a list stands in for, and waivedKey those whose pools the user does without.
	listedKey = "listed"
	waivedKey = "waived"
	// streamedKey has the ids of the listed pools that were given to a provider.
	streamedKey = "streamed"
)

// register is a dataset's notes, read as the pools that it knows.
type register struct {
	*notebook.Book
	// unnamed is the first block that created a pool which the dataset's rows do not name, or span.Open.
	unnamed uint64
}

func newRegister(book *notebook.Book) *register {
	return &register{Book: book, unnamed: span.Open}
}

// entry is what the notes say of one pool.
type entry struct {
	id string
	// defined is the revision since which blocks are computed with the pool as it is, or without it if it was dropped.
	defined int
	// created is its first block, if dated is not 0. That is the revision which learnt of it.
	created uint64
	dated   int
}

func (r *register) entry(id string) entry {
	e, note := entry{id: id, defined: r.Get(id).Revision}, r.Get(createdPrefix+id)
	if block, err := strconv.ParseUint(note.Value, 10, 64); err == nil {
		e.created, e.dated = block, note.Revision
	}
	return e
}

// entries yields every pool that was ever known, in no order.
func (r *register) entries(yield func(entry) bool) {
	for key := range r.All() {
		if strings.HasPrefix(key, poolPrefix) && !yield(r.entry(key)) {
			return
		}
	}
}

func (r *register) set(pool poolstate.Pool, created string) {
	r.Set(pool.ID.String(), fmt.Sprintf("%s %s %s", pool.Protocol, pool.Token0, pool.Token1))
	r.Set(createdPrefix+pool.ID.String(), created)
	r.setParameters(pool)
}

func (r *register) setParameters(pool poolstate.Pool) {
	if pool.Known() {
		r.Set(parametersPrefix+pool.ID.String(), pool.Word())
	}
}

// lacksParameters is also true of every v2 pool.
func (r *register) lacksParameters(id string) bool { return r.Get(parametersPrefix+id).Value == "" }

func (r *register) addCreated(pool poolstate.Pool, block uint64) {
	r.set(pool, strconv.FormatUint(block, 10))
}

// addListed corrects what an earlier list said. A creation log wins over any list.
func (r *register) addListed(pool poolstate.Pool) {
	if id := pool.ID.String(); r.entry(id).dated == 0 {
		r.set(pool, cmp.Or(r.Get(createdPrefix+id).Value, onlyListed))
	} else if r.lacksParameters(id) {
		r.setParameters(pool)
	}
}

// dropListed forgets the pools that nothing but a list tells of, except those to keep.
func (r *register) dropListed(keep poolstate.PoolSet) {
	for e := range r.entries {
		if id, _ := poolstate.ParsePoolID(e.id); keep[id].Protocol == 0 && r.Get(createdPrefix+e.id).Value == onlyListed {
			r.Set(e.id, "")
		}
	}
}

func (r *register) blocks(key string) (set span.Set) {
	_ = json.Unmarshal([]byte(r.Get(key).Value), &set) // A key with no note has no blocks.
	return set
}

func (r *register) addBlocks(key string, more span.Set) {
	if len(more) > 0 {
		text, _ := json.Marshal(r.blocks(key).Plus(more...)) // Numbers always marshal.
		r.Set(key, string(text))
	}
}

// unseen returns the blocks below stop that may have created a pool which the notes lack.
func (r *register) unseen(stop uint64) span.Set {
	return span.Union(span.Span{Stop: stop}).Minus(r.blocks(seenKey))
}

// readBack adds the pools of the held blocks that no run over files has seen: a provider's, or those of format 1.
func (r *register) readBack(ctx context.Context) error {
	blocks := r.Blocks(func(notebook.Stretch) bool { return true }).Minus(r.blocks(seenKey))
	err := r.ReadBack(ctx, blocks, func(line string) error {
		words := strings.Fields(line)
		block, err := strconv.ParseUint(words[0], 10, 64)
		if len(words) == 1 {
			r.unnamed = min(r.unnamed, block)
			blocks = blocks.Within(span.Span{Stop: r.unnamed})
			return err
		}
		pool, err := parsePool(strings.Join(words[2:], " "), strings.TrimPrefix(words[1], "-"))
		switch id := pool.ID.String(); {
		case err != nil:
			return fmt.Errorf("the dataset's rows of block %d are damaged, which `weir verify` can show: %w", block, err)
		case len(words) > 6:
			r.addCreated(pool, block)
		case r.Get(id).Revision == 0:
			r.set(pool, onlyInRows)
		case r.lacksParameters(id):
			r.setParameters(pool)
		}
		return nil
	})
	r.addBlocks(seenKey, blocks)
	return err
}

// parsePool takes a protocol, an id and two tokens, and parameters unless that is empty.
func parsePool(words, parameters string) (pool poolstate.Pool, err error) {
	var id string
	var token0, token1 []byte
	if _, err := fmt.Sscanf(words, "v%d %s 0x%x 0x%x", &pool.Protocol, &id, &token0, &token1); err != nil {
		return pool, fmt.Errorf("read the pool %.200q: %w", words, err)
	}
	copy(pool.Token0[:], token0)
	copy(pool.Token1[:], token1)
	if pool.ID, err = poolstate.ParsePoolID(id); err == nil && parameters != "" {
		pool.Parameters, err = poolstate.ParseParameters(parameters)
	}
	return pool, err
}
