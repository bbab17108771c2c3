package soak

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

// Each commit here feeds many tables. So a plain `go test` deals only the faults that no other soak has, and with -faults a fifth as many of all.
func TestFaultsLeaveTheViewsOfAnUndisturbedRun(t *testing.T) {
	long := *count != len(faults)
	run := func(t *testing.T, server *testdb.Server, cluster *testdb.Cluster, common []fault, deck ...fault) {
		n := len(deck)
		if long {
			deck = append(deck, common...)
			n = max(len(deck), *count/5)
		}
		d := nestedRows(t)
		d.views, d.cluster = true, cluster
		r := newRig(t, server, d, uint64(n/4+1)*roundSize)
		soak(t, r, deck, n)
		harness.Run(t, "verify", "--dsn", r.dsn)
	}
	for _, version := range []string{testdb.OldestClickHouse, testdb.NewestClickHouse} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			run(t, testdb.New(t, testdb.StartClickHouse, testdb.Options{Version: version}), nil, faults,
				fault{"the database is killed in mid-commit", (*rig).killDatabaseInCommit},
				fault{"a loader is killed in mid-commit, and the spool is lost", (*rig).loseSpoolInCommit})
		})
	}
	t.Run("replicas", func(t *testing.T) {
		t.Parallel()
		cluster := testdb.NewCluster(t)
		// A replica is not restored by itself: it would fetch from the other what it lacks.
		common := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
			return f.name == "the database is restored" || f.name == "the database is killed"
		})
		replica := func(r *rig) *testdb.Daemon { return cluster.Replicas[r.random.IntN(2)].Daemon }
		run(t, cluster.Replicas[0], cluster, append(common, fault{"a loader is killed in mid-commit, and the spool is lost", (*rig).loseSpoolInCommit}),
			fault{"a replica is killed", func(r *rig) { r.killInCommit(replica(r)) }},
			fault{"a replica is paused", func(r *rig) { r.pauseInCommit(replica(r)) }},
			fault{"the keeper is killed", func(r *rig) { r.killInCommit(cluster.Keeper) }},
			fault{"the keeper is paused", func(r *rig) { r.pauseInCommit(cluster.Keeper) }})
	})
}

// makeViews has two views fill one table, from which two more fill a summing and an aggregating one.
func (r *rig) makeViews(dsn string) {
	engine, settings := "", " SETTINGS non_replicated_deduplication_window = 1000"
	if r.cluster != nil && dsn == r.dsn {
		engine, settings = "Replicated", ""
	}
	for _, statement := range []string{
		`CREATE TABLE activity (block UInt64, who String, amount UInt256) ENGINE = ` + engine + `MergeTree PARTITION BY block % 2 ORDER BY block` + settings,
		`CREATE TABLE sums (block UInt64, n UInt64, amount UInt256) ENGINE = ` + engine + `SummingMergeTree ORDER BY block` + settings,
		`CREATE TABLE counts (block UInt64, initial String, n SimpleAggregateFunction(sum, UInt64)) ENGINE = ` + engine + `AggregatingMergeTree ORDER BY (block, initial)` + settings,
		`CREATE MATERIALIZED VIEW to_sums TO sums AS SELECT block, count() AS n, sum(amount) AS amount FROM activity GROUP BY block`,
		`CREATE MATERIALIZED VIEW to_counts TO counts AS SELECT block, left(who, 3) AS initial, count() AS n FROM activity GROUP BY block, initial`,
		`CREATE MATERIALIZED VIEW from_fills TO activity AS SELECT _block_number_ AS block, taker AS who, amount FROM fills`,
		`CREATE MATERIALIZED VIEW from_fees TO activity AS SELECT _block_number_ AS block, recipient AS who, toUInt256(amount) AS amount FROM fees`,
	} {
		harness.Query(r.t, dsn, statement)
	}
}

func (r *rig) servers() []*testdb.Server {
	if r.cluster != nil {
		return r.cluster.Replicas[:]
	}
	return []*testdb.Server{r.server}
}

