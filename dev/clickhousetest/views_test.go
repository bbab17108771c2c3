package clickhousetest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
)

func withViews(t *testing.T) *rig {
	t.Parallel()
	r := newPayments(t, testdb.ClickHouse(t))
	r.setup().Succeeds()
	r.addViews(window)
	return r
}

func TestATableThatCannotDeduplicateStopsTheRunWithItsAlter(t *testing.T) {
	t.Parallel()
	r := newPayments(t, testdb.ClickHouse(t))
	r.setup().Succeeds()
	r.addViews("")
	r.sql(`CREATE MATERIALIZED VIEW own_table ENGINE = MergeTree ORDER BY () AS SELECT amount FROM payments`,
		`CREATE MATERIALIZED VIEW in_memory ENGINE = Memory AS SELECT amount FROM total`)
	p := r.sink("-t", "20")
	require.Contains(t, p.Fails(), "engine Memory cannot tell a repeated insert")
	r.sql(`DROP TABLE in_memory`)

	statements := regexp.MustCompile("ALTER TABLE [^;]*").FindAllString(p.Again().Fails(), -1)
	require.Len(t, statements, 3)
	require.Equal(t, "0", r.value(`SELECT count() FROM _blocks_`))
	r.sql(statements...)
	p.Again().Succeeds()
	r.requirePaid(20)
	require.Equal(t, "36", r.value(`SELECT count() FROM own_table`))
	require.Contains(t, r.status(), "takes final blocks only, because materialized view")
}

func TestAFailingViewFeedsNoOtherTwice(t *testing.T) {
	r := withViews(t)
	r.sql(`CREATE TABLE nowhere (x UInt8) ENGINE = Null`, `CREATE MATERIALIZED VIEW failing TO nowhere AS SELECT throwIf(amount > 0) AS x FROM total`)
	p := r.sink("-t", "20")
	require.Contains(t, p.Fails(), "mend or drop that materialized view")
	require.Contains(t, p.Again().Fails(), "mend or drop that materialized view")
	r.sql(`DROP TABLE failing`)
	p.Again().Succeeds()
	r.requirePaid(20)
	require.Len(t, r.chain.Requests(), 1, "the spool's blocks are paid for once")
}

func TestAnyWriterCutsTheBlocksOfAnIntentAgain(t *testing.T) {
	// The intent is of blocks 10 to 29, whose last has no output.
	for name, finish := range map[string]func(*rig){
		"in small segments": func(r *rig) { r.sink("-t", "40", "--db-write-max-size", "1").Succeeds() },
		"wanting only some": func(r *rig) {
			r.sink("-s", "15", "-t", "18").Succeeds()
			require.Equal(r.t, "10 30", r.value(`SELECT start, stop FROM _weir_ranges_`))
			r.sink("-t", "40").Succeeds()
		},
		"after one that began above it": func(r *rig) {
			r.sink("-s", "35", "-t", "40").Succeeds()
			r.sink("-t", "40").Succeeds()
		},
		"on its way to the head": func(r *rig) {
			r.chain.Push(1)
			r.await(r.sink(), 41)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := withViews(t)
			r.interrupt(30, "-s", "10")
			require.Equal(t, "36", r.value(`SELECT count() FROM payments`))
			finish(r)
			r.requirePaid(r.chain.Final() + 1)
		})
	}
}

