package sqltest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestASequenceThatIsLookedUpForEachRowNumbersRowsInTheirOrder(t *testing.T) {
	t.Parallel()
	var block []change
	for _, id := range "jihgfedcba" {
		block = append(block, upsert("notes", string(id), texts{"n": "1"}))
	}
	r := newRig(t, `CREATE SEQUENCE places; CREATE TABLE notes (id text PRIMARY KEY, n int, place bigint DEFAULT nextval('places'::text))`, block)
	r.load()
	require.Equal(t, "jihgfedcba", r.value(`SELECT string_agg(id, '' ORDER BY place) FROM notes`))
}
