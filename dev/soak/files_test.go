package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

const (
	chainLength = 120
	// faultsPerDataset is how many runs are struck before the dataset is finished, compared and dropped.
	faultsPerDataset = 8
)

// filesRig loads pieces of the test chain from files, in any order and on several lanes, and repairs them.
type filesRig struct {
	*rig
	*route
	blocks             []*testchain.Block
	description, spool string
	run                *harness.Process
}

var filesFaults = []struct {
	name   string
	strike func(*filesRig)
}{
	{"the run is killed", func(r *filesRig) { r.run.Kill() }},
	{"the run is killed, and its spool is lost", func(r *filesRig) { r.run.Kill(); r.spool = r.t.TempDir() }},
	{"the loader is killed", func(r *filesRig) { r.loader.Restart() }},
	{"the loader is cut off", func(r *filesRig) { r.toLoader.cut() }},
	{"the database is cut off", func(r *filesRig) { r.toDatabase.cut() }},
	{"the database is killed", func(r *filesRig) { r.server.Kill(); require.NoError(r.t, r.server.Start()) }},
	{"the database is restored", func(r *filesRig) { require.NoError(r.t, r.server.Restore(*r.snapshot)) }},
	{"a repair is killed", (*filesRig).killRepair},
}

func TestFaultsLeaveThePoolStateOfAStraightLoad(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *testdb.Server{"postgres": testdb.NewPostgres, "clickhouse": testdb.NewClickHouse} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &filesRig{
				rig:    &rig{t: t, random: rand.New(rand.NewPCG(*seed, 2)), server: start(t)},
				blocks: testchain.New(t, chainLength).Blocks, description: testchain.DescriptionFile(t),
			}
			straight := r.server.Database(t)
			harness.Run(t, r.args("sink", span.Span{Stop: chainLength}, "--dsn", straight)...)
			want := harness.Dump(t, straight, "")
			// Half as many as the other soak's, since each has a run of its own.
			for range max(*count/2/faultsPerDataset, 1) {
				r.soakDataset()
				harness.RequireSame(t, want, harness.Dump(t, r.dsn, ""))
				harness.Run(t, "verify", "--dsn", r.dsn)
				r.loader.Kill()
				require.NoError(t, errors.Join(r.snapshot.Remove(), r.server.DropDatabase(r.dsn)))
			}
		})
	}
}

func (r *filesRig) soakDataset() {
	r.dsn, r.spool = r.server.Database(r.t), r.t.TempDir()
	r.route = r.newRoute()
	r.extract(span.Span{Start: 60, Stop: 90}).Succeeds()
	r.takeSnapshot()
	for _, i := range r.random.Perm(len(filesFaults)) {
		start := r.random.Uint64N(chainLength - 20)
		piece := span.Span{Start: start, Stop: min(start+20+r.random.Uint64N(40), chainLength)}
		r.t.Logf("blocks %s: %s", piece, filesFaults[i].name)
		r.run = r.extract(piece)
		r.run.Until("it streams, or is done", func() bool { return r.run.Exited() || strings.Contains(r.run.Stderr(), "streaming") })
		time.Sleep(time.Duration(r.random.IntN(80)) * time.Millisecond)
		filesFaults[i].strike(r)
		if r.run.Wait().Exited() {
			r.run.Succeeds()
		}
	}
	r.extract(span.Span{Stop: chainLength}).Succeeds()
}

func (r *filesRig) file(blocks span.Span) string {
	path := filepath.Join(r.t.TempDir(), "blocks.dbin")
	require.NoError(r.t, os.WriteFile(path, testchain.Dbin(r.blocks[blocks.Start:blocks.Stop], testchain.Extended), 0o600))
	return path
}

func (r *filesRig) args(command string, blocks span.Span, more ...string) []string {
	return append([]string{command, "pool-state", "--chain", r.description, "--blocks", r.file(blocks), "--new-pools-only"}, more...)
}

func (r *filesRig) extract(blocks span.Span) *harness.Process {
	return harness.Start(r.t, r.args("extractor", blocks, "--loader", r.toLoader.addr, "--spool-dir", r.spool, "--lanes", "3", "--db-write-max-size", "60KB")...)
}

// killRepair damages a block, kills its repair at some point, and runs that again.
func (r *filesRig) killRepair() {
	r.run.Succeeds()
	r.extract(span.Span{Start: 60, Stop: 90}).Succeeds()
	harness.Query(r.t, r.dsn, fmt.Sprintf("DELETE FROM block_digest_event_manifest WHERE _block_number_ = %d", 60+r.random.IntN(30)))
	repair := harness.Start(r.t, "verify", "--dsn", r.dsn, "-s", "60", "-t", "90", "--repair", "--spool-dir", r.spool, "--blocks", r.file(span.Span{Start: 60, Stop: 90}))
	repair.Until("it has found the damage", func() bool { return strings.Contains(repair.Stdout(), "Checked") })
	time.Sleep(time.Duration(r.random.IntN(300)) * time.Millisecond)
	repair.Kill()
	repair.Again().Succeeds()
}
