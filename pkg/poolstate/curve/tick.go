package curve

import (
	"math/big"
	"sync"
)

// The lowest and the highest tick that a position can have.
const (
	MinTick = -887272
	MaxTick = 887272
)

const (
	// priceBits and ratioBits are the fraction bits of a stored price, and of the work that leads to one.
	priceBits = 96
	ratioBits = 128
	// tickBits is enough for MaxTick.
	tickBits = 20
)

// TickRatios returns 2^128 / sqrt(1.0001)^(2^i) for each bit i of a tick, rounded
// to nearest. The caller must not change them.
func TickRatios() [tickBits]*big.Int { return tickRatios() }

var tickRatios = sync.OnceValue(func() (ratios [tickBits]*big.Int) {
	const precision = 512
	ratio := new(big.Float).SetPrec(precision).SetRat(big.NewRat(10000, 10001))
	ratio.Sqrt(ratio)
	for i := range ratios {
		scaled := new(big.Float).SetMantExp(ratio, ratioBits)
		ratios[i], _ = scaled.Add(scaled, big.NewFloat(0.5)).Int(nil)
		ratio.Mul(ratio, ratio)
	}
	return ratios
})

// SqrtPriceAt returns sqrt(1.0001^tick)·2^96 with the contracts' rounding, for a
// tick from MinTick to MaxTick.
func SqrtPriceAt(tick int) *big.Int {
	one := big.NewInt(1)
	ratio := new(big.Int).Lsh(one, ratioBits)
	for i, factor := range tickRatios() {
		if max(tick, -tick)>>i&1 == 1 {
			ratio.Mul(ratio, factor).Rsh(ratio, ratioBits)
		}
	}
	if tick > 0 {
		maxWord := new(big.Int).Lsh(one, 2*ratioBits)
		ratio.Div(maxWord.Sub(maxWord, one), ratio)
	}
	// Rounds up.
	ratio.Sub(ratio, one).Rsh(ratio, ratioBits-priceBits)
	return ratio.Add(ratio, one)
}
