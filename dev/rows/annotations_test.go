package rows

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir-data/weir/dev/harness"
)

const pools = `message Out { repeated Pool pools = 1; }
	message Pool { string id = 1; repeated Swap swaps = 2; map<string, Swap> best = 3; }
	message Swap { string trader = 1; uint64 gas = 2; }`

func servePools(t *testing.T) served {
	return serveText(t, pools, `pools {id: "p" swaps {trader: "a"} swaps {trader: "b"}} pools {id: "q" swaps {trader: "c"}}`,
		`pools {id: "r" swaps {trader: "d"} best {key: "day" value {trader: "e"}}}`)
}

func annotating(t *testing.T, replacements ...string) string {
	return "--proto-file-override=" + saveProto(t, strings.NewReplacer(replacements...).Replace(pools))
}

func TestAnnotatedTablesCanStillBeJoined(t *testing.T) {
	s := servePools(t)
	override := annotating(t, "Pool {", `Pool { option (schema.table) = {name: "pools"};`, "Swap {", `Swap { option (schema.table) = {name: "swaps"};`)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		harness.Run(t, s.sink(dsn, "2", override)...)
		const join = ` p JOIN swaps s ON s._block_number_ = p._block_number_ AND s._parent_row_id_ = p._row_id_ WHERE s._parent_table_ = `
		assert.Equal(t, [][]string{{"p", "a"}, {"p", "b"}, {"q", "c"}, {"r", "d"}},
			harness.Query(t, dsn, "SELECT p.id, s.trader FROM pools"+join+"'pools' ORDER BY s.trader"))
		assert.Equal(t, [][]string{{"day", "e"}}, harness.Query(t, dsn, "SELECT p.key, s.trader FROM BestEntry"+join+"'BestEntry'"))
	})
}

func TestAKeyNeedsNoTableOption(t *testing.T) {
	s := servePools(t)
	key := []string{"trader = 1", "trader = 1 [(schema.field).primary_key = true]"}
	for name, replacements := range map[string][]string{
		"alone":          key,
		"beside a table": append(key, "Pool {", "Pool { option (schema.table) = {};"),
	} {
		t.Run(name, func(t *testing.T) {
			harness.EachDatabase(t, func(t *testing.T, dsn string) {
				db, run := target{dsn: dsn}, harness.Start(t, s.sink(dsn, "2", annotating(t, replacements...))...)
				if run.Succeeds(); !db.clickHouse() {
					harness.Run(t, "constraints", "apply", "--dsn", dsn)
				}
				assert.NotContains(t, run.Stderr(), "no keys")
				assert.Equal(t, [][]string{{db.either("PRIMARY KEY (trader)", "(trader)")}}, db.query(t, db.either(
					"SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = 'swap'::regclass AND contype = 'p'",
					"SELECT primary_key FROM system.tables WHERE database = currentDatabase() AND name = 'Swap'")))
				assert.Equal(t, "5", harness.Value(t, dsn, "SELECT count(_parent_row_id_) FROM Swap"))
			})
		})
	}
}

func TestAnAnnotationThatWouldBeIgnoredIsRefused(t *testing.T) {
	s, override := servePools(t), annotating(t, "gas = 2", "gas = 2 [(schema.field).convertTo.uint256 = {}]")
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "2", override)...), "field test.Swap.gas: convertTo reads a string")
		assert.Contains(t, harness.Fail(t, "setup", s.pkg, "--dsn", dsn, override), "field test.Swap.gas: convertTo reads a string")
		assert.Empty(t, harness.Dump(t, dsn, ""))
	})
}
