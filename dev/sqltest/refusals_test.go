package sqltest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
)

func TestABadChangeStopsTheRunUntilTheTableTakesIt(t *testing.T) {
	t.Parallel()
	const toText = `ALTER TABLE notes ALTER n TYPE text`
	for name, c := range map[string]struct {
		bad        []change
		said, mend string
		// rows are those of the keys below "good", in the end.
		rows string
	}{
		"an unknown table": {
			[]change{create("other", "a", nil)}, `block 2: insert .*"other".*"a".*no such table`, `CREATE TABLE other (id text PRIMARY KEY)`, ""},
		"an unknown column": {
			[]change{create("notes", "a", texts{"N": "1"})}, `block 2: insert .*"notes".*"a".*column "N"`, `ALTER TABLE notes ADD "N" int`, "(a,,1)"},
		"a bad value": {
			[]change{note("a", "1+1")}, `block 2: insert .*"notes".*"a".*column "n": invalid input`, toText, "(a,1+1)"},
		"a bad value that a later one replaces": {
			[]change{upsert("notes", "a", texts{"n": "x"}), upsert("notes", "a", texts{"n": "2"})}, `block 2: upsert .*"notes".*"a".*column "n"`, toText, "(a,2)"},
		"a sum that overflows on the way": {
			[]change{note("a", "2147483647"), update("notes", "a", texts{"add:n": "1"}), update("notes", "a", texts{"add:n": "-1"})},
			`block 2: update .*"notes".*"a".*column "n": integer out of range`, `ALTER TABLE notes ALTER n TYPE bigint`, "(a,2147483647)"},
		"a repeated key": {
			[]change{note("a", "1"), note("a", "2")}, `block 2: insert .*"notes".*"a".*column "id": duplicate key`, `ALTER TABLE notes DROP CONSTRAINT notes_pkey, ADD PRIMARY KEY (id, n)`, "(a,1) (a,2)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			good := func(block int) (changes []change) {
				for i := range 20 {
					changes = append(changes, note(fmt.Sprint("good", block, i), "0"))
				}
				return changes
			}
			keyed := func(changes []change) []change { // A key by name outlives another primary key.
				for i, c := range changes {
					changes[i].Keys = texts{"id": c.PK}
				}
				return changes
			}
			r := newRig(t, notes, keyed(good(1)), keyed(append(good(2), c.bad...)), keyed(good(3)))
			r.run("setup")
			p := r.start(r.toFinality())
			assert.Regexp(t, c.said, p.Fails())
			assert.Regexp(t, c.said, p.Again().Fails())

			r.sql(c.mend)
			p.Again().Succeeds()
			assert.Equal(t, "60", r.value(`SELECT count(*) FROM notes WHERE id >= 'good'`))
			assert.Equal(t, c.rows, r.rows(`(SELECT * FROM notes WHERE id < 'good')`))
			for _, req := range r.chain.Requests()[1:] {
				assert.True(t, req.Probe || req.From > 2, "block %d was streamed again", req.From)
			}
		})
	}
}

func TestBlocksGoInOrderOrNotAtAll(t *testing.T) {
	t.Parallel()
	var history [][]change
	for range 10 {
		history = append(history, []change{upsert("notes", "a", texts{"add:n": "1"})})
	}
	r := newRig(t, notes, history...)
	refused := func(why, command string, flags ...string) {
		t.Helper()
		assert.Regexp(t, "applied in block order, because a block may change the rows of earlier ones, and .*"+why, r.fail(command, flags...))
	}
	r.run("setup", "-s", "3")
	refused("would leave out blocks 3-4", "sink", "-s", "5", "-t", "7")
	refused("leave out --shard", "sink", "-s", "3", "-t", "9", "--shard", "0/2")
	refused("--lanes", "sink", "-s", "3", "-t", "9", "--lanes", "2")
	r.run("sink", "-s", "3", "-t", "6")
	refused("would leave out blocks 6-7", "sink", "-s", "8")
	refused("blocks 1-2 come before", "sink", "-s", "1", "-t", "9")
	refused("load into another --schema", "verify", "--repair", "-e", r.chain.Endpoint())
	require.Equal(t, "(a,3)", r.rows("notes"))

	r.run("sink", "-s", "3", "-t", "9")
	assert.Equal(t, "(a,6)", r.rows("notes"))
	assert.Empty(t, harness.Status(t, "--dsn", r.dsn, "--schema", "s")[0].Gaps)
}

func TestAStartFromTheHeadLeavesNoGapWhenItIsRunAgain(t *testing.T) {
	t.Parallel()
	count := []change{upsert("notes", "a", texts{"add:n": "1"})}
	r := newRig(t, notes, nil, nil)
	p := r.follow("-s", "-1")
	r.push(count)
	r.awaitHead(p)
	p.Kill()
	r.push(slices.Repeat([][]change{count}, 3*finalityLag)...)
	r.awaitHead(r.start("-s", "-1")) // With a new spool.
	assert.Equal(t, fmt.Sprintf("(a,%d)", 1+3*finalityLag), r.rows("notes"))
}
