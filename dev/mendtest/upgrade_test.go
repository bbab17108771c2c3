package mendtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func TestAPackageIsUpgradedAndComesBack(t *testing.T) {
	t.Parallel()
	first := newRelease(t, "first", `
		message Out { Trade trade = 1; Fee fee = 2; }
		message Trade { option (schema.table) = {name: "trades"}; string buyer = 1; int64 size = 2; string amount = 3; Place at = 4 [(schema.field).inline = true]; }
		message Place { int32 x = 1; int32 y = 2; }
		message Fee { option (schema.table) = {name: "fees"}; int64 paid = 1; }`,
		func(n uint64, _ int) string {
			return fmt.Sprintf(`trade {buyer: "b%d" size: 0 amount: "0%[1]d" at {x: 1 y: 2}} fee {paid: 5}`, n)
		})
	const changed = `
		message Out { Trade trade = 1; }
		message Trade { option (schema.table) = {name: "trades"}; string taker = 1; string amount = 3 %s; Place at = 4 [(schema.field).inline = true]; bool maker = 5; }
		message Place { int32 x = 1; int32 z = 3; }`
	later := func(n uint64, _ int) string {
		return fmt.Sprintf(`trade {taker: "t%d" amount: "%[1]d" at {x: 1 z: 3}}`, n)
	}
	second := newRelease(t, "second", fmt.Sprintf(changed, ""), later)
	third := newRelease(t, "third", fmt.Sprintf(changed, "[(schema.field).convertTo.uint256 = {}]"), later)

	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, first.command("sink", dsn, "-t", "2")...)
		refusal := harness.Fail(t, second.command("sink", dsn, "-t", "3")...)
		for _, change := range []string{`renames column \"trades.buyer\" to \"taker\"`, `retires column \"trades.size\"`, `retires table \"fees\"`, `adds column \"trades.at.z\"`} {
			require.Contains(t, fmt.Sprintf("%q", refusal), change)
		}
		harness.Run(t, second.command("sink", dsn, "-t", "3", "--allow-additions")...)
		require.Equal(t, []string{"b0 0 NULL", "b1 0 NULL", "t2 NULL 0"},
			lines(t, dsn, "SELECT taker, size, CAST(maker AS "+nullableInteger(dsn)+") FROM trades ORDER BY _block_number_"))
		requireSound(t, dsn)

		harness.Run(t, first.command("sink", dsn, "-t", "4", "--allow-additions")...)
		require.Equal(t, []string{"b0 0", "b1 0", "t2 NULL", "b3 0"}, lines(t, dsn, "SELECT buyer, size FROM trades ORDER BY _block_number_"))
		require.Equal(t, []string{"0", "1", "3"}, lines(t, dsn, "SELECT _block_number_ FROM fees ORDER BY 1"))
		if harness.IsClickHouse(dsn) {
			require.Equal(t, []string{"[2] [NULL]", "[2] [NULL]", "[NULL] [3]", "[2] [NULL]"}, lines(t, dsn, "SELECT at.y, at.z FROM trades ORDER BY _block_number_"))
		}
		requireSound(t, dsn)
		out := harness.Run(t, first.verify(dsn)...)
		require.Contains(t, out, "compared 3 blocks with the source: 0 findings.\nNot checked: against the source, blocks 2, which another version wrote")
		require.Contains(t, harness.Run(t, second.verify(dsn, "--package", second.pkg)...), "compared 1 block with the source: 0 findings")

		harness.Run(t, third.command("sink", dsn, "-t", "5", "--allow-additions")...)
		require.Equal(t, "10", harness.Value(t, dsn, "SELECT sum(amount) FROM trades"))
		require.Contains(t, harness.Run(t, "verify", "--dsn", dsn), "0 findings.\nNot checked: the values of trades in blocks 0-1, since a column has been converted")

		s := statusOf(t, dsn)
		require.Equal(t, []string{"0-1 first", "2-2 second", "3-3 first", "4-4 third"}, s.versions())
		require.Equal(t, 8, s.Rows)
		require.Equal(t, "2023-11-14T22:14:08Z", s.LastBlockTime)
		require.InDelta(t, time.Since(time.Unix(1_700_000_048, 0)).Seconds(), s.LagSeconds, harness.Patience.Seconds())

		// A retired table is still checked, and a converted one still counted.
		harness.Query(t, dsn, "DELETE FROM fees WHERE _block_number_ = 1")
		harness.Query(t, dsn, "DELETE FROM trades WHERE _block_number_ = 2")
		require.Contains(t, findings(t, "verify", "--dsn", dsn), "block 1: table fees has 0 rows, and Weir wrote 1\nblock 2: table trades has 0 rows, and Weir wrote 1\n")

		// This version could not write block 1's size again.
		require.Contains(t, findings(t, third.verify(dsn, "--repair", "--damaged-only")...), "block 1: not repaired: the version that wrote it had")
		require.Equal(t, []string{"1 0", "2 NULL"}, lines(t, dsn, "SELECT _block_number_, size FROM trades WHERE _block_number_ IN (1, 2) ORDER BY 1"))
	})
}

func nullableInteger(dsn string) string {
	return map[bool]string{true: "Nullable(Int32)", false: "integer"}[harness.IsClickHouse(dsn)]
}

func TestAConvertedColumnGetsItsChecksumsBackFromTheSource(t *testing.T) {
	t.Parallel()
	const declarations = `message Out { Row row = 1; } message Row { option (schema.table) = {name: "amounts"}; string amount = 1 %s; }`
	block := func(n uint64, _ int) string {
		return map[bool]string{true: fmt.Sprintf(`row {amount: "%d.50"}`, n)}[n%4 == 0]
	}
	text := newRelease(t, "same", fmt.Sprintf(declarations, ""), block)
	number := newRelease(t, "same", fmt.Sprintf(declarations, "[(schema.field).convertTo.decimal128 = {scale: 3}]"), block)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, text.command("sink", dsn, "-t", "5")...)
		harness.Run(t, "setup", number.pkg, "--dsn", dsn, "--allow-additions")
		require.Contains(t, harness.Run(t, number.verify(dsn, "--add-checksums")...), "Gave checksums to 5 blocks.")
		requireSound(t, dsn)
		harness.Run(t, "verify", "--dsn", dsn, "-t", "3") // Block 4 has the sums of both versions, and speaks for these.
	})
}

func TestBlocksOfFormat1AreNotComparedWithALaterVersion(t *testing.T) {
	t.Parallel()
	first, second, dsn := every(t, "first", 2), every(t, "second", 3), testdb.Postgres(t)
	harness.Run(t, first.command("sink", dsn, "-t", "5")...)
	harness.Query(t, dsn, `UPDATE _weir_ranges_ SET details = '{}'; TRUNCATE _weir_checksums_`)
	harness.Run(t, second.command("sink", dsn, "-t", "9", "--allow-additions")...)
	require.Contains(t, harness.Run(t, second.verify(dsn)...), "0 findings.\nNot checked: against the source, blocks 0-4, which another version wrote")
	require.Contains(t, harness.Run(t, first.verify(dsn, "--package", first.pkg, "--add-checksums")...), "Gave checksums to 5 blocks")
	requireSound(t, dsn)
}