func TestAReplayCutsItsPiecesOutOfOtherChunks(t *testing.T) {
	t.Parallel()
	const blocks, rowsPerBlock = 24, 4
	m := compile(t, paymentsProto, func(block uint64, _ int) string {
		// A block has 3 MiB, so that the loader holds a part of the segment at a time.
		row := fmt.Sprintf(`{"payer": "p%d", "amount": 1, "notes": ["a", %q]}, {"amount": 1, "rank": %[1]d}`, block, strings.Repeat("n", 3<<19))
		return `{"payments": [` + row + "," + row + `]}`
	})
	r := &rig{t: t, dsn: testdb.ClickHouse(t)}
	w := startTail(t, startLoader(t, r.dsn), m)
	r.addViews(window)
	require.NoError(t, w.open())
	// send cuts the segment's rows into chunks of so many blocks.
	send := func(blocksPerChunk uint64) error {
		from := w.record
		whole := w.step(tail.Start+blocks, 0)
		whole.header.To.ReversibleFrom, whole.chunks = tail.Start+blocks, nil
		for next := tail.Start; next < tail.Start+blocks; next += blocksPerChunk {
			w.record = &loaderv1.Range{Position: &segmentv1.Position{NextBlock: next}}
			whole.chunks = append(whole.chunks, w.step(min(next+blocksPerChunk, tail.Start+blocks), 0).chunks...)
		}
		slices.SortStableFunc(whole.chunks, func(a, b chunk) int { return a.table - b.table })
		w.record = from
		return w.send(whole)
	}

	r.sql(`ALTER TABLE payments ADD CONSTRAINT interruption CHECK _block_number_ < 115`)
	requireRefused(t, send(1), "interruption")
	require.Equal(t, "43", r.value(`SELECT count() FROM payments`), "the first 32 MiB end at the third row of the 11th block")
	r.sql(`ALTER TABLE payments DROP CONSTRAINT interruption`)
	require.Equal(t, codes.Aborted, status.Code(w.send(w.step(tail.Start+1, 0))), "a segment of fewer blocks")
	require.NoError(t, send(5))

	require.Equal(t, fmt.Sprint(blocks*rowsPerBlock), r.value(`SELECT sum(amount) FROM total`))
	require.Equal(t, fmt.Sprint(blocks*rowsPerBlock, blocks*rowsPerBlock), r.value(fmt.Sprintf(`SELECT count(), countIf(if(_row_id_ %% 2 = 0,
		payer = concat('p', toString(_block_number_)) AND arrayMap(length, notes) = [1, %d] AND rank IS NULL,
		payer = '' AND empty(notes) AND rank = _block_number_)) FROM payments`, 3<<19)))
}

func TestASecondViewFilledFromAHalfWrittenSegmentIsADoubt(t *testing.T) {
	r := withViews(t)
	r.sink("-t", "10").Succeeds()
	r.interrupt(30)
	r.sql(`CREATE TABLE copied (block UInt64, amount UInt64) ENGINE = MergeTree ORDER BY block`+window,
		`CREATE MATERIALIZED VIEW to_copied TO copied AS `+byBlock, `INSERT INTO copied `+byBlock)
	stopped := r.sink("-t", "40").Fails()
	require.Contains(t, stopped, "blocks 10-29 are in doubt")
	require.Contains(t, stopped, "`copied` got a new materialized view")
	require.Equal(t, r.value(`SELECT sum(amount) FROM payments WHERE _block_number_ < 10`), r.value(`SELECT sum(amount) FROM copied WHERE block < 10`))
	require.Equal(t, "1", r.value(`SELECT count() = uniqExact(block) FROM copied`))
}

func TestADroppedPartitionDoesNotHideThatAWindowWasOverrun(t *testing.T) {
	r := withViews(t)
	r.sql(`CREATE TABLE parted (block UInt64, amount UInt64) ENGINE = MergeTree PARTITION BY block >= 1000 ORDER BY block
		SETTINGS non_replicated_deduplication_window = 100`, `CREATE MATERIALIZED VIEW to_parted TO parted AS `+byBlock)
	insertParts := func(block int) {
		r.sql(fmt.Sprintf(`INSERT INTO parted SELECT %d, number FROM numbers(110)
			SETTINGS max_block_size = 1, min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1, insert_deduplicate = 0`, block))
	}
	insertParts(1000)
	r.sink("-t", "10").Succeeds()
	r.interrupt(30)
	r.sql(`ALTER TABLE parted DROP PARTITION 1`)
	insertParts(999)
	require.Contains(t, r.sink("-t", "40").Fails(), "`parted` has had too many inserts")
}

