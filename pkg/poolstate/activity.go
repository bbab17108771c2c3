package poolstate

import (
	"math/big"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
)

// This file says what each event adds to its pool's change.

func (c *change) onCreated(e *event) {
	created := &pb.Created{TxHash: e.tx.hash.String(), Token0: c.Token0.String(), Token1: c.Token1.String()}
	if c.Protocol != V2 {
		created.Fee, created.TickSpacing = uint256Text(e.number("fee")), int256Text(e.number("tick_spacing"))
	}
	if c.Protocol == V4 {
		created.Hooks = new(e.word("hooks").address().String())
	}
	c.row.Created = created
}

func (c *change) onInitialize(e *event) {
	c.setPrice(e)
	c.row.Initialized = &pb.Initialized{SqrtPriceX96: c.fromEvents[sqrtPrice].String(), Tick: c.fromEvents[tick].String()}
}

func (c *change) onV2Mint(*event) { c.row.AddLiquidityCount++ }

func (c *change) onV2Burn(*event) { c.row.RemoveLiquidityCount++ }

func (c *change) onV2Swap(e *event) {
	c.countSwap(e)
	c.sides[0].trade(e, e.number("amount0_in"), e.number("amount0_out"))
	c.sides[1].trade(e, e.number("amount1_in"), e.number("amount1_out"))
}

func (c *change) onV2Sync(e *event) {
	c.fromEvents[reserve0], c.fromEvents[reserve1] = e.number("reserve0"), e.number("reserve1")
}

// onV2Transfer follows the LP token's supply. The pair burns only what it holds
// itself: tokens that a holder sends to the zero address still count.
func (c *change) onV2Transfer(e *event) {
	from, to, value := *e.word("from"), *e.word("to"), e.number("value")
	switch {
	case from == word{}:
	case from == word(c.ID) && to == word{}:
		value.Neg(value)
	default:
		return
	}
	if c.supplyDelta != nil {
		value.Add(value, c.supplyDelta)
	}
	c.supplyDelta = value
}

func (c *change) onV3Mint(e *event) { c.modifyLiquidity(e, e.number("amount")) }

func (c *change) onV3Burn(e *event) { c.modifyLiquidity(e, negated(e.number("amount"))) }

func (c *change) onV3ProtocolFee(e *event) {
	packed := e.number("fee_protocol1_new")
	c.fromEvents[protocolFee] = packed.Lsh(packed, 4).Add(packed, e.number("fee_protocol0_new"))
}

func (c *change) onV3Swap(e *event) { c.swapOnCurve(e, e.number("amount0"), e.number("amount1")) }

func (c *change) onV4Initialize(e *event) {
	c.onCreated(e)
	c.onInitialize(e)
	if fee := e.number("fee"); fee.Int64() != DynamicFee {
		c.fromEvents[lpFee] = fee
	}
}

func (c *change) onV4ModifyLiquidity(e *event) { c.modifyLiquidity(e, e.number("liquidity_delta")) }

func (c *change) onV4ProtocolFee(e *event) { c.fromEvents[protocolFee] = e.number("protocol_fee") }

func (c *change) onV4Swap(e *event) {
	// Unlike v3, v4 signs its amounts as the caller sees them.
	amounts := [2]*big.Int{negated(e.number("amount0")), negated(e.number("amount1"))}
	c.swapOnCurve(e, amounts[0], amounts[1])

	fee := e.number("fee")
	c.row.LastSwapFee = uint256Text(fee)
	for i, amount := range amounts {
		if amount.Sign() > 0 {
			// Div rounds down, so taking away the negated quotient adds it rounded up.
			owed := negated(new(big.Int).Mul(amount, fee))
			c.sides[i].fees.Sub(&c.sides[i].fees, owed.Div(owed, big.NewInt(feeScale)))
		}
	}
}

// swapOnCurve adds a v3 or v4 swap, whose amounts are positive into the pool.
func (c *change) swapOnCurve(e *event, amount0, amount1 *big.Int) {
	c.countSwap(e)
	c.setPrice(e)
	c.fromEvents[liquidity] = e.number("liquidity")
	for i, amount := range [2]*big.Int{amount0, amount1} {
		if amount.Sign() > 0 {
			c.sides[i].trade(e, amount, new(big.Int))
		} else {
			c.sides[i].trade(e, new(big.Int), new(big.Int).Neg(amount))
		}
	}
}

func (c *change) countSwap(e *event) {
	c.row.SwapCount++
	c.swappers = append(c.swappers, e.tx.from)
}

func (s *side) trade(e *event, in, out *big.Int) {
	s.volumeIn.Add(&s.volumeIn, in)
	s.volumeOut.Add(&s.volumeOut, out)
	if out.Sign() > 0 {
		s.buyers = append(s.buyers, e.tx.from)
	}
}

func (c *change) setPrice(e *event) {
	c.fromEvents[sqrtPrice], c.fromEvents[tick] = e.number("sqrt_price_x96"), e.number("tick")
}

func (c *change) modifyLiquidity(e *event, delta *big.Int) {
	lower, upper := e.number("tick_lower"), e.number("tick_upper")
	c.row.LiquidityChanges = append(c.row.LiquidityChanges, &pb.LiquidityChange{
		Ordinal: uint32(e.ordinal), TickLower: lower.String(), TickUpper: upper.String(), LiquidityDelta: delta.String(),
	})
	switch delta.Sign() {
	case 1:
		c.row.AddLiquidityCount++
	case -1:
		c.row.RemoveLiquidityCount++
	}
	// Only a Swap gives a liquidity to add to, and it gives the tick with it.
	active, at := c.fromEvents[liquidity], c.fromEvents[tick]
	if active != nil && lower.Cmp(at) <= 0 && at.Cmp(upper) < 0 {
		active.Add(active, delta)
	}
}

func negated(n *big.Int) *big.Int { return n.Neg(n) }
