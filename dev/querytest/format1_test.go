package querytest

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

// asFormat1 takes from a PostgreSQL ledger all that format 2 added, and gives it the flags that the first release recorded.
func (s shelf) asFormat1(dsn, list string) {
	settings, err := json.Marshal(map[string]string{"chain": s.description, "pools": list})
	require.NoError(s.t, err)
	harness.Query(s.t, dsn, `ALTER TABLE _weir_ranges_ DROP COLUMN details; DROP TABLE _weir_notes_ CASCADE;
		UPDATE _weir_dataset_ SET format = 1, dataset = jsonb_set(dataset::jsonb - 'revisions' - 'layout_rules' #- '{module,recipe}', '{module,settings}', '`+string(settings)+`')`)
}

func TestBlocksOfFormat1ThatLackedPoolsAreFoundOut(t *testing.T) {
	t.Parallel()
	s, dsn := newShelf(t), testdb.Postgres(t)
	s.load(dsn, "db_out", secondHalf, "--new-pools-only")
	s.asFormat1(dsn, "")
	harness.Query(t, dsn, "GRANT SELECT ON ALL TABLES IN SCHEMA public TO pg_monitor")

	s.load(dsn, "db_out", firstHalf)
	require.Equal(t, "t", harness.Value(t, dsn, "SELECT has_table_privilege('pg_monitor', '_weir_notes_', 'SELECT')"))
	requireOnlyNewPoolsKnown(s, dsn)
	harness.Fail(t, "verify", "--dsn", dsn)
	startProvider(t, providerOptions{}).load(t, dsn, "db_out")
	s.requireStraight(dsn, "db_out", everything)
}

func TestBlocksOfFormat1FromAProviderAreNotPaidForAgain(t *testing.T) {
	t.Parallel()
	s, dsn, p := newShelf(t), testdb.Postgres(t), startProvider(t, providerOptions{})
	p.load(t, dsn, "db_out", secondHalf)
	s.asFormat1(dsn, "")
	p.load(t, dsn, "db_out")
	require.Len(t, p.Requests(), 2)
	require.Len(t, p.Requests()[1].Sent, 100)
	s.requireStraight(dsn, "db_out", everything)
}

func TestAListOfFormat1GoesOnAndCanBeReplaced(t *testing.T) {
	t.Parallel()
	s, dsn := newShelf(t), testdb.Postgres(t)
	short := s.list(99, func(lines []string) []string {
		return slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "v4") })
	})
	s.load(dsn, "db_out", span.Span{Start: 100, Stop: 150}, "--pools", short)
	s.asFormat1(dsn, short)
	require.Contains(t, harness.Fail(t, startProvider(t, providerOptions{}).sinkArgs(dsn, "db_out", "-s", "150")...), "was loaded with the list")

	// Even if the file has been put right where it is.
	require.NoError(t, os.Rename(s.list(99), short))
	s.load(dsn, "db_out", span.Span{Start: 150, Stop: 200})
	s.load(dsn, "db_out", secondHalf, "--pools", short, "--replace-pools")
	s.requireStraight(dsn, "db_out", secondHalf)
}
