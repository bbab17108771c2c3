package codec

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func randomDecimal(r *rand.Rand) string {
	digits := func(most int) string {
		alphabet := []string{"0123456789", "09", "9", "0", "45"}[r.IntN(5)]
		text := make([]byte, 1+r.IntN(most))
		for i := range text {
			text[i] = alphabet[r.IntN(len(alphabet))]
		}
		return string(text)
	}
	text := []string{"", "", "-", "+"}[r.IntN(4)] + digits(1+r.IntN(80))
	if r.IntN(2) == 0 {
		text += "." + digits(12)
	}
	if r.IntN(4) == 0 {
		text += fmt.Sprintf("%c%d", "eE"[r.IntN(2)], r.IntN(60)-30)
	}
	return text
}

func TestDecimalsAgreeWithMathBig(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	var texts []string
	for _, bits := range []uint{127, 128, 255, 256} {
		for offset := int64(-1); offset <= 1; offset++ {
			edge := new(big.Int).Add(new(big.Int).Lsh(big.NewInt(1), bits), big.NewInt(offset)).String()
			texts = append(texts, edge, "-"+edge)
		}
	}
	for range 5000 {
		texts = append(texts, randomDecimal(r))
	}
	var scratch []byte
	for _, text := range texts {
		want, ok := new(big.Rat).SetString(text)
		require.True(t, ok, text)
		d, ok := parseDecimal([]byte(text), &scratch)
		require.True(t, ok, text)
		checkNumeric(t, d, want)
		for _, width := range []int{16, 32} {
			checkInteger(t, d, want, width, true)
			checkInteger(t, d, want, width, false)
		}
		scale := r.IntN(10)
		rounded := want.FloatString(scale)
		if strings.Trim(rounded, "-0.") == "" {
			rounded = strings.TrimPrefix(rounded, "-")
		}
		require.Equal(t, rounded, string(d.round(scale, &scratch).appendText(nil, scale)), "%s at scale %d", text, scale)
	}
}

// checkNumeric reads the bytes back with pgx.
func checkNumeric(t *testing.T, d decimal, want *big.Rat) {
	var n pgtype.Numeric
	require.NoError(t, numericPlan.Scan(appendNumeric(nil, d)[4:], &n))
	got, _ := new(big.Rat).SetString(fmt.Sprintf("%se%d", n.Int, n.Exp))
	require.Equal(t, want.RatString(), got.RatString())
}

var numericPlan = pgtype.NewMap().PlanScan(pgtype.NumericOID, pgtype.BinaryFormatCode, new(pgtype.Numeric))

func checkInteger(t *testing.T, d decimal, want *big.Rat, width int, signed bool) {
	modulus := new(big.Int).Lsh(big.NewInt(1), uint(8*width))
	low := new(big.Int)
	if signed {
		low.Neg(new(big.Int).Rsh(modulus, 1))
	}
	fits := want.IsInt() && want.Num().Cmp(low) >= 0 && want.Num().Cmp(new(big.Int).Add(low, modulus)) < 0
	words, ok := d.trim().integer(0, width, signed)
	require.Equal(t, fits, ok, "%s in %d bytes, signed %t", want, width, signed)
	if fits {
		got := new(big.Int)
		for _, word := range slices.Backward(words[:width/8]) {
			got.Or(got.Lsh(got, 64), new(big.Int).SetUint64(word))
		}
		require.Equal(t, new(big.Int).Mod(want.Num(), modulus).String(), got.String())
	}
}

func TestWhatIsNoDecimal(t *testing.T) {
	texts := []string{"-", ".", "e5", "1e", "1.2.3", "--1", " 1", "0x10", "NaN", "1_000", "1e99999999999"}
	for c := range 256 {
		if c >= '0' && c <= '9' || strings.ContainsRune(".eE", rune(c)) {
			continue
		}
		for at := 1; at < 11; at++ {
			texts = append(texts, "09090909090"[:at]+string([]byte{byte(c)})+"09090909090"[at:])
		}
	}
	for _, text := range texts {
		_, ok := parseDecimal([]byte(text), new([]byte))
		assert.False(t, ok, "%q", text)
	}
}
