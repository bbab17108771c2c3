package querytest

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

// node is the test chain's, which a test may change and watch while it serves.
type node struct {
	url string

	mu sync.Mutex
	testchain.Node
	// calls counts the eth_calls that have come.
	calls int
	// before, if set, is given each request that has some. It reports whether it has answered.
	before func(w http.ResponseWriter) bool
}

func startNode(t *testing.T, config testchain.Node) *node {
	n := &node{Node: config}
	n.url = serveNode(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		n.mu.Lock()
		defer n.mu.Unlock()
		calls := bytes.Count(body, []byte("eth_call"))
		if n.calls += calls; calls == 0 || n.before == nil || !n.before(w) {
			r.Body = io.NopCloser(bytes.NewReader(body))
			n.ServeHTTP(w, r)
		}
	})
	return n
}

func (n *node) change(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
}

func (n *node) args(dsn string, more ...string) []string {
	return append([]string{"snapshot", "--dsn", dsn, "--rpc", n.url, "--rpc-rate", "1e6"}, more...)
}

func incomplete(t *testing.T, dsn string) (pools []string) {
	for _, r := range selectRows(t, dsn, "pool", "current_pool_states WHERE NOT complete") {
		pools = append(pools, r["pool"])
	}
	return pools
}

// besideOf returns an empty database of the same kind.
func besideOf(t *testing.T, dsn string) string {
	if harness.IsClickHouse(dsn) {
		return testdb.ClickHouse(t)
	}
	return testdb.Postgres(t)
}

var everyBlock = flag.Bool("every-block", false, "compare every curve at every block after a snapshot, and on ClickHouse every state")

// atBlocks returns the blocks to compare at. ClickHouse takes long to plan each query, so it gets the first two and the last.
func atBlocks(dsn string, blocks span.Span) (some []uint64) {
	for n := blocks.Start; n < blocks.Stop; n++ {
		if n < blocks.Start+2 || n == blocks.Stop-1 || !harness.IsClickHouse(dsn) || *everyBlock {
			some = append(some, n)
		}
	}
	return some
}

// requireAsFromBlockZero compares the state and the reserves of the pools that a snapshot at the
// first of some blocks has read, and of those created since, with the getters and with a whole load's.
func (w truth) requireAsFromBlockZero(t *testing.T, dsn, whole string, blocks span.Span) {
	t.Helper()
	read := func(dsn, columns, function string, n uint64) map[string]row {
		byPool := map[string]row{}
		for _, r := range selectRows(t, dsn, columns, call(dsn, function, "block", n)) {
			byPool[r["pool"]] = r
		}
		return byPool
	}
	for _, n := range atBlocks(dsn, blocks) {
		b := w.chain.Blocks[n]
		states, getters := read(dsn, stateColumns, "all_pool_states", n), b.States()
		reserves := read(dsn, "pool, amount0, amount1", "all_pool_reserves", n)
		wholeStates, wholeReserves := read(whole, stateColumns, "all_pool_states", n), read(whole, "pool, amount0, amount1", "all_pool_reserves", n)
		require.Len(t, states, len(w.pools(b)))
		for _, p := range w.pools(b) {
			got, want := states[p.ID], wholeStates[p.ID]
			if w.check(t, got, p, b, getters[p]); got["complete"] != "true" {
				continue
			}
			// A node also tells what blocks cannot: a balance that Transfers do not give, and a dynamic fee on a base block.
			delete(want, "created_block")
			for i, token := range p.Tokens() {
				if delete(want, fmt.Sprintf("balance%d_folded", i)); token == testchain.Rebasing || token == testchain.Absurd {
					delete(want, fmt.Sprint("balance", i))
					delete(wholeReserves[p.ID], fmt.Sprint("amount", i))
				}
			}
			if want["lp_fee"] == null {
				delete(want, "lp_fee")
			}
			require.Subset(t, got, want, "block %d", n)
			require.Subset(t, reserves[p.ID], wholeReserves[p.ID], "block %d", n)
		}
	}

	compared := 0
	for i, p := range w.pools(w.chain.Blocks[blocks.Start]) {
		if p.Protocol == 2 || harness.IsClickHouse(dsn) && i%6 > 0 && !*everyBlock {
			continue
		}
		some := atBlocks(dsn, blocks)
		if !*everyBlock {
			some = []uint64{some[i%len(some)]}
		}
		for _, n := range some {
			curve := "SELECT * FROM " + call(dsn, "pool_curve", "pool", p.ID, "block", n)
			want := harness.Query(t, whole, curve)
			require.Equal(t, want, harness.Query(t, dsn, curve))
			compared += len(want)
		}
	}
	require.Greater(t, compared, 10)
}

