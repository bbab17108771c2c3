package querytest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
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
		lines = append(lines, p.Listed())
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

// straightLoad is what a dataset holds that read every file in one run.
type straightLoad struct {
	sync.Mutex
	tables harness.Tables
	states [][]string
}

// straightLoads has one for each database, module and span, since many tests compare with the same.
var straightLoads sync.Map

// requireStraight compares a dataset with some blocks of a straight load.
func (s shelf) requireStraight(dsn, module string, blocks span.Span) {
	s.t.Helper()
	states := func(dsn string) [][]string {
		if module != "db_out" {
			return nil
		}
		return harness.Query(s.t, dsn, "SELECT "+stateColumns+" FROM current_pool_states ORDER BY pool")
	}
	shared, _ := straightLoads.LoadOrStore(fmt.Sprint(harness.IsClickHouse(dsn), module, blocks), new(straightLoad))
	want := shared.(*straightLoad)
	func() {
		want.Lock()
		defer want.Unlock()
		if want.tables == nil {
			reference := besideOf(s.t, dsn)
			s.load(reference, module, everything, "-s", fmt.Sprint(blocks.Start), "-t", fmt.Sprint(blocks.Stop))
			want.tables, want.states = harness.Dump(s.t, reference, ""), states(reference)
		}
	}()
	harness.RequireSame(s.t, want.tables, harness.Dump(s.t, dsn, ""))
	harness.Run(s.t, "verify", "--dsn", dsn)
	require.Equal(s.t, want.states, states(dsn))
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
