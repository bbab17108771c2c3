package querytest

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
	"github.com/weir-data/weir/pkg/span"
)

const reservesColumns = "pool, amount0, amount1, amount0_folded, amount1_folded"

type printedPool struct {
	Liquidity string
	Curve     *struct {
		Amount0, Amount1 string
		Active           string `json:"active_liquidity"`
		Intervals        []any
	}
}

func printPool(t *testing.T, dsn, id string, block uint64) (p printedPool) {
	require.NoError(t, json.Unmarshal([]byte(harness.Run(t, "pool", id, "--block", fmt.Sprint(block), "--json", "--dsn", dsn)), &p))
	return p
}

func number(t *testing.T, text string) *big.Int {
	n, ok := new(big.Int).SetString(text, 10)
	require.True(t, ok, text)
	return n
}

// requirePayout allows one unit for each position and each interval between their ticks.
func requirePayout(t *testing.T, b *testchain.Block, p *testchain.Pool, amount0, amount1 string) {
	t.Helper()
	positions, ticks := 0, map[int64]bool{}
	for _, position := range b.Positions {
		if position.Pool == p {
			positions++
			ticks[position.TickLower], ticks[position.TickUpper] = true, true
		}
	}
	paid0, paid1 := b.Payout(p)
	for i, off := range []*big.Int{paid0.Sub(paid0, number(t, amount0)), paid1.Sub(paid1, number(t, amount1))} {
		require.LessOrEqual(t, off.CmpAbs(big.NewInt(int64(positions+max(len(ticks)-1, 0)))), 0, "token%d of %s at block %d is off by %s", i, p.ID, b.Number, off)
	}
}

func TestReservesEqualWhatTheContractsPay(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	p := startProvider(t, providerOptions{baseBelow: 60})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "db_out")
		for from, b := range map[string]*testchain.Block{
			call(dsn, "all_pool_reserves", "block", 50):  chain.Blocks[50],
			call(dsn, "all_pool_reserves", "block", 133): chain.Blocks[133],
			"current_pool_reserves":                      chain.Head(),
		} {
			rows, states := selectRows(t, dsn, reservesColumns, from), b.States()
			require.Len(t, rows, len(b.Pools))
			for _, r := range rows {
				pool := poolByID(t, b, r["pool"])
				checkReserves(t, r, pool, b, states[pool])
			}
		}

		buildConstraints(t, dsn)
		b := chain.Blocks[170]
		curved := slices.DeleteFunc(slices.Clone(b.Pools), func(p *testchain.Pool) bool { return p.Protocol == 2 })
		for i := 0; i < len(curved); i += 3 {
			pool := curved[i]
			printed := printPool(t, dsn, pool.ID, b.Number).Curve
			requirePayout(t, b, pool, printed.Amount0, printed.Amount1)
			require.Equal(t, b.State(pool).Liquidity.String(), printed.Active)
			checkReserves(t, selectRows(t, dsn, reservesColumns, call(dsn, "pool_reserves", "pool", pool.ID, "block", b.Number))[0], pool, b, b.State(pool))
		}
	})
}

func checkReserves(t *testing.T, r row, p *testchain.Pool, b *testchain.Block, s testchain.State) {
	t.Helper()
	switch p.Protocol {
	case 2:
		require.Equal(t, row{"pool": p.ID, "amount0": s.Reserve0.String(), "amount1": s.Reserve1.String(), "amount0_folded": "false", "amount1_folded": "false"}, r)
	case 3:
		for i, token := range p.Tokens() {
			if token != testchain.Rebasing && token != testchain.Absurd {
				require.Equal(t, s.Balances[i].String(), r[fmt.Sprint("amount", i)])
				require.True(t, b.Number >= 60 || r[fmt.Sprintf("amount%d_folded", i)] == "true", "base blocks have only deltas")
			}
		}
	case 4:
		requirePayout(t, b, p, r["amount0"], r["amount1"])
	}
}

// The contracts' traffic stays near a price of 1. Here the products pass 256 bits,
// and pkg/poolstate/curve, which has the contracts' own vectors, is the judge.
func TestCurveArithmeticAtTheExtremes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(4, 256))
	anyTick := func() int { return curve.MinTick + random.IntN(2*curve.MaxTick) }
	var out poolstatev1.DbOut
	var want []row
	for i := range 200 {
		tick := anyTick()
		price := curve.SqrtPriceAt(tick)
		price.Add(price, big.NewInt(random.Int64N(1000)))
		changeset := &poolstatev1.PoolChangeset{
			GlobalSequence: fmt.Sprint(i), Pool: fmt.Sprintf("0x%064x", i), Protocol: "v4", Created: &poolstatev1.Created{TxHash: "0x"},
			SqrtPriceX96: new(price.String()), Tick: new(fmt.Sprint(tick)),
		}
		var c curve.Curve
		for _, ticks := range [][]int{{curve.MinTick, curve.MaxTick}, {anyTick(), anyTick()}, {tick, tick + 1}} {
			slices.Sort(ticks)
			delta := new(big.Int).Lsh(big.NewInt(random.Int64()), random.UintN(64))
			require.NoError(t, c.Apply(ticks[0], ticks[1], delta))
			changeset.LiquidityChanges = append(changeset.LiquidityChanges,
				&poolstatev1.LiquidityChange{TickLower: fmt.Sprint(ticks[0]), TickUpper: fmt.Sprint(ticks[1]), LiquidityDelta: delta.String()})
		}
		reserves, err := c.Reserves(price, tick)
		require.NoError(t, err)
		out.Changesets = append(out.Changesets, changeset)
		want = append(want, row{"pool": changeset.GetPool(), "amount0": reserves.Amount0.String(), "amount1": reserves.Amount1.String()})
	}
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		loadRows(t, dsn, 1, func(uint64) *poolstatev1.DbOut { return &out })
		require.Equal(t, want, selectRows(t, dsn, "pool, amount0, amount1", "current_pool_reserves ORDER BY pool"))
	})
}

