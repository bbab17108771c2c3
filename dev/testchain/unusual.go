package testchain

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// Each of these takes a protocol, which cycles through 2, 3 and 4. Those that
// concern ticks use v3 in place of v2; others use it to choose among their kinds.

func (g *generator) justInTime(protocol int) {
	p := g.poolOf(max(protocol, 3))
	lower, upper := g.around(p, 5, 6)
	liquidity, o := g.amount(22, 23), g.anyOrder(p)
	o.amount = g.amount(16, 18)
	g.mustSend(g.modify(p, lower, upper, liquidity))
	g.send(g.swap(p, o))
	g.mustSend(g.modify(p, lower, upper, neg(liquidity)))
}

// stopOnTick leaves the stored tick one below that of the price.
func (g *generator) stopOnTick(protocol int) {
	p := g.pool(func(p *Pool) bool { return p.Protocol == max(protocol, 3) && p.Fee == 500 })
	ample := g.amount(24, 25)
	if g.slot0(p).SqrtPriceX96.Cmp(priceOne) <= 0 {
		g.send(g.swap(p, order{exactIn: true, amount: ample, limit: scaled(priceOne, 1001, 1000), to: router.address}))
	}
	g.send(g.swap(p, order{zeroForOne: true, exactIn: true, amount: ample, limit: priceOne, to: router.address}))
	state := g.slot0(p)
	g.sawIf(state.SqrtPriceX96.Cmp(priceOne) == 0 && state.Tick.Int64() == -1, p.variant(StoppedOnTick))
}

// drainThinPool pushes a pool past all its liquidity, swaps there, and sometimes comes back.
func (g *generator) drainThinPool(protocol int) {
	p := g.pool(func(p *Pool) bool { return p.Protocol == max(protocol, 3) && p.Fee == 10000 })
	start := g.slot0(p).SqrtPriceX96
	o := order{zeroForOne: start.Cmp(priceOne) > 0, exactIn: true, amount: g.amount(24, 25), to: router.address}
	for _, factor := range []int64{20, 21} {
		if o.limit = scaled(priceOne, factor, 10); o.zeroForOne {
			o.limit = scaled(priceOne, 10, factor)
		}
		g.send(g.swap(p, o))
	}
	if o.zeroForOne, o.limit = !o.zeroForOne, start; g.flip() {
		g.send(g.swap(p, o))
	}
}

func (g *generator) poke(protocol int) {
	p := g.poolOf(max(protocol, 3))
	g.send(g.modify(p, 0, 10*p.TickSpacing, new(big.Int)))
}

func (g *generator) flashLoan(protocol int) {
	p, loan0, loan1 := g.poolOf(min(protocol, 3)), g.amount(14, 17), g.amount(14, 17)
	if p.Protocol == 2 {
		g.try(p.variant(FlashLoan), g.step(router, "swapV2", p.Address, loan0, loan1, []byte{1}).then(g.tallyV2Swap(p)))
		return
	}
	loans := slices.Concat(common.BigToHash(loan0).Bytes(), common.BigToHash(loan1).Bytes())
	g.try(p.variant(FlashLoan), g.step(p.contract(), "flash", router.address, loan0, loan1, loans))
}

func (g *generator) donate(protocol int) {
	p := g.pool(func(p *Pool) bool { return p.Protocol == protocol && !p.holds(Narrow) })
	if protocol == 4 {
		g.try(p.variant(Donation), g.unlocked(p, g.pack(p.contract(), "donate", p.key(), g.amount(15, 18), g.amount(15, 18), []byte{}), false))
		return
	}
	g.try(p.variant(Donation), g.give(pick(g, p.Token0, p.Token1), p, g.amount(15, 18)))

	p = g.poolOf(2)
	g.try(Synced, g.give(p.Token0, p, g.amount(15, 18)), g.step(p.contract(), "sync"))
	p = g.poolOf(2)
	g.try(Skimmed, g.give(p.Token1, p, g.amount(15, 18)), g.step(p.contract(), "skim", router.address))
}

