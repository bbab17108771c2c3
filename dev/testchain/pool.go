package testchain

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

const (
	// DynamicFee is the fee in the key of a v4 pool whose hook sets the real one.
	DynamicFee = 0x800000

	maxTick = 887272
)

var (
	priceOne     = new(big.Int).Lsh(big.NewInt(1), 96)
	tickSpacings = map[int64]int64{100: 1, 500: 10, 3000: 60, 10000: 200, DynamicFee: 30}
)

// Pool is a Uniswap pool.
type Pool struct {
	// Protocol is 2, 3 or 4.
	Protocol int
	// ID is the address, or the id of a v4 pool, in lower-case 0x hex.
	ID string
	// Address holds the pool's state and emits its events. In v4 that is the manager.
	Address        common.Address
	Token0, Token1 *Token
	// Fee and TickSpacing are 0 in v2.
	Fee, TickSpacing int64
	Hooks            common.Address
	// CreatedIn is the number of the block, and CreatedBy the transaction.
	CreatedIn uint64
	CreatedBy common.Hash

	foreign bool
}

// Position is liquidity between two ticks.
type Position struct {
	Pool                 *Pool
	TickLower, TickUpper int64
	Liquidity            *big.Int
}

// poolKey is v4's PoolKey, for the ABI encoder.
type poolKey struct {
	Currency0, Currency1 common.Address
	Fee, TickSpacing     *big.Int
	Hooks                common.Address
}

func newPool(protocol int, a, b *Token, fee int64) *Pool {
	if a.Address.Cmp(b.Address) > 0 {
		a, b = b, a
	}
	p := &Pool{Protocol: protocol, Token0: a, Token1: b}
	if protocol != 2 {
		p.Fee, p.TickSpacing = fee, tickSpacings[fee]
	}
	if p.Fee == DynamicFee {
		p.Hooks = feeHook.address
	}
	return p
}

// Tokens returns token0 and token1.
func (p *Pool) Tokens() [2]*Token { return [2]*Token{p.Token0, p.Token1} }

// Listed returns the pool as a line of a list of pools.
func (p *Pool) Listed() string {
	return fmt.Sprintf(`{"protocol": "v%d", "id": %q, "fee": %d, "tick_spacing": %d, "hooks": %q, "token0": %q, "token1": %q}`,
		p.Protocol, p.ID, p.Fee, p.TickSpacing, p.Hooks, p.Token0.Address, p.Token1.Address)
}

func (p *Pool) holds(t *Token) bool { return p.Token0 == t || p.Token1 == t }

func (p *Pool) key() poolKey {
	return poolKey{p.Token0.Address, p.Token1.Address, big.NewInt(p.Fee), big.NewInt(p.TickSpacing), p.Hooks}
}

func (p *Pool) contract() contract {
	return contract{map[int]string{2: "UniswapV2Pair", 3: "UniswapV3Pool", 4: "PoolManager"}[p.Protocol], p.Address}
}

// create sends the transaction that creates the pool. A v4 pool gets its price with it.
func (g *generator) create(p *Pool, price *big.Int) {
	factory, list := canonical[p.Protocol], &g.block.Pools
	if p.foreign {
		factory, list = copycat[p.Protocol], &g.block.foreign
	}
	noteAddress := func(out values) {
		p.Address = out[0].(common.Address)
		p.ID = Hex(p.Address[:])
	}
	switch p.Protocol {
	case 2:
		g.mustSend(g.step(factory, "createPair", p.Token1.Address, p.Token0.Address).then(noteAddress))
	case 3:
		g.mustSend(g.step(factory, "createPool", p.Token1.Address, p.Token0.Address, big.NewInt(p.Fee)).then(noteAddress))
	case 4:
		initialize := g.step(factory, "initialize", p.key(), price)
		p.Address, p.ID = factory.address, Hex(crypto.Keccak256(initialize.input[4:4+5*32]))
		g.mustSend(initialize)
		g.noteInitialized(p)
	}
	p.CreatedIn, p.CreatedBy = g.block.Number, g.lastTx().Hash
	*list = append(*list, p)
}

// open gives a created pool its price and its first liquidity, and trades on it.
func (g *generator) open(p *Pool, price *big.Int) {
	if p.Protocol == 3 {
		g.mustSend(g.step(p.contract(), "initialize", price))
		g.noteInitialized(p)
	}
	if p.Protocol == 2 {
		g.mustSend(g.mintV2(p, g.amount(22, 23), g.amount(22, 23), router.address)...)
	} else {
		// The pools with the highest fee stay thin, so that swaps run out of liquidity.
		if widest := maxTick / p.TickSpacing * p.TickSpacing; p.Fee != 10000 {
			g.mustSend(g.modify(p, -widest, widest, g.amount(21, 22)))
		}
		g.mustSend(g.modify(p, 0, 10*p.TickSpacing, g.amount(20, 22)))
	}
	traded := g.send(g.anySwap(p))
	g.sawIf(traded && !p.foreign && p.CreatedIn == g.block.Number, p.variant(OpenedInOneBlock))
}

func (g *generator) launch(p *Pool) {
	price := priceOne
	if g.flip() {
		price = scaled(priceOne, 500_000+g.Int64N(1_000_000), 1_000_000)
	}
	g.create(p, price)
	g.open(p, price)
}

// firstPools returns the pools that every seed starts with: each token against
// Quote, a few kinds of v4 pool, and a fork's copy of one pool of each protocol.
func firstPools() []*Pool {
	pools := []*Pool{
		newPool(4, Plain, Quote, 500), newPool(4, Native, Quote, 3000),
		newPool(4, Vyper, Quote, DynamicFee), newPool(4, Native, Proxied, 10000),
	}
	for i, token := range Tokens[1:] {
		for _, protocol := range []int{2, 3} {
			if token.fits(protocol) {
				pools = append(pools, newPool(protocol, token, Quote, []int64{500, 3000, 100, 10000}[i%4]))
			}
		}
	}
	for protocol := 2; protocol <= 4; protocol++ {
		copied := newPool(protocol, Plain, Quote, 500)
		copied.foreign = true
		pools = append(pools, copied)
	}
	return pools
}

// unusedPool returns a pool that has not been created yet.
func (g *generator) unusedPool(protocol int) *Pool {
	tokens := slices.DeleteFunc(append([]*Token{Native}, Tokens...), func(t *Token) bool { return !t.fits(protocol) })
	fees := []int64{100, 500, 3000, 10000}
	if protocol == 4 {
		fees = append(fees, DynamicFee)
	}
	for {
		p := newPool(protocol, pick(g, tokens...), pick(g, tokens...), pick(g, fees...))
		exists := slices.ContainsFunc(g.block.Pools, func(q *Pool) bool {
			return q.Protocol == p.Protocol && q.Tokens() == p.Tokens() && q.Fee == p.Fee
		})
		if p.Token0 != p.Token1 && !exists {
			return p
		}
	}
}

// pool returns a random open pool that passes the test; one of firstPools always must.
func (g *generator) pool(test func(*Pool) bool) *Pool {
	for {
		// Older pools are busier.
		p := g.block.Pools[g.IntN(1+max(g.IntN(len(g.block.Pools)), g.IntN(len(g.block.Pools))))]
		if test(p) && (p.Protocol != 3 || g.slot0(p).SqrtPriceX96.Sign() > 0) {
			return p
		}
	}
}

func (g *generator) poolOf(protocols ...int) *Pool {
	return g.pool(func(p *Pool) bool { return slices.Contains(protocols, p.Protocol) })
}
