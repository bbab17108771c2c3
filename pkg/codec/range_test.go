package codec_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/schema"
)

// everywhere stores one field type in each kind of place, and gives the text of a block for each.
func everywhere(kind, options string) (declarations string, blocks []string) {
	return fmt.Sprintf(`message Out { option (schema.table) = {name: "t"};
		  %[1]s x = 1 %[2]s; repeated %[1]s list = 2 %[2]s; In in = 3 [(schema.field).inline = true]; map<int32, In> by = 4; }
		message In { %[1]s x = 1 %[2]s; In deeper = 2; }`, kind, options),
		[]string{"x: %s", "list: [%s]", "in {x: %s}", "in {deeper {x: %s}}", "by {value {x: %s}}"}
}

// requireAllTake checks that every format takes a value, in every place, exactly if it should.
func requireAllTake(t *testing.T, kind, options string, values map[string]bool) {
	declarations, blocks := everywhere(kind, options)
	root, taken := prototest.Message(t, declarations, "Out"), 0
	for name, format := range formats {
		b := compile(t, root, format, schema.Options{}).NewBatch()
		for value, want := range values {
			for _, text := range blocks {
				text = fmt.Sprintf(text, value)
				err := b.Encode(block, prototest.Wire(t, root, text))
				require.Equal(t, want, err == nil, "%s %s in %s: %v", options, text, name, err)
			}
			if want {
				taken++
			}
		}
	}
	require.InDelta(t, 0.5, float64(taken)/float64(len(formats)*len(values)), 0.4, "the values test both outcomes")
}

func TestEveryFormatRefusesTheSameNumbers(t *testing.T) {
	r := rand.New(rand.NewPCG(15, 1))
	power := func(base, exponent int64) *big.Int {
		return new(big.Int).Exp(big.NewInt(base), big.NewInt(exponent), nil)
	}
	for conversion, c := range map[string]struct {
		// limit is the first magnitude, in units of the last place, that a positive value cannot have.
		limit  *big.Int
		scale  int64
		signed bool
	}{
		"int128 = {}": {power(2, 127), 0, true}, "uint128 = {}": {power(2, 128), 0, false},
		"int256 = {}": {power(2, 255), 0, true}, "uint256 = {}": {power(2, 256), 0, false},
		"decimal128.scale = 0": {power(10, 38), 0, true}, "decimal128.scale = 38": {power(10, 38), 38, true},
		"decimal256.scale = 18": {power(10, 76), 18, true},
	} {
		values := map[string]bool{}
		for range 250 {
			near := []*big.Int{c.limit, c.limit, new(big.Int), power(10, r.Int64N(80)), new(big.Int).Rsh(c.limit, uint(r.IntN(9)))}[r.IntN(5)]
			text := []string{"", "", "+", "-"}[r.IntN(4)] + new(big.Int).Abs(new(big.Int).Add(near, big.NewInt(r.Int64N(5)-2))).String() +
				[]string{"", "", "", ".0", ".000", ".4", ".5"}[r.IntN(7)]
			if exponent := []int64{0, 0, 0, 1, -1}[r.IntN(5)] - c.scale; exponent != 0 {
				text += fmt.Sprint("e", exponent)
			}
			units, _ := new(big.Rat).SetString(text)
			units.Mul(units, new(big.Rat).SetInt(power(10, c.scale)))
			lowest := new(big.Int).Neg(c.limit)
			if strings.HasPrefix(conversion, "decimal") {
				units.SetString(units.FloatString(0))
				lowest.Add(lowest, big.NewInt(1))
			} else if !c.signed {
				lowest.SetInt64(0)
			}
			values[`"`+text+`"`] = units.IsInt() && units.Num().Cmp(lowest) >= 0 && units.Num().Cmp(c.limit) < 0
		}
		requireAllTake(t, "string", "[(schema.field).convertTo."+conversion+"]", values)
	}
}

func TestEveryFormatRefusesTheSameTimes(t *testing.T) {
	const year1900, year2300 = -2208988800, 10413792000
	r, values := rand.New(rand.NewPCG(15, 2)), map[string]bool{}
	for range 200 {
		seconds := []int64{year1900, year2300, 0, r.Int64N(3e11) - 7e10}[r.IntN(4)] + r.Int64N(3) - 1
		values[fmt.Sprintf("{seconds: %d nanos: %d}", seconds, r.IntN(2)*999999999)] = year1900 <= seconds && seconds < year2300
	}
	requireAllTake(t, "google.protobuf.Timestamp", "", values)
}

func TestEveryFormatRefusesTheSameKeys(t *testing.T) {
	root := prototest.Message(t, `message Out { option (schema.table) = {composite_primary_key: {columns: ["n", "id"]}};
		int32 n = 1; string id = 2; bytes tag = 3 [(schema.field).unique = true]; string free = 4; }`, "Out")
	long := func(size int) string { return strings.Repeat("k", size) }
	// In an index n takes 8 bytes, and id 4 more than its length. The tag is stored as hex.
	for text, want := range map[string]bool{
		`id: "` + long(2588) + `"`: true, `id: "` + long(2589) + `"`: false, `id: "\0\0` + long(2588) + `"`: true,
		`tag: "` + long(1300) + `"`: true, `tag: "` + long(1301) + `"`: false,
		`id: "` + long(2588) + `" tag: "` + long(1300) + `" free: "` + long(9000) + `"`: true,
	} {
		for name, format := range formats {
			err := compile(t, root, format, schema.Options{BytesEncoding: schema.Hex}).NewBatch().Encode(block, prototest.Wire(t, root, text))
			require.Equal(t, want, err == nil, "%d bytes of %.3s in %s: %v", len(text), text, name, err)
		}
	}
}

func TestAWholeNumberIsWrittenWithNoFraction(t *testing.T) {
	declarations, _ := everywhere("string", "[(schema.field).convertTo.uint256 = {}]")
	root := prototest.Message(t, declarations, "Out")
	for name, format := range formats {
		plan := compile(t, root, format, schema.Options{})
		got, want := plan.NewBatch(), plan.NewBatch()
		require.NoError(t, got.Encode(block, prototest.Wire(t, root, `x: "7.00" list: ["-0.0", "150e-1"] in {deeper {x: "1.20e1"}}`)))
		require.NoError(t, want.Encode(block, prototest.Wire(t, root, `x: "7" list: ["0", "15"] in {deeper {x: "12"}}`)))
		assert.Equal(t, chunks(t, want), chunks(t, got), name)
	}
}
