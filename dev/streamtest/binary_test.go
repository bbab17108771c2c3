package streamtest

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/segment"
)

func TestSealedBlocksArePaidForOnce(t *testing.T) {
	for name, signal := range map[string]os.Signal{"kill -9": os.Kill, "Ctrl-C": os.Interrupt} {
		t.Run(name, func(t *testing.T) {
			d := newDataset(t, scripted.Options{Head: 5000})
			loader := harness.StartLoader(t, d.dsn)
			holds := []uint64{700, 1500, 2200}
			var waits []func(*harness.Process)
			for _, number := range holds {
				waits = append(waits, d.holdAt(number))
			}

			p := harness.Start(t, d.extractor(loader, "-t", "3000", "--db-write-max-size", "20KiB", "--spool-max-idle", "0")...)
			for round, held := range holds {
				waits[round](p)
				p.Until("a segment of this round is sealed", func() bool { return d.sealed(p) > held-400 })
				p.Signal(signal)
				assert.False(t, p.Wait().Success(), "the range is not loaded")
				// From here on the spool alone knows what has been paid for.
				loader.Kill()

				sealed := d.sealed(p)
				if signal == os.Interrupt {
					require.Equal(t, held, sealed, "all that had arrived is sealed")
				}

				asked := len(d.Requests())
				p = p.Again()
				p.Until("it asks again", func() bool { return len(d.Requests()) > asked })
				require.Equal(t, d.Canonical(sealed-1).Cursor(), d.Requests()[asked].GetStartCursor())
			}
			loader.Restart()
			p.Succeeds()
			require.Equal(t, d.canonical(0, 2999), d.stored())

			asked := len(d.Requests())
			p.Again().Succeeds()
			assert.Len(t, d.Requests(), asked, "a loaded range costs nothing")
		})
	}
}

func TestUndoWhereverTheBlocksAre(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 100, FinalityLag: 10})
	loader := harness.StartLoader(t, d.dsn)

	// On their way into a segment: the undo comes hard on their heels, behind a backfill that is still unsealed.
	d.Script(func(c *scripted.Call) error {
		var err error
		for n := range uint64(101) {
			err = errors.Join(err, c.SendBlock(d.Canonical(n), min(n, 90)))
		}
		d.Reorg(10, 11)
		return errors.Join(err, c.Serve())
	})
	p := harness.Start(t, d.extractor(loader, "--spool-max-idle", "0")...)
	p.Logs("reorg")
	d.awaitChain(p, 0, 101)

	// In the database.
	d.Reorg(3, 5)
	d.awaitChain(p, 0, 103)

	// In the spool, and then in both.
	loader.Kill()
	for _, change := range [][2]uint64{{0, 4}, {2, 3}, {9, 10}} {
		d.Reorg(change[0], change[1])
		p.Until("the head is spooled", func() bool {
			return slices.ContainsFunc(spooled(t, p), func(e segment.Entry) bool { return e.Header.GetTo().GetCursor() == d.Canonical(d.Head()).Cursor() })
		})
	}
	loader.Restart()
	d.awaitChain(p, 0, 109)
	require.Len(t, d.Requests(), 1)

	// With the extractor down, for a moment and then until the new fork is final.
	for _, length := range []uint64{8, 200} {
		p.Kill()
		d.Reorg(7, length)
		p = p.Again()
		d.awaitChain(p, 0, d.Head())
	}
	assert.Len(t, d.Requests()[2].Undos, 1)
	p.Signal(os.Interrupt)
	p.Succeeds()
}

func TestFinalBlocksOnlyAppliesEachBlockAtTheHead(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 100, FinalityLag: 10, Handoff: 50})
	// With no idle seal, only a stream that knows that it is live stores anything.
	p := harness.Start(t, d.sink("--final-blocks-only", "--spool-max-idle", "0")...)
	for range 5 {
		d.awaitChain(p, 0, d.Final())
		d.Reorg(10, 11)
	}
	assert.Empty(t, d.Requests()[0].Undos)
}

