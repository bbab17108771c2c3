package querytest

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

func asFloat(n *big.Int) float64 {
	f, _ := n.Float64()
	return f
}

func parseFloat(t *testing.T, text string) float64 {
	f, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return f
}

// priceOf is in the tokens' smallest units.
func priceOf(s testchain.State) float64 {
	if s.Reserve0 != nil {
		return asFloat(s.Reserve1) / asFloat(s.Reserve0)
	}
	root := asFloat(s.SqrtPriceX96) / 0x1p96
	return root * root
}

func epoch(dsn, column string) string {
	if harness.IsClickHouse(dsn) {
		return "toUnixTimestamp(" + column + ")"
	}
	return "extract(epoch FROM " + column + ")::bigint"
}

func TestSwapsEqualTheChainsRecord(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	// The amounts are what the calls returned, summed for each block. The rest is from the logs, by the published ABIs.
	var wantSums, wantSwaps [][]string
	for _, b := range chain.Blocks[150:] {
		for p, a := range b.Activity {
			if a.Swaps > 0 {
				net := func(i int) string { return new(big.Int).Sub(&a.In[i], &a.Out[i]).String() }
				wantSums = append(wantSums, []string{p.ID, fmt.Sprint(b.Number), fmt.Sprint(a.Swaps), net(0), net(1)})
			}
		}
		for _, e := range b.Events {
			if !strings.HasSuffix(e.Type, "_swap") {
				continue
			}
			logged := map[string]string{"sqrtPriceX96": null, "tick": null, "liquidity": null, "fee": null}
			for _, a := range e.Arguments() {
				logged[a.Name] = strings.ToLower(fmt.Sprint(a.Value))
			}
			wantSwaps = append(wantSwaps, []string{
				e.Pool.ID, fmt.Sprint("v", e.Protocol), fmt.Sprint(b.Number), fmt.Sprint(b.Time.Unix()), fmt.Sprint(e.BlockIndex), e.Tx.Hash.Hex(),
				testchain.Hex(e.Tx.From[:]), logged["sender"], logged["sqrtPriceX96"], logged["tick"], logged["liquidity"], logged["fee"],
			})
		}
	}
	require.Greater(t, len(wantSwaps), 100)

	p := startProvider(t, providerOptions{})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "events_out", span.Span{Start: 150, Stop: chainLength})
		require.ElementsMatch(t, wantSums, harness.Query(t, dsn, "SELECT pool, block_num, count(*), sum(amount0), sum(amount1) FROM pool_swaps GROUP BY pool, block_num"))
		require.Equal(t, wantSwaps, harness.Query(t, dsn, "SELECT pool, protocol, block_num, "+epoch(dsn, "timestamp")+
			", log_index, tx_hash, tx_from, sender, sqrt_price_x96, tick, liquidity, fee FROM pool_swaps ORDER BY block_num, log_index"))

		buildConstraints(t, dsn)
		ofOnePool := "SELECT amount0 FROM pool_swaps WHERE pool = '" + wantSwaps[0][0] + "'"
		explain, index := "SET enable_seqscan = off; EXPLAIN "+ofOnePool, "_swap_pool_ "
		if harness.IsClickHouse(dsn) {
			explain, index = "SELECT * FROM (EXPLAIN indexes = 1 "+ofOnePool+")", "Name: _weir_pool_"
		}
		require.GreaterOrEqual(t, strings.Count(fmt.Sprint(harness.Query(t, dsn, explain)), index), 3, "an index for each protocol")
	})
}

// requireCandles compares a pool's candles over all of a chain's time, and some more, with its record. whole has the blocks that tell of the pool.
func requireCandles(t *testing.T, dsn string, chain *testchain.Chain, whole span.Set, p *testchain.Pool, step time.Duration) (traded, unknown int) {
	t.Helper()
	since, until := chain.Blocks[0].Time.Add(7*time.Second), chain.Head().Time.Add(2*step)
	rows := harness.Query(t, dsn, "SELECT "+epoch(dsn, "start")+", open, high, low, close, volume0, volume1, swaps, CASE WHEN complete THEN 'ended' ELSE '' END FROM "+
		strings.NewReplacer("+00", map[bool]string{false: "+00"}[harness.IsClickHouse(dsn)]).Replace(call(dsn, "pool_candles",
			"pool", p.ID, "seconds", int(step.Seconds()), "since", since.Format(time.DateTime)+"+00", "until", until.Format(time.DateTime)+"+00")))

	seconds := int64(step.Seconds())
	for start := since.Unix() / seconds * seconds; start < until.Unix(); start, rows = start+seconds, rows[1:] {
		where := fmt.Sprintf("v%d pool %s at %d: %v", p.Protocol, p.ID, start, rows[:min(len(rows), 1)])
		require.NotEmpty(t, rows, where)
		require.Equal(t, fmt.Sprint(start), rows[0][0])

		// To be sure of an interval takes its own blocks, and one on either side.
		from := func(second int64) uint64 {
			n, _ := slices.BinarySearchFunc(chain.Blocks, second, func(b *testchain.Block, second int64) int { return int(b.Time.Unix() - second) })
			return uint64(n)
		}
		first, stop := from(start), from(start+seconds)
		needed := span.Span{Start: max(first, 1) - 1, Stop: min(stop+1, uint64(len(chain.Blocks)))}
		if whole.Contains(p.CreatedIn) {
			needed.Start = max(needed.Start, min(p.CreatedIn, needed.Stop-1))
		}
		if rows[0][7] == null {
			require.Equal(t, slices.Repeat([]string{null}, 7), rows[0][1:8], where)
			require.True(t, first == stop || len(span.Union(needed).Minus(whole)) > 0, "the dataset has all its blocks: %s", where)
			unknown++
			continue
		}
		require.Empty(t, span.Union(span.Span{Start: max(first, p.CreatedIn), Stop: max(stop, p.CreatedIn)}).Minus(whole), "a number across a gap: %s", where)
		require.Equal(t, stop < uint64(len(chain.Blocks)), rows[0][8] == "ended", where)

		var prices []float64
		var volumes [2]big.Int
		swaps := 0
		for _, b := range chain.Blocks[first:stop] {
			if a := b.Activity[p]; a != nil && a.Swaps > 0 {
				prices, swaps = append(prices, priceOf(b.State(p))), swaps+a.Swaps
				for i := range volumes {
					volumes[i].Add(&volumes[i], &a.In[i]).Add(&volumes[i], &a.Out[i])
				}
			}
		}
		require.Equal(t, []string{volumes[0].String(), volumes[1].String(), fmt.Sprint(swaps)}, rows[0][5:8], where)
		if swaps == 0 {
			require.Equal(t, slices.Repeat([]string{null}, 4), rows[0][1:5], where)
			continue
		}
		traded++
		for i, want := range []float64{prices[0], slices.Max(prices), slices.Min(prices), prices[len(prices)-1]} {
			require.InEpsilon(t, want, parseFloat(t, rows[0][1+i]), 1e-12, where)
		}
	}
	require.Empty(t, rows)
	return traded, unknown
}

