package sqltest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
)

const indexed = `CREATE TABLE owners (id text PRIMARY KEY, name text UNIQUE);
	CREATE TABLE pets (id text PRIMARY KEY, owner text CONSTRAINT checks REFERENCES owners DEFERRABLE, vet text CONSTRAINT cascades REFERENCES owners ON DELETE SET NULL);
	CREATE INDEX "it's odd" ON pets (lower(id) DESC) INCLUDE (vet) WHERE owner <> '$1';
	CREATE INDEX for_the_cascade ON pets (vet);
	COMMENT ON INDEX "it's odd" IS 'a comment';
	CREATE TABLE visits (day int, pet text CONSTRAINT visited REFERENCES pets) PARTITION BY RANGE (day);
	CREATE TABLE visits_all PARTITION OF visits DEFAULT;
	CREATE INDEX by_pet ON visits (pet)`

// definitions lists the user's indexes and foreign keys.
func (r *rig) definitions() (names []string, all [][]string) {
	all = r.sql(`SELECT x.relname::text COLLATE "C", pg_get_indexdef(x.oid), indisvalid, obj_description(x.oid, 'pg_class') FROM pg_index JOIN pg_class x ON x.oid = indexrelid
		WHERE relnamespace = 's'::regnamespace AND NOT starts_with(indrelid::regclass::text, '_')
		UNION ALL SELECT conname, pg_get_constraintdef(oid), convalidated, conrelid::regclass::text FROM pg_constraint WHERE contype = 'f' ORDER BY 1, 4`)
	for _, row := range all {
		names = append(names, row[0])
	}
	return names, all
}

func TestIndexesAndForeignKeysAreSetAsideOnRequestAndComeBackAsTheyWere(t *testing.T) {
	t.Parallel()
	r := newRig(t, indexed, []change{create("owners", "o", nil)}, []change{create("pets", "p", texts{"owner": "o"})})
	r.run("setup")
	_, made := r.definitions()
	r.run("sink", "-t", "2")
	_, now := r.definitions()
	require.Equal(t, made, now)

	for _, bringBack := range []func(){
		func() { r.run("constraints apply") },
		func() { // A run that reaches the head does it too.
			r.start().Until("nothing is aside", func() bool { return r.rows("_weir_aside_") == "" })
		},
	} {
		r.run("constraints drop", "--yes")
		r.run("constraints drop", "--yes")
		r.run("sink", r.toFinality())
		left, _ := r.definitions()
		assert.Equal(t, []string{"cascades", "for_the_cascade", "owners_name_key", "owners_pkey", "pets_pkey"}, left)
		assert.Regexp(t, `absent +pets.checks +FOREIGN KEY`, r.run("constraints status"))

		bringBack()
		_, now = r.definitions()
		assert.Equal(t, made, now)
	}
}

func TestAForeignKeyThatTheRowsBreakStaysAside(t *testing.T) {
	t.Parallel()
	r := newRig(t, indexed, []change{create("pets", "p", texts{"owner": "nobody"})})
	r.run("setup")
	_, made := r.definitions()
	r.run("constraints drop", "--yes")
	r.run("sink", r.toFinality())
	p := harness.Start(t, r.args("constraints apply")...)
	assert.Contains(t, p.Fails()+p.Stdout(), "nobody")
	assert.Equal(t, "(checks)", r.rows("(SELECT name FROM _weir_aside_)"))

	r.sql(`INSERT INTO owners VALUES ('nobody')`)
	r.run("constraints apply")
	_, now := r.definitions()
	assert.Equal(t, made, now)
}
