package querytest

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/segment"
	"github.com/weir-data/weir/pkg/span"
)

// onlyAnIdlePool makes a list that lacks every pool of the chain.
func onlyAnIdlePool([]string) []string {
	return []string{fmt.Sprintf(`{"protocol": "v2", "id": "0x%040d", "token0": "0x%040d", "token1": "0x%040d"}`, 1, 2, 3)}
}

// withoutParameters makes a list as the first release took them.
func withoutParameters(lines []string) []string {
	for i, line := range lines {
		lines[i] = regexp.MustCompile(`"fee".*"hooks": "\w+", `).ReplaceAllString(line, "")
	}
	return lines
}

func TestParametersThatComeLateReachTheViewsWithNoReload(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		s, blocks := newShelf(t), span.Span{Start: 100, Stop: 130}
		s.load(dsn, "db_out", blocks, "--pools", s.list(99, withoutParameters))
		require.Equal(t, "0", harness.Value(t, dsn, "SELECT count(*) FROM pools WHERE created_block IS NULL AND coalesce(fee, tick_spacing) IS NOT NULL"))
		before := harness.Dump(t, dsn, "")

		s.load(dsn, "db_out", blocks, "--pools", s.list(99))
		s.load(dsn, "db_out", blocks, "--pools", s.list(99, withoutParameters))
		harness.RequireSame(t, before, harness.Dump(t, dsn, ""))
		harness.Run(t, "verify", "--dsn", dsn)
		truth{chain: &testchain.Chain{Blocks: s.chain.Blocks[:blocks.Stop]}, held: span.Set{blocks}}.checkSample(t, dsn, 3)
	})
}

func TestFilesAfterUnknownHistoryAreRefused(t *testing.T) {
	t.Parallel()
	s, dsn := newShelf(t), testdb.Postgres(t)
	refusal := harness.Fail(t, s.args("sink", "db_out", secondHalf, "--dsn", dsn)...)
	require.Contains(t, refusal, "blocks 0-99")
	require.Contains(t, refusal, "--new-pools-only")
	require.Empty(t, harness.Status(t, "--dsn", dsn))
	require.Contains(t, harness.Fail(t, s.args("inspect", "db_out", secondHalf)...), "--new-pools-only")

	// The user's word is kept, for the history that it was about.
	s.load(dsn, "db_out", span.Span{Start: 100, Stop: 120}, "--new-pools-only")
	s.load(dsn, "db_out", span.Span{Start: 120, Stop: 140})
	require.Contains(t, harness.Fail(t, s.args("sink", "db_out", span.Span{Start: 160, Stop: 200}, "--dsn", dsn)...), "blocks 140-159")
}

func TestBlocksThatLackedAPoolAreNotWholeUntilLoadedAgain(t *testing.T) {
	eachModule(t, func(s shelf, dsn, module string) {
		s.load(dsn, module, secondHalf, "--pools", s.list(99, onlyAnIdlePool))
		s.load(dsn, module, firstHalf)
		verify := harness.Start(s.t, "verify", "--dsn", dsn)
		verify.Fails()
		require.Contains(s.t, verify.Stdout(), "blocks 100-199: computed without pool 0x")
		if module == "db_out" {
			requireOnlyNewPoolsKnown(s, dsn)
			buildConstraints(s.t, dsn)
			requireOnlyNewPoolsKnown(s, dsn)
		}
		s.load(dsn, module, everything, "--lanes", "2")
		s.requireStraight(dsn, module, everything)
	})
}

// requireOnlyNewPoolsKnown is for a dataset whose second half was computed with no older pool.
func requireOnlyNewPoolsKnown(s shelf, dsn string) {
	old, lookedUp := 0, map[string]bool{}
	for _, r := range selectRows(s.t, dsn, "pool, protocol, created_block, complete, sqrt_price_x96, reserve0", "current_pool_states") {
		created, _ := strconv.Atoi(r["created_block"])
		require.Equal(s.t, fmt.Sprint(created >= 100), r["complete"], r)
		if !lookedUp[r["protocol"]+r["complete"]] {
			lookedUp[r["protocol"]+r["complete"]] = true
			require.Equal(s.t, r["complete"], selectRows(s.t, dsn, "complete", call(dsn, "pool_state", "pool", r["pool"], "block", 199))[0]["complete"])
		}
		if created < 100 {
			old++
			require.Equal(s.t, null+null, r["sqrt_price_x96"]+r["reserve0"], r)
		}
	}
	require.Len(s.t, s.chain.Blocks[99].Pools, old)
	require.Len(s.t, selectRows(s.t, dsn, "pool", call(dsn, "all_pool_states", "block", 99)+" WHERE complete"), old)
}