func TestALoadFromTheMiddleAndASnapshotEqualALoadFromBlockZero(t *testing.T) {
	t.Parallel()
	const middle, taken, stop = 130, 180, chainLength
	chain := testchain.New(t, chainLength)
	for name, baseBelow := range map[string]uint64{"extended": 0, "base": chainLength} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, n := startProvider(t, providerOptions{baseBelow: baseBelow}), startNode(t, testchain.Node{Chain: chain})
			harness.EachDatabase(t, func(t *testing.T, dsn string) {
				whole := besideOf(t, dsn)
				p.load(t, whole, "db_out")
				p.load(t, dsn, "db_out", span.Span{Start: middle, Stop: taken + 1})
				old := len(incomplete(t, dsn))
				require.Greater(t, old, 25)
				require.Regexp(t, fmt.Sprintf(`^Read %d pools and 13 tokens in \d+ calls: .* from block %d on`, old, taken), harness.Run(t, n.args(dsn)...))
				require.Empty(t, incomplete(t, dsn))
				p.load(t, dsn, "db_out", span.Span{Start: middle, Stop: stop})

				w := truth{chain, span.Set{{Start: middle, Stop: stop}}, baseBelow, taken}
				w.requireAsFromBlockZero(t, dsn, whole, span.Span{Start: taken, Stop: stop})
				w.checkAll(t, dsn, call(dsn, "all_pool_states", "block", taken-1), chain.Blocks[taken-1])
				buildConstraints(t, dsn)
				w.checkSample(t, dsn, 8)
			})
		})
	}
}

func TestAReorgAcrossASnapshot(t *testing.T) {
	t.Parallel()
	const middle, last = 130, 187
	chain := testchain.New(t, chainLength)
	fork := chain.Fork(last, 14, 7)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p, n := startProvider(t, providerOptions{forks: []*testchain.Chain{chain, fork}, head: chainLength - 1}), startNode(t, testchain.Node{Chain: chain})
		sink := harness.Start(t, p.sinkArgs(dsn, "db_out", "-s", fmt.Sprint(middle))...)
		p.await(t, sink, dsn)
		harness.Run(t, n.args(dsn)...)
		require.Empty(t, incomplete(t, dsn))

		p.Reorg(12, 14)
		p.await(t, sink, dsn)
		w := truth{chain: fork, held: span.Set{{Start: middle, Stop: fork.Head().Number + 1}}}
		w.checkAll(t, dsn, "current_pool_states", fork.Head())
		require.Empty(t, selectRows(t, dsn, "pool", "pool_snapshots"))
		require.Empty(t, selectRows(t, dsn, "pool", call(dsn, "pool_curve", "pool", chain.Blocks[20].Positions[0].Pool.ID, "block", 199)))

		// The node is still on the other fork, so they agree only below the reorg.
		require.Contains(t, harness.Run(t, n.args(dsn)...), fmt.Sprintf("from block %d on", last))
		whole := besideOf(t, dsn)
		startProvider(t, providerOptions{forks: []*testchain.Chain{fork}}).load(t, whole, "db_out", span.Span{Stop: w.held[0].Stop})
		w.snapshot = last
		w.requireAsFromBlockZero(t, dsn, whole, span.Span{Start: last, Stop: w.held[0].Stop})
	})
}

