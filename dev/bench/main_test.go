package bench

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
)

var (
	rows   = flag.Int("rows", 2_000_000, "rows in a load of the flat workload; the other sizes follow from it")
	rounds = flag.Int("rounds", 3, "how often each contender runs")
)

var (
	workloads = []workload.Workload{workload.Flat, workload.Nested}
	databases = []struct {
		name  string
		start func(testing.TB) *testdb.Server
	}{{"postgres", testdb.NewPostgres}, {"clickhouse", testdb.NewClickHouse}}
)

func eachDatabase(b *testing.B, run func(*testing.B, *testdb.Server)) {
	for _, d := range databases {
		b.Run(d.name, func(b *testing.B) { run(b, d.start(b)) })
	}
}

// TestEveryContenderStoresTheSameRows keeps the benchmark working, and judges no timing.
func TestEveryContenderStoresTheSameRows(t *testing.T) {
	for _, d := range databases {
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			server := d.start(t)
			for _, w := range workloads {
				a := newArena(t, server, w, 10*rowsPerBlock)
				require.Len(t, a.race(1, a.loaders()...), len(a.loaders()))
			}
		})
	}
}

// printTable writes Markdown to standard output, which go test does not cut short.
func printTable(b *testing.B, header []string, lines ...[]string) {
	b.ReportMetric(0, "ns/op")
	fmt.Printf("\n%s\n\n| %s |\n%s|\n", b.Name(), strings.Join(header, " | "), strings.Repeat("|---", len(header)))
	for _, line := range lines {
		fmt.Printf("| %s |\n", strings.Join(line, " | "))
	}
	fmt.Println()
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f", d.Seconds()) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1000) }

func ratio(a, b time.Duration) string { return fmt.Sprintf("%.2f", float64(a)/float64(b)) }