func TestADatasetKeepsItsList(t *testing.T) {
	eachModule(t, func(s shelf, dsn, module string) {
		list := s.list(99)
		s.load(dsn, module, span.Span{Start: 100, Stop: 130}, "--pools", list)
		require.NoError(s.t, os.Remove(list))
		s.load(dsn, module, span.Span{Start: 130, Stop: 200})
		s.requireStraight(dsn, module, secondHalf)
	})
}

func TestAListThatComesLateOrIsCorrectedHasItsBlocksLoadedAgain(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		s := newShelf(t)
		s.load(dsn, "db_out", secondHalf, "--pools", s.list(99, onlyAnIdlePool))
		other := fmt.Sprintf(`"token1": "0x%s"}`, strings.Repeat("f", 40))
		s.load(dsn, "db_out", secondHalf, "--pools", s.list(99, func(lines []string) []string {
			for i, line := range lines {
				before, _, _ := strings.Cut(line, `"token1"`)
				lines[i] = withoutParameters([]string{before})[0] + other
			}
			return append(lines, `{"protocol": "v2", "id": "0x`+strings.Repeat("1", 40)+`", "token0": "0x`+strings.Repeat("2", 40)+`", `+other)
		}))
		s.load(dsn, "db_out", secondHalf, "--pools", s.list(99))
		s.requireStraight(dsn, "db_out", secondHalf)

		// A pool that is dropped has no rows afterwards.
		busy := harness.Value(t, dsn, `SELECT pool FROM block_digest_pool_changeset WHERE protocol = 'v2' GROUP BY pool ORDER BY count(*) DESC LIMIT 1`)
		s.load(dsn, "db_out", secondHalf, "--replace-pools", "--pools", s.list(99, func(lines []string) []string {
			return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, busy) })
		}))
		require.Equal(t, "0", harness.Value(t, dsn, `SELECT count(*) FROM block_digest_pool_changeset WHERE pool = '`+busy+`'`))
	})
}

func TestPoolsInTheSpoolCount(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"files", "endpoint"} {
		t.Run(source, func(t *testing.T) {
			harness.EachDatabase(t, func(t *testing.T, dsn string) {
				s, loader, spool := newShelf(t), harness.StartLoader(t, dsn), t.TempDir()
				shared := []string{"--loader", loader.Addr, "--spool-dir", spool}
				first := s.args("extractor", "db_out", firstHalf, shared...)
				if source == "endpoint" {
					first = slices.Concat([]string{"extractor", "pool-state"}, startProvider(t, providerOptions{}).flags, shared)
				}
				harness.Run(t, append(first, "-t", "2")...)
				loader.Kill()
				stopped := harness.Start(t, append(first, "-t", "100")...)
				stopped.Until("its blocks are spooled", func() bool { return segment.HasSegments(filepath.Join(spool, "default")) })
				stopped.Kill()

				loader.Restart()
				harness.Run(t, s.args("extractor", "db_out", secondHalf, shared...)...)
				s.requireStraight(dsn, "db_out", everything)
			})
		})
	}
}

func TestAProviderMendsBlocksThatItsOwnShowToBeOutdated(t *testing.T) {
	eachModule(t, func(s shelf, dsn, module string) {
		p := startProvider(s.t, providerOptions{})
		s.load(dsn, module, secondHalf, "--new-pools-only")
		p.load(s.t, dsn, module, firstHalf)
		verify := harness.Start(s.t, "verify", "--dsn", dsn)
		verify.Fails()
		require.Contains(s.t, verify.Stdout(), "blocks 100-199: computed without")
		if module == "db_out" {
			requireOnlyNewPoolsKnown(s, dsn)
		}
		p.load(s.t, dsn, module, everything)
		s.requireStraight(dsn, module, everything)
	})
}

func TestARunThatFollowsTheHeadMendsWhatItsBackfillOutdates(t *testing.T) {
	t.Parallel()
	s, dsn, p := newShelf(t), testdb.Postgres(t), startProvider(t, providerOptions{})
	s.load(dsn, "db_out", span.Span{Start: 100, Stop: 150}, "--pools", s.list(99, onlyAnIdlePool))
	p.follow(t, dsn).Kill()
	s.requireStraight(dsn, "db_out", everything)
}