func TestASnapshotBesideAMovingChain(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	fork := chain.Fork(187, 14, 7)
	start := func(t *testing.T, head uint64) (*provider, *harness.Process, string) {
		p, dsn := startProvider(t, providerOptions{forks: []*testchain.Chain{chain, fork}, head: head}), testdb.Postgres(t)
		sink := harness.Start(t, p.sinkArgs(dsn, "db_out", "-s", "150")...)
		p.await(t, sink, dsn)
		return p, sink, dsn
	}
	// at has the node do something when a snapshot has made so many calls, and waits for the dataset to follow.
	at := func(t *testing.T, n *node, calls int, p *provider, dsn string, do func()) {
		var once sync.Once
		n.before = func(http.ResponseWriter) bool {
			if n.calls >= calls {
				once.Do(func() {
					do()
					for deadline := time.Now().Add(harness.Patience); highestHeld(t, dsn) != fmt.Sprint(p.Head()) && time.Now().Before(deadline); {
						time.Sleep(10 * time.Millisecond)
					}
				})
			}
			return false
		}
	}

	t.Run("on a node that keeps only recent state", func(t *testing.T) {
		p, _, dsn := start(t, 180)
		n := startNode(t, testchain.Node{Chain: chain, PrunedBelow: 181})
		require.Contains(t, harness.Fail(t, n.args(dsn)...), "beside a sink that has caught up")

		old := incomplete(t, dsn)
		n.change(func() {
			n.PrunedBelow, n.calls = 180, 0
			at(t, n, 10, p, dsn, func() { n.PrunedBelow = 190; p.Push(10) })
		})
		require.Contains(t, harness.Run(t, n.args(dsn)...), "from block 190 on")
		require.Len(t, selectRows(t, dsn, "pool", "pool_snapshots WHERE block_num = 190"), len(old))
	})

	t.Run("whose block a reorg removes meanwhile", func(t *testing.T) {
		p, _, dsn := start(t, 199)
		n := startNode(t, testchain.Node{Chain: chain})
		n.change(func() { at(t, n, 10, p, dsn, func() { p.Reorg(12, 14) }) })
		old := incomplete(t, dsn)
		run := harness.Start(t, n.args(dsn)...)
		run.Succeeds()
		require.Contains(t, run.Stderr(), "its pools are read again")
		require.Regexp(t, fmt.Sprintf("^Read %d pools .* from block 187 on", len(old)), run.Stdout())
		require.Len(t, selectRows(t, dsn, "pool", "pool_snapshots WHERE block_num = 187"), len(old))
	})
}

