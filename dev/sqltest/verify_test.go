package sqltest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

const shop = `
	CREATE TABLE owners (id text PRIMARY KEY, visits int, seen timestamptz DEFAULT now(), serial bigserial);
	CREATE TABLE pets (id text PRIMARY KEY, owner text REFERENCES owners ON DELETE CASCADE, age int);
	CREATE TABLE events (id int PRIMARY KEY, what text) PARTITION BY RANGE (id);
	CREATE TABLE early PARTITION OF events FOR VALUES FROM (0) TO (10);
	CREATE TABLE late (what text, id int NOT NULL);
	ALTER TABLE events ATTACH PARTITION late DEFAULT;
	CREATE TABLE kinds (id text PRIMARY KEY);
	INSERT INTO kinds VALUES ('cat');`

var shopping = [][]change{
	{upsert("owners", "ann", texts{"visits": "1"}), upsert("owners", "bob", texts{"visits": "2"}), upsert("owners", "cy", texts{"visits": "3"})},
	{create("pets", "rex", texts{"owner": "ann", "age": "3"}), create("pets", "tom", texts{"owner": "bob", "age": "4"}), upsert("owners", "ann", texts{"visits": "5"})},
	{remove("owners", "bob"), create("events", "1", texts{"what": "a"}), create("events", "2", texts{"what": "b"}), update("events", "2", texts{"id": "20"})},
}

// findings is what a verify that must fail has printed.
func (r *rig) findings(flags ...string) string {
	r.t.Helper()
	p := harness.Start(r.t, r.args("verify", flags...)...)
	p.Fails()
	return p.Stdout()
}

func (r *rig) source() string { return "--endpoint=" + r.chain.Endpoint() }

func (r *rig) load() { r.run("setup"); r.run("sink", r.toFinality()) }

func TestVerifyCountsTheRowsAndTakesTheUsersWord(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop, shopping...)
	r.load()
	r.sql(`INSERT INTO kinds VALUES ('dog'); ALTER TABLE early RENAME TO first`)
	require.Equal(t, "Checked 3 blocks (1-3), with 5 rows: 0 findings.\n"+
		"Not checked: the number of rows in kinds, since no block has added a row there.\n"+
		"Not checked: the values in your own tables: give a source.\n", r.run("verify"))
	require.Contains(t, r.run("verify", "-s", "2"), "Not checked: your own tables, which are read only whole")

	r.sql(`DELETE FROM pets; INSERT INTO owners (id) VALUES ('eve'); DROP TABLE late; DELETE FROM _blocks_ WHERE number = 2`)
	require.Contains(t, r.findings(), "blocks 1-3: table late is gone\nblocks 1-3: table _blocks_ has 2 rows, and Weir left 3\n"+
		"blocks 1-3: table owners has 3 rows, and Weir left 2\nblocks 1-3: table pets has 0 rows, and Weir left 1\n")

	// A later run does not hide it.
	r.push([]change{create("pets", "kit", texts{"owner": "cy"})})
	r.finalize()
	r.run("sink", r.toFinality())
	require.Contains(t, r.findings(), "table pets has 1 row, and Weir left 2")
	r.run("verify", "--accept-counts")
	r.sql(`DELETE FROM pets`)
	require.Contains(t, r.findings(), "table pets has 0 rows, and Weir left 1\nChecked")
}

