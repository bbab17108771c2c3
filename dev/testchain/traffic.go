package testchain

import (
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

const (
	poolsPerFirstBlock = 4
	maxPools           = 48
	// Above this many positions the traffic stops adding more.
	maxPositions = 250
)

var (
	feeCollector = addressOf("fee collector")
	everything   = new(big.Int).Lsh(big.NewInt(1), 127)

	// everyday traffic is drawn at random.
	everyday = []func(*generator){
		(*generator).trade, (*generator).trade, (*generator).trade, (*generator).trade, (*generator).trade,
		(*generator).arbitrage, (*generator).addLiquidity, (*generator).removeLiquidity, (*generator).changeV2Supply,
	}
	// Each block has one piece of unusual traffic, in turn, so that a short chain has them all.
	unusual = []func(*generator, int){
		(*generator).justInTime, (*generator).stopOnTick, (*generator).drainThinPool, (*generator).poke,
		(*generator).flashLoan, (*generator).donate, (*generator).setProtocolFee, (*generator).takeProtocolFee,
		(*generator).failures, (*generator).tradeOnFork, (*generator).impersonate, (*generator).changeDynamicFee,
		(*generator).oddities, (*generator).tokenTricks, (*generator).newPool,
	}
)

// traffic fills the block.
func (g *generator) traffic() {
	n := int(g.block.Number)
	if n == 1 {
		g.deployWorld()
		return
	}
	if first := slices.Collect(slices.Chunk(firstPools(), poolsPerFirstBlock)); n-2 < len(first) {
		for _, p := range first[n-2] {
			g.launch(p)
		}
		return
	}
	if n%23 == 0 {
		g.block.Cases = []Case{EmptyBlock}
		return
	}
	g.everydayTraffic()
	unusual[n%len(unusual)](g, 2+n/len(unusual)%3)
	g.everydayTraffic()
}

func (g *generator) everydayTraffic() {
	for range g.IntN(5) {
		pick(g, everyday...)(g)
	}
}

func (g *generator) trade() {
	p := g.poolOf(2 + g.IntN(3))
	for range 1 + g.IntN(2) {
		g.send(g.anySwap(p))
	}
}

func (g *generator) arbitrage() {
	g.send(g.anySwap(g.poolOf(2)), g.anySwap(g.poolOf(3)), g.anySwap(g.poolOf(4)))
}

// around returns ticks that lie some spacings below and above the pool's own.
func (g *generator) around(p *Pool, below, above int64) (lower, upper int64) {
	tick := g.slot0(p).Tick
	floor := tick.Div(tick, big.NewInt(p.TickSpacing)).Int64()
	return (floor - below) * p.TickSpacing, (floor + above) * p.TickSpacing
}

func (g *generator) addLiquidity() {
	if len(g.block.Positions) >= maxPositions {
		g.removeLiquidity()
		return
	}
	p, below := g.poolOf(3+g.IntN(2)), g.Int64N(16)-4
	lower, upper := g.around(p, below, 1+g.Int64N(16)-below)
	g.send(g.modify(p, lower, upper, g.amount(19, 22)))
}

func (g *generator) removeLiquidity() {
	held := pick(g, g.block.Positions...)
	p, amount := held.Pool, scaled(held.Liquidity, 1+g.Int64N(50), 100)
	// Part of each pool's first positions stays, for the cases that need them.
	if held.TickLower != 0 && held.TickLower > -maxTick/2 && g.flip() {
		amount = held.Liquidity
	}
	steps := []step{g.modify(p, held.TickLower, held.TickUpper, neg(amount))}
	if p.Protocol == 3 && g.IntN(4) > 0 {
		steps = append(steps, g.step(p.contract(), "collect", router.address, big.NewInt(held.TickLower), big.NewInt(held.TickUpper), everything, everything))
	}
	g.send(steps...)
}

func (g *generator) changeV2Supply() {
	p := g.poolOf(2)
	feesBefore := g.call(p.contract(), "balanceOf", feeCollector).big(0)
	if g.flip() {
		g.send(g.topUpV2(p, router.address)...)
	} else {
		burn := g.step(p.contract(), "burn", router.address).then(func(values) { g.touch(p).Removes++ })
		g.send(g.step(p.contract(), "transfer", p.Address, g.shareOfLP(p)), burn)
	}
	g.sawIf(g.call(p.contract(), "balanceOf", feeCollector).big(0).Cmp(feesBefore) > 0, ProtocolFeeTaken.On(2))
}

func (g *generator) topUpV2(p *Pool, to common.Address) []step {
	state, share := g.poolState(p), 1+g.Int64N(100)
	return g.mintV2(p, scaled(state.Reserve0, share, 1000), scaled(state.Reserve1, share, 1000), to)
}

func (g *generator) shareOfLP(p *Pool) *big.Int {
	return scaled(g.call(p.contract(), "balanceOf", router.address).big(0), 1+g.Int64N(100), 1000)
}