func TestAListReachesAProviderOnlyWhenItIsTyped(t *testing.T) {
	t.Parallel()
	s, dsn, p := newShelf(t), testdb.Postgres(t), startProvider(t, providerOptions{})
	list := s.list(99)
	sent := func() bool {
		requests := p.Requests()
		return slices.ContainsFunc(requests[len(requests)-1].GetModules().GetModules(), func(m *pbsubstreams.Module) bool {
			return strings.Contains(m.GetInputs()[0].GetParams().GetValue(), "pools=")
		})
	}
	s.load(dsn, "db_out", span.Span{Start: 100, Stop: 130}, "--pools", list)
	p.load(t, dsn, "db_out", span.Span{Start: 130, Stop: 140})
	require.False(t, sent())
	harness.Run(t, "verify", "--dsn", dsn, "-e", p.Endpoint())
	require.False(t, sent())

	harness.Run(t, p.sinkArgs(dsn, "db_out", "-s", "140", "-t", "150", "--pools", list)...)
	require.True(t, sent())
	require.Contains(t, harness.Fail(t, p.sinkArgs(dsn, "db_out", "-s", "150", "-t", "160")...), "give --pools again")
	harness.Run(t, p.sinkArgs(dsn, "db_out", "-s", "150", "-t", "160", "--replace-pools")...)
	p.load(t, dsn, "db_out", span.Span{Start: 160, Stop: 170})
	require.False(t, sent())
}

var pieceSeeds = flag.Uint64("piece-seeds", 2, "how many orders of pieces to load for each module and database")

func TestPiecesInAnyOrderEndAsAStraightLoad(t *testing.T) {
	eachModule(t, func(s shelf, dsn, module string) {
		for seed := range *pieceSeeds {
			s.t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				s := shelf{t, s.chain, s.description}
				loadPieces(s, besideOf(t, dsn), module, rand.New(rand.NewPCG(seed, uint64(len(t.Name())))))
			})
		}
	})
}

func loadPieces(s shelf, dsn, module string, random *rand.Rand) {
	spool := s.t.TempDir()
	for range 5 {
		start := random.Uint64N(chainLength - 10)
		piece := span.Span{Start: start, Stop: min(start+5+random.Uint64N(60), chainLength)}
		args := s.args("sink", module, piece, "--dsn", dsn, "--spool-dir", spool, "--db-write-max-size", "40KB")
		// No list, the right one, one from an earlier day, or one from a later day.
		if at := []uint64{0, max(start, 1) - 1, start / 2, chainLength - 1}[random.IntN(4)]; len(s.chain.Blocks[at].Pools) > 0 {
			args = append(args, "--pools", s.list(at))
		} else {
			args = append(args, "--new-pools-only")
		}
		s.t.Log(piece, args[len(args)-2:])
		run := harness.Start(s.t, args...)
		if random.IntN(2) == 0 {
			run.Succeeds()
			continue
		}
		run.Until("it streams, or is done", func() bool { return run.Exited() || strings.Contains(run.Stderr(), "streaming") })
		time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
		run.Kill()
	}
	s.load(dsn, module, everything, "--spool-dir", spool)
	s.requireStraight(dsn, module, everything)
}

func TestAPoolInTheChainsFileAndInTheListIsTheLists(t *testing.T) {
	t.Parallel()
	s, dsn := newShelf(t), testdb.Postgres(t)
	own := fmt.Appendf(testchain.DescriptionYAML(), "\npools: [{protocol: v2, id: '0x%040d', token0: '0x%040d', token1: '0x%040d'}]\n", 1, 2, 4)
	require.NoError(t, os.WriteFile(s.description, own, 0o600))
	run := harness.Start(t, s.args("sink", "db_out", secondHalf, "--dsn", dsn, "--pools", s.list(99, onlyAnIdlePool))...)
	run.Succeeds()
	require.NotContains(t, run.Stderr(), "loading blocks again")
}

func TestHistoryThatADigestDoesNotNameIsUnknownFromItsFirstPool(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		s := newShelf(t)
		startProvider(t, providerOptions{}).load(t, dsn, "digest_out", firstHalf)
		first := slices.IndexFunc(s.chain.Blocks, func(b *testchain.Block) bool { return len(b.Pools) > 0 })
		require.Contains(t, harness.Fail(t, s.args("sink", "digest_out", secondHalf, "--dsn", dsn)...), fmt.Sprintf("follow blocks %d-99", first))
	})
}
