package harness

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

// Loader is a `weir loader` process.
type Loader struct {
	*Process
	Addr string
}

// FreeAddr returns a loopback address that nothing listens on.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := testdb.FreePort()
	require.NoError(t, err)
	return fmt.Sprintf("127.0.0.1:%d", port)
}

// StartLoader starts a loader on a free port, and waits until it listens.
func StartLoader(t testing.TB, dsn string, args ...string) *Loader {
	t.Helper()
	l := &Loader{Addr: FreeAddr(t)}
	l.Process = Start(t, append([]string{"loader", "--dsn", dsn, "--listen", l.Addr}, args...)...)
	l.Logs("listening")
	return l
}

// Restart kills the loader if it still runs, and starts it again at the same address.
func (l *Loader) Restart() {
	l.t.Helper()
	l.Kill()
	l.Process = l.Again()
	l.Logs("listening")
}

// Dataset is one entry of `weir status --json`.
type Dataset struct {
	Schema string   `json:"schema"`
	Ranges span.Set `json:"ranges"`
	Gaps   span.Set `json:"gaps"`
	Claims []struct {
		Next uint64  `json:"next"`
		Stop *uint64 `json:"stop"`
		Live bool    `json:"live"`
	} `json:"claims"`
}

// Status runs `weir status` with args, which name a --dsn or a --loader.
func Status(t testing.TB, args ...string) []Dataset {
	t.Helper()
	var status struct{ Datasets []Dataset }
	require.NoError(t, json.Unmarshal([]byte(Run(t, append([]string{"status", "--json"}, args...)...)), &status))
	return status.Datasets
}

// DatasetIn returns the dataset in the schema that dsn names.
func DatasetIn(t testing.TB, dsn string) Dataset {
	t.Helper()
	schema := "public"
	if IsClickHouse(dsn) {
		schema = Value(t, dsn, "SELECT currentDatabase()")
	}
	return Status(t, "--dsn", dsn, "--schema", schema)[0]
}
