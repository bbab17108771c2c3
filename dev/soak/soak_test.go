package soak

import (
	"flag"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

var (
	count = flag.Int("faults", len(faults), "how many faults to put each database through")
	seed  = flag.Uint64("seed", 1, "chooses the faults, and where each strikes")
)

func TestFaultsLeaveTheTablesOfAnUndisturbedRun(t *testing.T) {
	for name, c := range map[string]struct {
		server  func(testing.TB) *testdb.Server
		dataset func(*testing.T) dataset
	}{
		"postgres":         {testdb.NewPostgres, nestedRows},
		"clickhouse":       {testdb.NewClickHouse, nestedRows},
		"postgres-changes": {testdb.NewPostgres, changedRows},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The history is full about halfway, so that PostgreSQL meets the rest with its constraints being built, or built.
			soak(t, newRig(t, c.server(t), c.dataset(t), uint64(*count/4+1)*roundSize), faults, *count)
		})
	}
}

func soak(t *testing.T, r *rig, faults []fault, count int) {
	var deck []int
	order := rand.New(rand.NewPCG(*seed, 1)) // The rig's own draws depend on timing.
	for n := 1; n <= count; n++ {
		if len(deck) == 0 {
			deck = order.Perm(len(faults))
		}
		f := faults[deck[0]]
		deck = deck[1:]
		t.Logf("fault %d, at block %d: %s", n, r.chain.Head(), f.name)
		r.keepBusy()
		time.Sleep(time.Duration(r.random.IntN(40)) * time.Millisecond) // So that it strikes at any point of the work.
		// Not straight after a restore, or every restore would go back to the same block.
		if r.cluster == nil && r.snapshot == nil && r.random.IntN(4) == 0 {
			r.takeSnapshot()
		}
		f.strike(r)
	}
	r.backfill.Succeeds()
	r.filled = r.history
	r.nextRound()
	r.check()

	held := span.Span{Stop: r.top() + 1}
	if r.backfillSchema != "" {
		held.Start = r.history
	}
	require.Equal(t, span.Set{held}, harness.DatasetIn(t, r.dsn).Ranges)
	ledger := "_weir_ranges_"
	if harness.IsClickHouse(r.dsn) {
		ledger = "_weir_ledger_"
	}
	if harness.IsClickHouse(r.dsn) && r.cluster == nil {
		harness.Query(t, r.dsn, "OPTIMIZE TABLE _weir_ledger_ FINAL")
	}
	records, err := strconv.Atoi(harness.Value(t, r.dsn, "SELECT count(*) FROM "+ledger))
	require.NoError(t, err)
	t.Logf("%d faults and %d blocks left %d records in the ledger", count, r.chain.Head()+1, records)
	require.LessOrEqual(t, records, 8)
}

func TestAPassWhoseLoaderStallsStopsNoWriter(t *testing.T) {
	t.Parallel()
	r := newRig(t, testdb.NewPostgres(t), nestedRows(t), 2*roundSize) // The second round is never run, so no pass starts by itself.
	r.backfill.Succeeds()
	wake := make(chan struct{})
	defer close(wake)
	var stalled atomic.Bool
	r.backfill.toDatabase.trap.Store(&trap{marker: []byte("LOCK TABLE"), after: func() { stalled.Store(true); <-wake }})
	pass := harness.Start(t, "constraints", "apply", "--loader", r.backfill.loader.Addr)
	pass.Until("the database has answered a statement that locks out writers", stalled.Load)
	r.catchUp()
}
