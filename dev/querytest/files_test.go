package querytest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

// shelf writes pieces of the test chain as block files, and loads them.
type shelf struct {
	t           *testing.T
	chain       *testchain.Chain
	description string
}

func newShelf(t *testing.T) shelf {
	return shelf{t, testchain.New(t, chainLength), testchain.DescriptionFile(t)}
}

var (
	firstHalf  = span.Span{Stop: 100}
	secondHalf = span.Span{Start: 100, Stop: chainLength}
	everything = span.Span{Stop: chainLength}
)

func (s shelf) file(blocks span.Span) string {
	path := filepath.Join(s.t.TempDir(), "blocks.dbin")
	require.NoError(s.t, os.WriteFile(path, testchain.Dbin(s.chain.Blocks[blocks.Start:blocks.Stop], testchain.Extended), 0o600))
	return path
}

// list writes the pools that exist at a block, by the chain's own record, and then more lines.
func (s shelf) list(block uint64, edit ...func(lines []string) []string) string {
	var lines []string
	for _, p := range s.chain.Blocks[block].Pools {
		lines = append(lines, fmt.Sprintf(`{"protocol": "v%d", "id": %q, "token0": %q, "token1": %q}`, p.Protocol, p.ID, p.Token0.Address, p.Token1.Address))
	}
	for _, e := range edit {
		lines = e(lines)
	}
	path := filepath.Join(s.t.TempDir(), "pools.jsonl")
	require.NoError(s.t, os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o600))
	return path
}

func (s shelf) args(command, module string, blocks span.Span, more ...string) []string {
	return append([]string{command, "pool-state", module, "--chain", s.description, "--blocks", s.file(blocks)}, more...)
}

func (s shelf) load(dsn, module string, blocks span.Span, more ...string) {
	s.t.Helper()
	harness.Run(s.t, s.args("sink", module, blocks, append(more, "--dsn", dsn)...)...)
}

// requireStraight compares a dataset with some blocks of one that read every file in one run.
func (s shelf) requireStraight(dsn, module string, blocks span.Span) {
	s.t.Helper()
	straight := testdb.Postgres
	if harness.IsClickHouse(dsn) {
		straight = testdb.ClickHouse
	}
	reference := straight(s.t)
	s.load(reference, module, everything, "-s", fmt.Sprint(blocks.Start), "-t", fmt.Sprint(blocks.Stop))
	harness.RequireSame(s.t, harness.Dump(s.t, reference, ""), harness.Dump(s.t, dsn, ""))
	harness.Run(s.t, "verify", "--dsn", dsn)
	if module == "db_out" {
		states := "SELECT " + stateColumns + " FROM current_pool_states ORDER BY pool"
		require.Equal(s.t, harness.Query(s.t, reference, states), harness.Query(s.t, dsn, states))
	}
}

// eachModule runs test for a module whose rows name the pools, and for one whose rows do not.
func eachModule(t *testing.T, test func(s shelf, dsn, module string)) {
	t.Parallel()
	for _, module := range []string{"db_out", "digest_out"} {
		t.Run(module, func(t *testing.T) {
			harness.EachDatabase(t, func(t *testing.T, dsn string) { test(newShelf(t), dsn, module) })
		})
	}
}
