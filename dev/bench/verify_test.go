package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/codec"
)

// BenchmarkVerify sets what checksums cost beside a load, and reads that load back.
func BenchmarkVerify(b *testing.B) {
	eachDatabase(b, func(b *testing.B, server *testdb.Server) {
		a := newArena(b, server, workload.Flat, *rows/2)
		var lines [][]string
		for _, times := range []uint64{1, 10} {
			chain, dsn := a.replay(times*a.blocks(), 0), a.emptyTables()
			began, databaseBefore := time.Now(), server.CPU()
			sink := harness.Start(b, "sink", a.pkg, "-e", chain.Endpoint(), "--dsn", dsn, "-t", fmt.Sprint(times*a.blocks()), "--apply-constraints", "manual")
			sinkCPU := cpuOf(sink)
			load, databaseCPU := time.Since(began), server.CPU()-databaseBefore

			began = time.Now()
			verify := harness.Start(b, "verify", "--dsn", dsn)
			peak := peakOf(verify)
			read, summing := time.Since(began), a.summing()*time.Duration(times)
			lines = append(lines, []string{
				humanize.Comma(int64(times * a.blocks() * rowsPerBlock)), seconds(load), seconds(read), ratio(load, read),
				fmt.Sprint(peak >> 20), ratio(100*summing, sinkCPU), ratio(100*summing, sinkCPU+databaseCPU),
			})
			require.NoError(b, server.DropDatabase(dsn))
		}
		printTable(b, []string{"rows", "load, s", "verify, s", "times faster", "verify's MiB", "checksums, % of Weir's CPU", "% with the database's"}, lines...)
	})
}

// summing is the CPU that the checksums of all the payloads take, each just after it is encoded.
func (a *arena) summing() (total time.Duration) {
	format := codec.Postgres
	if a.isClickHouse() {
		format = codec.ClickHouse
	}
	plan, err := codec.Compile(a.schema, format)
	require.NoError(a.t, err)
	batch, summer := plan.NewBatch(), checksum.NewSummer(a.schema.Layout.Tables, format)
	var sums checksum.Sums
	for number, payload := range a.payloads {
		batch.Reset()
		require.NoError(a.t, batch.Encode(codec.Block{Number: uint64(number), Time: time.Unix(0, 0)}, payload))
		began := time.Now()
		sums = summer.Block(sums[:0], batch)
		total += time.Since(began)
	}
	return total
}
