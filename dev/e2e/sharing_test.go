package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

// endpoint is a provider, and the package that it runs.
type endpoint struct {
	*scripted.Server
	t   *testing.T
	pkg string
}

// startCounting starts an endpoint whose module emits one row a block, which says its number and fork.
func startCounting(t *testing.T, head uint64) *endpoint {
	server := scripted.Start(t, scripted.Options{Head: head, FinalityLag: 5, Payload: func(number uint64, fork int) []byte {
		payload, _ := proto.Marshal(&segmentv1.Position{NextBlock: number, LastHash: fmt.Sprint("fork ", fork)})
		return payload
	}})
	return &endpoint{server, t, scripted.WritePackage(t, new(segmentv1.Position).ProtoReflect().Descriptor(), 0)}
}

func (c *endpoint) extract(loader *harness.Loader, more ...string) *harness.Process {
	return harness.Start(c.t, append([]string{"extractor", c.pkg, "-e", c.Endpoint(), "--loader", loader.Addr}, more...)...)
}

// isIn reports whether the table has exactly the chain's rows for the blocks.
func (c *endpoint) isIn(dsn string, blocks ...span.Span) bool {
	var want [][]string
	for _, s := range blocks {
		for n := s.Start; n < s.Stop; n++ {
			want = append(want, []string{fmt.Sprint(n), fmt.Sprint("fork ", c.Canonical(n).Fork)})
		}
	}
	table := "position"
	if harness.IsClickHouse(dsn) {
		table = "Position"
	}
	got, err := harness.TryQuery(c.t.Context(), dsn, `SELECT next_block, last_hash FROM "`+table+`" ORDER BY 1`)
	return err == nil && fmt.Sprint(got) == fmt.Sprint(want)
}

func (c *endpoint) reaches(p *harness.Process, dsn string, start uint64) {
	c.t.Helper()
	p.Until("the head is loaded", func() bool { return c.isIn(dsn, span.Span{Start: start, Stop: c.Head() + 1}) })
}

func (c *endpoint) blocksSent() (n int) {
	for _, r := range c.Requests() {
		n += len(r.Sent)
	}
	return n
}

func TestOverlappingRangesStreamAndLoadEachBlockOnce(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		chain, loader := startCounting(t, 200), harness.StartLoader(t, dsn)
		for _, blocks := range [][2]string{{"20", "40"}, {"60", "+10"}, {"30", "65"}, {"10", "100"}, {"10", "100"}} {
			chain.extract(loader, "-s", blocks[0], "-t", blocks[1]).Succeeds()
		}
		require.True(t, chain.isIn(dsn, span.Span{Start: 10, Stop: 100}))
		require.Equal(t, 90, chain.blocksSent())
		require.Equal(t, span.Set{{Start: 10, Stop: 100}}, harness.DatasetIn(t, dsn).Ranges)
	})
}

func TestASecondExtractorFencesTheFirst(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		chain := startCounting(t, 12)
		first := chain.extract(harness.StartLoader(t, dsn))
		chain.reaches(first, dsn, 0)
		second := chain.extract(harness.StartLoader(t, dsn))
		second.Logs("streaming")
		chain.Reorg(2, 3)
		require.Contains(t, first.Fails(), "fenced: another extractor")
		require.Contains(t, first.Again().Fails(), "fenced: another extractor")
		chain.Push(2)
		chain.reaches(second, dsn, 0)
	})
}

func TestATakeoverEndsAStalledLoadersSession(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 100)
	harness.Run(t, "setup", chain.pkg, "--dsn", dsn)
	gate, stalled := newGate(t, dsn, 30), harness.StartLoader(t, dsn)
	first := chain.extract(stalled, "-t", "50")
	first.Until("a commit is under way", gate.holdsAWriter)
	stalled.Signal(syscall.SIGSTOP)
	gate.raise(1000)

	chain.extract(harness.StartLoader(t, dsn), "-t", "50").Succeeds()
	stalled.Signal(syscall.SIGCONT)
	require.Contains(t, first.Fails(), "fenced")
	require.True(t, chain.isIn(dsn, span.Span{Stop: 50}))
}

func TestBackfillsCannotStarveTheHead(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 100)
	loader := harness.StartLoader(t, dsn, "--db-connections", "3")
	live := chain.extract(loader, "-s", "90")
	chain.reaches(live, dsn, 90)
	// Every backfill's commit now waits, and no live one does.
	gate := newGate(t, dsn, 0)
	harness.Query(t, dsn, `DROP TRIGGER wait ON _blocks_;
		CREATE TRIGGER wait BEFORE INSERT ON _blocks_ FOR EACH ROW WHEN (NEW.number < 90) EXECUTE FUNCTION gate.wait()`)
	var shards []*harness.Process
	for i := range 4 {
		shard := chain.extract(loader, "-s", "0", "-t", "90", "--shard", fmt.Sprintf("%d/4", i))
		shard.Until("it has sealed its part", func() bool { files, _ := segmentFiles(t, shard.Dir()); return len(files) > 0 })
		shards = append(shards, shard)
	}
	live.Until("a backfill holds a connection", gate.holdsAWriter)
	chain.Push(3)
	chain.reaches(live, dsn, 90)
	require.Contains(t, []string{"2", "3"}, harness.Value(t, dsn,
		`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'weir'`))

	gate.raise(1000)
	for _, shard := range shards {
		shard.Succeeds()
	}
	chain.reaches(live, dsn, 0)
}