func TestAReplayWithOtherRowsStopsUntilItIsGivenUp(t *testing.T) {
	r := withViews(t)
	r.sink("-t", "10").Succeeds()
	r.interrupt(30)
	before := r.value(`SELECT sum(amount) FROM total`)

	upgraded := scripted.Package(prototest.Message(t, paymentsProto, "Out"), 0)
	upgraded.Modules.Binaries[0].Content = []byte("another version")
	newer := &rig{t: t, pkg: t.TempDir() + "/newer.spkg", dsn: r.dsn}
	require.NoError(t, scripted.SavePackage(newer.pkg, upgraded))
	require.Contains(t, newer.setup("--allow-additions").Fails(), "blocks 10-29 were begun by the version of the module with hash")

	r.bonus.Store(1)
	stopped := r.sink("-t", "40").Fails()
	require.Contains(t, stopped, "blocks 10-29 were begun with other rows")
	require.Equal(t, before, r.value(`SELECT sum(amount) FROM total`))
	r.bonus.Store(0)

	require.Contains(t, r.setup("--abandon", "other").Fails(), "no half-written segment has the id")
	doubt := r.setup("--abandon", idAfter(t, "--abandon", stopped)).Fails()
	require.Contains(t, doubt, "blocks 10-29 are in doubt")
	r.resolve(doubt)
	r.sink("-t", "40").Succeeds()
	r.requirePaid(40)
}

// resolve deals with a doubt about the views, and sees that until then it stops every run.
func (r *rig) resolve(doubt string) {
	r.t.Helper()
	require.Regexp(r.t, "these tables may have some of their rows: `\\w+`.`by_block`, `\\w+`.`total`\\.", doubt)
	id := idAfter(r.t, "--resolved", doubt)
	require.Contains(r.t, r.sink("-s", "100", "-t", "101").Fails(), id)
	require.Contains(r.t, r.setup("--resolved", "other").Fails(), id)
	require.Contains(r.t, r.status(), id)
	r.rebuildViews()
	r.setup("--resolved", id).Succeeds()
}

func TestACrashInMidInsertIsADoubt(t *testing.T) {
	t.Parallel()
	server := testdb.NewClickHouse(t)
	r := newPayments(t, server.Database(t))
	r.setup().Succeeds()
	r.addViews(window)
	restart := func() { server.Kill(); require.NoError(t, server.Start()) }

	r.sink("-t", "10").Succeeds()
	restart()
	p := r.interrupt(30) // A crash between two segments is none.
	restart()
	doubt := p.Again().Fails()
	require.Contains(t, doubt, "blocks 10-29 are in doubt, because the server went down")
	r.resolve(doubt)
	p.Again().Succeeds()
	r.requirePaid(30)
}

func TestAViewThatIsChangedUnderAnIntentIsADoubt(t *testing.T) {
	for why, meddle := range map[string]func(*rig){
		"renamed or made anew": func(r *rig) { r.sql(`RENAME TABLE to_total TO renamed`) },
		"was emptied":          (*rig).rebuildViews,
	} {
		t.Run(why, func(t *testing.T) {
			r := withViews(t)
			r.sink("-t", "10").Succeeds()
			p := r.interrupt(30)
			require.Regexp(t, `begun +10-29 +half written`, r.status())
			meddle(r)
			doubt := p.Again().Fails()
			require.Contains(t, doubt, why)
			r.resolve(doubt)
			p.Again().Succeeds()
			r.requirePaid(30)
		})
	}
}

