package soak

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
)

const (
	finalityLag = 12
	// roundSize is how much further each run of the backfill goes.
	roundSize = 20
)

// rig is a chain, a database, and two loaders. One extractor follows the head
// through one of them, and another fills the history through the other.
type rig struct {
	t      *testing.T
	random *rand.Rand
	chain  *scripted.Server
	server *testdb.Server
	dsn    string
	dataset

	live, backfill *writer
	// history is where the live extractor starts, and filled where the backfill's latest run stops.
	history, filled uint64
	snapshot        *testdb.Snapshot
}

// route is a loader, with the links on both sides of it.
type route struct {
	loader               *harness.Loader
	toLoader, toDatabase *link
}

// writer is an extractor that is started again whenever it has been stopped.
type writer struct {
	*harness.Process
	*route
	spoolRoot string
	blocks    []string
	// schema is empty for the DSN's.
	schema string
	// oldSpool is a copy of the spool from some time ago, or empty.
	oldSpool string
}

func newRig(t *testing.T, server *testdb.Server, d dataset, history uint64) *rig {
	r := &rig{
		t: t, random: rand.New(rand.NewPCG(*seed, 0)), server: server, dsn: server.Database(t), history: history,
		chain:   scripted.Start(t, scripted.Options{Head: history + finalityLag, FinalityLag: finalityLag, Payload: d.payload}),
		dataset: d,
	}
	t.Cleanup(func() {
		if r.snapshot != nil {
			require.NoError(t, r.snapshot.Remove())
		}
	})
	if r.cluster != nil {
		r.dsn = server.DSN(r.cluster.ReplicatedDatabase(t))
	}
	r.setUp(r.dsn)
	r.live = &writer{route: r.newRoute(), spoolRoot: t.TempDir(), blocks: []string{"-s", fmt.Sprint(history)}}
	r.backfill = &writer{route: r.newRoute(), spoolRoot: t.TempDir(), schema: d.backfillSchema}
	r.start(r.live)
	r.nextRound()
	return r
}

func (r *rig) setUp(dsn string) {
	harness.Run(r.t, "setup", r.pkg, "-s", fmt.Sprint(r.first), "--dsn", dsn, "--schema", r.backfillSchema)
	if r.backfillSchema != "" {
		harness.Run(r.t, "setup", r.pkg, "-s", fmt.Sprint(r.history), "--dsn", dsn)
	}
	if r.views {
		r.makeViews(dsn)
	}
}

func (r *rig) newRoute() *route {
	var addresses []string
	for _, server := range r.servers() {
		addresses = append(addresses, server.Addr())
	}
	toDatabase := newLink(r.t, addresses...)
	dsn, err := url.Parse(r.dsn)
	require.NoError(r.t, err)
	dsn.Host = toDatabase.addr
	loader := harness.StartLoader(r.t, dsn.String())
	return &route{loader: loader, toLoader: newLink(r.t, loader.Addr), toDatabase: toDatabase}
}

func (r *rig) start(w *writer) {
	size := "8KB"
	if r.views && w == r.live {
		size = "128KB" // A commit feeds many tables, so a backlog would take long to drain.
	}
	args := []string{"extractor", r.pkg, "-e", r.chain.Endpoint(), "--loader", w.toLoader.addr, "--spool-dir", w.spoolRoot, "--schema", w.schema, "--db-write-max-size", size}
	w.Process = harness.Start(r.t, append(args, w.blocks...)...)
}

// nextRound runs the backfill again, a little further. It always starts at the first block, and so mends what a restore has lost.
func (r *rig) nextRound() {
	r.filled = min(r.filled+roundSize, r.history)
	r.backfill.blocks = []string{"-s", fmt.Sprint(r.first), "-t", fmt.Sprint(r.filled)}
	r.start(r.backfill)
}

// keepBusy gives both extractors work, and fails the test if either has given up.
func (r *rig) keepBusy() {
	require.False(r.t, r.live.Exited(), "the live extractor has ended:\n%s", r.live.Stderr())
	if r.backfill.Exited() {
		r.backfill.Succeeds()
		r.nextRound()
	}
	r.chain.Push(1 + r.random.Uint64N(2))
}

// until keeps the chain moving until something has happened.
func (r *rig) until(what string, happened func() bool) {
	next := time.Now()
	r.live.Until(what, func() bool {
		if happened() {
			return true
		}
		if time.Now().After(next) {
			r.keepBusy()
			next = time.Now().Add(250 * time.Millisecond)
		}
		return false
	})
}

func (r *rig) pick() *writer { return []*writer{r.live, r.backfill}[r.random.IntN(2)] }

func (w *writer) spool() string { return filepath.Join(w.spoolRoot, cmp.Or(w.schema, "default")) }

func (w *writer) segments() []string {
	paths, _ := filepath.Glob(filepath.Join(w.spool(), "*.weirseg"))
	return paths
}

func (r *rig) deleteSpool(w *writer) {
	require.NoError(r.t, os.RemoveAll(w.spool()))
	w.oldSpool = "" // Its owner is fenced for good, by design.
}

// top is the highest block that the dataset can take.
func (r *rig) top() uint64 {
	if r.views {
		return r.chain.Final()
	}
	return r.chain.Head()
}

func (r *rig) holdsHead() bool {
	head := r.chain.Canonical(r.top())
	hash, _ := scripted.Clock(head.Number, head.Fork)
	rows, _ := harness.TryQuery(r.t.Context(), r.dsn, "SELECT 1 FROM _blocks_ WHERE hash = '"+hash+"'")
	return len(rows) > 0
}

// catchUp waits until the live extractor has loaded a block that is new, and has nothing left to ship.
func (r *rig) catchUp() {
	r.chain.Push(1)
	r.live.Until("it has caught up", func() bool { return len(r.live.segments()) == 0 && r.holdsHead() && len(r.live.segments()) == 0 })
}

// check compares the tables with those of a run that nothing disturbs.
func (r *rig) check() {
	r.backfill.Succeeds()
	r.start(r.backfill)
	r.backfill.Succeeds()
	r.catchUp()
	r.live.Until("it has mended its range", func() bool {
		held := harness.DatasetIn(r.t, r.dsn).Ranges
		return held[len(held)-1].Start <= r.history
	})

	fresh := r.server.Database(r.t)
	r.setUp(fresh)
	sink := []string{"sink", r.pkg, "-e", r.chain.Endpoint(), "--dsn", fresh, "--apply-constraints", "manual"}
	harness.Run(r.t, append(sink, "--schema", r.backfillSchema, "-t", fmt.Sprint(r.filled))...)
	undisturbed := harness.Start(r.t, append(sink, "-s", fmt.Sprint(r.history))...)
	// By the ledger, since ClickHouse shows one table's rows before the next one's.
	undisturbed.Until("it is at the head", func() bool { return harness.DatasetIn(r.t, fresh).Ranges.Hull().Stop > r.top() })
	undisturbed.Kill()
	for _, schema := range slices.Compact([]string{"", r.backfillSchema}) {
		for _, dsn := range r.everyDSN() {
			harness.RequireSame(r.t, r.dump(fresh, schema), r.dump(dsn, schema))
		}
	}
	require.NoError(r.t, r.server.DropDatabase(fresh))
}
