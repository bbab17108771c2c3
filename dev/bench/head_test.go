package bench

import (
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	_ "github.com/jackc/pgx/v5/stdlib" // The "pgx" driver.
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
)

const (
	finalityLag = 20
	headSamples = 500
	// blockPause lets everything fall idle between two blocks, as on a chain.
	blockPause = 50 * time.Millisecond
)

// head is an extractor that follows a chain, and a reader that watches for its rows.
type head struct {
	*arena
	dsn       string
	chain     *scripted.Server
	loader    *harness.Loader
	extractor *harness.Process
	reader    *sql.DB
}

// follow loads from block start of a chain that is so long, and returns at its head.
func (a *arena) follow(start, length uint64, setup ...string) *head {
	h := &head{arena: a, dsn: a.emptyTables(append(setup, "--apply-constraints", "manual")...), chain: a.replay(length-1, finalityLag)}
	h.loader = harness.StartLoader(a.t, h.dsn)
	h.extractor = a.extract(h.chain, h.loader, "-s", fmt.Sprint(start))
	var err error
	h.reader, err = sql.Open(map[bool]string{false: "pgx", true: "clickhouse"}[a.isClickHouse()], h.dsn)
	require.NoError(a.t, err)
	h.extractor.Until("it is at the head", func() bool {
		time.Sleep(100 * time.Millisecond)
		return harness.Value(a.t, h.dsn, fmt.Sprint("SELECT count(*) FROM _blocks_ WHERE number = ", length-1)) == "1"
	})
	h.await("balance_changes", "_block_number_", length-1, rowsPerBlock)
	return h
}

func (h *head) close() {
	h.extractor.Kill()
	h.loader.Kill()
	h.chain.Stop()
	require.NoError(h.t, h.reader.Close())
	require.NoError(h.t, h.server.DropDatabase(h.dsn))
}

// await polls, and the last poll's own time is counted against Weir.
func (h *head) await(table, column string, block uint64, want int) {
	pause := time.Millisecond
	if h.isClickHouse() {
		pause *= 5 // Its queries take a good part of a core.
	}
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(pause) {
		var got int
		require.NoError(h.t, h.reader.QueryRow(fmt.Sprintf("SELECT count(*) FROM %s WHERE %s = %d", table, column, block)).Scan(&got))
		if got == want {
			return
		}
		require.True(h.t, time.Now().Before(deadline), h.extractor.Stderr())
	}
}

// latencies times blocks from the server's sending them to a reader's seeing their rows.
func (h *head) latencies(name string) []string {
	return h.latenciesOf(name, func() { h.await("balance_changes", "_block_number_", h.chain.Head(), rowsPerBlock) })
}

func (h *head) latenciesOf(name string, awaitHead func()) []string {
	took := make([]time.Duration, headSamples)
	for i := range took {
		time.Sleep(blockPause)
		began := time.Now()
		h.chain.Push(1)
		awaitHead()
		took[i] = time.Since(began)
	}
	slices.Sort(took)
	return []string{name, milliseconds(took[len(took)/2]), milliseconds(took[len(took)*99/100-1]), milliseconds(took[len(took)-1])}
}

func BenchmarkHead(b *testing.B) {
	eachDatabase(b, func(b *testing.B, server *testdb.Server) {
		const history = 10_000_000 // More than the backfill can load meanwhile.
		h := newArena(b, server, workload.Flat, *rows/8).follow(history, history+2*finalityLag)
		defer h.close()
		idle := h.latencies("idle")
		backfill := h.extract(h.chain, h.loader, "-t", fmt.Sprint(history), "--spool-max-size", "2GiB")
		defer backfill.Kill()
		backfill.Until("it loads", func() bool { return harness.Value(b, h.dsn, "SELECT count(*) FROM _blocks_ WHERE number = 0") == "1" })
		began := time.Now()
		beside := h.latencies("beside a backfill")
		loaded, err := strconv.ParseFloat(harness.Value(b, h.dsn, fmt.Sprint("SELECT sum(row_count) FROM _blocks_ WHERE number < ", history)), 64)
		require.NoError(b, err)
		speed := humanize.Comma(int64(loaded/time.Since(began).Seconds()/1000) * 1000)
		printTable(b, []string{"ms from block to row", "median", "p99", "most", "the backfill's rows/s"}, append(idle, ""), append(beside, speed))
		require.False(b, backfill.Exited())
	})
}

// undo is the median time from a reorg ten deep to a reader's seeing its blocks gone from the last table.
func (h *head) undo() time.Duration {
	const depth, times = 10, 15
	var r result
	for range times {
		time.Sleep(blockPause)
		top, began := h.chain.Head(), time.Now()
		h.chain.Reorg(depth, 0)
		// PostgreSQL commits every table at once, and this one needs no block index.
		if h.await("_blocks_", "number", top, 0); h.isClickHouse() {
			h.await("balance_changes", "_block_number_", top, 0)
		}
		r.samples = append(r.samples, sample{wall: time.Since(began)})
		h.chain.Push(depth)
		h.await("_blocks_", "number", top, 1)
	}
	return r.median(wallTime)
}

// BenchmarkScale loads a small and a large dataset, and looks at memory and at undo.
func BenchmarkScale(b *testing.B) {
	eachDatabase(b, func(b *testing.B, server *testdb.Server) {
		a := newArena(b, server, workload.Flat, *rows/2)
		var lines [][]string
		for _, blocks := range []uint64{a.blocks(), 10 * a.blocks()} {
			h := a.follow(0, blocks)
			lines = append(lines, []string{humanize.Comma(int64(blocks * rowsPerBlock)), a.peakMemory(h.extractor), a.peakMemory(h.loader.Process), milliseconds(h.undo())})
			h.close()
		}
		printTable(b, []string{"rows", "extractor's peak MiB", "loader's peak MiB", "ms to undo 10 blocks"}, lines...)
	})
}

// BenchmarkLongSpool restarts on a spool with a segment for each block, as an outage at the head leaves it.
func BenchmarkLongSpool(b *testing.B) {
	a := newArena(b, testdb.NewPostgres(b), workload.Flat, *rows/8)
	var lines [][]string
	for _, blocks := range []uint64{10, 10_000} {
		dsn := a.emptyTables()
		loader := harness.StartLoader(b, dsn)
		extractor, _ := a.fillSpool(a.replay(blocks-1, 0), loader, blocks, "--db-write-max-size", "1")
		segments, _ := spoolOf(extractor)
		began := time.Now()
		extractor = extractor.Again()
		extractor.Until("the spool is empty", func() bool {
			time.Sleep(200 * time.Millisecond)
			return harness.Value(b, dsn, "SELECT count(*) FROM _blocks_") == fmt.Sprint(blocks)
		})
		lines = append(lines, []string{humanize.Comma(int64(segments)), a.peakMemory(extractor), a.peakMemory(loader.Process), seconds(time.Since(began))})
	}
	printTable(b, []string{"segments", "extractor's peak MiB", "loader's peak MiB", "seconds to drain"}, lines...)
}
