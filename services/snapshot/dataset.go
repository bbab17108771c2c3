package snapshot

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/weir-data/weir/pkg/poolstate"
)

const (
	snapshotsTable = "_weir_snapshots_"
	tokensTable    = "_weir_tokens_"

	// maxFork is how far below their heads the dataset and the node may part.
	maxFork = 64
)

// block has its hash as the dataset's _blocks_ does, with no 0x.
type block struct {
	number uint64
	hash   string
}

// chooseBlock returns the highest block that the dataset and the node agree on.
// It is one of the dataset's last run of blocks, since a snapshot does not reach across a gap.
func (r *run) chooseBlock(ctx context.Context) (block, error) {
	l, err := r.ReadLedger(ctx)
	if err != nil {
		return block{}, err
	}
	held := l.Held()
	if len(held) == 0 {
		return block{}, errors.New("the dataset holds no block yet")
	}
	lowest, highest := held[len(held)-1].Start, held[len(held)-1].Stop-1
	if r.Config.Block != nil {
		lowest, highest = *r.Config.Block, *r.Config.Block
	}
	head, err := r.Node.Number(ctx, "eth_blockNumber")
	if err != nil {
		return block{}, err
	}
	if head < lowest {
		return block{}, fmt.Errorf("the node is at block %d, and needs to reach %d: wait for it, or use another", head, lowest)
	}
	highest = min(highest, head)
	for back := range min(highest-lowest, maxFork) + 1 {
		var theirs struct{ Hash string }
		n := highest - back
		ours, err := r.heldHash(ctx, n)
		if err = cmp.Or(err, r.Node.Get(ctx, &theirs, "eth_getBlockByNumber", fmt.Sprintf("%#x", n), false)); err != nil {
			return block{}, err
		}
		if ours != "" && strings.EqualFold("0x"+ours, theirs.Hash) {
			return block{n, ours}, nil
		}
	}
	return block{}, fmt.Errorf("the node and the dataset differ in the hash of block %d: use a node of the dataset's chain, "+
		"or if the dataset has stopped on a fork, run its sink again", highest)
}

// heldHash is empty for a block that the dataset lacks.
func (r *run) heldHash(ctx context.Context, number uint64) (hash string, err error) {
	query := fmt.Sprintf(`SELECT hash FROM %s WHERE number = %d`, r.Rows.Table("_blocks_"), number)
	err = r.Rows.Each(ctx, query, nil, []any{&hash}, func() error { return nil })
	return hash, err
}

// wanted returns the pools and the tokens to read. A pool's parameters are only its tick spacing, or 0.
func (r *run) wanted(ctx context.Context) (pools []poolstate.Pool, tokens []poolstate.Address, err error) {
	known := map[poolstate.Address]bool{}
	if !r.Again {
		if known, err = r.storedTokens(ctx); err != nil {
			return nil, nil, err
		}
	}
	seen := map[poolstate.PoolID]bool{}
	add := func(pool poolstate.Pool, complete bool) {
		if !seen[pool.ID] && (r.Again || !complete) {
			pools = append(pools, pool)
		}
		seen[pool.ID] = true
		for _, token := range []poolstate.Address{pool.Token0, pool.Token1} {
			if !known[token] {
				known[token], tokens = true, append(tokens, token)
			}
		}
	}

	spelled := map[string][2]string{"postgres": {`(%d)`, `('%s', %d)`}, "clickhouse": {`(block = %d)`, `(pool = '%s', block = %d)`}}[r.Rows.Name]
	if len(r.Config.Pools) == 0 {
		err = r.eachPool(ctx, r.Rows.Table("all_pool_states")+fmt.Sprintf(spelled[0], r.at.number), add)
	}
	for _, id := range r.Config.Pools {
		if err := r.eachPool(ctx, r.Rows.Table("pool_state")+fmt.Sprintf(spelled[1], id, r.at.number), add); err != nil {
			return nil, nil, err
		}
		if !seen[id] {
			return nil, nil, fmt.Errorf("the dataset has no row of pool %s up to block %d: its `pools` view lists those that it has seen", id, r.at.number)
		}
	}
	return pools, tokens, err
}

func (r *run) eachPool(ctx context.Context, states string, each func(pool poolstate.Pool, complete bool)) error {
	var (
		pool               poolstate.Pool
		id, token0, token1 string
		protocol           string
		complete           bool
	)
	query := `SELECT pool, protocol, token0, token1, coalesce(tick_spacing, 0), complete FROM ` + states
	return r.Rows.Each(ctx, query, nil, []any{&id, &protocol, &token0, &token1, &pool.TickSpacing, &complete}, func() error {
		var errs [4]error
		pool.ID, errs[0] = poolstate.ParsePoolID(id)
		pool.Token0, errs[1] = poolstate.ParseAddress(token0)
		pool.Token1, errs[2] = poolstate.ParseAddress(token1)
		_, errs[3] = fmt.Sscanf(protocol, "v%d", &pool.Protocol)
		if err := cmp.Or(errs[:]...); err != nil {
			return fmt.Errorf("the dataset's rows of pool %.80q are damaged: %w", id, err)
		}
		each(pool, complete)
		return nil
	})
}

func (r *run) storedTokens(ctx context.Context) (map[poolstate.Address]bool, error) {
	var text string
	stored := map[poolstate.Address]bool{}
	return stored, r.Rows.Each(ctx, `SELECT token FROM `+r.Rows.Table(tokensTable), nil, []any{&text}, func() error {
		token, err := poolstate.ParseAddress(text)
		stored[token] = true
		return err
	})
}

func store[Row any](ctx context.Context, r *run, table string, rows []Row) (err error) {
	encoded := make([][]byte, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		encoded[i], err = json.Marshal(rows[i])
	}
	if err == nil {
		err = r.Store.StoreRows(ctx, r.Schema, table, encoded)
	}
	if err != nil {
		return fmt.Errorf("store the snapshot: %w", err)
	}
	return nil
}
