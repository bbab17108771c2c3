package testchain

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
)

// A scene is a few blocks that a test adds to the end of a chain. The seeded
// traffic leaves them out, so that the demo's recording stays as it is.

// PancakeFactory is where WithPancakeSwap deploys PancakeSwap's v3 factory.
var PancakeFactory = addressOf("PancakeV3Factory")

func (c *Chain) with(blocks ...func(*generator)) *Chain {
	longer := &Chain{Blocks: slices.Clone(c.Blocks), seed: c.seed}
	for _, traffic := range blocks {
		longer.Blocks = append(longer.Blocks, generateBlock(longer.Head(), c.seed, traffic))
	}
	return longer
}

// WithPancakeSwap adds three blocks of PancakeSwap's own v3 contracts, whose storage and
// Swap differ from Uniswap's. The first deploys the factory, the second creates a pool
// of Plain and Quote and gives it a price, and the third trades on it.
func (c *Chain) WithPancakeSwap() (_ *Chain, pool common.Address) {
	factory, helper, template := contract{"PancakeV3Factory", PancakeFactory}, named("PancakeHelper"), named("PancakeV3Pool")
	longer := c.with(func(g *generator) {
		g.state.SetCode(template.address, common.FromHex(g.contracts[template.kind].Code), tracing.CodeChangeContractCreation)
		g.deploy(helper, template.address)
		g.deploy(factory, helper.address)
	}, func(g *generator) {
		g.mustSend(g.step(factory, "createPool", Plain.Address, Quote.Address, big.NewInt(500)).then(func(out values) { pool = out[0].(common.Address) }))
		g.mustSend(g.step(contract{template.kind, pool}, "initialize", priceOne))
	}, func(g *generator) {
		g.mustSend(g.step(helper, "trade", pool))
	})
	return longer, pool
}

// WithNarrowV3Pool adds a block that launches a v3 pool of Narrow, and one in which that
// pool pays some out. A v3 pool asks for its balance only of the token that it is paid.
func (c *Chain) WithNarrowV3Pool() (*Chain, *Pool) {
	p := newPool(3, Narrow, Quote, 500)
	return c.with(func(g *generator) { g.launch(p) }, func(g *generator) {
		o := g.anyOrder(p)
		for o.zeroForOne != (p.Token1 == Narrow) {
			o = g.anyOrder(p)
		}
		g.mustSend(g.swap(p, o))
	}), p
}

// WithMeddlingHook adds a block that launches a v4 pool whose hook trades and changes
// liquidity inside each swap, and n blocks of swaps. Their Activity leaves the hook's own out.
func (c *Chain) WithMeddlingHook(n int) (*Chain, *Pool) {
	// Its address permits beforeSwap and afterSwap.
	hook := contract{"MeddlingHook", common.HexToAddress("0x3edd1e00000000000000000000000000000000c0")}
	p := newPool(4, Plain, Quote, 3000)
	p.Hooks = hook.address
	launch := func(g *generator) {
		g.deploy(hook)
		g.launch(p)
	}
	trade := func(g *generator) {
		o := g.anyOrder(p)
		// The hook has moved the price by the time that the limit is checked.
		if o.limit = scaled(g.slot0(p).SqrtPriceX96, 11, 10); o.zeroForOne {
			o.limit = scaled(o.limit, 8, 10)
		}
		g.mustSend(g.swap(p, o))
	}
	return c.with(launch).with(slices.Repeat([]func(*generator){trade}, n)...), p
}
