package rows

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
)

func powerOfTwo(exponent uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), exponent) }

// edgeValue is a value of a column of the table t, and whether the column's type holds it.
type edgeValue struct {
	column, text, stored string
	fits                 bool
}

// randomEdge picks a value on one side or the other of a limit.
func randomEdge(r *rand.Rand) edgeValue {
	step := r.Int64N(2)
	switch r.IntN(8) {
	case 0:
		seconds := []int64{-2208988800 - step, 10413791999 + step}[r.IntN(2)]
		return edgeValue{column: "at", text: fmt.Sprintf("{seconds: %d}", seconds), fits: step == 0}
	case 1:
		key := strings.Repeat("k", 2600+int(step))
		return edgeValue{column: "tag", text: `"` + key + `"`, stored: key, fits: step == 0}
	}
	column := conversionNames[r.IntN(len(conversionNames))]
	limit := map[string]*big.Int{
		"int128": powerOfTwo(127), "uint128": powerOfTwo(128), "int256": powerOfTwo(255), "uint256": powerOfTwo(256),
		"decimal128": new(big.Int).Exp(big.NewInt(10), big.NewInt(32), nil), "decimal256": new(big.Int).Exp(big.NewInt(10), big.NewInt(70), nil),
	}[column]
	highest := new(big.Int).Sub(limit, big.NewInt(1))
	lowest := map[byte]*big.Int{'i': new(big.Int).Neg(limit), 'u': new(big.Int), 'd': new(big.Int).Neg(highest)}[column[0]]
	n := []*big.Int{new(big.Int).Add(highest, big.NewInt(step)), new(big.Int).Sub(lowest, big.NewInt(step))}[r.IntN(2)]
	text := n.String() + []string{"", "", ".0", ".5"}[r.IntN(4)]
	v := edgeValue{column: column, text: `"` + text + `"`, stored: n.String(), fits: step == 0}
	if column[0] == 'd' {
		v.stored = exactNumber(text, 6)
	} else if strings.HasSuffix(text, ".5") {
		v.fits = false
	}
	return v
}

func TestBothDatabasesRefuseTheSameValues(t *testing.T) {
	fields := `google.protobuf.Timestamp at = 1;`
	for i, name := range conversionNames {
		fields += fmt.Sprintf("string %s = %d [(schema.field).convertTo = {%s}];", name, i+2, conversions[name])
	}
	declarations := `message Out { option (schema.table) = {name: "t"}; ` + fields + `
		  optional string tag = 10 [(schema.field).unique = true]; In in = 11 [(schema.field).inline = true]; } message In {` + fields + `}`
	values := []edgeValue{
		{column: "uint256", text: `"` + powerOfTwo(256).String() + `"`}, {column: "uint256", text: `"-1"`}, {column: "uint256", text: `"1.5"`},
		{column: "uint256", text: `"1.50e1"`, stored: "15", fits: true},
	}
	for r := rand.New(rand.NewPCG(15, 0)); len(values) < 4*(*seeds); {
		values = append(values, randomEdge(r))
	}
	var blocks []string
	for i := range values {
		v := &values[i]
		block := v.column + ": " + v.text
		if i%3 == 2 && i > 3 && v.column != "tag" {
			block, v.column, v.stored = "in {"+block+"}", "in", ""
		}
		blocks = append(blocks, block)
	}
	s := serveText(t, declarations, blocks...)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		for i, v := range values {
			run := harness.Start(t, s.sink(dsn, "+1", "-s", fmt.Sprint(i))...)
			if !assert.Equal(t, v.fits, run.Wait().Success(), "%.100s:\n%s", blocks[i], run.Stderr()) {
				continue
			}
			from := fmt.Sprint(" FROM t WHERE _block_number_ = ", i)
			switch {
			case !v.fits:
				assert.Regexp(t, fmt.Sprintf(`block %d: table \\?"t\\?", column \\?"%s`, i, v.column), run.Stderr())
				assert.Equal(t, "0", harness.Value(t, dsn, "SELECT count(*)"+from))
			case strings.HasPrefix(v.column, "decimal"):
				assert.Equal(t, v.stored, exactNumber(harness.Value(t, dsn, "SELECT "+v.column+from), 6))
			case v.stored != "":
				assert.Equal(t, v.stored, harness.Value(t, dsn, "SELECT "+v.column+from))
			}
		}
	})
}

func TestAnUnboundedColumnTakesWhatItsDatabaseHolds(t *testing.T) {
	s := serveText(t, `message Out { option (schema.table) = {name: "t"}; string amount = 1 [(schema.field).convertTo.uint256 = {}];
		google.protobuf.Timestamp at = 2; string tag = 3 [(schema.field).unique = true]; }`,
		`amount: "5"`, `amount: "-1.5"`, `at {seconds: 253402300799}`, `tag: "`+strings.Repeat("k", 3000)+`"`)
	all := []string{"--unbounded", "t.amount", "--unbounded", "t.at", "--unbounded", "t.tag"}

	t.Run("postgres", func(t *testing.T) {
		dsn := testdb.Postgres(t)
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "4")...), "--unbounded t.amount")
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "4", all[:2]...)...), "--unbounded t.at")
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "4", all...)...), "may have 2600 bytes")
		require.Equal(t, [][]string{{"5", "NULL"}, {"-1.5", "NULL"}, {"0", "9999-12-31 23:59:59"}},
			harness.Query(t, dsn, "SELECT amount, at FROM t ORDER BY _block_number_"))
	})
	t.Run("clickhouse", func(t *testing.T) {
		dsn := testdb.ClickHouse(t)
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "4", all...)...), "does not fit in uint256")
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "4", append(all, "-s", "2")...)...), "ClickHouse holds no others")
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "4", "-s", "3")...), "--unbounded t.tag")
		harness.Run(t, s.sink(dsn, "4", append(all, "-s", "3")...)...)
		require.Equal(t, [][]string{{"5", "0"}, {"0", "3000"}}, harness.Query(t, dsn, "SELECT amount, length(tag) FROM t ORDER BY _block_number_"))
	})
}