func (g *generator) setProtocolFee(protocol int) {
	p := g.poolOf(protocol)
	switch protocol {
	case 2:
		g.try(p.variant(ProtocolFeeSet), g.step(canonical[2], "setFeeTo", feeCollector))
	case 3:
		g.try(p.variant(ProtocolFeeSet), g.step(p.contract(), "setFeeProtocol", pick[uint8](g, 0, 4, 7, 10), pick[uint8](g, 0, 4, 6, 10)))
	case 4:
		g.try(p.variant(ProtocolFeeSet), g.step(p.contract(), "setProtocolFee", p.key(), big.NewInt(g.Int64N(1001)<<12|g.Int64N(1001))))
	}
}

// takeProtocolFee turns the fee on, earns some, and collects it. v2 takes its fee in changeV2Supply.
func (g *generator) takeProtocolFee(protocol int) {
	p := g.pool(func(p *Pool) bool { return p.Protocol == max(protocol, 3) && p.Fee != 10000 })
	var enable, collect step
	if p.Protocol == 3 {
		enable = g.step(p.contract(), "setFeeProtocol", uint8(4), uint8(5))
		collect = g.step(p.contract(), "collectProtocol", feeCollector, everything, everything)
	} else {
		enable = g.step(p.contract(), "setProtocolFee", p.key(), big.NewInt(400<<12|1000))
		collect = g.step(p.contract(), "collectProtocolFees", feeCollector, p.Token0.Address, new(big.Int))
	}
	g.mustSend(enable)
	g.send(g.swap(p, order{zeroForOne: true, exactIn: true, amount: g.amount(17, 19), limit: scaled(g.slot0(p).SqrtPriceX96, 99, 100), to: router.address}))
	g.send(collect.then(func(out values) { g.sawIf(out.big(0).Sign() > 0, p.variant(ProtocolFeeTaken)) }))
}

func (g *generator) failures(protocol int) {
	p := g.poolOf(protocol)
	doomed := g.anySwap(p)
	g.sawIf(!g.send(g.step(router, "callAndRevert", doomed.target.address, doomed.input)), RevertedTx)
	g.sawIf(!g.send(doomed, g.step(router, "crash")), CrashedTx)
	steps := []step{g.step(router, "regret", doomed.target.address, doomed.input).then(func(out values) {
		g.sawIf(out[0].(bool), p.variant(RevertedInSuccess))
	})}
	if g.flip() {
		// The reverted writes then have the highest ordinals of a pool that did change.
		g.send(g.anySwap(p))
	}
	g.send(append(steps, g.anySwap(g.poolOf(2+(protocol-1)%3)))...)
}

func (g *generator) tradeOnFork(protocol int) {
	g.try(ForkTraded.On(protocol), g.anySwap(g.block.foreign[protocol-2]))
}

// impersonate repeats the logs of a real swap, and sometimes of a creation, from another address.
func (g *generator) impersonate(protocol int) {
	p, first := g.poolOf(protocol), len(g.block.Txs)
	g.send(g.anySwap(p))
	if g.flip() {
		g.newPool(protocol)
	}
	steps := []step{g.step(impostor, "shadow", common.HexToHash(g.poolOf(4).ID))}
	for _, tx := range g.block.Txs[first:] {
		for _, log := range tx.Logs {
			var topics [4][32]byte
			for i, topic := range log.Topics {
				topics[i] = topic
			}
			steps = append(steps, g.step(impostor, "shout", topics, big.NewInt(int64(len(log.Topics))), log.Data))
		}
	}
	g.sawIf(g.send(steps...) && len(steps) > 1, Impersonated)
}

func (g *generator) changeDynamicFee(int) {
	p := g.pool(func(p *Pool) bool { return p.Fee == DynamicFee })
	quiet := g.block.Activity[p] == nil
	// The sum never comes back to the old fee.
	fee := (g.slot0(p).LPFee.Int64() + 1 + g.Int64N(9999)) % 10_000
	g.mustSend(g.step(feeHook, "setFee", p.Address, p.key(), big.NewInt(fee)))
	g.touch(p)
	g.sawIf(quiet, SilentFeeChange)
}