func (r *rig) everyDSN() (all []string) {
	u, err := url.Parse(r.dsn)
	require.NoError(r.t, err)
	for _, server := range r.servers() {
		u.Host = server.Addr()
		all = append(all, u.String())
	}
	return all
}

// dump has the views' tables as if all their parts were merged.
func (r *rig) dump(dsn, schema string) harness.Tables {
	tables := harness.Dump(r.t, dsn, schema)
	if r.views {
		merged := harness.Dump(r.t, dsn+"?final=1", schema)
		tables["sums"], tables["counts"] = merged["sums"], merged["counts"]
		require.NotEmpty(r.t, tables["counts"])
	}
	return tables
}

// inCommit strikes a few milliseconds into one of the statements of a commit.
func (r *rig) inCommit(strike func()) {
	struck, delay := make(chan struct{}), time.Duration(r.random.IntN(20_000))*time.Microsecond
	r.atCommit(func() { time.AfterFunc(delay, func() { strike(); close(struck) }) }, nil)
	<-struck
	r.keepBusy()
}

func (r *rig) loseSpoolInCommit() {
	r.inCommit(r.live.loader.Kill)
	r.live.Kill()
	r.deleteSpool(r.live)
	r.live.loader.Restart()
	r.start(r.live)
}

func (r *rig) killDatabaseInCommit() {
	r.killInCommit(r.server.Daemon)
	r.tendDoubt()
}

func (r *rig) killInCommit(member *testdb.Daemon) {
	r.inCommit(member.Kill)
	require.NoError(r.t, member.Start())
}

// pauseInCommit is for longer than a session lasts, every other time.
func (r *rig) pauseInCommit(member *testdb.Daemon) {
	r.inCommit(member.Pause)
	time.Sleep([]time.Duration{time.Second, 7 * time.Second}[r.random.IntN(2)])
	r.keepBusy()
	member.Resume()
}

var (
	intentID = regexp.MustCompile(`"intent":\{"id":"(\w+)"`)
	doubted  = regexp.MustCompile(`blocks ([-\d, ]+) are in doubt, because the server went down.*may have some of their rows: (.*?)\. Remove.*--resolved (\w+)`)
)

// tendDoubt follows a crash of the one server, which either leaves no intent from before it, or stops the writers with a doubt.
// It then deletes just what that names, so that any other wrong row stays to be found.
func (r *rig) tendDoubt() {
	if !r.views {
		return
	}
	intents := func() []string {
		return intentID.FindAllString(fmt.Sprint(harness.Query(r.t, r.dsn, `SELECT record FROM _weir_ledger_ ORDER BY slot, _lease_ DESC, step DESC LIMIT 1 BY slot`)), -1)
	}
	var doubt []string
	for before, deadline := intents(), time.Now().Add(harness.Patience); ; r.chain.Push(1) {
		open := slices.ContainsFunc(intents(), func(id string) bool { return slices.Contains(before, id) })
		if doubt = doubted.FindStringSubmatch(harness.Run(r.t, "status", "--dsn", r.dsn)); doubt != nil {
			break
		} else if !open {
			return
		}
		require.True(r.t, time.Now().Before(deadline), r.live.Stderr())
	}
	r.chain.Push(1)
	require.Contains(r.t, r.live.Fails(), doubt[3])
	r.backfill.Wait()
	r.t.Logf("blocks %s are in doubt in %s", doubt[1], doubt[2])
	for blocks := range strings.SplitSeq(doubt[1], ", ") {
		first, last, isRun := strings.Cut(blocks, "-")
		if !isRun {
			last = first
		}
		for table := range strings.SplitSeq(doubt[2], ", ") {
			harness.Query(r.t, r.dsn, fmt.Sprintf(`ALTER TABLE %s DELETE WHERE block BETWEEN %s AND %s SETTINGS mutations_sync = 2`, table, first, last))
		}
	}
	harness.Run(r.t, "setup", r.pkg, "--dsn", r.dsn, "--resolved", doubt[3])
	r.start(r.live)
	r.start(r.backfill)
}
