package sqltest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
)

const notes = "CREATE TABLE notes (id text PRIMARY KEY, n int);\n"

func note(id, n string) change { return create("notes", id, texts{"n": n}) }

func scriptFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "own.sql")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (r *rig) hasSchema() bool {
	return r.value(`SELECT count(*) FROM pg_namespace WHERE nspname = 's'`) == "1"
}

func TestOnlySetupRunsThePackagesScriptAndOnlyOnce(t *testing.T) {
	t.Parallel()
	const script = notes + "INSERT INTO notes VALUES ('seed', 0);\n"
	r := newRig(t, script, []change{note("a", "1")})

	assert.Equal(t, script, harness.Run(t, "setup", r.pkg, "--print"))
	assert.Contains(t, r.fail("sink", r.toFinality()), "run `weir setup`")
	assert.Contains(t, harness.Fail(t, "package", "extract-proto", r.pkg), "`weir setup --print`")
	loader := harness.StartLoader(t, r.dsn)
	assert.Contains(t, harness.Fail(t, "setup", r.pkg, "--loader", loader.Addr, "--schema", "s"), "give setup --dsn")
	require.False(t, r.hasSchema())

	r.run("setup")
	harness.Run(t, "extractor", r.pkg, "-e", r.chain.Endpoint(), "--loader", loader.Addr, "--schema", "s", r.toFinality())
	r.run("setup")
	r.run("sink", r.toFinality())
	assert.Equal(t, "(a,1) (seed,0)", r.rows("notes"))
	assert.Contains(t, r.run("verify"), "Not checked: the values in your own tables")
}

func TestAScriptMayHaveWhatPsqlWouldSplitRightly(t *testing.T) {
	t.Parallel()
	r := newRig(t, "CREATE TABLE unused ()", []change{note("a", "1")})
	r.run("setup", "--script", scriptFile(t, "\ufeffbegin;\r\n-- one; 'two\r\n\r\n/* a; /* nested; */ comment */"+notes+`
		CREATE TABLE "semi;colon" (what text);
		CREATE FUNCTION one() RETURNS text LANGUAGE sql BEGIN ATOMIC SELECT CASE WHEN true THEN 'atomic;' END; END;
		DO $body$ BEGIN INSERT INTO "semi;colon" VALUES ($$dollar;$$); END $body$;
		INSERT INTO "semi;colon" VALUES (one()), (E'it\'s;'), ('back\');
		SET search_path = public;
		COMMIT; -- The end`))
	r.run("sink", r.toFinality())
	assert.Equal(t, `("back\\") (atomic;) (dollar;) (it's;)`, r.rows(`"semi;colon"`))
	assert.Equal(t, "(a,1)", r.rows("notes"))
	assert.Equal(t, "NULL", r.value(`SELECT to_regclass('unused')`))
}

func TestAWrongScriptIsRefusedByItsLineAndMakesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, notes+"CREATE TABLE é (\n  a int,\n);")
	assert.Contains(t, r.fail("setup"), `the package's schema.sql, line 4 ();): syntax error`)
	for text, want := range map[string]string{
		"COMMIT;\nSELECT 1 / 0":                  "line 3 (SELECT 1 / 0): division by zero",
		"ROLLBACK;":                              "line 2 (ROLLBACK;): the script runs as one transaction",
		"COPY notes FROM stdin;":                 "line 2 (COPY notes FROM stdin;)",
		"CREATE INDEX CONCURRENTLY ON notes (n)": "cannot run inside a transaction block",
		"SELECT 'open":                           "line 2 (SELECT 'open): unterminated",
		"DROP TABLE notes":                       "it has no tables",
	} {
		assert.Contains(t, r.fail("setup", "--script", scriptFile(t, notes+text)), want)
	}
	assert.False(t, r.hasSchema())
}

func TestAPackageWithNoScriptLoadsIntoTheUsersTables(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", []change{note("a", "1")})
	assert.Contains(t, harness.Fail(t, "setup", r.pkg, "--print"), "the package has no schema.sql")
	assert.Contains(t, r.fail("setup"), "make the tables yourself")
	r.sql(`CREATE SCHEMA s; ` + notes)
	r.run("sink", r.toFinality())
	assert.Equal(t, "(a,1)", r.rows("notes"))
}

func TestRowsThatNoLedgerAccountsForAreKeptOnlyOnRequest(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE IF NOT EXISTS notes (id text PRIMARY KEY, n int)`, []change{update("notes", "a", texts{"add:n": "1"})})
	r.sql(`CREATE SCHEMA s; ` + notes + `INSERT INTO notes VALUES ('a', 10)`)
	assert.Contains(t, r.fail("sink", r.toFinality()), "table s.notes holds rows that no ledger accounts for")
	assert.Contains(t, r.fail("setup"), "--keep-rows")
	r.run("setup", "--keep-rows")
	r.run("sink", r.toFinality())
	assert.Equal(t, "(a,11)", r.rows("notes"))
}
