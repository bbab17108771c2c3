package testchain

import (
	"math/big"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
)

// The traffic's tokens have neither a symbol nor decimals: both calls revert.

// The tokens that WithOddTokens adds.
var (
	// Fixed has the symbol MKR as a bytes32, and 18 decimals.
	Fixed = newToken("fixed", "PlainToken")
	// Garbled has a symbol that is not UTF-8, and 200 decimals.
	Garbled = newToken("garbled", "PlainToken")
	// Escaping has a symbol that would clear a terminal, and 8 decimals.
	Escaping = newToken("escaping", "PlainToken")
	// Quoted has the symbol QuotedSymbol, and no decimals.
	Quoted = newToken("quoted", "PlainToken")
	// Megabyte has a symbol of that size, and 9 decimals.
	Megabyte = newToken("megabyte", "PlainToken")
	// Endless ends no call, not even of balanceOf.
	Endless = newToken("endless", "PlainToken")
)

// QuotedSymbol is text that SQL and JSON must both escape.
const QuotedSymbol = `é'"\); --$1`

// WithSymbols adds a block from which Plain is PLN, with 6 decimals, and Quote is QUO, with 18.
func (c *Chain) WithSymbols() *Chain {
	return c.with(func(g *generator) {
		g.answer(Plain, abiString("PLN"), 6)
		g.answer(Quote, abiString("QUO"), 18)
	})
}

// WithOddTokens adds a block that launches a v2 pool of Quote and each odd token, and one in which
// those pools trade and then their tokens turn odd. No traffic can follow it.
func (c *Chain) WithOddTokens() (_ *Chain, pools map[*Token]*Pool) {
	odd, pools := []*Token{Fixed, Garbled, Escaping, Quoted, Megabyte, Endless}, map[*Token]*Pool{}
	return c.with(func(g *generator) {
		for _, token := range odd {
			g.deploy(token.contract())
			g.mustSend(g.step(token.contract(), "mint", router.address, new(big.Int).Lsh(big.NewInt(1), 94)))
			pools[token] = newPool(2, token, Quote, 0)
			g.launch(pools[token])
		}
	}, func(g *generator) {
		for _, token := range odd {
			g.mustSend(g.anySwap(pools[token]))
		}
		g.answer(Fixed, common.RightPadBytes([]byte("MKR"), 32), 18)
		g.answer(Garbled, abiString("\xff\xfe"), 200)
		g.answer(Escaping, abiString("\x1b[2J"), 8)
		g.deploy(contract{"AnsweringToken", Quoted.Address}, abiString(QuotedSymbol), []byte{})
		g.deploy(contract{"MegabyteToken", Megabyte.Address})
		g.deploy(contract{"EndlessToken", Endless.Address})
	}), pools
}

// answer replaces a plain token's code, and leaves its balances.
func (g *generator) answer(t *Token, symbol []byte, decimals int64) {
	g.deploy(contract{"AnsweringToken", t.Address}, symbol, common.BigToHash(big.NewInt(decimals)).Bytes())
}

func abiString(text string) []byte {
	return must(abi.Arguments{{Type: must(abi.NewType("string", "", nil))}}.Pack(text))
}
