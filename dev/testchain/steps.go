package testchain

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
)

const million = 1_000_000

// order is one swap.
type order struct {
	zeroForOne, exactIn bool
	amount              *big.Int
	// limit is the price at which a v3 or v4 swap stops.
	limit *big.Int
	// to receives the output of a v3 swap.
	to common.Address
	// claims keeps the output of a v4 swap in the manager.
	claims bool
}

func (g *generator) anyOrder(p *Pool) order {
	o := order{zeroForOne: g.flip(), exactIn: g.flip(), amount: g.amount(16, 20), to: router.address}
	if p.Protocol != 2 {
		slippage := 1 + g.Int64N(30_000)
		if o.zeroForOne {
			slippage = -slippage
		}
		o.limit = scaled(g.slot0(p).SqrtPriceX96, million+slippage, million)
	}
	return o
}

func (g *generator) anySwap(p *Pool) step { return g.swap(p, g.anyOrder(p)) }

// swap must be the only step of its transaction that changes the pool.
func (g *generator) swap(p *Pool, o order) step {
	s := map[int]func(*Pool, order) step{2: g.swapV2, 3: g.swapV3, 4: g.swapV4}[p.Protocol](p, o)
	if p.foreign {
		return s
	}
	before := g.poolState(p)
	return s.then(func(values) {
		g.sawIf(o.zeroForOne, p.variant(SellToken0))
		g.sawIf(!o.zeroForOne, p.variant(SellToken1))
		g.sawIf(o.exactIn, p.variant(ExactIn))
		g.sawIf(!o.exactIn, p.variant(ExactOut))
		g.sawIf(p.Token0 == Native, NativeSwap)
		g.sawIf(p.Protocol != 2 && g.slot0(p).Liquidity.Cmp(before.Liquidity) != 0, p.variant(CrossedTick))
	})
}

func (g *generator) swapV2(p *Pool, o order) step {
	method := "buyV2"
	if o.exactIn {
		method = "sellV2"
	}
	return g.step(router, method, p.Address, o.zeroForOne, o.amount).then(g.tallyV2Swap(p))
}

func (g *generator) tallyV2Swap(p *Pool) func(values) {
	return func(out values) {
		amounts := out[0].([4]*big.Int)
		g.noteSwap(p, [2]*big.Int(amounts[:2]), [2]*big.Int(amounts[2:]))
	}
}

func (g *generator) swapV3(p *Pool, o order) step {
	specified := o.amount
	if !o.exactIn {
		specified = neg(o.amount)
	}
	return g.step(p.contract(), "swap", o.to, o.zeroForOne, specified, o.limit, []byte{}).then(func(out values) {
		g.noteSignedSwap(p, out.big(0), out.big(1))
	})
}

func (g *generator) swapV4(p *Pool, o order) step {
	params := struct {
		ZeroForOne                         bool
		AmountSpecified, SqrtPriceLimitX96 *big.Int
	}{o.zeroForOne, o.amount, o.limit}
	if o.exactIn {
		params.AmountSpecified = neg(o.amount)
	}
	state, side := g.slot0(p), 1
	if o.zeroForOne {
		side = 0
	}
	lpFee, protocolFee := state.LPFee.Int64(), state.ProtocolFee.Int64()>>(12*side)&0xfff
	var hookData []byte
	if p.Fee == DynamicFee && g.flip() {
		lpFee = g.Int64N(20_000)
		hookData = common.BigToHash(big.NewInt(lpFee)).Bytes()
	}
	fee := protocolFee + lpFee - protocolFee*lpFee/million

	return g.unlocked(p, g.pack(p.contract(), "swap", p.key(), params, hookData), o.claims).then(func(out values) {
		g.noteSignedSwap(p, neg(out.big(0)), neg(out.big(1)))
		g.sawIf(hookData != nil, FeeOverridden)
		a := g.touch(p)
		a.LastSwapFee = big.NewInt(fee)
		// The input is negative here, so flooring it rounds the fee up.
		paid := new(big.Int).Mul(out.big(side), a.LastSwapFee)
		a.Fees[side].Sub(&a.Fees[side], paid.Div(paid, big.NewInt(million)))
	})
}

// noteSignedSwap takes amounts that are positive into the pool.
func (g *generator) noteSignedSwap(p *Pool, amount0, amount1 *big.Int) {
	positive := func(x *big.Int) *big.Int {
		if x.Sign() < 0 {
			return new(big.Int)
		}
		return x
	}
	g.noteSwap(p, [2]*big.Int{positive(amount0), positive(amount1)}, [2]*big.Int{positive(neg(amount0)), positive(neg(amount1))})
	g.sawIf(amount0.Sign() == 0 && amount1.Sign() == 0 && !p.foreign, p.variant(EmptySwap))
}

func (g *generator) unlocked(p *Pool, input []byte, claims bool) step {
	return g.step(router, "unlocked", p.Address, p.key(), input, claims)
}

// modify changes a position in a v3 or v4 pool.
func (g *generator) modify(p *Pool, lower, upper int64, delta *big.Int) step {
	var s step
	switch {
	case p.Protocol == 4:
		s = g.unlocked(p, g.modifyV4(p, lower, upper, delta), false)
	case delta.Sign() > 0:
		s = g.step(p.contract(), "mint", router.address, big.NewInt(lower), big.NewInt(upper), delta, []byte{})
	default:
		s = g.step(p.contract(), "burn", big.NewInt(lower), big.NewInt(upper), neg(delta))
	}
	return s.then(func(values) {
		g.noteLiquidity(Position{p, lower, upper, delta})
		if p.foreign {
			return
		}
		tick, sign := g.slot0(p).Tick.Int64(), delta.Sign()
		inRange := lower <= tick && tick < upper
		g.sawIf(sign > 0 && inRange, p.variant(AddInRange))
		g.sawIf(sign > 0 && !inRange, p.variant(AddOutOfRange))
		g.sawIf(sign < 0 && inRange, p.variant(RemoveInRange))
		g.sawIf(sign < 0 && !inRange, p.variant(RemoveOutOfRange))
		g.sawIf(sign == 0, p.variant(ChangeOfNothing))
		g.sawIf(sign != 0 && inRange && g.touch(p).Swaps > 0, p.variant(ChangeAfterSwap))
	})
}

func (m *machine) modifyV4(p *Pool, lower, upper int64, delta *big.Int) []byte {
	params := struct {
		TickLower, TickUpper, LiquidityDelta *big.Int
		Salt                                 common.Hash
	}{TickLower: big.NewInt(lower), TickUpper: big.NewInt(upper), LiquidityDelta: delta}
	return m.pack(p.contract(), "modifyLiquidity", p.key(), params, []byte{})
}

func (g *generator) mintV2(p *Pool, amount0, amount1 *big.Int, to common.Address) []step {
	mint := g.step(p.contract(), "mint", to).then(func(values) { g.touch(p).Adds++ })
	return []step{g.give(p.Token0, p, amount0), g.give(p.Token1, p, amount1), mint}
}

func (g *generator) give(token *Token, p *Pool, amount *big.Int) step {
	return g.step(token.contract(), "transfer", p.Address, amount)
}