func TestTwoChainsShareALoader(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		loader := harness.StartLoader(t, dsn)
		names := [2]string{"a_" + strings.ToLower(rand.Text()), `B "quoted"; DROP ` + rand.Text()}

		chains := [2]*endpoint{startCounting(t, 8), startCounting(t, 8)}
		var extractors [2]*harness.Process
		for i, chain := range chains {
			extractors[i] = chain.extract(loader, "--schema", names[i])
		}
		holds := func(i int, stop uint64) {
			extractors[i].Until("it is at the head", func() bool {
				return slices.ContainsFunc(harness.Status(t, "--loader", loader.Addr), func(d harness.Dataset) bool {
					return d.Schema == names[i] && slices.Equal(d.Ranges, span.Set{{Stop: stop}})
				})
			})
		}
		holds(0, 9)
		holds(1, 9)
		before := harness.Dump(t, dsn, names[0])
		chains[1].Reorg(4, 6)
		holds(1, 11)
		harness.RequireSame(t, before, harness.Dump(t, dsn, names[0]))
	})
}

func TestAnExtractorRunsAndRestartsWithoutItsLoader(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 10)
	loader := harness.StartLoader(t, dsn)
	extractor := chain.extract(loader)
	chain.reaches(extractor, dsn, 0)
	spooled := func(n int) func() bool {
		return func() bool { files, _ := segmentFiles(t, extractor.Dir()); return len(files) == n }
	}
	extractor.Until("the spool is empty", spooled(0))
	loader.Kill()
	chain.Push(3)
	extractor.Until("it spools", spooled(3))
	extractor.Kill()
	extractor = extractor.Again()
	extractor.Logs("streaming")
	chain.Push(2)
	extractor.Until("it spools", spooled(5))

	loader.Restart()
	chain.reaches(extractor, dsn, 0)
	require.Equal(t, 16, chain.blocksSent())
	require.Equal(t, "1", harness.Value(t, dsn, "SELECT count(DISTINCT xmin::text) FROM _blocks_ WHERE number > 10"), "the backlog shares a commit")
}

func TestADamagedSegmentIsStreamedAgain(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 100)
	harness.Run(t, "setup", chain.pkg, "--dsn", dsn)
	gate, loader := newGate(t, dsn, 0), harness.StartLoader(t, dsn)
	extractor := chain.extract(loader, "-t", "10", "--db-write-max-size", "1")
	extractor.Until("all is sealed", func() bool { files, _ := segmentFiles(t, extractor.Dir()); return len(files) == 10 })
	extractor.Kill()

	files, _ := segmentFiles(t, extractor.Dir())
	flipped, err := os.ReadFile(files[3])
	require.NoError(t, err)
	flipped[40] ^= 1
	require.NoError(t, os.WriteFile(files[3], flipped, 0o600))
	require.NoError(t, os.Truncate(files[7], 50))
	gate.raise(1000)

	// Without the limit, the flipped one is first met in the midst of a commit.
	extractor = chain.extract(loader, "-t", "10", "--spool-dir", extractor.Dir()+"/localdata/spool")
	extractor.Succeeds()
	require.Contains(t, extractor.Stderr(), `"msg":"a segment is damaged, so its blocks will be streamed again","blocks":"3"`)
	require.True(t, chain.isIn(dsn, span.Span{Stop: 10}))
	require.LessOrEqual(t, chain.blocksSent(), 13, "the sound segments are kept")
}

func TestARestoredDatabaseIsFilledAgain(t *testing.T) {
	t.Parallel()
	server, chain := testdb.NewPostgres(t), startCounting(t, 10)
	dsn := server.Database(t)
	extractor := chain.extract(harness.StartLoader(t, dsn))
	chain.reaches(extractor, dsn, 0)
	snapshot, err := server.Snapshot()
	require.NoError(t, err)
	defer func() { require.NoError(t, snapshot.Remove()) }()
	chain.Reorg(3, 20)
	chain.reaches(extractor, dsn, 0)

	require.NoError(t, server.Restore(snapshot))
	chain.Push(10)
	chain.reaches(extractor, dsn, 0)
}

func TestASpoolBelongsToOneProcessAndOneDataset(t *testing.T) {
	t.Parallel()
	dsn, chain := testdb.Postgres(t), startCounting(t, 10)
	loader := harness.StartLoader(t, dsn)
	extractor := chain.extract(loader)
	chain.reaches(extractor, dsn, 0)
	require.Contains(t, extractor.Again().Fails(), "its own --spool-dir")

	loader.Kill()
	chain.Push(1)
	extractor.Until("it spools", func() bool { files, _ := segmentFiles(t, extractor.Dir()); return len(files) > 0 })
	extractor.Signal(syscall.SIGTERM)
	extractor.Succeeds()
	elsewhere := chain.extract(harness.StartLoader(t, testdb.Postgres(t)), "--spool-dir", extractor.Dir()+"/localdata/spool")
	require.Contains(t, elsewhere.Fails(), "is in another database")

	loader.Restart()
	chain.reaches(extractor.Again(), dsn, 0)
}
