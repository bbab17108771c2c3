package mendtest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestAnEmptiedDatasetIsFoundAndMended(t *testing.T) {
	t.Parallel()
	source := every(t, "v1", 7)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, source.command("sink", dsn, "-t", "50", "--apply-constraints", "manual")...)
		harness.Query(t, dsn, "ALTER TABLE notes ADD COLUMN theirs INTEGER DEFAULT 7")
		requireSound(t, dsn)
		sound := harness.Dump(t, dsn, "")
		for _, table := range []string{"notes", "_blocks_", "_weir_checksums_"} {
			harness.Query(t, dsn, "TRUNCATE TABLE "+table)
		}
		require.Contains(t, findings(t, "verify", "--dsn", dsn), "blocks 0-49: missing from _weir_checksums_")
		harness.Run(t, source.verify(dsn, "--repair")...)
		harness.RequireSame(t, sound, harness.Dump(t, dsn, ""))
	})
}

func TestARunDoesNotBuildOnTablesThatAreOlderThanTheirLedger(t *testing.T) {
	t.Parallel()
	source := every(t, "v1", 7)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, source.command("sink", dsn, "-t", "40")...)
		harness.Query(t, dsn, "DELETE FROM notes WHERE _block_number_ > 20")
		require.Contains(t, harness.Fail(t, source.command("sink", dsn, "-t", "50")...), "table notes has 0 of the 1 rows of block 35")
		require.EqualValues(t, 40, harness.DatasetIn(t, dsn).Ranges.Hull().Stop)

		before := len(source.Requests())
		harness.Run(t, source.verify(dsn, "--repair", "--damaged-only")...)
		for _, request := range source.Requests()[before:] {
			require.Len(t, request.Sent, 1)
		}
		harness.Run(t, source.command("sink", dsn, "-t", "50")...)

		harness.Query(t, dsn, "DELETE FROM _weir_checksums_ WHERE _block_number_ > 45")
		require.Contains(t, harness.Fail(t, source.command("sink", dsn, "-t", "60")...), "_weir_checksums_ lacks block 49")
		harness.Run(t, source.command("sink", dsn, "-t", "60", "--skip-row-check")...)
	})
}

func TestATableWithATTLIsLeftOut(t *testing.T) {
	t.Parallel()
	source, dsn := every(t, "v1", 7), testdb.ClickHouse(t)
	harness.Run(t, source.command("sink", dsn, "-t", "40")...)
	harness.Query(t, dsn, "ALTER TABLE notes MODIFY TTL _block_timestamp_ + INTERVAL 1 DAY SETTINGS mutations_sync = 1")
	require.Equal(t, "0", harness.Value(t, dsn, "SELECT count() FROM notes"))
	harness.Run(t, source.command("sink", dsn, "-t", "50")...)
	require.Contains(t, harness.Run(t, source.verify(dsn)...), "0 findings.\nNot checked: table notes, whose TTL removes rows.")
}

func TestASourceIsComparedRowByRow(t *testing.T) {
	t.Parallel()
	at := func(rows map[uint64]string) release {
		return newRelease(t, "v1", notes, func(n uint64, _ int) string { return rows[n] })
	}
	note := func(words string) string { return fmt.Sprintf(`notes {words: %q}`, words) }
	loaded := at(map[uint64]string{1: note("a"), 3: note("b"), 5: note("c") + note("d"), 7: note("e")})
	other := at(map[uint64]string{1: note("a"), 2: note("dropped"), 3: note("B"), 5: note("d") + note("c") + note("f")})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, loaded.command("sink", dsn, "-t", "10")...)
		found := findings(t, other.verify(dsn)...)
		for _, want := range []string{
			"block 2: table notes has 0 rows, and the source gives 1", "block 3: table notes has other values than the source gives",
			"block 5: table notes has 2 rows, and the source gives 3", "block 7: table notes has 1 row, and the source gives 0",
		} {
			require.Contains(t, found, want)
		}
		require.NotContains(t, found, "block 1:")

		// Only where the source has more is it plain which of the two is right.
		require.Regexp(t, `(?s)block 3: not repaired.*block 7: not repaired`, findings(t, other.verify(dsn, "--repair")...))
		require.ElementsMatch(t, []string{"a", "dropped", "b", "c", "d", "f", "e"}, lines(t, dsn, "SELECT words FROM notes"))
		harness.Run(t, other.verify(dsn, "--repair", "--drop-extra-events")...)
		require.ElementsMatch(t, []string{"a", "dropped", "B", "c", "d", "f"}, lines(t, dsn, "SELECT words FROM notes"))
		requireSound(t, dsn)
	})
}

func TestABlockThatAReloadFilledIsMissedWhenItIsGone(t *testing.T) {
	t.Parallel()
	sparse := every(t, "v1", 40)
	full := newRelease(t, "v1", notes, func(n uint64, _ int) string {
		return map[bool]string{true: `notes {words: "v1"}`}[n%40 == 0 || n == 20]
	})
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, sparse.command("sink", dsn, "-t", "50")...)
		harness.Run(t, full.verify(dsn, "--repair")...)
		harness.Run(t, full.command("reload", dsn, "-s", "25", "-t", "30")...)
		harness.Run(t, full.command("reload", dsn, "-s", "5", "-t", "10")...)
		requireSound(t, dsn)
		for _, table := range []string{"notes WHERE _block_number_", "_blocks_ WHERE number", "_weir_checksums_ WHERE _block_number_"} {
			harness.Query(t, dsn, "DELETE FROM "+table+" = 20")
		}
		require.Regexp(t, `^block 20: missing from _weir_checksums_.*\nChecked`, findings(t, "verify", "--dsn", dsn))
	})
}

func TestABlockColumnOfAnotherTypeIsAnError(t *testing.T) {
	t.Parallel()
	source, dsn := every(t, "v1", 7), testdb.Postgres(t)
	harness.Run(t, source.command("sink", dsn, "-t", "10")...)
	harness.Query(t, dsn, "ALTER TABLE notes ALTER _block_number_ TYPE integer")
	require.Contains(t, harness.Fail(t, "verify", "--dsn", dsn), "column _block_number_ is no longer of the type")
}
