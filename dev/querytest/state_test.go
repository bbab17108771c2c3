package querytest

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

const stateColumns = "pool, protocol, token0, token1, created_block, fee, tick_spacing, hooks, block, complete, " +
	"sqrt_price_x96, tick, liquidity, protocol_fee, lp_fee, reserve0, reserve1, total_supply, balance0, balance1, balance0_folded, balance1_folded"

// truth is what a dataset can know of a chain.
type truth struct {
	chain     *testchain.Chain
	held      span.Set
	baseBelow uint64
	// snapshot is the block at which every pool that the dataset had seen was read, or 0.
	snapshot uint64
}

func TestStateEqualsTheGetters(t *testing.T) {
	chain := testchain.New(t, chainLength)
	whole := span.Set{{Stop: chainLength}}
	for name, c := range map[string]struct {
		truth
		lookups int
	}{
		"extended blocks":    {truth{chain, whole, 0, 0}, 25},
		"base blocks":        {truth{chain, whole, chainLength, 0}, 5},
		"base then extended": {truth{chain, whole, 100, 0}, 5},
		"from mid-history":   {truth{chain, span.Set{{Start: 70, Stop: chainLength}}, 0, 0}, 5},
		"base with a gap":    {truth{chain, span.Set{{Stop: 60}, {Start: 90, Stop: chainLength}}, chainLength, 0}, 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := startProvider(t, providerOptions{baseBelow: c.baseBelow})
			harness.EachDatabase(t, func(t *testing.T, dsn string) {
				p.load(t, dsn, "db_out", c.held...)
				c.checkSample(t, dsn, c.lookups)
				if !harness.IsClickHouse(dsn) {
					buildConstraints(t, dsn)
					require.Equal(t, "t", harness.Value(t, dsn, `SELECT _weir_indexed_()`))
					c.checkSample(t, dsn, 200)
				}
			})
		})
	}
}

func TestStateAfterAReorg(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	fork := chain.Fork(187, 14, 7)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p := startProvider(t, providerOptions{forks: []*testchain.Chain{chain, fork}, head: chainLength - 1})
		sink := p.follow(t, dsn)
		p.Reorg(12, 14)
		p.await(t, sink, dsn)

		after := truth{chain: fork, held: span.Set{{Stop: fork.Head().Number + 1}}}
		after.checkSample(t, dsn, 5)
		for _, n := range []uint64{188, 195} {
			require.NotEqual(t, chain.Blocks[n].Hash, fork.Blocks[n].Hash)
			after.checkAll(t, dsn, call(dsn, "all_pool_states", "block", n), fork.Blocks[n])
		}
	})
}

// checkSample checks every pool at random blocks, and then looks up random pools one by one.
func (w truth) checkSample(t *testing.T, dsn string, lookups int) {
	random := rand.New(rand.NewPCG(8, w.held.Len()))
	anyBlock := func() *testchain.Block { return w.chain.Blocks[10+random.IntN(len(w.chain.Blocks)-10)] }

	pairs := w.checkAll(t, dsn, "current_pool_states", w.chain.Head())
	for pairs < 300 {
		b := anyBlock()
		pairs += w.checkAll(t, dsn, call(dsn, "all_pool_states", "block", b.Number), b)
	}
	for lookups > 0 {
		b := anyBlock()
		if p := b.Pools[random.IntN(len(b.Pools))]; w.saw(p, b) {
			rows := selectRows(t, dsn, stateColumns, call(dsn, "pool_state", "pool", "0x"+strings.ToUpper(p.ID[2:]), "block", b.Number))
			require.Len(t, rows, 1)
			w.check(t, rows[0], p, b, b.State(p))
			lookups--
		}
	}

	var want []row
	for _, p := range w.pools(w.chain.Head()) {
		want = append(want, w.identity(p))
	}
	assert.ElementsMatch(t, want, selectRows(t, dsn, "pool, protocol, token0, token1, created_block, fee, tick_spacing, hooks", "pools"))
}

