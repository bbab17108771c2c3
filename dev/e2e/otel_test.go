package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestABadOTelVariableStopsNoCommand(t *testing.T) {
	t.Parallel()
	dsn := testdb.Postgres(t)
	stderrWith := func(args []string, env ...string) string {
		cmd := harness.Command(t, append(args, "--dsn", dsn)...)
		cmd.Env = append(cmd.Env, env...)
		p := harness.StartCommand(t, cmd)
		p.Succeeds()
		return p.Stderr()
	}
	const malformed = "OTEL_RESOURCE_ATTRIBUTES=team=data,oops"
	assert.Empty(t, stderrWith([]string{"status"}, malformed), "with no telemetry it does not matter")
	assert.Contains(t, stderrWith(onDemo("sink", "", "-t", "5", "--prometheus-addr", harness.FreeAddr(t)), malformed), "OTEL_RESOURCE_ATTRIBUTES is left out")
	assert.Contains(t, stderrWith([]string{"status"}, "OTEL_TRACES_EXPORTER=oops"), "no traces will be sent")
}