func TestSwitchToFinalBlocksOnlyAcrossAReorg(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 100, FinalityLag: 10})
	p := harness.Start(t, d.sink()...)
	d.awaitChain(p, 0, 100)
	p.Kill()

	cmd := harness.Command(t, d.sink("--final-blocks-only")...)
	cmd.Dir = p.Dir()
	p = harness.StartCommand(t, cmd)
	p.Until("it asks again", func() bool { return len(d.Requests()) > 1 })
	assert.LessOrEqual(t, d.Requests()[1].From, uint64(91), "a real server sends it no undo for blocks above finality")
	d.Reorg(5, 20)
	d.awaitChain(p, 0, 105)
}

func TestRelativeStartAndStop(t *testing.T) {
	t.Run("from the module's initial block", func(t *testing.T) {
		d := newDataset(t, scripted.Options{First: 40, Head: 1000, FinalityLag: 10})
		harness.Run(t, d.sink("-t", "+25")...)
		assert.Equal(t, d.canonical(40, 64), d.stored())
	})
	t.Run("from the head", func(t *testing.T) {
		d := newDataset(t, scripted.Options{Head: 1000, FinalityLag: 10})
		harness.Run(t, d.sink("-s", "-100", "-t", "+30")...)
		assert.Equal(t, d.canonical(900, 929), d.stored())
	})
	t.Run("lowered to finality, and no gap after a restart", func(t *testing.T) {
		d := newDataset(t, scripted.Options{Head: 1000, FinalityLag: 10})
		p := harness.Start(t, d.sink("-s", "-2")...)
		d.awaitChain(p, 991, 1000)
		p.Kill()
		d.Reorg(10, 300)
		d.awaitChain(p.Again(), 991, 1290)
	})
}

func TestTokenOverTLS(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 100, TLS: true, Token: "right-s3cret"})
	authority := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(authority, d.Certificate(), 0o600))
	run := func(variable string, args ...string) *harness.Process {
		cmd := harness.Command(t, d.sink(append(args, "-t", "10", "--log-level", "debug")...)...)
		cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+authority, variable)
		return harness.StartCommand(t, cmd)
	}

	refusal := run("SUBSTREAMS_API_TOKEN=wrong-s3cret").Fails()
	assert.Contains(t, refusal, "Unauthenticated: invalid credentials")
	assert.Len(t, d.Requests(), 1)
	slip := run("A=b", "--api-token-envvar", "right-s3cret").Fails()
	assert.Contains(t, slip, "must name an environment variable")

	p := run("MY_TOKEN=right-s3cret\r\n", "--api-token-envvar", "MY_TOKEN", "-H", "X-Workers: 2, or 3")
	p.Succeeds()
	assert.Equal(t, d.canonical(0, 9), d.stored())
	assert.Equal(t, []string{"2, or 3"}, d.Requests()[1].Metadata.Get("x-workers"))
	assert.NotContains(t, refusal+slip+p.Stderr(), "s3cret")
}

func TestFailingModuleKeepsTheBlocksBeforeIt(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 100})
	d.FailAt(30, status.Error(codes.InvalidArgument, "wasm panicked: divide by zero"))
	assert.Contains(t, harness.Fail(t, d.sink("-t", "50")...), "wasm panicked: divide by zero")
	assert.Equal(t, d.canonical(0, 29), d.stored())
	assert.Len(t, d.Requests(), 1)
}

func TestWrongChainLoadsNothing(t *testing.T) {
	d := newDataset(t, scripted.Options{Head: 30_000_000, ChainName: "base"})
	refusal := harness.Fail(t, "sink", "pool-state", "--chain", "mainnet", "-e", d.Endpoint(), "--dsn", d.dsn)
	assert.Contains(t, refusal, `wrong chain: endpoint `+d.Address()+` serves "base"`)
	assert.Empty(t, d.Requests())
	assert.Empty(t, harness.Dump(t, d.dsn, ""))
}
