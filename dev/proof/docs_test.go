package proof

import (
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// documentedQueries returns the SQL of docs/pool-state.md, in order.
func documentedQueries(t *testing.T) (queries []string) {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "pool-state.md"))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```sql\n(.*?);\n```").FindAllSubmatch(page, -1) {
		queries = append(queries, string(match[1]))
	}
	return queries
}

// answers checks a query's rows against the chain.
type answers struct {
	chain *testchain.Chain
	pools map[string]*testchain.Pool
}

func TestTheDocumentedQueriesGiveTheContractsAnswers(t *testing.T) {
	t.Parallel()
	a := answers{chain: testchain.New(t, 200), pools: map[string]*testchain.Pool{}}
	for _, p := range a.chain.Head().Pools {
		a.pools[p.ID] = p
	}
	load := func(dsn string, detail testchain.Detail) string {
		dir := t.TempDir()
		require.NoError(t, a.chain.WriteMerged(dir, detail))
		harness.Run(t, "sink", "pool-state", "--chain", testchain.DescriptionFile(t), "--blocks", dir, "--dsn", dsn)
		return dsn
	}
	postgres, base := load(testdb.Postgres(t), testchain.Extended), load(testdb.Postgres(t), testchain.Base)
	clickHouse := load(testdb.ClickHouse(t), testchain.Extended)

	checks := []struct {
		dsns  []string
		check func(t *testing.T, row []string)
	}{
		{[]string{postgres, base, clickHouse}, a.busiest},
		{[]string{postgres, base}, a.price},
		{[]string{postgres}, a.balance},
		{[]string{postgres, base}, a.liquidity},
		{[]string{postgres, base}, func(t *testing.T, row []string) { assert.Equal(t, []string{"200", "200"}, row) }},
		{[]string{clickHouse}, a.price},
		{[]string{clickHouse}, a.balance},
	}
	queries := documentedQueries(t)
	require.Len(t, queries, len(checks))
	for i, c := range checks {
		for _, dsn := range c.dsns {
			rows := harness.Query(t, dsn, queries[i])
			require.NotEmpty(t, rows, queries[i])
			for _, row := range rows {
				c.check(t, row)
			}
		}
	}
}

func (a answers) busiest(t *testing.T, row []string) {
	p, swaps, volume := a.pools[row[1]], 0, new(big.Int)
	for _, b := range a.chain.Blocks {
		if activity := b.Activity[p]; activity != nil {
			swaps += activity.Swaps
			volume.Add(volume, &activity.In[0]).Add(volume, &activity.Out[0])
		}
	}
	assert.Equal(t, []string{fmt.Sprint("v", p.Protocol), p.ID, strconv.Itoa(swaps), volume.String()}, row)
}

func (a answers) price(t *testing.T, row []string) {
	state := a.chain.Head().State(a.pools[row[0]])
	assert.Equal(t, state.Tick.String(), row[2], row)
	root, _ := state.SqrtPriceX96.Float64()
	price, err := strconv.ParseFloat(row[3], 64)
	require.NoError(t, err)
	assert.InDelta(t, root*root/0x1p192, price, price*1e-12, row)
}

func (a answers) balance(t *testing.T, row []string) {
	p, side := a.pools[row[0]], 0
	if row[1] != hexOf(p.Token0.Address) {
		side = 1
	}
	assert.Equal(t, a.chain.Blocks[number(t, row[3]).Int64()].State(p).Balances[side].String(), row[2], row)
}

func (a answers) liquidity(t *testing.T, row []string) {
	state := a.chain.Head().State(a.pools[row[0]])
	assert.Equal(t, []string{state.Tick.String(), state.Liquidity.String()}, row[1:], row)
}