func TestASnapshotAndItsNode(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	p := startProvider(t, providerOptions{})
	fresh := func(t *testing.T, config testchain.Node) (*node, string) {
		dsn := testdb.Postgres(t)
		p.load(t, dsn, "db_out", span.Span{Start: 190, Stop: chainLength})
		config.Chain = chain
		return startNode(t, config), dsn
	}
	w := truth{chain, span.Set{{Start: 190, Stop: chainLength}}, 0, chainLength - 1}

	t.Run("keeps to the rate, and is asked again", func(t *testing.T) {
		n, dsn := fresh(t, testchain.Node{})
		refused := false
		n.change(func() {
			n.before = func(w http.ResponseWriter) (answered bool) {
				if answered, refused = !refused && n.calls > 5, refused || n.calls > 5; answered {
					w.WriteHeader(http.StatusTooManyRequests)
				}
				return answered
			}
		})
		began := time.Now()
		run := harness.Start(t, n.args(dsn, "--rpc-rate", "10", "--rpc-batch", "2")...)
		run.Succeeds()
		n.change(func() {
			require.Greater(t, n.calls, 10)
			require.LessOrEqual(t, float64(n.calls), 2+10*time.Since(began).Seconds())
		})
		require.Regexp(t, `(?s)"msg":"progress".*"of_pools":\d+.*trying again.*429`, run.Stderr())
		require.NotContains(t, run.Stderr(), nodeKey)
		w.checkAll(t, dsn, "current_pool_states", chain.Head())
	})

	t.Run("gives a call little gas", func(t *testing.T) {
		n, dsn := fresh(t, testchain.Node{GasCap: 3_000_000})
		harness.Run(t, n.args(dsn)...)
		w.checkAll(t, dsn, "current_pool_states", chain.Head())
	})

	t.Run("is limited, killed and resumed", func(t *testing.T) {
		n, dsn := fresh(t, testchain.Node{})
		old := incomplete(t, dsn)
		require.Contains(t, harness.Run(t, n.args(dsn, old[0], "0X"+strings.ToUpper(old[1][2:]), old[0])...), "Read 2 pools")
		require.ElementsMatch(t, old[2:], incomplete(t, dsn))

		// A lost state makes the groups small, so that the kill comes between two of them.
		stalled, release := make(chan struct{}), make(chan struct{})
		lost := 0
		n.change(func() {
			n.before = func(http.ResponseWriter) bool {
				stored, _ := harness.TryQuery(t.Context(), dsn, "SELECT count(*), (SELECT count(*) FROM tokens) FROM pool_snapshots")
				if n.PrunedBelow = 0; stored[0][0] != "2" {
					close(stalled)
					<-release
					n.before = nil
				} else if len(stored[0][1]) > 1 && lost == 0 {
					n.PrunedBelow, lost = chainLength, 1
				}
				return false
			}
		})
		killed := harness.Start(t, n.args(dsn)...)
		killed.Until("it has stored some pools", func() bool {
			select {
			case <-stalled:
				return true
			default:
				return false
			}
		})
		killed.Kill()
		close(release)
		left := len(incomplete(t, dsn))
		require.True(t, 0 < left && left < len(old)-2, "%d of %d are left", left, len(old))
		require.Contains(t, harness.Run(t, n.args(dsn)...), fmt.Sprintf("Read %d pools and 0 tokens", left))
		w.checkAll(t, dsn, "current_pool_states", chain.Head())
		require.Equal(t, "Read 0 pools and 0 tokens in 0 calls.\n", harness.Run(t, n.args(dsn)...))
		require.Contains(t, harness.Run(t, n.args(dsn, "--again", old[0])...), "Read 1 pool and 2 tokens")
	})

	t.Run("will not do", func(t *testing.T) {
		n, dsn := fresh(t, testchain.Node{})
		for want, args := range map[string][]string{
			"has no row of pool":      {"0x" + strings.Repeat("1", 40)},
			"argument 1 is no pool":   {"USDC"},
			"does not hold block 100": {"--block", "100"},
			"name its own chain":      {"--chain", "base"},
			"http:// or https://":     {"--rpc", ""},
		} {
			require.Contains(t, harness.Fail(t, n.args(dsn, args...)...), want)
		}
		for want, change := range map[string]func(){
			"needs to reach 190":          func() { n.Chain = testchain.New(t, 150) },
			"differ in the hash of block": func() { n.Chain = chain.Fork(185, 5, 3) },
			"refused an eth_call":         func() { n.GasCap = 1 },
			"does not run an eth_call": func() {
				n.before = func(w http.ResponseWriter) bool {
					return json.NewEncoder(w).Encode([]map[string]any{{"id": 1, "result": "0x"}}) == nil
				}
			},
		} {
			n.change(func() { n.Node, n.before = testchain.Node{Chain: chain}, nil; change() })
			require.Contains(t, harness.Fail(t, n.args(dsn)...), want)
		}
		require.Equal(t, "0", harness.Value(t, dsn, "SELECT (SELECT count(*) FROM tokens) + (SELECT count(*) FROM pool_snapshots)"))
	})
}

func TestAHostileTokenCostsOnlyItsOwnMetadata(t *testing.T) {
	t.Parallel()
	chain, odd := testchain.New(t, 30).WithSymbols().WithOddTokens()
	head := chain.Head()
	p, n := startProvider(t, providerOptions{forks: []*testchain.Chain{chain}}), startNode(t, testchain.Node{Chain: chain})
	want := map[*testchain.Token]string{
		testchain.Quote: "18 QUO", testchain.Fixed: "18 MKR", testchain.Garbled: "NULL NULL", testchain.Escaping: "8 NULL",
		testchain.Quoted: "NULL " + testchain.QuotedSymbol, testchain.Megabyte: "9 NULL", testchain.Endless: "NULL NULL",
	}
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "db_out", span.Only(head.Number))
		require.Contains(t, harness.Run(t, n.args(dsn)...), "Read 6 pools and 7 tokens")
		for token, metadata := range want {
			r := selectRows(t, dsn, "decimals, symbol", "tokens WHERE token = '"+testchain.Hex(token.Address[:])+"'")[0]
			require.Equal(t, metadata, r["decimals"]+" "+r["symbol"], token.Name)
		}
		require.Empty(t, incomplete(t, dsn))
		require.Equal(t, "6", harness.Value(t, dsn, "SELECT count(total_supply + balance0 + balance1) FROM current_pool_states"))
		require.Equal(t, head.State(odd[testchain.Megabyte]).TotalSupply.String(),
			harness.Value(t, dsn, "SELECT total_supply FROM "+call(dsn, "pool_state", "pool", odd[testchain.Megabyte].ID, "block", head.Number)))
		require.Equal(t, "3", harness.Value(t, dsn, "SELECT count(tvl0) FROM current_pool_tvl"))
		require.NotContains(t, harness.Run(t, "pool", odd[testchain.Escaping].ID, "--dsn", dsn), "\x1b")
	})
}

