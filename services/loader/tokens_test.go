package loader

import (
	"crypto/sha256"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const secret, otherSecret = "0123456789abcdef", "fedcba9876543210=="

func TestTokensAreReadAsPeopleSaveThem(t *testing.T) {
	clean := secret + "\n" + otherSecret + " schemas=base,bnb load-only\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, file := range map[string]string{
		"clean":  clean,
		"UTF-16": utf16,
		"quoted": secret + "\n" + otherSecret + ` schemas="base,bnb" load-only`,
		"spaced": secret + "\n" + otherSecret + " schemas=base, bnb load-only",
		"both":   secret + "\n" + otherSecret + ` load-only schemas = 'base' , “bnb”`,
		"typed":  "\ufeff# team\r\n\r\n  " + secret + " # admin\r\n" + otherSecret + "\tLOAD-ONLY  Schemas=base schemas=bnb",
	} {
		tokens := Tokens{}
		require.NoError(t, tokens.Read(strings.NewReader(file)), name)
		require.Equal(t, Tokens{
			sha256.Sum256([]byte(secret)):      {},
			sha256.Sum256([]byte(otherSecret)): {Schemas: []string{"base", "bnb"}, LoadOnly: true},
		}, tokens, name)
	}
}

func TestABadTokenFileIsRefusedWithoutQuotingIt(t *testing.T) {
	for file, want := range map[string]string{
		"":                                "no token",
		"\nshort":                         "line 2: a token is at least 16",
		`"` + secret + `"`:                "line 1: a token",
		secret + ",load-only":             "line 1: a token",
		secret + "\n" + secret:            "line 2: the token is given twice",
		secret + " schemas=":              "line 1: word 2",
		secret + " schema=base":           "line 1: word 2",
		secret + " schemas=a b":           "line 1: word 3",
		secret + ` schemas=""`:            "line 1: word 2",
		secret + " schemas=a, load-only":  "line 1: word 2",
		secret + " schemas= load-only":    "line 1: word 2",
		secret + ` schemas="a load-only"`: "line 1: word 3",
		"name " + secret:                  "line 1: word 2",
		"schemas=a_very_long_name":        "line 1: word 1",
	} {
		err := Tokens{}.Read(strings.NewReader(file))
		require.ErrorContains(t, err, want, file)
		require.NotContains(t, err.Error(), secret)
	}
}