func TestCandlesEqualTheChainsRecordOrAreNull(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	held := span.Set{{Stop: 60}, {Start: 90, Stop: 141}, {Start: 142, Stop: chainLength}}
	p := startProvider(t, providerOptions{baseBelow: 110})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "db_out", held...)
		var traded, unknown int
		pools := truth{chain: chain, held: held}.pools(chain.Head())
		for i := 0; i < len(pools); i += 4 {
			if i == 16 {
				buildConstraints(t, dsn)
			}
			some, none := requireCandles(t, dsn, chain, held, pools[i], []time.Duration{time.Minute, 5 * time.Minute, 77 * time.Second}[i%3])
			traded, unknown = traded+some, unknown+none
		}
		require.Greater(t, min(traded, unknown), 40)
		require.Empty(t, selectRows(t, dsn, "pool", call(dsn, "pool_candles", "pool", "0xnone", "seconds", 60, "since", "2025-01-01 00:00:00", "until", "2025-01-02 00:00:00")))
	})
}

func TestCandlesAreNullWhereBlocksLackedThePool(t *testing.T) {
	t.Parallel()
	p := startProvider(t, providerOptions{})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		s := newShelf(t)
		s.load(dsn, "db_out", span.Span{Start: 150, Stop: 170}, "--new-pools-only")
		p.load(t, dsn, "db_out", span.Span{Start: 130, Stop: 150}, span.Span{Start: 170, Stop: chainLength})
		traded, _ := requireCandles(t, dsn, s.chain, span.Set{{Start: 130, Stop: 150}, {Start: 170, Stop: chainLength}}, s.chain.Head().Pools[0], time.Minute)
		require.Positive(t, traded)
	})
}

func TestTicksFeesAndBlocksAreOrdinaryIntegers(t *testing.T) {
	t.Parallel()
	p := startProvider(t, providerOptions{})
	blocks := span.Span{Start: 190, Stop: chainLength}

	t.Run("postgres", func(t *testing.T) {
		dsn := testdb.Postgres(t)
		p.load(t, dsn, "events_out", blocks)
		for _, from := range []string{"pool_changes", changeset} {
			require.Equal(t, "t", harness.Value(t, dsn, `SELECT bool_and(s.tick = c.tick) FROM `+from+` c, pool_state(c.pool, c.block_num) s,
				pool_reserves(c.pool, c.block_num), LATERAL (SELECT count(*) FROM pool_curve(c.pool, c.block_num)) n WHERE c.tick IS NOT NULL`))
		}
		for _, block := range []string{"199", "199::bigint", "199::numeric", "'199'", "$1"} {
			harness.Query(t, dsn, "PREPARE q AS SELECT FROM all_pool_states("+block+"), all_pool_reserves("+block+"), pool_state('', "+block+")")
		}
		require.Equal(t, "{bigint,integer}", harness.Value(t, dsn, `SELECT array_agg(DISTINCT data_type::text) FROM information_schema.columns
			WHERE table_name ~ '^(pool|current_|held_)' AND table_schema = 'public' AND column_name ~ '^(tick.*|.*fee|.*block|block_num)$'`))
	})

	t.Run("clickhouse", func(t *testing.T) {
		dsn := testdb.ClickHouse(t)
		p.load(t, dsn, "events_out", blocks)
		pool := harness.Value(t, dsn, "SELECT min(pool) FROM pool_swaps WHERE protocol = 'v4'")
		for _, from := range []string{"pool_changes", "pool_swaps", "current_pool_states", call(dsn, "pool_state", "pool", pool, "block", 199)} {
			require.NotEmpty(t, harness.Query(t, dsn, "SELECT pow(1.0001, tick) FROM "+from+" WHERE tick IS NOT NULL"))
			types := harness.Query(t, dsn, "SELECT COLUMNS('^(tick.*|.*fee|.*block|block_num)$') APPLY toTypeName FROM "+from+" LIMIT 1")[0]
			require.Regexp(t, `^((Nullable\()?U?Int(32|64)\)? )+$`, strings.Join(types, " ")+" ", from)
		}
	})
}
