package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestADatabaseWithTheReplicatedEngineIsRefused(t *testing.T) {
	t.Parallel()
	cluster, chain := testdb.NewCluster(t), startCounting(t, 30)
	name := cluster.ReplicatedDatabase(t)
	for _, replica := range cluster.Replicas {
		dsn := replica.DSN(name)
		require.Contains(t, chain.sink(dsn, "-t", "20").Fails(), "Replicated engine")
		require.Contains(t, harness.Fail(t, "setup", chain.pkg, "--dsn", dsn), "Replicated engine")
	}
	for _, replica := range cluster.Replicas {
		dsn := replica.DSN(name)
		harness.Query(t, dsn, "SYSTEM SYNC DATABASE REPLICA "+name)
		require.Empty(t, harness.Query(t, dsn, "SELECT name FROM system.tables WHERE database = currentDatabase()"))
	}
	require.Empty(t, chain.Requests(), "no block is paid for")

	// The way on that the refusal names.
	dsn := cluster.Replicas[0].Database(t)
	chain.sink(dsn, "-t", "20").Succeeds()
	require.Equal(t, "20", harness.Value(t, dsn, "SELECT count() FROM Position"))
}
