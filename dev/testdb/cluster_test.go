package testdb_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestAClusterReplicatesThroughTheLossOfEachMember(t *testing.T) {
	cluster := testdb.NewCluster(t)
	name := cluster.ReplicatedDatabase(t)
	first, second, both := cluster.Replicas[0].DSN(name), cluster.Replicas[1].DSN(name), cluster.DSN(name)
	insert := func(ctx context.Context, dsn, n string) error {
		_, err := harness.TryQuery(ctx, dsn, "INSERT INTO numbers SETTINGS insert_keeper_max_retries = 0 VALUES ("+n+")")
		return err
	}
	// The server drops an insert that repeats one which landed.
	insist := func(dsn, n string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, insert(t.Context(), dsn, n)) }, harness.Patience, 100*time.Millisecond)
	}
	await := func(dsn, want string) {
		t.Helper()
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			got, err := harness.TryQuery(t.Context(), dsn, "SELECT arraySort(groupArray(n)) FROM numbers")
			assert.NoError(c, err)
			assert.Equal(c, [][]string{{want}}, got)
		}, harness.Patience, 100*time.Millisecond)
	}

	harness.Query(t, first, "CREATE TABLE numbers (n UInt8) ENGINE = ReplicatedMergeTree ORDER BY n")
	harness.Query(t, first, "CREATE TABLE swapped (n UInt8) ENGINE = KeeperMap('/swapped') PRIMARY KEY n")
	require.Equal(t, [][]string{{"r1"}, {"r2"}}, harness.Query(t, both, "SELECT getMacro('replica') AS r FROM clusterAllReplicas(default, system.one) ORDER BY r"))
	insist(first, "1")
	await(second, "[1]")

	cluster.Replicas[0].Kill()
	require.Error(t, insert(t.Context(), first, "2"))
	insist(both, "2")
	require.NoError(t, cluster.Replicas[0].Start())
	await(first, "[1,2]")

	cluster.Keeper.Kill()
	require.Error(t, insert(t.Context(), first, "3"))
	require.NoError(t, cluster.Keeper.Start())
	insist(first, "3")
	await(second, "[1,2,3]")

	for member, n := range map[*testdb.Daemon]string{cluster.Keeper: "4", cluster.Replicas[1].Daemon: "5"} {
		member.Pause()
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		require.Error(t, cluster.Replicas[1].Exec(brief, "INSERT INTO "+name+".numbers VALUES ("+n+")"))
		cancel()
		member.Resume()
		insist(second, n)
	}
	await(first, "[1,2,3,4,5]")
}