func (w truth) checkAll(t *testing.T, dsn, from string, b *testchain.Block) (pairs int) {
	rows, states := selectRows(t, dsn, stateColumns, from), b.States()
	require.Len(t, rows, len(w.pools(b)), "pools at block %d", b.Number)
	for _, r := range rows {
		p := poolByID(t, b, r["pool"])
		w.check(t, r, p, b, states[p])
	}
	return len(rows)
}

func (w truth) pools(b *testchain.Block) []*testchain.Pool {
	return slices.DeleteFunc(slices.Clone(b.Pools), func(p *testchain.Pool) bool { return !w.saw(p, b) })
}

func (w truth) saw(p *testchain.Pool, b *testchain.Block) bool {
	return slices.ContainsFunc(w.held.Within(span.Span{Stop: b.Number + 1}), func(s span.Span) bool { return len(w.activity(p, s)) > 0 })
}

func (w truth) activity(p *testchain.Pool, s span.Span) (all []*testchain.Activity) {
	for _, b := range w.chain.Blocks[s.Start:s.Stop] {
		if a := b.Activity[p]; a != nil {
			all = append(all, a)
		}
	}
	return all
}

// run is the held blocks that lead to n with no gap. It is empty if n is not held.
func (w truth) run(n uint64) span.Span {
	for _, s := range w.held {
		if s.Contains(n) {
			return span.Span{Start: s.Start, Stop: n + 1}
		}
	}
	return span.Span{}
}

func (w truth) identity(p *testchain.Pool) row {
	r := row{
		"pool": p.ID, "protocol": fmt.Sprint("v", p.Protocol), "token0": testchain.Hex(p.Token0.Address[:]), "token1": testchain.Hex(p.Token1.Address[:]),
		"created_block": null, "fee": null, "tick_spacing": null, "hooks": null,
	}
	if !w.run(p.CreatedIn).Empty() {
		r["created_block"] = fmt.Sprint(p.CreatedIn)
	}
	if p.Protocol > 2 {
		r["fee"], r["tick_spacing"] = fmt.Sprint(p.Fee), fmt.Sprint(p.TickSpacing)
	}
	if p.Protocol == 4 {
		r["hooks"] = testchain.Hex(p.Hooks[:])
	}
	return r
}

// check requires that each value is the getter's or NULL, and that it is not NULL where the blocks held must show it.
func (w truth) check(t *testing.T, got row, p *testchain.Pool, b *testchain.Block, s testchain.State) {
	t.Helper()
	where := fmt.Sprintf("v%d pool %s of %s and %s, at block %d", p.Protocol, p.ID, p.Token0.Name, p.Token1.Name, b.Number)
	run := w.run(b.Number)
	snapped := run.Contains(w.snapshot) && w.snapshot > 0 && w.saw(p, w.chain.Blocks[w.snapshot])
	complete, activity := snapped || run.Contains(p.CreatedIn), w.activity(p, run)
	swapped := slices.ContainsFunc(activity, func(a *testchain.Activity) bool { return a.Swaps > 0 })
	require.Subset(t, got, w.identity(p), where)
	require.Subset(t, got, row{"block": fmt.Sprint(b.Number), "complete": fmt.Sprint(complete)}, where)

	value := func(column string, want *big.Int, needed bool) {
		t.Helper()
		switch {
		case want == nil || run.Empty() || len(activity) == 0 && !snapped && column != "lp_fee":
			require.Equal(t, null, got[column], "%s of %s", column, where)
		case needed || got[column] != null:
			require.Equal(t, want.String(), got[column], "%s of %s", column, where)
		}
	}
	value("sqrt_price_x96", s.SqrtPriceX96, complete || swapped)
	value("tick", s.Tick, complete || swapped)
	value("reserve0", s.Reserve0, complete || swapped)
	value("reserve1", s.Reserve1, complete || swapped)
	value("protocol_fee", s.ProtocolFee, complete || swapped && w.baseBelow == 0)
	value("total_supply", s.TotalSupply, complete)
	value("liquidity", s.Liquidity, (complete || swapped) && (w.baseBelow == 0 || b.Number < w.baseBelow))
	value("lp_fee", s.LPFee, got["fee"] != null && p.Fee != testchain.DynamicFee || (complete || swapped) && w.baseBelow == 0)

	for i, token := range p.Tokens() {
		column := fmt.Sprint("balance", i)
		folded := got[column+"_folded"]
		require.Equal(t, got[column] == null, folded == null, where)
		require.False(t, folded == "false" && b.Number < w.baseBelow && !snapped, "a base block shows no balance: %s", where)
		// The Transfers of these two do not tell their balances, which is what the mark is for.
		// And a rebase, which has no Transfer, leaves what a snapshot read behind.
		stale := snapped && token == testchain.Rebasing && b.Number > w.snapshot
		if honest := token != testchain.Rebasing && token != testchain.Absurd; honest || folded != "true" && !stale {
			value(column, s.Balances[i], complete && honest)
		}
	}
}

