package sqltest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/dbchanges"
)

// The digests are what `substreams sink postgres` v1.22.0 leaves of the same blocks.
func TestATimelineWithForksGivesUpstreamsTables(t *testing.T) {
	t.Parallel()
	g := dbchanges.Generator{Seed: 1, Rows: 3, Keys: 20}
	blocks := func(first, last uint64, fork string) (all [][]change) {
		for n := first; n <= last; n++ {
			all = append(all, g.Mixed(n, fmt.Sprint(n, fork)))
		}
		return all
	}
	r := newRig(t, dbchanges.Schema, blocks(1, 20, "")...)
	r.reorg(finalityLag, blocks(21, 23, "a")...)
	p := r.follow()
	r.reorg(2, blocks(22, 24, "b")...)
	r.awaitHead(p)
	r.reorg(2, blocks(23, 25, "c")...)
	r.awaitHead(p)

	for table, want := range map[string][]string{
		"transfers": {"75", "d34852136c17303cc4d7e076c77ffb85"},
		"balances":  {"20", "80b84cf8d388c73dc78b080fe7051db2"},
		"orders":    {"37", "0ac4cd518a7775997b3ca445a37236b2"},
	} {
		assert.Equal(t, want, r.sql(`SELECT count(*), md5(string_agg(x::text, chr(10) ORDER BY x::text COLLATE "C")) FROM ` + table + ` x`)[0], table)
	}
}

const family = `CREATE TABLE parents (id text PRIMARY KEY);
	CREATE TABLE children (id text PRIMARY KEY, parent text REFERENCES parents ON DELETE CASCADE)`

func TestARoleThatCannotUndoSilentlyTakesFinalBlocksOnly(t *testing.T) {
	t.Parallel()
	r := newRig(t, family, []change{create("parents", "p", nil), create("children", "c", texts{"parent": "p"})})
	role := r.asOwner()
	r.run("setup")
	r.reorg(1, []change{remove("parents", "p")})
	p := r.start("--spool-max-idle", "50ms")
	const why = `takes final blocks only, because an undo must not set off the ON DELETE of foreign key`
	p.Logs(why)
	r.await(p, r.chain.Final())
	assert.Contains(t, r.run("status"), why)
	assert.Equal(t, "(c,p)", r.rows("children"))
	r.reorg(1, []change{create("children", "d", texts{"parent": "p"})})
	r.finalize()
	r.await(p, r.chain.Final())
	assert.Equal(t, "(c,p) (d,p)", r.rows("children"))

	// With the right, the next start follows the head.
	p.Kill()
	if r.value(`SELECT current_setting('server_version_num')::int >= 150000`) == "t" {
		r.sql(`GRANT SET ON PARAMETER session_replication_role TO ` + role)
	} else {
		r.sql(`ALTER ROLE ` + role + ` SUPERUSER`)
	}
	r.push([]change{remove("parents", "p")})
	p = p.Again()
	r.awaitHead(p)
	assert.Empty(t, r.rows("children"))
	r.reorg(1, nil)
	r.awaitHead(p)
	assert.Equal(t, "(c,p) (d,p)", r.rows("children"))
	assert.NotContains(t, r.run("status"), "final blocks only")
}

func TestTablesOfAnotherRoleAreUndoneWithTheRightsThatTheManualLists(t *testing.T) {
	t.Parallel()
	r := newRig(t, "", []change{note("a", "1")})
	role := r.login()
	r.sql(`CREATE SCHEMA s; ` + notes + `GRANT USAGE, CREATE ON SCHEMA s TO ` + role + `; GRANT SELECT, INSERT, UPDATE, DELETE ON notes TO ` + role)
	r.run("setup")
	assert.Contains(t, r.run("status"), "lacks the right TRIGGER")

	r.sql(`GRANT TRIGGER ON notes TO ` + role)
	p := r.follow()
	r.push([]change{update("notes", "a", texts{"n": "2"}), note("b", "3")})
	r.awaitHead(p)
	r.reorg(1, nil)
	r.awaitHead(p)
	assert.Equal(t, "(a,1)", r.rows("notes"))
}

func TestACascadeThatComesDuringARunStopsItAtNoWrongRow(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE parents (id text PRIMARY KEY, n int); CREATE TABLE children (id text PRIMARY KEY, parent text)`,
		[]change{create("parents", "p", texts{"n": "1"}), create("children", "c", texts{"parent": "p"})})
	r.asOwner()
	p := r.follow()
	r.push([]change{update("parents", "p", texts{"n": "2"})})
	r.awaitHead(p)
	r.sql(`ALTER TABLE children ADD CONSTRAINT late FOREIGN KEY (parent) REFERENCES parents ON DELETE CASCADE`)
	r.reorg(1, nil)
	assert.Contains(t, p.Fails(), `cannot be undone, because an undo must not set off the ON DELETE of foreign key "late"`)
	require.Equal(t, "(c,p)", r.rows("children"))

	r.sql(`ALTER TABLE children DROP CONSTRAINT late`)
	r.awaitHead(p.Again())
	assert.Equal(t, "(p,1)", r.rows("parents"))
	assert.Equal(t, "(c,p)", r.rows("children"))
}

func TestAnUndoFitsTablesThatHaveBeenAlteredSince(t *testing.T) {
	t.Parallel()
	r := newRig(t, `CREATE TABLE notes (id text PRIMARY KEY, gone text, n int, word text); CREATE TABLE log (what text)`, []change{
		create("notes", "a", texts{"n": "1", "word": `"x", (y)\`}), create("notes", "b", texts{"n": "2", "word": ""}), create("log", "", texts{"what": "same"}),
	})
	p := r.follow()
	r.push([]change{update("notes", "a", texts{"n": "10", "word": "z"}), remove("notes", "b"), note("c", "3"), create("log", "", texts{"what": "same"})})
	r.awaitHead(p)
	r.sql(`ALTER TABLE notes DROP gone, ALTER n TYPE numeric, ADD added int DEFAULT 7; ALTER TABLE notes RENAME word TO said;
		UPDATE notes SET added = 8; CREATE TABLE later (id text PRIMARY KEY)`)
	r.sql(`ALTER TABLE log ALTER what TYPE varchar(9)`) // Its rows move.
	r.push([]change{create("later", "l", nil)})
	r.awaitHead(p)
	require.Equal(t, "(l)", r.rows("later"))

	r.reorg(2, nil)
	r.awaitHead(p)
	assert.Equal(t, [][]string{{"a", "1", `"x", (y)\`, "8"}, {"b", "2", "", "7"}}, r.sql(`SELECT id, n, said, added FROM notes ORDER BY 1`))
	assert.Equal(t, "(same)", r.rows("log"))
	assert.Empty(t, r.rows("later"))
}
