package querytest

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

// examples returns a page's blocks of code in a language.
func examples(t *testing.T, page, language string) (blocks []string) {
	text, err := os.ReadFile(filepath.Join(harness.Root(), "docs", page))
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?);?\n```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}

// wholeAmounts is what the contracts hold for a pool of Plain and Quote, in whole tokens.
func wholeAmounts(b *testchain.Block, p *testchain.Pool) (amounts map[*testchain.Token]float64, plainInQuote float64) {
	s := b.State(p)
	held := s.Balances
	switch p.Protocol {
	case 2:
		held = [2]*big.Int{s.Reserve0, s.Reserve1}
	case 4:
		held[0], held[1] = b.Payout(p)
	}
	unit := map[*testchain.Token]float64{testchain.Plain: 1e6, testchain.Quote: 1e18}
	price := priceOf(s) * unit[p.Token0] / unit[p.Token1]
	if p.Token0 == testchain.Quote {
		price = 1 / price
	}
	return map[*testchain.Token]float64{p.Token0: asFloat(held[0]) / unit[p.Token0], p.Token1: asFloat(held[1]) / unit[p.Token1]}, price
}

func TestThreeCommandsFromAKeyToTVL(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, 150).WithSymbols()
	head, dsn := chain.Head(), testdb.Postgres(t)
	p := startProvider(t, providerOptions{forks: []*testchain.Chain{chain}, head: head.Number})
	n := startNode(t, testchain.Node{Chain: chain, PrunedBelow: head.Number - 5})

	script := strings.NewReplacer(
		"\\\n", "", "https://node.example/your-key", n.url, "postgres://weir@localhost/weir", dsn, "base-mainnet.streamingfast.io:443", p.Endpoint(),
		"--chain base", "--chain "+testchain.DescriptionFile(t), "0x833589fcd6edb6e08f4c7c32d4f71b54bda02913", testchain.Hex(testchain.Quote.Address[:]),
	).Replace(examples(t, "snapshot.md", "sh")[0])
	exports, rest, _ := strings.Cut(script, "\n\n")
	commands := strings.Split(rest, "\n")
	require.Len(t, commands, 3)
	start := func(line string) *harness.Process {
		weir, shell := harness.Command(t), exec.Command("bash", "-c", exports+"; exec "+strings.TrimSuffix(line, "&"))
		path := strings.Join([]string{filepath.Dir(weir.Path), filepath.Dir(testdb.Tool(t, "postgres")), os.Getenv("PATH")}, ":")
		shell.Dir, shell.Env = weir.Dir, slices.Concat(weir.Env, []string{"PATH=" + path, "PSQLRC=" + os.DevNull})
		return harness.StartCommand(t, shell)
	}
	p.await(t, start(commands[0]), dsn)
	start(commands[1]).Succeeds()
	query := start(commands[2])
	query.Succeeds()

	protocols := map[int]bool{}
	for _, r := range regexp.MustCompile(`(0x\w+) +\| PLN +\| QUO +\| +(\S+) \| +(\S+)\n`).FindAllStringSubmatch(query.Stdout(), -1) {
		pool := poolByID(t, head, r[1])
		amounts, price := wholeAmounts(head, pool)
		require.InEpsilon(t, amounts[testchain.Quote], parseFloat(t, r[2]), 1e-9)
		require.InEpsilon(t, amounts[testchain.Quote]+amounts[testchain.Plain]*price, parseFloat(t, r[3]), 1e-9)
		protocols[pool.Protocol] = true
	}
	require.Len(t, protocols, 3, query.Stdout())
}

func TestWholeTokensInTheViewAndInThePoolCommand(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, 40).WithSymbols()
	head := chain.Head()
	p, n := startProvider(t, providerOptions{forks: []*testchain.Chain{chain}}), startNode(t, testchain.Node{Chain: chain})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "db_out", span.Span{Stop: head.Number + 1})
		require.Contains(t, harness.Run(t, n.args(dsn)...), "Read 0 pools and 13 tokens")
		require.Equal(t, "18", harness.Value(t, dsn, "SELECT decimals FROM tokens WHERE token = '0x"+strings.Repeat("0", 40)+"'"))
		rows := selectRows(t, dsn, "pool, price, tvl0, tvl1", "current_pool_tvl WHERE symbol0 = 'PLN' AND symbol1 = 'QUO'")
		require.GreaterOrEqual(t, len(rows), 3)
		for _, r := range rows {
			pool := poolByID(t, head, r["pool"])
			amounts, price := wholeAmounts(head, pool)
			tvl := amounts[testchain.Quote] + amounts[testchain.Plain]*price
			require.InEpsilonSlice(t, []float64{price, tvl / price, tvl}, []float64{parseFloat(t, r["price"]), parseFloat(t, r["tvl0"]), parseFloat(t, r["tvl1"])}, 1e-9)

			require.Contains(t, harness.Run(t, "pool", pool.ID, "--dsn", dsn), fmt.Sprintf("1 PLN = %.6g QUO, 1 QUO = %.6g PLN", price, 1/price))
			var printed map[string]any
			require.NoError(t, json.Unmarshal([]byte(harness.Run(t, "pool", pool.ID, "--json", "--dsn", dsn)), &printed))
			require.Subset(t, printed, map[string]any{"symbol0": "PLN", "symbol1": "QUO", "decimals0": 6.0, "decimals1": 18.0})
		}
	})
}

// The dataset has a gap within the hour that the candles ask for. TestTheDocumentedTVLQuery has the query that needs prices.
func TestTheDocumentedQueriesAcrossAGap(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	head, pool := chain.Head(), chain.Head().Pools[0]
	p, held := startProvider(t, providerOptions{}), span.Set{{Stop: 20}, {Start: 170, Stop: chainLength}}
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "events_out", held...)
		own, other := "-- PostgreSQL\n", "-- ClickHouse\n"
		if harness.IsClickHouse(dsn) {
			own, other = other, own
		}
		var results [][][]string
		for _, query := range examples(t, "queries.md", "sql") {
			if !strings.HasPrefix(query, other) && !strings.Contains(query, "JOIN prices") {
				query = strings.NewReplacer(own, "", "0x88e6a0c2ddd26feeb64f039a2c41296fcb3f5640", pool.ID, "20000000", "199").Replace(query)
				results = append(results, harness.Query(t, dsn, query))
			}
		}
		require.Len(t, results, 4)
		state, candles, swaps, busiest := results[0], results[1], results[2], results[3]

		require.Equal(t, []string{head.State(pool).Tick.String(), head.State(pool).Liquidity.String()}, state[0][:2])
		require.Len(t, candles, 24)
		for _, candle := range candles {
			require.Equal(t, strings.Repeat(null, 7), strings.Join(candle[2:9], ""))
		}
		require.NotEmpty(t, swaps)
		require.Len(t, busiest, 10)
		for _, r := range busiest {
			count, volume := 0, new(big.Int)
			for _, a := range (truth{chain: chain}).activity(poolByID(t, head, r[0]), held[1]) {
				count += a.Swaps
				volume.Add(volume, &a.In[0]).Add(volume, &a.Out[0])
			}
			require.Equal(t, []string{fmt.Sprint(count), volume.String()}, r[1:])
		}
	})
}