func TestOtherWritersWaitBeforeAnIntentLeavesItsWindow(t *testing.T) {
	r := withViews(t)
	r.chain.Push(100)
	first := r.interrupt(10)
	other := r.sink("-s", "10", "-t", "50")
	r.await(other, 50)
	insert := func(parts int) {
		r.sql(fmt.Sprintf(`INSERT INTO by_block SELECT rand64(), 0 FROM numbers(%d) SETTINGS max_block_size = 1, min_insert_block_size_rows = 1`, parts))
	}
	insert(25)
	other = r.sink("-s", "50", "-t", "60")
	other.Logs("blocks 0-9 are half written")
	first.Again().Succeeds()
	other.Succeeds()
	r.requirePaid(60)

	// Nothing holds back the user's own inserts.
	last := r.interrupt(70)
	insert(110)
	doubt := last.Again().Fails()
	require.Contains(t, doubt, "too many inserts since")
	r.resolve(doubt)
	last.Again().Succeeds()
	r.requirePaid(70)
}

func TestAViewMadeAtTheHead(t *testing.T) {
	follow := func(t *testing.T) (*rig, *harness.Process) {
		t.Parallel()
		r := newPayments(t, testdb.ClickHouse(t))
		r.setup().Succeeds()
		p := r.sink()
		r.await(p, 44)
		r.addViews(window)
		return r, p
	}
	t.Run("is noticed, and gets final blocks until it is dropped", func(t *testing.T) {
		r, p := follow(t)
		r.rebuildViews()
		r.chain.Push(1)
		p.Logs("takes final blocks only, because materialized view")
		r.chain.Reorg(1, 2)
		require.Contains(t, harness.Fail(t, "sink", r.pkg, "-e", r.chain.Endpoint(), "--dsn", r.dsn, "-s", "44", "-t", "45"), "blocks 40-43 are not final, and cannot be taken back")
		r.chain.Push(6)
		r.await(p, r.chain.Final()+1)
		r.requirePaid(r.chain.Final() + 1)

		p.Kill()
		r.chain.Reorg(3, 6)
		p = p.Again()
		r.await(p, r.chain.Final()+1)
		r.requirePaid(r.chain.Final() + 1)

		r.sql(`DROP TABLE to_by_block`)
		r.chain.Push(1)
		r.await(p, r.chain.Head()+1)
		require.NotContains(t, r.status(), "final blocks only")
	})
	t.Run("is in doubt if it saw a block that is undone", func(t *testing.T) {
		r, p := follow(t)
		r.rebuildViews()
		r.chain.Reorg(2, 9)
		doubt := p.Fails()
		require.Contains(t, doubt, "blocks 42-43 are in doubt, because a reorg removed them")
		r.resolve(doubt)
		r.await(p.Again(), r.chain.Final()+1)
		r.requirePaid(r.chain.Final() + 1)
	})
	t.Run("is in none if it has seen nothing", func(t *testing.T) {
		r, p := follow(t)
		r.chain.Reorg(2, 9)
		r.await(p, r.chain.Final()+1)
		require.Equal(t, "42 46", r.value(`SELECT min(block), max(block) FROM by_block`))
		require.Equal(t, r.value(`SELECT sum(amount) FROM payments WHERE _block_number_ >= 42`), r.value(`SELECT sum(amount) FROM total`))
	})
}

func TestAViewThatSawHalfASegmentBeforeItWasNoticedIsADoubt(t *testing.T) {
	t.Parallel()
	r := newPayments(t, testdb.ClickHouse(t))
	r.sink("-t", "10").Succeeds()
	p := r.interrupt(30)
	r.addViews(window)
	r.rebuildViews()
	doubt := p.Again().Fails()
	require.Contains(t, doubt, "blocks 10-28 are in doubt")
	r.resolve(doubt)
	p.Again().Succeeds()
	r.requirePaid(30)
}

func TestAnUndoBufferTakesBlocksThatDeep(t *testing.T) {
	r := withViews(t)
	p := r.sink("--undo-buffer-size", "2")
	r.await(p, 42)
	r.chain.Reorg(2, 3)
	r.await(p, 43)
	r.requirePaid(43)

	// A segment that is not final is replayed too.
	p.Kill()
	r.chain.Push(1)
	r.sql(`ALTER TABLE _weir_ledger_ ADD CONSTRAINT interruption CHECK JSONExtractUInt(record, 'next_block') != 44`)
	require.Contains(t, p.Again().Fails(), "interruption")
	r.sql(`ALTER TABLE _weir_ledger_ DROP CONSTRAINT interruption`)
	p = r.sink("--undo-buffer-size", "2")
	r.await(p, 44)
	r.requirePaid(44)

	r.chain.Reorg(4, 6)
	doubt := p.Fails()
	require.Contains(t, doubt, "blocks 42-43 are in doubt, because a reorg removed them")
	r.resolve(doubt)
	r.await(p.Again(), 46)
	r.requirePaid(46)
}

