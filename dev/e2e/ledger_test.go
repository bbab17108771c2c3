package e2e

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

func (c *endpoint) sink(dsn string, more ...string) *harness.Process {
	return harness.Start(c.t, append([]string{"sink", c.pkg, "-e", c.Endpoint(), "--dsn", dsn}, more...)...)
}

func TestNoRunObeysAnUndoOfFinalBlocks(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		chain := startCounting(t, 105)
		first := chain.sink(dsn)
		chain.reaches(first, dsn, 0)
		first.Kill()
		chain.Script(func(c *scripted.Call) error { return errors.Join(c.SendUndo(scripted.Ref{Number: 50}), c.Serve()) })
		require.Contains(t, first.Again().Fails(), "final")
		require.True(t, chain.isIn(dsn, span.Span{Stop: 106}))

		// The ledger refuses it too, whatever the source lets through.
		client, position := harness.Serve(t, dsn, ""), new(segmentv1.Position).ProtoReflect().Descriptor()
		config := harness.Config(t, client, position, harness.SourceFunc(func(ctx context.Context, _ extractor.Request, r extractor.Receiver) error {
			err := r.Undo(extractor.Undo{Number: 50, Hash: "50", Cursor: "50"})
			<-ctx.Done()
			return cmp.Or(err, ctx.Err())
		}), span.Span{Stop: span.Open})
		status, err := client.Status(t.Context(), &loaderv1.StatusRequest{Schema: new("")})
		require.NoError(t, err)
		config.Module.Identity = status.GetDatasets()[0].GetModule()
		require.ErrorContains(t, harness.Extract(t.Context(), config), "those below 101 are final")
		require.True(t, chain.isIn(dsn, span.Span{Stop: 106}))

		chain.Push(10)
		chain.sink(dsn, "--final-blocks-only").Until("it has gone on", func() bool { return chain.isIn(dsn, span.Span{Stop: 111}) })
	})
}

func TestALaneThatHasEndedLoadsWhatARestoreLost(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *testdb.Server{"postgres": testdb.NewPostgres, "clickhouse": testdb.NewClickHouse} {
		t.Run(name, func(t *testing.T) {
			server, chain := start(t), startCounting(t, 200)
			dsn := server.Database(t)
			harness.Run(t, "setup", chain.pkg, "--dsn", dsn)
			snapshot, err := server.Snapshot()
			require.NoError(t, err)

			release := chain.StallAt(75)
			run := chain.sink(dsn, "-t", "100", "--lanes", "2", "--spool-max-idle", "0")
			run.Until("the first lane is done", func() bool {
				return chain.isIn(dsn, span.Span{Stop: 50}) && harness.DatasetIn(t, dsn).Ranges.Len() == 50
			})
			time.Sleep(200 * time.Millisecond) // For it to hear so.
			require.NoError(t, server.Restore(snapshot))
			release()
			run.Succeeds()
			require.True(t, chain.isIn(dsn, span.Span{Stop: 100}))
		})
	}
}

func TestASpoolWhoseDatasetHasVanishedStopsTheRun(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		chain, spool, schema := startCounting(t, 50), t.TempDir(), "vanishing_"+strings.ToLower(rand.Text())
		sink := func(more ...string) *harness.Process {
			return chain.sink(dsn, append([]string{"--schema", schema, "--spool-dir", spool}, more...)...)
		}
		drop := func() {
			harness.Query(t, dsn, map[bool]string{true: "DROP DATABASE " + schema + " SYNC", false: "DROP SCHEMA " + schema + " CASCADE"}[harness.IsClickHouse(dsn)])
		}
		held := func() bool {
			rows, _ := harness.TryQuery(t.Context(), dsn, "SELECT 1 FROM "+schema+"._blocks_ WHERE number = 50")
			return len(rows) > 0 && !segment.HasSegments(filepath.Join(spool, "schema-"+schema))
		}
		live := sink()
		live.Until("it is at the head", held)
		live.Signal(os.Interrupt)
		live.Succeeds()
		drop()
		sent := chain.blocksSent()
		for _, more := range [][]string{nil, {"-t", "40", "--lanes", "2"}, {"--allow-additions"}} {
			require.Contains(t, sink(more...).Fails(), "has vanished")
		}
		require.Contains(t, harness.Fail(t, "status", "--dsn", dsn, "--schema", schema), "holds no dataset")
		require.Equal(t, sent, chain.blocksSent())

		// Another run's dataset will not do, until it is set up.
		chain.sink(dsn, "--schema", schema, "-t", "5").Succeeds()
		require.Contains(t, sink().Fails(), "weir setup")
		harness.Run(t, "setup", chain.pkg, "--dsn", dsn, "--schema", schema)
		live = sink()
		live.Until("it is at the head", held)

		// Nor does a run that is under way make a new one.
		live.Signal(syscall.SIGSTOP)
		drop()
		live.Signal(syscall.SIGCONT)
		chain.Push(1)
		require.Contains(t, live.Fails(), "has vanished")
		require.Contains(t, harness.Fail(t, "status", "--dsn", dsn, "--schema", schema), "holds no dataset")
	})
}

