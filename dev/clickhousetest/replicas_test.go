package clickhousetest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

// on returns the rig as one replica sees it.
func (r *rig) on(replica *testdb.Server, database string) *rig {
	return &rig{t: r.t, pkg: r.pkg, chain: r.chain, dsn: replica.DSN(database)}
}

func TestReplicas(t *testing.T) {
	t.Parallel()
	cluster := testdb.NewCluster(t)
	first, second := cluster.Replicas[0], cluster.Replicas[1]

	t.Run("a run on each replica of a Replicated database leaves every row on both", func(t *testing.T) {
		name := cluster.ReplicatedDatabase(t)
		r := newScripted(t, cluster.DSN(name), shopScript, shopChanges)
		r.setup().Succeeds()
		one, other := r.on(first, name).sink("-t", "20", "--db-write-max-size", "4KB"), r.on(second, name).sink("-s", "20", "-t", "40", "--db-write-max-size", "4KB")
		one.Succeeds()
		other.Succeeds()
		for _, replica := range cluster.Replicas {
			r.on(replica, name).requireShop()
			require.Equal(t, "1 40", r.on(replica, name).value(`SELECT start, stop FROM _weir_ranges_`))
		}
	})

	t.Run("--cluster spreads a script, and is needed once", func(t *testing.T) {
		r := newScripted(t, cluster.DSN("shop"), shopScript, shopChanges)
		require.Contains(t, r.setup().Fails(), "names several servers, and the database is not replicated")
		require.Contains(t, r.setup("--cluster", "other").Fails(), `no cluster "other"`)
		r.setup("--cluster", "default").Succeeds()
		r.on(second, "shop").sink("-t", "40").Succeeds()
		for _, replica := range cluster.Replicas {
			r.on(replica, "shop").requireShop()
		}
	})

	t.Run("views must be alike and replicated, and a deep reorg is the user's to remove", func(t *testing.T) {
		r := newPayments(t, cluster.DSN("own"))
		r.setup("--cluster", "default").Succeeds()
		require.Contains(t, r.status(), "takes final blocks only, because no row can be taken back safely from replicas")
		r.sql(`CREATE TABLE local ON CLUSTER default (amount UInt64) ENGINE = MergeTree ORDER BY ()`, `CREATE MATERIALIZED VIEW v TO local AS SELECT amount FROM payments`)
		p := r.on(second, "own").sink("--undo-buffer-size", "1")
		p.Logs("the replicas do not have the same materialized views")
		r.sql(`CREATE MATERIALIZED VIEW IF NOT EXISTS v ON CLUSTER default TO local AS SELECT amount FROM payments`)
		require.Contains(t, p.Fails(), "make it with the engine ReplicatedMergeTree")
		r.sql(`DROP TABLE v ON CLUSTER default`)
		p = p.Again()
		r.await(p, 43)

		r.chain.Reorg(2, 3)
		doubt := p.Fails()
		require.Contains(t, doubt, "blocks 42 are in doubt")
		require.Contains(t, doubt, "`own`.`payments`")
		id := idAfter(t, "--resolved", doubt)
		r.sql(regexp.MustCompile("DELETE FROM [^;]*").FindAllString(r.setup("--resolved", id).Fails(), -1)...)
		r.setup("--resolved", id).Succeeds()
		r.await(p.Again(), 44)
		for _, replica := range cluster.Replicas {
			require.Equal(t, "2 1127", r.on(replica, "own").value(`SELECT count(), sum(amount) FROM payments WHERE _block_number_ = 42`))
		}
	})

	t.Run("the documented grants are enough", func(t *testing.T) {
		page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "clickhouse.md"))
		require.NoError(t, err)
		for _, statement := range regexp.MustCompile("(?m)^(CREATE USER|GRANT) .*;$").FindAllString(string(page), -1) {
			for _, replica := range cluster.Replicas {
				require.NoError(t, replica.Exec(t.Context(), statement))
			}
		}
		r := newPayments(t, cluster.DSN("chain"))
		restricted := &rig{t: t, pkg: r.pkg, chain: r.chain, dsn: strings.Replace(r.dsn, "default@", "weir:secret@", 1)}
		restricted.setup("--cluster", "default").Succeeds()
		r.sql(`CREATE TABLE total ON CLUSTER default (amount UInt64) ENGINE = ReplicatedSummingMergeTree ORDER BY ()`,
			`CREATE MATERIALIZED VIEW v ON CLUSTER default TO total AS SELECT amount FROM payments`)
		restricted.sink("-t", "3").Succeeds()
		require.Equal(t, "12", r.on(second, "chain").value(`SELECT sum(amount) FROM total`))
	})

	t.Run("a dataset on one server stays there", func(t *testing.T) {
		r := newPayments(t, first.Database(t))
		r.sink("-t", "10").Succeeds()
		require.Contains(t, r.sink("-t", "20", "--cluster", "default").Fails(), "on this server alone")
		r.sql(`CREATE TABLE shard (amount UInt64) ENGINE = MergeTree ORDER BY ()`, `CREATE TABLE sharded AS shard ENGINE = Distributed(default, currentDatabase(), shard, rand())`,
			`CREATE MATERIALIZED VIEW v TO sharded AS SELECT amount FROM payments`)
		require.Contains(t, r.sink("-t", "20").Fails(), "engine Distributed")
	})

	t.Run("pool state, with its notes and views, and a host that is down", func(t *testing.T) {
		const blocks = 30
		file := t.TempDir() + "/blocks.dbin"
		require.NoError(t, os.WriteFile(file, testchain.Dbin(testchain.New(t, blocks).Blocks, testchain.Extended), 0o600))
		load := func(dsn string) {
			harness.Run(t, "sink", "pool-state", "--chain", testchain.DescriptionFile(t), "--blocks", file, "--new-pools-only", "--dsn", dsn)
		}
		alone, name := first.Database(t), cluster.ReplicatedDatabase(t)
		load(alone)
		load(strings.Replace(cluster.DSN(name), "@", "@"+harness.FreeAddr(t)+",", 1))
		const pools = `SELECT * FROM pools ORDER BY ALL`
		require.NotEmpty(t, harness.Query(t, alone, pools))
		for _, replica := range cluster.Replicas {
			harness.RequireSame(t, harness.Dump(t, alone, ""), harness.Dump(t, replica.DSN(name), ""))
			require.Equal(t, harness.Query(t, alone, pools), harness.Query(t, replica.DSN(name), pools))
			harness.Run(t, "verify", "--dsn", replica.DSN(name))
		}
		harness.Run(t, "drop", "--dsn", cluster.DSN(name), "--schema", name, "--yes")
		for _, replica := range cluster.Replicas {
			require.Empty(t, harness.Query(t, replica.DSN(name), `SELECT name FROM system.tables WHERE database = currentDatabase()`))
		}
	})

	t.Run("a drop reaches every replica", func(t *testing.T) {
		r := newPayments(t, first.DSN("default"))
		r.sink("-t", "10", "--cluster", "default", "--schema", "doomed").Succeeds()
		harness.Run(t, "drop", "--dsn", cluster.Replicas[1].DSN("default"), "--schema", "doomed", "--yes")
		for _, replica := range cluster.Replicas {
			require.Empty(t, harness.Query(t, replica.DSN("default"), `SELECT name FROM system.databases WHERE name = 'doomed'`))
		}
	})
}