// oddities is the rarer calls of each protocol.
func (g *generator) oddities(protocol int) {
	p := g.poolOf(protocol)
	switch protocol {
	case 2:
		g.try(LPSentToZero, g.step(p.contract(), "transfer", common.Address{}, g.shareOfLP(p)))
		g.try(LPMintedToZero, g.topUpV2(g.poolOf(2), common.Address{})...)
		g.send(g.step(g.poolOf(2).contract(), "approve", trader(0), everything))
		g.payPoolToPool()
	case 3:
		g.send(g.step(p.contract(), "increaseObservationCardinalityNext", uint16(2+g.IntN(8))).then(func(values) { g.touch(p) }))
		p = g.poolOf(3)
		g.try(SilentLock, g.step(p.contract(), "increaseObservationCardinalityNext", uint16(1)).then(func(values) { g.touch(p) }))
	case 4:
		o := g.anyOrder(p)
		o.claims = true
		g.try(Claims, g.swap(p, o))
		g.send(
			g.step(p.contract(), "approve", trader(0), p.Token1.Address.Big(), everything),
			g.step(p.contract(), "setOperator", trader(1), g.flip()),
		)
	}
}

func (g *generator) payPoolToPool() {
	from := g.pool(func(p *Pool) bool { return p.Protocol == 3 && p.holds(Quote) })
	to := g.pool(func(p *Pool) bool { return p.Protocol == 2 && p.holds(Quote) })
	first := order{zeroForOne: from.Token1 == Quote, amount: g.amount(16, 18), to: to.Address}
	if first.limit = scaled(g.slot0(from).SqrtPriceX96, 11, 10); first.zeroForOne {
		first.limit = scaled(first.limit, 8, 10)
	}
	g.try(PoolToPool, g.swap(from, first), g.swap(to, order{zeroForOne: to.Token0 == Quote, exactIn: true, amount: new(big.Int)}))
}

func (g *generator) tokenTricks(protocol int) {
	holder := func(token *Token) *Pool {
		return g.pool(func(p *Pool) bool { return p.Protocol == min(protocol, 3) && p.holds(token) })
	}
	g.try(Rebased, g.step(Rebasing.contract(), "rebase"))

	p := holder(Flagged)
	g.send(g.anySwap(p))
	g.try(FlagToggled, g.step(Flagged.contract(), "toggle", p.Address))

	p, amount := holder(Plain), g.amount(15, 18)
	allowance := g.call(Plain.contract(), "allowance", router.address, p.Address).big(0)
	g.try(ApprovedAndGiven, g.step(Plain.contract(), "approve", p.Address, allowance.Add(allowance, amount)), g.give(Plain, p, amount))

	p = holder(Absurd)
	parties := pick(g, []any{router.address, p.Address}, []any{p.Address, router.address})
	if protocol == 4 {
		// A v2 pair would jam on a balance like this.
		g.try(HugeBalance, g.step(Absurd.contract(), "mint", p.Address, new(big.Int).Lsh(everything, 70)))
		return
	}
	g.try(AbsurdTransfers, g.step(Absurd.contract(), "lie", parties...))
}

// newPool launches a pool, except that a v3 pool waits for the next call to get its price.
func (g *generator) newPool(protocol int) {
	waiting := slices.IndexFunc(g.block.Pools, func(p *Pool) bool {
		return p.Protocol == 3 && p.CreatedIn < g.block.Number && g.slot0(p).SqrtPriceX96.Sign() == 0
	})
	if waiting >= 0 {
		g.open(g.block.Pools[waiting], priceOne)
		g.sawIf(true, OpenedLater)
	}
	switch {
	case len(g.block.Pools) >= maxPools:
	case protocol == 3:
		g.create(g.unusedPool(3), nil)
	default:
		g.launch(g.unusedPool(protocol))
	}
}
