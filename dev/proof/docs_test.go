package proof

import (
	"os"
	"path/filepath"
	"regexp"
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
	for _, match := range regexp.MustCompile("(?s)```sql\n(?:--[^\n]*\n)?(.*?);\n```").FindAllSubmatch(page, -1) {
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
		{[]string{postgres}, a.balance},
		{[]string{clickHouse}, a.balance},
		{[]string{postgres, base}, func(t *testing.T, row []string) { assert.Equal(t, []string{"200", "200"}, row) }},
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

func (a answers) balance(t *testing.T, row []string) {
	p, side := a.pools[row[0]], 0
	if row[1] != hexOf(p.Token0.Address) {
		side = 1
	}
	assert.Equal(t, a.chain.Blocks[number(t, row[3]).Int64()].State(p).Balances[side].String(), row[2], row)
}