func TestALoadLeavesTheRowsOfUsers(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.ClickHouse(t), startCounting(t, 100)
	chain.sink(dsn, "-s", "10", "-t", "20").Succeeds()
	harness.Query(t, dsn, "INSERT INTO Position (_block_number_, _row_id_, last_hash) SETTINGS async_insert = 0 VALUES (5, 7, 'mine'), (30, 7, 'mine'), (5000, 7, 'mine')")
	chain.sink(dsn, "-s", "10", "-t", "20").Succeeds()
	chain.sink(dsn, "-s", "10", "-t", "40").Succeeds()
	require.Equal(t, "3", harness.Value(t, dsn, "SELECT count() FROM Position WHERE last_hash = 'mine'"))
}

func TestADatasetKeepsToTheChainThatItsEndpointServed(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		pkg := scripted.Package(new(segmentv1.Position).ProtoReflect().Descriptor(), 0)
		pkg.Network = "solana"
		path := filepath.Join(t.TempDir(), "any.spkg")
		require.NoError(t, scripted.SavePackage(path, pkg))
		sink := func(chain string, more ...string) *harness.Process {
			server := scripted.Start(t, scripted.Options{Head: 50, ChainName: chain, Payload: func(uint64, int) []byte { return []byte{8, 1} }})
			return harness.Start(t, append([]string{"sink", path, "-e", server.Endpoint(), "--dsn", dsn}, more...)...)
		}
		require.Contains(t, sink("mainnet", "-t", "5", "--network", "base").Fails(), "mainnet")
		sink("", "-t", "5").Succeeds()
		sink("mainnet", "-t", "10").Succeeds()
		require.Contains(t, harness.Run(t, "status", "--dsn", dsn, "--schema", harness.DatasetIn(t, dsn).Schema), "on mainnet")
		require.Contains(t, sink("base", "-t", "15").Fails(), `of chain "mainnet", not "base"`)
		require.Contains(t, sink("base", "-t", "15", "--allow-additions").Fails(), `of chain "mainnet", not "base"`)
		require.Contains(t, sink("", "-t", "15", "--network", "base").Fails(), `of chain "mainnet", not "base"`)
		sink("", "-t", "15").Succeeds()
		sink("mainnet", "-t", "20", "--network", "mainnet").Succeeds()
		require.Equal(t, span.Set{{Stop: 20}}, harness.DatasetIn(t, dsn).Ranges)
	})
}

func TestLagIsThatOfTheDatabaseAfterARestart(t *testing.T) {
	t.Parallel()
	dsn, chain, metrics := testdb.Postgres(t), startCounting(t, 20), harness.FreeAddr(t)
	first := chain.sink(dsn)
	chain.reaches(first, dsn, 0)
	first.Kill()
	chain.sink(dsn, "--prometheus-addr", metrics).Logs("streaming")

	resp, err := http.Get("http://" + metrics + "/metrics")
	require.NoError(t, err)
	defer resp.Body.Close()
	page, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	lag, err := strconv.ParseFloat(string(regexp.MustCompile(`head_lag_seconds{.*} (.*)`).FindSubmatch(page)[1]), 64)
	require.NoError(t, err)
	_, made := scripted.Clock(20, 0)
	require.InDelta(t, time.Since(made).Seconds(), lag, harness.Patience.Seconds())
}

func TestAnotherChainsBlocksDoNotGetInThroughTheSpool(t *testing.T) {
	t.Parallel()
	dsn, spool, pkg := testdb.Postgres(t), t.TempDir(), startCounting(t, 0).pkg
	loader := harness.StartLoader(t, dsn)
	extract := func(chain, stop string) *harness.Process {
		server := scripted.Start(t, scripted.Options{Head: 100, ChainName: chain, Payload: func(uint64, int) []byte { return append([]byte{18, 4}, chain[:4]...) }})
		return harness.Start(t, "extractor", pkg, "-e", server.Endpoint(), "--loader", loader.Addr, "--spool-dir", spool, "-t", stop)
	}
	extract("mainnet", "20").Succeeds()
	loader.Kill()
	astray := extract("base", "60")
	astray.Until("it has tried for a while", func() bool { return strings.Count(astray.Stderr(), "trying again") > 5 })
	loader.Restart()
	require.Contains(t, astray.Fails(), `of chain "mainnet", not "base"`)
	extract("mainnet", "60").Succeeds()
	require.Equal(t, [][]string{{"main", "60"}}, harness.Query(t, dsn, "SELECT last_hash, count(*) FROM position GROUP BY 1"))
}
