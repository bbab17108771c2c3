package enginetest_test

import (
	"encoding/hex"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

const deepestReorg = 10

// network is an engine whose chain moves, and a follower for each database.
type network struct {
	t           *testing.T
	description string
	chain       *testchain.Chain
	engine      *enginetest.Engine
	followers   []*follower
}

type follower struct {
	dsn       string
	loader    *harness.Loader
	extractor *harness.Process
}

func TestReorgs(t *testing.T) {
	t.Parallel()
	n := &network{t: t, description: testchain.DescriptionFile(t), chain: testchain.New(t, length)}
	n.engine = enginetest.Start(t, testchain.Name, n.chain.Firehose(testchain.Extended))
	n.follow(testdb.Postgres(t))
	n.follow(testdb.ClickHouse(t))
	// The backfill of the first hundred blocks ends only once the engine has merged the second.
	n.fork(0, enginetest.Finality+1)
	n.awaitHead()

	for depth := 1; depth <= deepestReorg; depth++ {
		n.fork(depth, depth+1)
		n.awaitHead()
	}
	n.requireFreshLoad("both_up")

	// The first of these undoes rows in the database, and the others blocks in the spool.
	n.each(func(f *follower) { f.loader.Kill() })
	for depth := deepestReorg; depth >= 1; depth-- {
		seen := n.followers[0].reorgsSeen()
		n.fork(depth, depth+1)
		n.each(func(f *follower) {
			f.extractor.Until("it sees the reorg", func() bool { return f.reorgsSeen() > seen })
		})
	}
	n.each(func(f *follower) { f.loader.Restart() })
	n.awaitHead()
	n.requireFreshLoad("loader_down")

	n.each(func(f *follower) { f.extractor.Kill() })
	n.fork(deepestReorg, deepestReorg+1)
	n.each(func(f *follower) { f.extractor = f.extractor.Again() })
	n.awaitHead()
	n.requireFreshLoad("extractor_down")

	requireSameInBoth(t, n.followers[0].dsn, n.followers[1].dsn)
}

func (n *network) follow(dsn string) {
	f := &follower{dsn: dsn, loader: harness.StartLoader(n.t, dsn)}
	f.extractor = harness.Start(n.t, "extractor", "pool-state", "--chain", n.description, "-e", n.engine.Endpoint, "--loader", f.loader.Addr)
	f.extractor.Logs("the provider must process")
	n.followers = append(n.followers, f)
}

func (n *network) each(do func(*follower)) {
	for _, f := range n.followers {
		do(f)
	}
}

// fork replaces the last depth blocks with length others.
func (n *network) fork(depth, length int) {
	head := n.chain.Head().Number
	shared := head - uint64(depth)
	n.chain = n.chain.Fork(shared, length, head)
	for _, block := range n.chain.Blocks[shared+1:] {
		n.engine.Push(n.t, block.Firehose(testchain.Extended))
	}
}

func (f *follower) reorgsSeen() int { return strings.Count(f.extractor.Stderr(), `"msg":"reorg"`) }

func (n *network) awaitHead() {
	head := n.chain.Head()
	stored := fmt.Sprintf("SELECT 1 FROM _blocks_ WHERE hash = '%s'", hex.EncodeToString(head.Hash[:]))
	n.each(func(f *follower) {
		f.extractor.Until(fmt.Sprint("it loads block ", head.Number), func() bool {
			time.Sleep(50 * time.Millisecond) // Each query opens a connection, which would starve the rest.
			rows, _ := harness.TryQuery(n.t.Context(), f.dsn, stored)
			return len(rows) > 0
		})
	})
}

// requireFreshLoad loads the winning chain from files into a schema that status lists last, and compares.
func (n *network) requireFreshLoad(name string) {
	n.t.Helper()
	schema, files := "z_"+name, blockFiles(n.t, n.chain, testchain.Extended)
	n.each(func(f *follower) {
		// On ClickHouse a block's rows can be seen before all are there.
		f.extractor.Until("the ledger has the head", func() bool {
			return harness.Status(n.t, "--loader", f.loader.Addr)[0].Ranges.Len() == n.chain.Head().Number+1
		})
		harness.Run(n.t, "sink", "pool-state", "--chain", n.description, "--blocks", files, "--dsn", f.dsn, "--schema", schema)
		harness.RequireSame(n.t, harness.Dump(n.t, f.dsn, schema), harness.Dump(n.t, f.dsn, ""))
	})
}
