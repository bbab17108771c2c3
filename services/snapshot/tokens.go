package snapshot

import (
	"bytes"
	"context"
	"math/big"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir-data/weir/pkg/poolstate"
)

const (
	// maxDecimals leaves room for one whole token in a balance.
	maxDecimals = 77
	// symbolWords holds a string's place, its length, and 64 bytes.
	symbolWords = 4

	nativeDecimals = 18
)

// tokenRow is a row of tokensTable. What the token did not tell is nil.
type tokenRow struct {
	Token    string  `json:"token"`
	Block    uint64  `json:"block_num"`
	Decimals *int64  `json:"decimals"`
	Symbol   *string `json:"symbol"`
}

func (r *run) takeTokens(ctx context.Context, tokens []poolstate.Address) error {
	rows := make([]tokenRow, len(tokens))
	var reads []read
	for i, token := range tokens {
		row := &rows[i]
		if row.Token, row.Block = token.String(), r.at.number; token == (poolstate.Address{}) {
			row.Decimals, row.Symbol = new(int64(nativeDecimals)), printable([]byte(r.Chain.Currency))
			continue
		}
		reads = append(reads,
			read{token, input("decimals()"), 1, func(a answer) { row.Decimals = decimalsOf(a) }},
			read{token, input("symbol()"), symbolWords, func(a answer) { row.Symbol = symbolOf(a) }})
	}
	if err := r.readAll(ctx, reads); err != nil {
		return err
	}
	if err := store(ctx, r, tokensTable, rows); err != nil {
		return err
	}
	r.Tokens += uint64(len(rows))
	return nil
}

func decimalsOf(a answer) *int64 {
	if a == nil || a.unsigned(0).Cmp(big.NewInt(maxDecimals)) > 0 {
		return nil
	}
	return new(a.unsigned(0).Int64())
}

// symbolOf takes a string, or the bytes32 of the tokens that are older than the standard.
func symbolOf(a answer) *string {
	switch {
	case a == nil:
		return nil
	case a.unsigned(0).Cmp(big.NewInt(wordSize)) != 0:
		return printable(a[:wordSize])
	}
	length, text := a.unsigned(1), a[2*wordSize:]
	if length.Cmp(big.NewInt(int64(len(text)))) > 0 {
		return nil
	}
	return printable(text[:length.Int64()])
}

// printable returns nil unless a symbol, less the zeros that pad it, is safe to show.
func printable(symbol []byte) *string {
	text := string(bytes.TrimRight(symbol, "\x00"))
	if text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return nil
	}
	return &text
}
