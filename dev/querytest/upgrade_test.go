package querytest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

func TestTheFirstReleasesViewsAreUpgradedUnderAUsersOwnAndForItsReaders(t *testing.T) {
	t.Parallel()
	dsn := testdb.Postgres(t)
	dump, err := os.ReadFile(filepath.Join(harness.Root(), "dev", "fixtures", "testdata", "format-1", "postgres", "dump.sql"))
	require.NoError(t, err)
	harness.Query(t, dsn, string(dump))
	harness.Query(t, dsn, `CREATE VIEW public.mine AS SELECT p.pool, s.fee, r.amount0, (SELECT count(*) FROM pools.pool_curve(p.pool, 199)) AS intervals
			FROM pools.pools p, pools.pool_state(p.pool, 199) s, pools.pool_reserves(p.pool, 199) r;
		GRANT USAGE ON SCHEMA pools TO pg_monitor, pg_signal_backend; GRANT SELECT ON ALL TABLES IN SCHEMA pools, public TO pg_monitor;
		GRANT SELECT ON pools._weir_ranges_, pools._weir_dataset_, pools.held_blocks TO pg_signal_backend;
		ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC`)

	// That dataset is of mainnet, whose addresses the test chain has.
	s := newShelf(t)
	description := strings.NewReplacer(testchain.Name, "mainnet", fmt.Sprint("id: ", testchain.ID), "id: 1").Replace(string(testchain.DescriptionYAML()))
	require.NoError(t, os.WriteFile(s.description, []byte(description), 0o600))
	s.load(dsn, "db_out", everything, "--schema", "pools", "-s", "190")

	require.Equal(t, "t", harness.Value(t, dsn, "SET ROLE pg_monitor; SELECT count(fee) > 5 AND count(amount0) > 5 FROM mine"))
	for _, from := range []string{"current_pool_tvl", "pool_changes", "pool_candles((SELECT min(pool) FROM pools.pools), 60, '2025-01-01', '2025-01-02')"} {
		require.NotEmpty(t, harness.Query(t, dsn, "SET ROLE pg_monitor; SELECT * FROM pools."+from))
	}
	require.Equal(t, "f", harness.Value(t, dsn, "SELECT has_table_privilege('pg_signal_backend', 'pools.pool_changes', 'SELECT')"), "it could read no rows before")
}

// The first release left liquidity out of an extended block's row unless the block wrote it, and had no parameters.
func TestTheLiquidityOfOldRowsComesFromTheirSwaps(t *testing.T) {
	t.Parallel()
	chain, blocks := testchain.New(t, chainLength), span.Span{Start: 170, Stop: chainLength}
	p := startProvider(t, providerOptions{})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "events_out", span.Span{Start: blocks.Start, Stop: 190})
		set, unwritten, dropViews := "slots = '{}'", `'{"name": "liquidity", "source": "event"}' <@ ANY (slots)`, []string{"_weir_changes_ CASCADE"}
		if harness.IsClickHouse(dsn) {
			set = "`slots.name` = arrayMap(name -> '', `slots.name`)"
			unwritten, dropViews = "`slots.source`[indexOf(`slots.name`, 'liquidity')] = 'event'", []string{"pool_state", "all_pool_states", "current_pool_states"}
		}
		d := damager{t, dsn}
		d.update(changeset, "liquidity = NULL", unwritten)
		d.update(changeset, set, "pool IN ('"+chain.Head().Pools[0].ID+"')")
		require.NotEqual(t, "0", harness.Value(t, dsn, "SELECT count(*) FROM current_pool_states WHERE liquidity IS NULL AND pool IN (SELECT pool FROM pool_swaps WHERE protocol <> 'v2')"))
		for _, view := range dropViews {
			harness.Query(t, dsn, "DROP VIEW "+view)
		}
		database := harness.Connect(t, dsn, "")
		_, err := database.Update(t.Context(), database.DefaultSchema(), func(l *ledger.Ledger) error {
			l.LayoutRules = schema.FirstRules
			return nil
		})
		require.NoError(t, err)

		// Later rows give the earlier ones their parameters.
		p.load(t, dsn, "events_out", blocks)
		w := truth{chain: chain, held: span.Set{blocks}}
		for _, n := range []uint64{175, 189} {
			b := chain.Blocks[n]
			w.checkAll(t, dsn, call(dsn, "all_pool_states", "block", n), b)
			buildConstraints(t, dsn)
			for _, pool := range w.pools(b)[:4] {
				w.check(t, selectRows(t, dsn, stateColumns, call(dsn, "pool_state", "pool", pool.ID, "block", n))[0], pool, b, b.State(pool))
			}
		}
	})
}