// ClickHouse has no transaction to hide a segment that is still being written.
func TestRowsAboveTheRecordAreNotRead(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	p := startProvider(t, providerOptions{})
	whole, part := testdb.ClickHouse(t), testdb.ClickHouse(t)
	p.load(t, whole, "db_out")
	p.load(t, part, "db_out", span.Span{Stop: 100})
	harness.Query(t, part, "INSERT INTO block_digest_pool_changeset SELECT * FROM "+
		harness.Value(t, whole, "SELECT currentDatabase()")+".block_digest_pool_changeset WHERE block_num >= 100")

	w := truth{chain: chain, held: span.Set{{Stop: 100}}}
	require.Less(t, len(w.pools(chain.Head())), len(chain.Head().Pools))
	w.checkAll(t, part, "current_pool_states", chain.Blocks[99])
	w.checkAll(t, part, call(part, "all_pool_states", "block", 199), chain.Blocks[199])
	require.Len(t, selectRows(t, part, "pool", "pools"), len(chain.Blocks[99].Pools))
}

func TestViewsFromPrintedDDLInAnOddSchema(t *testing.T) {
	t.Parallel()
	p := startProvider(t, providerOptions{})
	pool := testchain.New(t, chainLength).Blocks[20].Pools[0]
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		schema := []string{"--schema", `It's a.\"$$ $1`}
		ddl := harness.Run(t, append([]string{"setup", "pool-state", "--print", "--dsn", dsn}, schema...)...)
		require.Contains(t, ddl, "current_pool_reserves")
		for statement := range strings.SplitSeq(strings.TrimSuffix(ddl, ";\n"), ";\n\n") {
			harness.Query(t, dsn, statement)
		}
		harness.Run(t, p.sinkArgs(dsn, "db_out", append(schema, "-t", "30")...)...)
		require.Contains(t, harness.Run(t, append([]string{"pool", pool.ID, "--dsn", dsn}, schema...)...), "at block 29")
		require.Contains(t, harness.Run(t, append([]string{"pool", testchain.New(t, 30).Head().Positions[0].Pool.ID, "--dsn", dsn}, schema...)...), "principal0")
	})
}

func TestAUsersOwnPoolsTableIsLeftAlone(t *testing.T) {
	t.Parallel()
	p := startProvider(t, providerOptions{})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		create := "CREATE TABLE pools AS SELECT 7 AS mine"
		if harness.IsClickHouse(dsn) {
			create = "CREATE TABLE pools ENGINE = Memory AS SELECT 7 AS mine"
		}
		harness.Query(t, dsn, create)
		p.load(t, dsn, "db_out", span.Span{Stop: 20})
		require.Equal(t, "7", harness.Value(t, dsn, "SELECT mine FROM pools"))
		require.NotEmpty(t, selectRows(t, dsn, "pool", "current_pool_states"))
	})
}
