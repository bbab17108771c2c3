package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
)

// BenchmarkAppend compares a load that only appends with the usual one. Its view does no work of its own.
func BenchmarkAppend(b *testing.B) {
	server := testdb.NewClickHouse(b)
	for _, w := range workloads {
		b.Run(w.Name, func(b *testing.B) {
			a := newArena(b, server, w, *rows)
			usual := a.sink("`weir sink`")
			appending := contender{name: "the same, only appending", load: func(dsn string, start func()) clientCPU {
				harness.Query(b, dsn, `CREATE MATERIALIZED VIEW idle ENGINE = Null AS SELECT number FROM _blocks_`)
				return usual.load(dsn, start)
			}}
			a.race(1, usual)
			a.report(b, a.race(*rounds, usual, appending))
		})
	}
}

// BenchmarkUndoBehindHistory spreads the same blocks over fewer or more months, each of which is a partition.
func BenchmarkUndoBehindHistory(b *testing.B) {
	const month = 30 * 24 * time.Hour
	a := newArena(b, testdb.NewClickHouse(b), workload.Flat, *rows/2)
	var heads []*head
	for _, months := range []uint64{1, 60} {
		a.clock = func(number uint64, fork int) (string, time.Time) {
			hash, _ := scripted.Clock(number, fork)
			return hash, time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Add(time.Duration(months * uint64(month) / a.blocks() * number))
		}
		h := a.follow(0, a.blocks())
		defer h.close()
		h.loader.Kill()
		h.loader.Process = harness.Start(b, "loader", "--dsn", h.dsn, "--listen", h.loader.Addr, "--log-level", "debug")
		heads = append(heads, h)
	}
	results := make([]result, len(heads))
	for range 11 {
		for i, h := range heads {
			results[i].samples = append(results[i].samples, sample{wall: h.undoUnwatched()})
		}
	}
	var lines [][]string
	for i, h := range heads {
		lines = append(lines, []string{harness.Value(b, h.dsn, `SELECT uniqExact(_partition_id) FROM balance_changes`), milliseconds(results[i].median(wallTime))})
	}
	printTable(b, []string{"months of history", "ms to undo 10 blocks"}, lines...)
}

// undoUnwatched is the time from a reorg ten deep to the loader's having deleted its rows.
// A reader that polled for that would itself take longer behind more history, and a core from the server.
func (h *head) undoUnwatched() time.Duration {
	const depth = 10
	h.chain.Push(depth)
	top := h.chain.Head()
	h.extractor.Until("it is at the head", func() bool {
		time.Sleep(blockPause)
		return harness.Value(h.t, h.dsn, `SELECT max(stop) FROM _weir_ranges_`) == fmt.Sprint(top+1)
	})
	time.Sleep(10 * blockPause) // On a chain, those blocks would not have come all at once.
	logged, began := len(h.loader.Stderr()), time.Now()
	h.chain.Reorg(depth, 0)
	for !strings.Contains(h.loader.Stderr()[logged:], fmt.Sprintf(`"undone":"%d-%d"`, top+1-depth, top)) {
		require.Less(h.t, time.Since(began), harness.Patience)
		time.Sleep(time.Millisecond)
	}
	took := time.Since(began)
	require.Equal(h.t, fmt.Sprint(top-depth), harness.Value(h.t, h.dsn, `SELECT max(_block_number_) FROM balance_changes`))
	return took
}
