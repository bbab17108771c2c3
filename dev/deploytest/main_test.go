package deploytest

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/enginetest"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

func TestMain(m *testing.M) { testdb.Main(m) }

func deployed(path ...string) string {
	return filepath.Join(harness.Root(), "deploy", filepath.Join(path...))
}

// runTool returns what a pinned program prints. It sees none of the developer's variables, and so no cluster of theirs.
func runTool(t *testing.T, name string, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, log strings.Builder
	cmd := exec.Command(testdb.Tool(t, name), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = []string{"HOME=" + t.TempDir()}, &out, &log
	require.NoError(t, cmd.Run(), "%s %v:\n%s%s", name, args, &out, &log)
	return out.String(), log.String()
}

// startContainer runs a container's command here. local holds pairs: an address or path in the
// container, and what stands for it on this machine.
func startContainer(t *testing.T, args []string, env map[string]string, local ...string) *harness.Process {
	t.Helper()
	translate := strings.NewReplacer(append(local, "0.0.0.0:9102", harness.FreeAddr(t))...).Replace
	cmd := harness.Command(t)
	for _, arg := range args {
		cmd.Args = append(cmd.Args, translate(arg))
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+translate(value))
	}
	require.NotContains(t, strings.Join(append(cmd.Args, cmd.Env...), " "), "0.0.0.0:", "nothing here may listen beyond loopback")
	return harness.StartCommand(t, cmd)
}

// provider is the real engine over the test chain, whose blocks below history are final.
type provider struct {
	*enginetest.Engine
	blocks int
}

const history = 48

func startProvider(t *testing.T) provider {
	blocks := enginetest.Bury(t, testchain.New(t, history).Firehose(testchain.Extended))
	return provider{enginetest.Start(t, testchain.Name, blocks), len(blocks)}
}

func awaitValue(t *testing.T, p *harness.Process, dsn, query, want string) {
	t.Helper()
	p.Until(query+" gives "+want, func() bool {
		rows, _ := harness.TryQuery(t.Context(), dsn, query)
		return len(rows) == 1 && rows[0][0] == want
	})
}