func TestCountsFollowTriggersAndScripts(t *testing.T) {
	t.Parallel()
	r := newRig(t, `
		CREATE TABLE items (id text PRIMARY KEY); CREATE TABLE log (id text);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			INSERT INTO log VALUES (NEW.id), (NEW.id);
			IF NEW.id LIKE 'wipe%' THEN TRUNCATE log; INSERT INTO log VALUES ('wiped'); END IF;
			RETURN NULL; END $$;
		CREATE TRIGGER note AFTER INSERT ON items FOR EACH ROW EXECUTE FUNCTION note();`,
		[]change{create("items", "a", nil), create("items", "b", nil)})
	p := r.follow()
	sound := func(rows int) {
		t.Helper()
		r.awaitHead(p)
		require.Contains(t, r.run("verify"), fmt.Sprintf("with %d rows: 0 findings", rows))
	}
	sound(6)
	r.push([]change{create("items", "wipe", nil), create("items", "c", nil)})
	sound(7)
	r.reorg(1, nil, []change{create("items", "d", nil)})
	sound(9)
	require.Contains(t, r.run("verify", r.source()), "compared 1 table with a replay of the source: 0 findings.\n"+
		"Not checked: the values in log, since a trigger, rule or function of yours may write there")
	require.Equal(t, "6", r.value(`SELECT count(*) FROM log`), "the replay has fired no trigger")

	migration := filepath.Join(t.TempDir(), "migration.sql")
	require.NoError(t, os.WriteFile(migration, []byte(`DELETE FROM log WHERE id = 'a'; SAVEPOINT x; DELETE FROM log; ROLLBACK TO x`), 0o600))
	r.run("setup", "--script", migration)
	sound(7)

	// The server counts a row that is written and taken back.
	r.sql(`CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		BEGIN INSERT INTO log VALUES (NEW.id); PERFORM 1 / 0; EXCEPTION WHEN division_by_zero THEN NULL; END; RETURN NULL; END $$`)
	r.push([]change{create("items", "e", nil)})
	r.awaitHead(p)
	require.Contains(t, r.run("verify"), "0 findings.\nNot checked: the number of rows in items, log, since a trigger may have called note(), which can take back")
}

func TestAReplayFindsChangedValuesBesideALiveExtractor(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop, shopping...)
	r.asOwner()
	r.sql(`GRANT SET ON PARAMETER session_replication_role TO PUBLIC`)
	t.Cleanup(func() { r.sql(`REVOKE SET ON PARAMETER session_replication_role FROM PUBLIC`) })
	p := r.follow()
	r.push([]change{remove("owners", "ann"), upsert("owners", "cy", texts{"visits": "9"}), update("events", "20", texts{"what": "c"})})
	r.awaitHead(p)
	before := harness.Dump(t, r.admin, "s")
	require.Contains(t, r.run("verify", r.source()), "compared 3 tables with a replay of the source: 0 findings.\n"+
		"Not checked: the number of rows in kinds, since no block has added a row there.\n"+
		"Not checked: the values in owners.seen, owners.serial, since a default may differ from run to run.\n"+
		"Not checked: the values in kinds, since not all that is there came from blocks.\n")
	harness.RequireSame(t, before, harness.Dump(t, r.admin, "s"))
	require.Equal(t, "5", r.value(`SELECT last_value FROM owners_serial_seq`))
	require.Contains(t, r.fail("verify", r.source(), "-s", "2"), "leave out -s")

	r.finalize()
	r.awaitHead(p)
	r.sql(`ALTER TABLE events ADD COLUMN theirs int; UPDATE events SET theirs = id`)
	r.run("verify", r.source())
	// Neither shows in a count.
	r.sql(`UPDATE events SET what = CASE what WHEN 'a' THEN 'c' ELSE 'a' END; UPDATE owners SET visits = NULL`)
	r.dsn = testdb.PgBouncer(t, r.admin)
	require.Regexp(t, `^blocks 1-16: table events has other values than the source gives, in what
blocks 1-16: table owners has other values than the source gives, in visits
Checked`, r.findings(r.source()))

	other := newRig(t, shop, append(shopping[:2:2], make([][]change, 14)...)...)
	require.Contains(t, r.findings(other.source()), "table events has 2 rows, and the source gives 0")
}

func TestAKilledReplayLeavesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop, shopping...)
	r.load()
	requests := len(r.chain.Requests())
	r.chain.StallAt(2)
	p := harness.Start(t, r.args("verify", r.source())...)
	p.Until("it streams", func() bool { return len(r.chain.Requests()) > requests })
	p.Kill()
	require.Eventually(t, func() bool {
		return r.value(`SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'`) == "1"
	}, harness.Patience, 20*time.Millisecond)
	require.Equal(t, "0", r.value(`SELECT count(*) FROM pg_class WHERE relpersistence = 't'`))
}

