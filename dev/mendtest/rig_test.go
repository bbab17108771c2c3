package mendtest

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// release is one version of a package, with an endpoint that runs it.
type release struct {
	*scripted.Server
	pkg string
}

// newRelease has a head at 100, of which 90 is final. Its name is its code, and so decides its hash. Each block is in protobuf's text format.
func newRelease(t *testing.T, name, declarations string, block func(number uint64, fork int) string) release {
	root := prototest.Message(t, declarations, "Out")
	pkg, path := scripted.Package(root, 0), filepath.Join(t.TempDir(), name+".spkg")
	pkg.Modules.Binaries[0].Content = []byte(name)
	require.NoError(t, scripted.SavePackage(path, pkg))
	payload := func(number uint64, fork int) []byte { return prototest.Wire(t, root, block(number, fork)) }
	return release{scripted.Start(t, scripted.Options{Head: 100, FinalityLag: 10, Payload: payload}), path}
}

const notes = `message Out { repeated Note notes = 1; } message Note { option (schema.table) = {name: "notes"}; string words = 1; }`

// every is a release of notes that has a row in every so many blocks.
func every(t *testing.T, name string, blocks uint64) release {
	return newRelease(t, name, notes, func(number uint64, fork int) string {
		if (number+uint64(fork))%blocks != 0 {
			return ""
		}
		return fmt.Sprintf(`notes {words: "%s"}`, name)
	})
}

func (r release) command(name, dsn string, flags ...string) []string {
	return slices.Concat([]string{name, r.pkg, "-e", r.Endpoint(), "--dsn", dsn}, flags)
}

func (r release) verify(dsn string, flags ...string) []string {
	return slices.Concat([]string{"verify", "-e", r.Endpoint(), "--dsn", dsn}, flags)
}

func lines(t *testing.T, dsn, query string) (all []string) {
	for _, row := range harness.Query(t, dsn, query) {
		all = append(all, strings.Join(row, " "))
	}
	return all
}

// findings is what a verify that must fail has printed.
func findings(t *testing.T, args ...string) string {
	p := harness.Start(t, args...)
	p.Fails()
	return p.Stdout()
}

func requireSound(t *testing.T, dsn string) {
	t.Helper()
	require.Regexp(t, `^Checked .*: 0 findings.\n(Left out as not final.*\n)?$`, harness.Run(t, "verify", "--dsn", dsn))
}

type status struct {
	Rows          int
	LastBlockTime string `json:"last_block_time"`
	LagSeconds    int    `json:"lag_seconds"`
	Versions      []struct {
		Start, Stop int
		Package     string
	}
}

func schemaOf(t *testing.T, dsn string) string {
	if harness.IsClickHouse(dsn) {
		return harness.Value(t, dsn, "SELECT currentDatabase()")
	}
	return "public"
}

func statusOf(t *testing.T, dsn string) status {
	var all struct{ Datasets []status }
	require.NoError(t, json.Unmarshal([]byte(harness.Run(t, "status", "--json", "--dsn", dsn, "--schema", schemaOf(t, dsn))), &all))
	return all.Datasets[0]
}

func (s status) versions() (all []string) {
	for _, v := range s.Versions {
		all = append(all, fmt.Sprintf("%d-%d %s", v.Start, v.Stop-1, strings.TrimSuffix(filepath.Base(v.Package), ".spkg")))
	}
	return all
}

func awaitNext(t *testing.T, p *harness.Process, dsn string, next uint64) {
	p.Until(fmt.Sprint("the ledger is at ", next), func() bool {
		rows, _ := harness.TryQuery(t.Context(), dsn, fmt.Sprint("SELECT 1 FROM _weir_checksums_ WHERE _block_number_ = ", next-1))
		return len(rows) > 0 && harness.DatasetIn(t, dsn).Ranges.Hull().Stop == next
	})
}
