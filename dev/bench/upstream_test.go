package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
)

// upstreamVariable names a build of `substreams`. Without it, that contender is left out.
const upstreamVariable = "UPSTREAM_SUBSTREAMS"

// upstream is `substreams sink` with default flags, but that it serves no metrics.
func (a *arena) upstream() []contender {
	binary, database := os.Getenv(upstreamVariable), "postgres"
	if binary == "" {
		return nil
	}
	if a.isClickHouse() {
		database = "clickhouse"
	}
	run := func(args ...string) *harness.Process {
		cmd := exec.Command(binary, append([]string{"sink", database}, args...)...)
		cmd.Dir, cmd.Env = a.t.TempDir(), append(os.Environ(), "TZ=UTC")
		return harness.StartCommand(a.t, cmd)
	}
	// From a .proto it makes tables of its own, whose rows can only be counted.
	fromProto := a.schema != nil
	return []contender{{name: "`substreams sink`", noLedger: true, ownTables: fromProto, load: func(dsn string, start func()) clientCPU {
		chain := a.replay(a.blocks(), 0)
		defer chain.Stop()
		args := append(a.toTheEnd(), a.pkg)
		switch {
		case fromProto:
			args = append(args, scripted.Module)
		case a.isClickHouse(): // Not every build has the parser with which it would run the script.
			for statement := range strings.SplitSeq(strings.TrimSuffix(clickHouseScript, ";"), ";") {
				harness.Query(a.t, dsn, statement)
			}
			run("setup", a.pkg, "--dsn", dsn, "--system-tables-only").Succeeds()
			// It refuses to start without an undo buffer, and then loads that many final blocks past its stop.
			args = []string{"--undo-buffer-size=1", "-t", fmt.Sprint(a.first + a.blocks() - 1), a.pkg}
		default:
			run("setup", a.pkg, "--dsn", dsn).Succeeds()
		}
		a.checkpoint(dsn)
		start()
		return clientCPU{client: cpuOf(run(append(args, "-e", chain.Address(), "--plaintext", "--prometheus-addr=", "--dsn", dsn)...))}
	}}}
}

func (a *arena) requireCounted(dsn, name string) {
	var total uint64
	for _, table := range a.tables[1:] {
		var count uint64
		_, err := fmt.Sscan(harness.Value(a.t, dsn, "SELECT count(*) FROM "+table), &count)
		require.NoError(a.t, err)
		total += count
	}
	require.Equal(a.t, a.blocks()*rowsPerBlock, total, name)
}
