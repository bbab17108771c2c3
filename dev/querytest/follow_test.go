package querytest

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

// follower is `weir verify --follow`.
type follower struct {
	*harness.Process
	addr string
}

func startFollower(t *testing.T, dsn string, args ...string) follower {
	port, err := testdb.FreePort()
	require.NoError(t, err)
	addr := fmt.Sprint("127.0.0.1:", port)
	return follower{harness.Start(t, append([]string{"verify", "--follow", "--dsn", dsn, "--prometheus-addr", addr}, args...)...), addr}
}

func (f follower) exports(name string, value int) {
	line := regexp.MustCompile(fmt.Sprintf(`(?m)^weir_verify_%s\{schema=".+"\} %d$`, name, value))
	f.Until(line.String(), func() bool {
		resp, err := http.Get("http://" + f.addr + "/metrics")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return line.Match(text)
	})
}

func TestFollow(t *testing.T) {
	t.Parallel()
	chain := testchain.New(t, chainLength)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p := startProvider(t, providerOptions{head: 100, live: true})
		sink := p.follow(t, dsn)
		checkpoint := []string{"--checkpoint", filepath.Join(t.TempDir(), "checked.json")}
		f := startFollower(t, dsn, checkpoint...)
		f.exports("last_block", 100-testchain.FinalityDepth)
		f.exports("passed", 1)

		damager{t, dsn}.deleteBlock(chain.Blocks[90], false)
		p.Push(10)
		f.exports("findings", 1)
		f.exports("passed", 0)
		require.Equal(t, "block 90: missing from every table\n", f.Stdout())
		harness.Run(t, "verify", "--dsn", dsn, "-e", p.Endpoint(), "-s", "90", "-t", "+1", "--repair")
		f.exports("last_block", 110-testchain.FinalityDepth)
		f.exports("passed", 1)
		f.Signal(os.Interrupt)
		f.Succeeds()
		require.Contains(t, f.Stdout(), "Checked 95 blocks (0-94)")

		p.Push(5)
		p.await(t, sink, dsn)
		sink.Kill()
		stopped := startFollower(t, dsn, append(checkpoint, "--max-lag", "3s")...)
		require.Contains(t, stopped.Fails(), "past --max-lag 3s")
		require.Contains(t, stopped.Stdout(), "Checked 5 blocks (95-99)")
		require.Contains(t, harness.Fail(t, "verify", "--dsn", dsn, "--max-lag", "3s"), "past --max-lag 3s")
		harness.Run(t, "verify", "--dsn", dsn, "--max-lag", "1h")
	})
}
