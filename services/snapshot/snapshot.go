// Package snapshot reads from a node what a dataset's blocks cannot show of its pools: the state
// and the ticks that they had before its first block, and their tokens' decimals and symbols.
//
// Each pool is read at one block, named by its hash, and stored as one row. So nothing is ever
// half done, a run that is killed loses only the pools that it was reading, and the views can
// tell for themselves whether a row still counts. kinds/pools has the tables and the views.
package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ethnode"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/poolstate"
)

const (
	// So many are read together, and then stored.
	poolsPerGroup, tokensPerGroup = 100, 1000
	// maxLosses is how often in a row the node may lack a block's state. The wait begins at firstWait, and doubles.
	maxLosses = 5
	firstWait = 250 * time.Millisecond

	progressInterval = 5 * time.Second
)

// Config names a dataset of db_out or events_out, and a node of its chain.
type Config struct {
	Schema     string
	Rows       *db.Reader
	Store      db.Database
	ReadLedger func(context.Context) (*ledger.Ledger, error)
	Chain      *poolstate.Chain
	Node       *ethnode.Node

	// Pools limits the snapshot to these and their tokens, unless it is empty.
	Pools []poolstate.PoolID
	// Block is nil for the highest that both the dataset and the node have.
	Block *uint64
	// Again also reads the pools that are complete, and the tokens that have been read.
	Again bool
	Log   *slog.Logger
}

// Result says what was stored.
type Result struct {
	Pools, Tokens, Calls uint64
	// Block is the highest at which a pool was read, of those that no reorg has removed. An error may leave it unset.
	Block uint64
	// Unreadable counts the pools whose contracts did not answer as Uniswap's do.
	Unreadable uint64
}

// run is one call of Take.
type run struct {
	Config
	Result
	// at is the block that is being read.
	at                  block
	allPools, allTokens int
	began               time.Time
	progress            rate.Sometimes
}

// Take reads and stores the pools that are not complete, and the tokens that have not been read.
// With an error, the result says what was stored before it.
func Take(ctx context.Context, c Config) (Result, error) {
	r := &run{Config: c, began: time.Now(), progress: rate.Sometimes{Interval: progressInterval}}
	err := r.take(ctx)
	return r.Result, err
}

func (r *run) take(ctx context.Context) (err error) {
	if r.at, err = r.chooseBlock(ctx); err != nil {
		return err
	}
	r.Log.InfoContext(ctx, "finding the pools to read", "block", r.at.number)
	pools, tokens, err := r.wanted(ctx)
	if err != nil {
		return err
	}
	r.allPools, r.allTokens = len(pools), len(tokens)
	if err := inGroups(ctx, r, tokens, tokensPerGroup, r.takeTokens); err != nil {
		return err
	}
	for len(pools) > 0 && err == nil {
		pools, err = r.takePools(ctx, pools)
	}
	return err
}

// takePools returns the pools that must be read again, since a reorg has removed their block meanwhile.
func (r *run) takePools(ctx context.Context, pools []poolstate.Pool) (undone []poolstate.Pool, err error) {
	taken := map[block][]poolstate.Pool{}
	err = inGroups(ctx, r, pools, poolsPerGroup, func(ctx context.Context, group []poolstate.Pool) error {
		stored, err := r.takeGroup(ctx, group)
		taken[r.at] = append(taken[r.at], stored...)
		return err
	})
	if err != nil {
		return nil, err
	}
	for at, stored := range taken {
		if hash, err := r.heldHash(ctx, at.number); err != nil {
			return nil, err
		} else if hash != at.hash {
			r.Log.WarnContext(ctx, "a reorg has removed a block, so its pools are read again", "block", at.number, "pools", len(stored))
			undone = append(undone, stored...)
		} else if len(stored) > 0 {
			r.Result.Block = max(r.Result.Block, at.number)
		}
	}
	if r.Result.Pools -= uint64(len(undone)); len(undone) > 0 {
		r.at, err = r.chooseBlock(ctx)
	}
	return undone, err
}

// inGroups hands all to take, some at a time. Most nodes keep the state of only their last
// blocks, so when one lets go of r.at, this goes on from a later block, with fewer at a time.
func inGroups[T any](ctx context.Context, r *run, all []T, most int, take func(context.Context, []T) error) error {
	for size, losses := most, 0; len(all) > 0; {
		group := all[:min(size, len(all))]
		err := take(ctx, group)
		switch {
		case err == nil:
			all, size, losses = all[len(group):], min(2*size, most), 0
			continue
		case !errors.Is(err, errNoState):
			return err
		case losses+1 == maxLosses:
			return fmt.Errorf("%w: a node that keeps only recent state needs a dataset at the chain's head, so run this beside a sink "+
				"that has caught up, with no --block; or use an archive node", err)
		}
		r.Log.InfoContext(ctx, "the node lacks the state of a block, so another is chosen", "block", r.at.number)
		select {
		case <-time.After(firstWait << losses):
		case <-ctx.Done():
			return ctx.Err()
		}
		if r.at, err = r.chooseBlock(ctx); err != nil {
			return err
		}
		size, losses = max(len(group)/4, 1), losses+1
	}
	return nil
}

func (r *run) logProgress(ctx context.Context) {
	attrs := []any{"block", r.at.number, "pools", r.Result.Pools, "of_pools", r.allPools, "tokens", r.Tokens, "of_tokens", r.allTokens, "calls", r.Calls}
	if done := float64(r.Result.Pools + r.Unreadable); done > 0 {
		left := time.Duration(float64(time.Since(r.began)) * (float64(r.allPools) - done) / done)
		attrs = append(attrs, "time_left", left.Round(time.Second).String())
	}
	r.Log.InfoContext(ctx, "progress", attrs...)
}
