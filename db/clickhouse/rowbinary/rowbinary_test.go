package rowbinary

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// dev/clickhousetest has a server read what is taken.
func TestJunkIsRefused(t *testing.T) {
	for kind, texts := range map[string][]string{
		"UInt256":                {"", "-1", "1.5", "1e3", "0x10", " 1", "1 ", "-", "1_000", "NULL"},
		"Nullable(UInt8)":        {"", "256", "NULL"},
		"Float64":                {"", "1,5", "1e999"},
		"Bool":                   {"", "yes", "2"},
		"Decimal(9, 2)":          {"", ".", "1.005", "10000000", "1e-3", "1e", "1e99999", "1.2.3", "NaN"},
		"FixedString(2)":         {"abc"},
		"Enum8('a' = 1)":         {"", "1", "A"},
		"DateTime('UTC')":        {"", "-1", "4294967296", "1700000000000", "yesterday", "2023-02-30 00:00:00"},
		"DateTime64(9)":          {"2290-01-01", "99999999999999999999.5"},
		"Date":                   {"20231114", "1969-12-31", "2150-01-01"},
		"Array(UInt8)":           {"", "null", "1", "[1,]", "[256]", "[null]", `[""]`, "[[1]]"},
		"UUID":                   {"", "61f0c404"},
		"IPv4":                   {"::1", "1.2.3"},
		"Tuple(UInt8, UInt8)":    {"(1,2)"},
		"AggregateFunction(sum)": {"1"},
	} {
		for _, text := range texts {
			_, err := For(kind)(nil, []byte(text))
			assert.Error(t, err, "%s %q", kind, text)
		}
	}
}

func TestIntegersAgreeWithMathBig(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	power := func(bits int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(bits)) }
	for range 20_000 {
		bits, signed := 8<<random.IntN(6), random.IntN(2) == 0
		kind, low, stop := "UInt", new(big.Int), power(bits)
		if signed {
			kind, low, stop = "Int", new(big.Int).Neg(power(bits-1)), power(bits-1)
		}
		// Near a power of two, most often one of the type's edges.
		n := power([]int{bits - 1, bits, random.IntN(2 * bits), 0}[random.IntN(4)])
		if n.Add(n, big.NewInt(random.Int64N(5)-2)); random.IntN(2) == 0 {
			n.Neg(n)
		}
		got, err := For(kind+strconv.Itoa(bits))([]byte{7}, []byte(n.String()))
		if n.Cmp(low) < 0 || n.Cmp(stop) >= 0 {
			require.Error(t, err, "%s%d %s", kind, bits, n)
			continue
		}
		want := append(new(big.Int).Mod(n, power(bits)).FillBytes(make([]byte, bits/8)), 7)
		slices.Reverse(want)
		require.NoError(t, err)
		require.Equal(t, want, got, "%s%d %s", kind, bits, n)
	}
}
