package bench

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
)

// BenchmarkHugeBlocks loads blocks of 200 MB.
func BenchmarkHugeBlocks(b *testing.B) {
	eachDatabase(b, func(b *testing.B, server *testdb.Server) {
		const size, blocks = 200e6, 4
		a := newArena(b, server, workload.Flat, rowsPerBlock)
		rows := rowsPerBlock * size / len(a.payloads[0])
		a.payloads = [][]byte{workload.Flat.Blocks(rows)(0, 0)}
		chain, dsn := a.replay(blocks, 0), a.emptyTables()
		sink := harness.Start(b, "sink", a.pkg, "-e", chain.Endpoint(), "--dsn", dsn, "-t", fmt.Sprint(blocks))
		peak := peakOf(sink)
		require.Equal(b, fmt.Sprint(blocks*rows), harness.Value(b, dsn, "SELECT count(*) FROM balance_changes"))
		printTable(b, []string{"block", "peak of `weir sink`", "against a block"}, []string{
			humanize.Bytes(uint64(len(a.payloads[0]))), humanize.Bytes(peak), fmt.Sprintf("%.1f", float64(peak)/float64(len(a.payloads[0]))),
		})
	})
}

// BenchmarkLongLoad loads fifty times the usual rows, and compares its last tenth with its first.
func BenchmarkLongLoad(b *testing.B) {
	sums := map[string]bool{}
	eachDatabase(b, func(b *testing.B, server *testdb.Server) {
		a := newArena(b, server, workload.Flat, *rows/2)
		tenth := 10 * a.blocks()
		// The chain goes on, so that the last tenth shares the machine with the stream as the others do, and waits for no idle spool.
		chain, dsn := a.replay(20*tenth, 0), a.emptyTables()
		sink := harness.Start(b, "sink", a.pkg, "-e", chain.Endpoint(), "--dsn", dsn, "--apply-constraints", "manual")
		var took []time.Duration
		var peaks, tenths []string
		for began, n := time.Now(), tenth; n <= 10*tenth; began, n = time.Now(), n+tenth {
			for harness.Value(b, dsn, fmt.Sprint("SELECT count(*) FROM _blocks_ WHERE number = ", n-1)) == "0" {
				require.False(b, sink.Exited(), sink.Stderr())
				time.Sleep(250 * time.Millisecond)
			}
			took, peaks = append(took, time.Since(began)), append(peaks, a.peakMemory(sink))
			tenths = append(tenths, fmt.Sprintf("%.0f", time.Since(began).Seconds()))
		}
		sink.Until("all is recorded", func() bool { return harness.DatasetIn(b, dsn).Ranges.Hull().Stop >= 10*tenth })
		sink.Kill()
		sum := harness.Query(b, dsn, fmt.Sprint(`SELECT count(*), sum(old_balance), sum(new_balance), sum(ordinal), min(contract), max(owner), max(transaction)
			FROM balance_changes WHERE _block_number_ < `, 10*tenth))[0]
		require.Equal(b, fmt.Sprint(10*tenth*rowsPerBlock), sum[0])
		sums[fmt.Sprint(sum)] = true
		printTable(b, []string{"rows", "seconds for each tenth", "the last's speed", "MiB after the first", "after the last"},
			[]string{humanize.Comma(int64(10 * tenth * rowsPerBlock)), strings.Join(tenths, " "), ratio(took[0], took[9]), peaks[0], peaks[9]})
	})
	require.Len(b, sums, 1, "both databases have the same rows")
}