func TestBlocksThatAViewHasSeenAreNotRepaired(t *testing.T) {
	r := withViews(t)
	r.sink("-t", "20").Succeeds()
	r.sql(`DELETE FROM payments WHERE _block_number_ = 5`)
	repair := func() *harness.Process {
		return harness.Start(t, "verify", "--dsn", r.dsn, "--repair", "-e", r.chain.Endpoint())
	}
	refused := repair().Fails()
	require.Contains(t, refused, "cannot be loaded again, because materialized view")
	require.Contains(t, refused, "Rebuilding a view")

	r.sql(`DROP TABLE to_by_block`)
	repair().Succeeds()
	r.sql(`CREATE MATERIALIZED VIEW to_by_block TO by_block AS ` + byBlock)
	r.rebuildViews()
	r.sink("-t", "30").Succeeds()
	r.requirePaid(30)
}

func TestARefreshableViewSetsNoLimit(t *testing.T) {
	t.Parallel()
	r := newPayments(t, testdb.ClickHouse(t))
	r.setup().Succeeds()
	r.sql(`CREATE MATERIALIZED VIEW hourly REFRESH EVERY 1 HOUR ENGINE = Memory AS ` + byBlock)
	r.await(r.sink(), 44)
}

func TestAnUndoLeavesHistoryAloneAndProjectionsRight(t *testing.T) {
	t.Parallel()
	r := newPayments(t, testdb.ClickHouse(t))
	r.setup().Succeeds()
	r.sql(`ALTER TABLE payments MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild'`,
		`ALTER TABLE payments ADD PROJECTION by_payer (SELECT payer, sum(amount) GROUP BY payer)`,
		`ALTER TABLE payments ADD PROJECTION by_amount (SELECT * ORDER BY amount)`)
	p := r.sink()
	r.await(p, 44)
	r.chain.Reorg(3, 4)
	r.await(p, 45)

	var want uint64
	for number := range uint64(45) {
		want += paid(r.chain.Canonical(number))
	}
	const sum = `SELECT sum(amount) FROM (SELECT payer, sum(amount) AS amount FROM payments GROUP BY payer)`
	require.Equal(t, fmt.Sprint(want), r.value(sum))
	require.Equal(t, "0", r.value(`SELECT count() FROM system.mutations WHERE database = currentDatabase()`), "a mutation makes a new version of every part")
	r.sql(`OPTIMIZE TABLE payments FINAL`)
	require.Equal(t, fmt.Sprint(want), r.value(sum))
	require.Equal(t, "0 45 41", r.value(`SELECT * FROM _weir_ranges_`))
}

func TestAReaderOfHeldBlocksSeesNoneInPart(t *testing.T) {
	r := withViews(t)
	p := r.sink("-t", "30", "--db-write-max-size", "400")
	for !p.Exited() {
		var stop uint64
		_, err := fmt.Sscan(r.value(`SELECT max(stop) FROM _weir_ranges_`), &stop)
		require.NoError(t, err)
		blocks := stop - stop/10
		require.Equal(t, fmt.Sprint(blocks, blocks, 2*blocks), r.value(strings.ReplaceAll(`SELECT (SELECT count() FROM _blocks_ WHERE number < N),
			(SELECT count() FROM by_block WHERE block < N), (SELECT count() FROM payments WHERE _block_number_ < N)`, " N", fmt.Sprint(" ", stop))))
	}
	p.Succeeds()
	r.requirePaid(30)
}
