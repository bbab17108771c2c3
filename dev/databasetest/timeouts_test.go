package databasetest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

// Each kind of work is made to take longer than the role's timeout of a second.
func TestTheRolesTimeoutsStallNothing(t *testing.T) {
	t.Parallel()
	server := testdb.New(t, testdb.StartPostgres, testdb.Options{Version: testdb.NewestPostgres, NoSync: true})
	for _, timeout := range []string{"statement_timeout", "transaction_timeout"} {
		for _, pooled := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, pooled %v", timeout, pooled), func(t *testing.T) {
				t.Parallel()
				direct, chain := server.Database(t), startChain(t, 30)
				_, name := parts(t, direct)
				admin := direct + "&" + timeout + "=0"
				chain.setUp(direct)
				onInsert(t, admin, `PERFORM pg_sleep(0.1)`)
				harness.Query(t, admin, `
					CREATE SEQUENCE updates;
					CREATE FUNCTION slow_update() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
						IF nextval('updates') = 1 THEN PERFORM pg_sleep(1.2); END IF; RETURN NEW; END $$;
					CREATE TRIGGER slow BEFORE INSERT ON _weir_dataset_ FOR EACH ROW EXECUTE FUNCTION slow_update();
					CREATE FUNCTION slow_value(n bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN PERFORM pg_sleep(0.08); RETURN n; END $$;
					CREATE STATISTICS slow_analysis ON slow_value(n) FROM items;
					CREATE FUNCTION slow_ddl() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
						IF current_query() LIKE '%items_pk%' THEN PERFORM pg_sleep(1.2); END IF; END $$;
					CREATE EVENT TRIGGER slow ON ddl_command_end EXECUTE FUNCTION slow_ddl();
					ALTER ROLE weir IN DATABASE `+name+` SET `+timeout+` = '1s'`)
				dsn := direct
				if pooled {
					dsn = testdb.PgBouncer(t, direct)
				}

				sink := chain.sink(dsn, "-t", "15")
				sink.Succeeds()
				require.NotContains(t, sink.Stderr(), `"WARN"`)
				require.True(t, chain.isIn(admin, "items", 15))
				require.Equal(t, "1", harness.Value(t, admin, `SELECT count(n_distinct) FROM pg_stats_ext_exprs`), "the table was analyzed")
				require.Contains(t, harness.Run(t, "constraints", "apply", "--dsn", dsn), "0 failed")
				require.Equal(t, "1", harness.Value(t, admin, `SELECT count(*) FROM pg_constraint WHERE conname = 'items_pk'`))

				for range 8 { // PgBouncer's sessions take turns.
					require.Equal(t, "1s", harness.Value(t, dsn, `SHOW `+timeout), "no setting is left on a shared session")
				}
				require.Equal(t, "0", harness.Value(t, admin, `SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database
					WHERE locktype = 'advisory' AND datname = current_database()`), "nor any lock")
			})
		}
	}
}
