package bench

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
	"github.com/weir-data/weir/pkg/schema"
)

const rowsPerBlock = 340

// arena is a workload, ready to be replayed, and a database server to load it into.
type arena struct {
	t        testing.TB
	server   *testdb.Server
	workload workload.Workload
	schema   *schema.Schema
	pkg      string
	payloads [][]byte
	// tables are those whose rows are compared, and first is the module's first block.
	tables []string
	first  uint64
	// clock is nil for the usual one.
	clock func(number uint64, fork int) (string, time.Time)
}

func newArena(t testing.TB, server *testdb.Server, w workload.Workload, rows int) *arena {
	derived, err := schema.Derive(w.Output(), schema.Options{})
	require.NoError(t, err)
	a := &arena{t: t, server: server, workload: w, schema: derived, pkg: scripted.WritePackage(t, w.Output(), 0)}
	for _, table := range derived.Layout.Tables {
		a.tables = append(a.tables, table.Name)
	}
	generate := w.Blocks(rowsPerBlock)
	for number := range uint64((rows + rowsPerBlock - 1) / rowsPerBlock) {
		a.payloads = append(a.payloads, slices.Clone(generate(number, 0)))
	}
	return a
}

func (a *arena) blocks() uint64 { return uint64(len(a.payloads)) }

func (a *arena) isClickHouse() bool { return harness.IsClickHouse(a.server.DSN("")) }

// replay serves the payloads, over and over if the chain is longer. It compresses as the client asks.
func (a *arena) replay(head, finalityLag uint64) *scripted.Server {
	return scripted.Start(a.t, scripted.Options{Head: head, FinalityLag: finalityLag, Clock: a.clock, RealCursors: true, Payload: func(number uint64, _ int) []byte {
		return a.payloads[number%a.blocks()]
	}})
}

// emptyTables returns a new database with the workload's tables, which are the same for every contender.
func (a *arena) emptyTables(setup ...string) string {
	dsn := a.server.Database(a.t)
	harness.Run(a.t, append([]string{"setup", a.pkg, "--dsn", dsn}, setup...)...)
	a.checkpoint(dsn)
	return dsn
}

// checkpoint sees that nobody pays for the one before.
func (a *arena) checkpoint(dsn string) {
	if !a.isClickHouse() {
		harness.Query(a.t, dsn, "CHECKPOINT")
	}
}

// contender is one way to load the workload. It calls start when its clock should, and returns when the rows are committed.
type contender struct {
	name  string
	setup []string
	// noLedger says that it fills only the module's tables, which it makes itself, and ownTables that they have other columns than Weir's.
	noLedger, ownTables bool
	load                func(dsn string, start func()) clientCPU
}

// clientCPU is what a contender's own processes spent. Only Weir has a loader.
type clientCPU struct{ client, loader time.Duration }

type sample struct {
	clientCPU
	// endpoint is the CPU of this process, which is the ceiling's client and everybody else's provider.
	wall, database, endpoint time.Duration
}

type result struct {
	name    string
	samples []sample
}

// race runs the contenders in turn, round after round, and requires that all store the same rows.
func (a *arena) race(rounds int, contenders ...contender) []result {
	results := make([]result, len(contenders))
	var want string
	for round := range rounds {
		for turn := range contenders {
			i := (turn + round) % len(contenders)
			c := contenders[i]
			var dsn string
			if c.noLedger {
				dsn = a.server.Database(a.t)
			} else {
				dsn = a.emptyTables(c.setup...)
			}
			var began time.Time
			var databaseBefore, ownBefore time.Duration
			cpu := c.load(dsn, func() { began, databaseBefore, ownBefore = time.Now(), a.server.CPU(), ownCPU() })
			results[i].name = c.name
			results[i].samples = append(results[i].samples, sample{cpu, time.Since(began), a.server.CPU() - databaseBefore, ownCPU() - ownBefore})

			if !c.noLedger {
				require.Equal(a.t, fmt.Sprint(a.blocks()*rowsPerBlock), harness.Value(a.t, dsn, "SELECT sum(row_count) FROM _blocks_"), c.name)
			}
			if c.ownTables {
				a.requireCounted(dsn, c.name)
			} else if round == 0 {
				got := a.digest(dsn)
				if want == "" {
					want = got
				}
				require.Equal(a.t, want, got, "%s stored other rows than %s", c.name, contenders[0].name)
			}
			require.NoError(a.t, a.server.DropDatabase(dsn))
		}
	}
	return results
}

// digest is each table's count of rows and the sum of their hashes.
func (a *arena) digest(dsn string) string {
	query := `SELECT count(*), sum(hashtextextended(t::text, 0)) FROM %s t`
	if a.isClickHouse() {
		query = `SELECT count(), sum(cityHash64(toString(tuple(*)))) FROM %s`
	}
	var digest strings.Builder
	for _, table := range a.tables {
		fmt.Fprintln(&digest, table, harness.Query(a.t, dsn, fmt.Sprintf(query, table)))
	}
	return digest.String()
}

func (r result) sorted(of func(sample) time.Duration) []time.Duration {
	values := make([]time.Duration, len(r.samples))
	for i, s := range r.samples {
		values[i] = of(s)
	}
	slices.Sort(values)
	return values
}

func (r result) median(of func(sample) time.Duration) time.Duration {
	return r.sorted(of)[len(r.samples)/2]
}

func (r result) spread() string {
	walls := r.sorted(wallTime)
	return fmt.Sprintf("%s (%s-%s)", seconds(r.median(wallTime)), seconds(walls[0]), seconds(walls[len(walls)-1]))
}

func wallTime(s sample) time.Duration { return s.wall }

// report prints medians, with speeds as shares of the first contender's.
func (a *arena) report(b *testing.B, results []result) {
	var lines [][]string
	for _, r := range results {
		wall := r.median(wallTime)
		lines = append(lines, []string{
			r.name,
			r.spread(),
			humanize.Comma(int64(float64(a.blocks()*rowsPerBlock)/wall.Seconds()/1000) * 1000),
			ratio(results[0].median(wallTime), wall),
			seconds(r.median(func(s sample) time.Duration { return s.client + s.loader })),
			seconds(r.median(func(s sample) time.Duration { return s.database })),
			seconds(r.median(func(s sample) time.Duration { return s.endpoint })),
		})
	}
	printTable(b, []string{humanize.Comma(int64(a.blocks()*rowsPerBlock)) + " rows", "seconds (range)", "rows/s", "speed", "client CPU", "database CPU", "endpoint CPU"}, lines...)
}

func ownCPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// cpuOf waits for a process, however long it takes. Unless it is killed, it must succeed.
func cpuOf(p *harness.Process) time.Duration {
	for !p.Exited() {
		time.Sleep(2 * time.Millisecond)
	}
	state := p.Wait()
	if state.Exited() {
		p.Succeeds()
	}
	return state.UserTime() + state.SystemTime()
}

// peakOf waits for a process, and returns the most that it had resident. The system's own count would include this process's.
func peakOf(p *harness.Process) (peak uint64) {
	for ; !p.Exited(); time.Sleep(10 * time.Millisecond) {
		peak = max(peak, residentPeak(p))
	}
	p.Succeeds()
	return peak
}
