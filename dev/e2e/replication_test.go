package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestASubscriberFollowsReorgs(t *testing.T) {
	t.Parallel()
	publisher, subscriber, chain := testdb.NewPostgres(t), testdb.Postgres(t), startCounting(t, 30)
	require.NoError(t, publisher.Exec(t.Context(), "ALTER SYSTEM SET wal_level = logical"))
	publisher.Kill()
	require.NoError(t, publisher.Start())
	dsn := publisher.Database(t)

	// The subscriber's tables are those of a first run, and the ledger comes with the rows.
	harness.Run(t, "setup", chain.pkg, "--dsn", dsn)
	harness.Run(t, "setup", chain.pkg, "--dsn", subscriber)
	harness.Query(t, subscriber, "TRUNCATE _weir_dataset_")
	harness.Query(t, dsn, "CREATE PUBLICATION everything FOR ALL TABLES")
	harness.Query(t, subscriber, "CREATE SUBSCRIPTION everything CONNECTION '"+dsn+"' PUBLICATION everything")
	defer harness.Query(t, subscriber, "DROP SUBSCRIPTION everything")

	run := chain.sink(dsn)
	for depth := range uint64(4) {
		chain.reaches(run, dsn, 0)
		chain.Reorg(depth+1, depth+2)
	}
	chain.reaches(run, dsn, 0)
	chain.reaches(run, subscriber, 0)
	harness.RequireSame(t, harness.Dump(t, dsn, ""), harness.Dump(t, subscriber, ""))
}
