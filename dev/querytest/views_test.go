package querytest

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
)

func TestViewsAreRestoredAndUpgradedUnderThoseOfTheUser(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		s := newShelf(t)
		s.load(dsn, "db_out", firstHalf)
		setup := []string{"setup", "pool-state", "--chain", s.description, "--dsn", dsn}
		pool := []string{"pool", s.chain.Blocks[99].Pools[0].ID, "--dsn", dsn}
		want := harness.Run(t, pool...)

		harness.Query(t, dsn, map[bool]string{true: "DROP VIEW pool_state", false: "DROP FUNCTION pool_state(text, bigint) CASCADE"}[harness.IsClickHouse(dsn)])
		refusal := harness.Fail(t, pool...)
		harness.Run(t, setup...)
		require.Equal(t, want, harness.Run(t, pool...))
		require.Contains(t, refusal, "weir setup")

		// An older version's view, with one of the user's on it, and another of the user's under a name of Weir's.
		harness.Query(t, dsn, "DROP VIEW held_blocks")
		harness.Query(t, dsn, map[bool]string{
			true:  "CREATE VIEW held_blocks AS SELECT 7 AS first_block, 7 AS last_block FROM _weir_held_",
			false: "CREATE VIEW held_blocks AS SELECT 7::bigint AS first_block, 7::bigint AS last_block FROM _weir_held_",
		}[harness.IsClickHouse(dsn)])
		harness.Query(t, dsn, "CREATE VIEW mine AS SELECT last_block FROM held_blocks")
		harness.Query(t, dsn, "DROP VIEW pools")
		harness.Query(t, dsn, "CREATE VIEW pools AS SELECT 'mine' AS pool")
		s.load(dsn, "db_out", firstHalf)
		require.Equal(t, "99", harness.Value(t, dsn, "SELECT last_block FROM mine"))
		require.Equal(t, "mine", harness.Value(t, dsn, "SELECT pool FROM pools"))
	})
}
