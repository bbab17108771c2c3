package bench

import (
	"fmt"
	"testing"
	"time"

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
	var lines [][]string
	for _, months := range []time.Duration{1, 60} {
		a.clock = func(number uint64, fork int) (string, time.Time) {
			hash, _ := scripted.Clock(number, fork)
			return hash, time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC).Add(months * month / time.Duration(a.blocks()) * time.Duration(number))
		}
		h := a.follow(0, a.blocks())
		partitions := harness.Value(b, h.dsn, `SELECT uniqExact(_partition_id) FROM balance_changes`)
		lines = append(lines, []string{partitions, milliseconds(h.undo())})
		h.close()
	}
	printTable(b, []string{fmt.Sprint("months of history, in ", a.blocks()*rowsPerBlock, " rows"), "ms to undo 10 blocks"}, lines...)
}