// Nothing has told this dataset the parameters of its old pools.
func TestASnapshotOfPoolsFromABareList(t *testing.T) {
	t.Parallel()
	s := newShelf(t)
	n := startNode(t, testchain.Node{Chain: s.chain})
	blocks := span.Span{Start: 170, Stop: chainLength}
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		s := shelf{t, s.chain, s.description}
		s.load(dsn, "db_out", blocks, "--pools", s.list(169, withoutParameters))
		harness.Run(t, n.args(dsn)...)

		hooked := 0
		for _, r := range selectRows(t, dsn, "pool, fee, tick_spacing, hooks", "pools") {
			p := poolByID(t, s.chain.Head(), r["pool"])
			if p.Fee == testchain.DynamicFee && p.CreatedIn < blocks.Start {
				require.Equal(t, null, r["fee"], "a node cannot tell a pool's hooks")
				hooked++
			} else {
				require.Subset(t, truth{}.identity(p), r)
			}
		}
		require.Positive(t, hooked)
		for _, r := range selectRows(t, dsn, reservesColumns, "current_pool_reserves WHERE protocol = 'v4'") {
			requirePayout(t, s.chain.Head(), poolByID(t, s.chain.Head(), r["pool"]), r["amount0"], r["amount1"])
		}
	})
}

func TestAnAddressThatIsNoPoolIsLeftOut(t *testing.T) {
	t.Parallel()
	s, dsn := newShelf(t), testdb.Postgres(t)
	n := startNode(t, testchain.Node{Chain: s.chain})
	s.load(dsn, "db_out", span.Span{Start: 195, Stop: chainLength}, "--pools", s.list(194))
	pair, nobody := harness.Value(t, dsn, "SELECT min(pool) FROM pools WHERE protocol = 'v2'"), "0x"+strings.Repeat("1", 40)
	damager{t, dsn}.update(changeset, "pool = '"+nobody+"'", "pool = '"+pair+"'")
	require.Regexp(t, `(?s)`+nobody+`.*does not answer getReserves.*1 pool did not answer`, harness.Fail(t, n.args(dsn)...))
	require.Equal(t, []string{nobody}, incomplete(t, dsn))
}

func TestASnapshotReachesNeitherAcrossAGapNorAcrossBlocksThatLackedItsPool(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	p, n := startProvider(t, providerOptions{}), startNode(t, testchain.Node{Chain: chain})
	old := chain.Blocks[20].Positions[0].Pool
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		s := newShelf(t)
		complete := func(block uint64) string {
			all := selectRows(t, dsn, "complete", call(dsn, "all_pool_states", "block", block)+" WHERE pool = '"+old.ID+"'")
			require.Equal(t, all, selectRows(t, dsn, "complete", call(dsn, "pool_state", "pool", old.ID, "block", block)))
			return all[0]["complete"]
		}
		others := func(lines []string) []string {
			return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, old.ID) })
		}
		// These are computed before the pool is known.
		s.load(dsn, "db_out", span.Span{Start: 120, Stop: 130}, "--pools", s.list(119, others))
		p.load(t, dsn, "db_out", span.Span{Start: 100, Stop: 120}, span.Span{Start: 130, Stop: 140}, span.Span{Start: 150, Stop: 160})
		harness.Run(t, n.args(dsn, old.ID, "--block", "115")...)
		require.Equal(t, []string{"true", "false", "false"}, []string{complete(119), complete(125), complete(135)})
		harness.Run(t, n.args(dsn, old.ID, "--block", "129")...)
		require.Equal(t, []string{"true", "false", "false"}, []string{complete(139), complete(140), complete(155)})

		// And these after a list has dropped it.
		dsn = besideOf(t, dsn)
		s.load(dsn, "db_out", span.Span{Start: 100, Stop: 120}, "--pools", s.list(99))
		harness.Run(t, n.args(dsn, old.ID)...)
		require.Equal(t, "true", complete(119))
		s.load(dsn, "db_out", span.Span{Start: 120, Stop: 130}, "--replace-pools", "--pools", s.list(119, others))
		require.Equal(t, "false", complete(129))
	})
}