func TestPoolCommand(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	p := startProvider(t, providerOptions{})
	old := chain.Blocks[20].Positions[0].Pool
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "db_out", span.Span{Stop: 60}, span.Span{Start: 90, Stop: chainLength})

		text := harness.Run(t, "pool", " 0X"+strings.ToUpper(old.ID[2:]), "--block", "59", "--dsn", dsn)
		require.Regexp(t, `sqrt_price_x96 +`+chain.Blocks[59].State(old).SqrtPriceX96.String(), text)
		require.Regexp(t, `█+ ◀ price`, text)
		require.Regexp(t, fmt.Sprintf(`\nfee +%d \(%s%%\)`, old.Fee, map[int64]string{500: "0.05", 3000: "0.3"}[old.Fee]), text)

		require.Nil(t, printPool(t, dsn, old.ID, 199).Curve, "a curve across a gap")
		require.Contains(t, harness.Run(t, "pool", old.ID, "--dsn", dsn), "lacks blocks between the pool's creation")
		require.Empty(t, selectRows(t, dsn, "pool", call(dsn, "pool_curve", "pool", old.ID, "block", 199)))
		for _, r := range selectRows(t, dsn, "pool, amount0", "current_pool_reserves WHERE protocol = 'v4'") {
			require.Equal(t, poolByID(t, chain.Head(), r["pool"]).CreatedIn < 90, r["amount0"] == null)
		}

		require.Contains(t, harness.Fail(t, "pool", old.ID, "--block", "70", "--dsn", dsn), "does not hold block 70")
		require.Contains(t, harness.Fail(t, "pool", poolstate.Address{1}.String(), "--dsn", dsn), "has no row of pool")
		require.Contains(t, harness.Fail(t, "pool", old.ID, "--schema", "other", "--dsn", dsn), "holds no dataset")
		require.NotContains(t, harness.Fail(t, "pool", "postgres://u:hunter2@db"), "hunter2")
	})
}

func TestTheDocumentedTVLQuery(t *testing.T) {
	t.Parallel()
	docs, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "queries.md"))
	require.NoError(t, err)
	query := regexp.MustCompile("(?s)## TVL.*?```sql\n(.*?);\n```").FindStringSubmatch(string(docs))[1]

	head := testchain.New(t, chainLength).Head()
	dollarsPerUnit := map[*testchain.Token]float64{testchain.Quote: 2.5e-18, testchain.Plain: 3e-6, testchain.Native: 4e-18}
	want := map[string]float64{}
	for pool, s := range head.States() {
		amounts := s.Balances
		switch pool.Protocol {
		case 2:
			amounts = [2]*big.Int{s.Reserve0, s.Reserve1}
		case 4:
			amounts[0], amounts[1] = head.Payout(pool)
		}
		if price0, price1 := dollarsPerUnit[pool.Token0], dollarsPerUnit[pool.Token1]; price0 > 0 && price1 > 0 {
			amount0, _ := amounts[0].Float64()
			amount1, _ := amounts[1].Float64()
			want[pool.ID] = amount0*price0 + amount1*price1
		}
	}

	p := startProvider(t, providerOptions{})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "db_out")
		create := "CREATE TABLE prices (token text, decimals integer, usd double precision)"
		if harness.IsClickHouse(dsn) {
			create += " ENGINE = Memory"
		}
		harness.Query(t, dsn, create)
		harness.Query(t, dsn, fmt.Sprintf("INSERT INTO prices VALUES ('%s', 18, 2.5), ('%s', 6, 3), ('%s', 18, 4)",
			testchain.Quote.Address, testchain.Plain.Address, testchain.Native.Address))

		got, protocols := map[string]float64{}, map[string]bool{}
		for _, r := range harness.Query(t, dsn, query) {
			got[r[0]], err = strconv.ParseFloat(r[2], 64)
			require.NoError(t, err)
			protocols[r[1]] = true
		}
		require.Len(t, protocols, 3)
		require.Len(t, got, len(want))
		for id, usd := range want {
			require.InDelta(t, usd, got[id], usd*1e-9+1e-3, id)
		}
	})
}
