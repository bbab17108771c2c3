package e2e

import (
	"path/filepath"
	"testing"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

// onDemo is a command over some of the demo's recording: a file, or with "" all of it.
func onDemo(command, file string, more ...string) []string {
	demo := filepath.Join(harness.Root(), "deploy", "demo")
	return append([]string{command, "pool-state", "--chain", filepath.Join(demo, "chain.yaml"), "--blocks", filepath.Join(demo, "blocks", file)}, more...)
}

// emptyLike returns an empty database of the same kind as dsn's.
func emptyLike(t *testing.T, dsn string) string {
	if harness.IsClickHouse(dsn) {
		return testdb.ClickHouse(t)
	}
	return testdb.Postgres(t)
}

func TestALaterRunKnowsThePoolsOfFilesThatAreGone(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		together := emptyLike(t, dsn)
		harness.Run(t, onDemo("sink", "", "--dsn", together)...)
		harness.Run(t, onDemo("sink", "0000000000.dbin.zst", "--dsn", dsn)...)
		harness.Run(t, onDemo("sink", "0000000100.dbin.zst", "--dsn", dsn, "--lanes", "2")...)
		harness.RequireSame(t, harness.Dump(t, together, ""), harness.Dump(t, dsn, ""))
	})
}