func TestARunDoesNotBuildOnATableThatWasRestoredAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop, shopping...)
	r.load()
	harness.Query(t, r.admin, `VACUUM FULL s.owners`)
	r.run("sink", r.toFinality())
	r.sql(`ALTER TABLE pets RENAME TO lost; CREATE TABLE pets (LIKE lost INCLUDING ALL); DROP TABLE lost`)
	for range 2 {
		require.Contains(t, r.fail("sink", r.toFinality()), "table pets has 0 rows, and Weir left 1, as after a restore")
	}
	r.run("verify", "--accept-counts")
	r.run("sink", r.toFinality())
}

func TestDropLeavesTheUsersTablesWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop+`CREATE INDEX by_age ON pets (age);`, shopping...)
	r.load()
	r.run("constraints drop", "--yes")
	require.Contains(t, r.fail("drop", "--yes"), "(by_age): run `weir constraints apply` first")
	r.run("constraints apply")
	r.run("drop", "--yes")
	require.Equal(t, "(rex,ann,3)", r.rows("pets"))
	require.Equal(t, [][]string{{"by_age"}}, r.sql(`SELECT relname FROM pg_class WHERE relname ~ '^(_weir_|_blocks_|by_age)'
		UNION ALL SELECT tgname FROM pg_trigger WHERE NOT tgisinternal UNION ALL SELECT proname FROM pg_proc WHERE proname ~ '^_weir_'`))
	require.Contains(t, r.fail("setup"), "holds rows that no ledger accounts for")
}

func TestNothingIsFoundWhereTheServerKeepsNoCount(t *testing.T) {
	t.Parallel()
	r := newRig(t, shop, shopping...)
	r.run("setup")
	r.run("sink", "-t", "2")
	database := r.value(`SELECT current_database()`)
	r.sql(`ALTER DATABASE ` + database + ` SET track_counts = off`)
	r.run("sink", r.toFinality())
	require.Regexp(t, `0 findings.\nNot checked: the number of rows in .*owners, pets, since the server had track_counts off`, r.run("verify"))
	r.sql(`ALTER DATABASE ` + database + ` RESET track_counts`)
	require.Contains(t, r.run("verify", "--accept-counts"), "with 6 rows: 0 findings")
}

func TestARoleThatOwnsNoTableReplaysAndDrops(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", []change{create("Odd's table", "1", texts{"Odd.column": "a"})})
	role := r.login()
	r.sql(`CREATE SCHEMA s; CREATE TABLE s."Odd's table" (id int PRIMARY KEY, "Odd.column" text, n int GENERATED ALWAYS AS IDENTITY);
		GRANT USAGE, CREATE ON SCHEMA s TO ` + role + `; GRANT ALL ON ALL TABLES IN SCHEMA s TO ` + role)
	r.run("sink", r.toFinality())
	require.Contains(t, r.run("verify", r.source()), "compared 1 table with a replay of the source: 0 findings")
	r.run("drop", "--yes")
	require.Equal(t, "0", r.value(`SELECT count(*) FROM pg_trigger`))
}

func TestALongReplayGoesInSegmentsWithOrWithoutAPooler(t *testing.T) {
	t.Parallel()
	var history [][]change
	for i := range 20 {
		history = append(history, []change{upsert("pages", fmt.Sprint(i%3), texts{"body": fmt.Sprint(i, strings.Repeat("x", 1<<20))})})
	}
	r := newRig(t, `CREATE TABLE pages (id int PRIMARY KEY, body text)`, history...)
	r.load()
	for _, r.dsn = range []string{r.admin, testdb.PgBouncer(t, r.admin)} {
		require.Contains(t, r.run("verify", r.source()), "compared 1 table with a replay of the source: 0 findings")
	}
	require.Eventually(t, func() bool { return r.value(`SELECT count(*) FROM pg_class WHERE relpersistence = 't'`) == "0" }, harness.Patience, 20*time.Millisecond)
}
