//go:build packages

package enginetest_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/pkg/wire"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

func TestPackagesForClickHouseSetUp(t *testing.T) {
	cluster := testdb.NewCluster(t)
	for i, pkg := range packages(t, "*-clickhouse-*.spkg") {
		t.Run(filepath.Base(pkg), func(t *testing.T) {
			alone, name := testdb.ClickHouse(t), fmt.Sprint("package_", i)
			harness.Run(t, "setup", pkg, "--dsn", alone)
			harness.Run(t, "setup", pkg, "--dsn", cluster.DSN(name), "--cluster", "default")
			const made = `SELECT name, replaceOne(engine, 'Replicated', '') FROM system.tables WHERE database = currentDatabase() AND NOT startsWith(name, '_') ORDER BY 1`
			require.NotEmpty(t, harness.Query(t, alone, made))
			for _, replica := range cluster.Replicas {
				require.Equal(t, harness.Query(t, alone, made), harness.Query(t, replica.DSN(name), made))
			}
			harness.Query(t, cluster.DSN(name), "DROP DATABASE "+name+" ON CLUSTER default")
		})
	}
}

// The packages are those of pinax-network/substreams-evm that need no RPC.
func TestPackagesForClickHouseGiveTheTablesOfOnePlainInsert(t *testing.T) {
	chain, blocks, provided := mainnet(t)
	engine := enginetest.Start(t, chain.Name, enginetest.Bury(t, blocks[:provided]))
	for _, name := range []string{"contracts-v0.4.0", "transfers-v0.3.2", "nfts-v0.7.2", "dex-v0.8.0"} {
		t.Run(name, func(t *testing.T) {
			pkg := packages(t, "evm-clickhouse-"+name+".spkg")[0]
			dsn, plain := testdb.ClickHouse(t), testdb.ClickHouse(t)
			harness.Run(t, "setup", pkg, "-s", "1", "--dsn", dsn)
			harness.Run(t, "setup", pkg, "--dsn", plain)
			rows := insertPlainly(t, plain, outputsOf(t, engine, pkg, provided))

			random, replays := rand.New(rand.NewPCG(1, 0)), 0
			sink := func(segmentSize string) *harness.Process {
				return harness.Start(t, "sink", pkg, "-e", engine.Endpoint, "--dsn", dsn, "-s", "1", "-t", fmt.Sprint(1+provided), "--db-write-max-size", segmentSize)
			}
			begun := func() bool {
				return strings.Contains(harness.Value(t, dsn, `SELECT argMax(record, (_lease_, step)) FROM _weir_ledger_`), `"intent"`)
			}
			p := sink("1")
			for kills := 0; replays < 3; kills++ {
				held := harness.Value(t, dsn, `SELECT max(stop) FROM _weir_ranges_`)
				p.Until("it is in the midst of a later segment", func() bool {
					return p.Exited() || harness.Value(t, dsn, `SELECT max(stop) FROM _weir_ranges_`) != held && begun()
				})
				if p.Exited() {
					break
				}
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond)
				if p.Kill(); begun() {
					replays++
				}
				if kills%2 == 0 {
					p = p.Again()
				} else {
					p = sink(fmt.Sprint(kills, "0KB")) // With a new spool.
				}
			}
			p.Succeeds()

			want, got := settled(t, plain), settled(t, dsn)
			if strings.HasPrefix(name, "nfts") {
				// These views number an order's rows within each insert, and some orders are filled in several blocks.
				require.NotEmpty(t, harness.Query(t, plain, `SELECT order_hash FROM seaport_offers GROUP BY order_hash HAVING uniqExact(block_num) > 1`))
				for _, table := range []string{"seaport_considerations", "seaport_offers", "seaport_orders", "seaport_orders_ohlc"} {
					delete(want, table)
					delete(got, table)
				}
			}
			require.Equal(t, want, got)
			require.Positive(t, replays)
			t.Logf("%d rows and %d replays gave the same in %d tables with rows", rows, replays, len(want))
		})
	}
}

func outputsOf(t *testing.T, engine *enginetest.Engine, path string, blocks int) (outputs payloads) {
	pkg, err := spkg.Load(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, pkg.Configure("", nil))
	out, err := pkg.Output("")
	require.NoError(t, err)
	client, err := stream.New(stream.Config{Endpoint: engine.Endpoint, Modules: out.Modules, OutputModule: out.Name})
	require.NoError(t, err)
	require.NoError(t, client.Stream(t.Context(), extractor.Request{Start: 1, Stop: 1 + uint64(blocks), FinalOnly: true}, &outputs))
	return outputs
}

// insertPlainly has the server read each table's changes as JSON, in one statement.
func insertPlainly(t *testing.T, dsn string, outputs payloads) (rows int) {
	fields := func(message []byte, number int) (found [][]byte) {
		for f := wire.Scan(message); f.Next(); {
			if int(f.Number()) == number {
				found = append(found, f.Bytes())
			}
		}
		return found
	}
	text := func(message []byte, number int) string { return string(append(fields(message, number), nil)[0]) }
	lines := map[string][]byte{}
	for _, output := range outputs {
		for _, change := range fields(output, 1) {
			row := map[string]any{}
			for _, pair := range append(fields([]byte(text(change, 6)), 1), fields(change, 5)...) {
				value := text(pair, 2)
				if row[text(pair, 1)] = value; value == "true" || value == "false" {
					row[text(pair, 1)] = value == "true"
				}
			}
			line, err := json.Marshal(row)
			require.NoError(t, err)
			lines[text(change, 1)], rows = append(lines[text(change, 1)], line...), rows+1
		}
	}
	for table, data := range lines {
		harness.Query(t, dsn+"?max_query_size=1000000000", "INSERT INTO `"+table+"` FORMAT JSONEachRow\n"+string(data))
	}
	return rows
}

// settled returns the count and a hash of each table's rows, once merges and TTLs have done all that they can.
func settled(t *testing.T, dsn string) map[string][]string {
	tables := map[string][]string{}
	for _, table := range harness.Query(t, dsn, `SELECT name FROM system.tables WHERE database = currentDatabase() AND total_rows > 0 AND NOT startsWith(name, '_')`) {
		name := "`" + table[0] + "`"
		harness.Query(t, dsn, "OPTIMIZE TABLE "+name+" FINAL")
		columns := harness.Value(t, dsn, `SELECT arrayStringConcat(groupArray(if(startsWith(type, 'AggregateFunction'), 'finalizeAggregation("', '("') || name || '")'), ', ')
			FROM system.columns WHERE database = currentDatabase() AND table = '`+table[0]+`'`)
		if got := harness.Query(t, dsn, `SELECT count(), sum(cityHash64(toString(tuple(`+columns+`)))) FROM `+name)[0]; got[0] != "0" {
			tables[table[0]] = got
		}
	}
	return tables
}
