// Package curve rebuilds a v3 or v4 pool's liquidity curve from its liquidity
// changes, and from it the active liquidity and the principal reserves, in the
// contracts' own integer arithmetic.
//
//	var c curve.Curve
//	err := c.Apply(tickLower, tickUpper, delta) // for each change
//	reserves, err := c.Reserves(sqrtPriceX96, tick)
package curve

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
)

// ErrIncomplete is a curve with negative liquidity somewhere: it lacks earlier
// changes. A curve that lacks some can also look sound, so only the caller can
// know that it has applied every change since the pool's creation.
var ErrIncomplete = errors.New("more liquidity was removed than added, so earlier liquidity changes are missing")

// Curve is a pool's liquidity at each tick. The zero value is a new pool's.
type Curve struct {
	// net is how liquidity changes at a tick, going up. No entry is zero: a tick
	// that changes nothing would split an interval, and so change the rounding.
	net map[int]*big.Int
}

// Apply adds delta, which may be negative, to the liquidity from tickLower up to
// tickUpper. Changes may come in any order, or summed for each pair of ticks.
func (c *Curve) Apply(tickLower, tickUpper int, delta *big.Int) error {
	if tickLower < MinTick || tickLower >= tickUpper || tickUpper > MaxTick {
		return fmt.Errorf("ticks %d to %d are not an ascending range within %d to %d", tickLower, tickUpper, MinTick, MaxTick)
	}
	c.addNet(tickLower, new(big.Int).Set(delta))
	c.addNet(tickUpper, new(big.Int).Neg(delta))
	return nil
}

// addNet takes delta over.
func (c *Curve) addNet(tick int, delta *big.Int) {
	if c.net == nil {
		c.net = map[int]*big.Int{}
	}
	if net, ok := c.net[tick]; ok {
		delta.Add(delta, net)
	}
	c.net[tick] = delta
	if delta.Sign() == 0 {
		delete(c.net, tick)
	}
}

// Interval is the ticks from Lower up to, and not including, Upper, which all have one liquidity.
type Interval struct {
	Lower, Upper int
	Liquidity    *big.Int
}

// Intervals returns the parts of the curve that have liquidity, lowest first.
func (c *Curve) Intervals() ([]Interval, error) {
	var intervals []Interval
	ticks := slices.Sorted(maps.Keys(c.net))
	liquidity := new(big.Int)
	// Each change nets to zero, so liquidity is back at zero after the last tick.
	for i, tick := range ticks {
		liquidity = new(big.Int).Add(liquidity, c.net[tick])
		switch liquidity.Sign() {
		case -1:
			return nil, fmt.Errorf("at tick %d, %w", tick, ErrIncomplete)
		case 1:
			intervals = append(intervals, Interval{tick, ticks[i+1], liquidity})
		}
	}
	return intervals, nil
}

// Reserves is what a curve holds at one price.
type Reserves struct {
	// Amount0 and Amount1 are principal only: no uncollected fees, donations or hook-held assets.
	Amount0, Amount1 *big.Int
	// Active is the liquidity at the pool's tick.
	Active *big.Int
}

// Reserves returns what the curve holds at a price, rounded down in each interval.
// tick must be the one that the pool stores, which after a swap down to a boundary
// is one below the tick of the price.
func (c *Curve) Reserves(sqrtPriceX96 *big.Int, tick int) (Reserves, error) {
	if tick < MinTick || tick >= MaxTick || sqrtPriceX96.Cmp(SqrtPriceAt(tick)) < 0 || sqrtPriceX96.Cmp(SqrtPriceAt(tick+1)) > 0 {
		return Reserves{}, fmt.Errorf("the square-root price %s is not at tick %d", sqrtPriceX96, tick)
	}
	intervals, err := c.Intervals()
	if err != nil {
		return Reserves{}, err
	}
	total := Reserves{new(big.Int), new(big.Int), new(big.Int)}
	for _, in := range intervals {
		low, high := SqrtPriceAt(in.Lower), SqrtPriceAt(in.Upper)
		// The interval holds token1 below split, and token0 above it.
		split := sqrtPriceX96
		switch {
		case tick < in.Lower:
			split = low
		case tick >= in.Upper:
			split = high
		default:
			total.Active = in.Liquidity
		}
		total.Amount0.Add(total.Amount0, amount0(split, high, in.Liquidity))
		total.Amount1.Add(total.Amount1, amount1(low, split, in.Liquidity))
	}
	return total, nil
}

// amount0 is L·2^96·(b-a) / (a·b), rounded down.
func amount0(a, b, liquidity *big.Int) *big.Int {
	n := new(big.Int).Sub(b, a)
	n.Mul(n, liquidity).Lsh(n, priceBits)
	return n.Div(n, new(big.Int).Mul(a, b))
}

// amount1 is L·(b-a) / 2^96, rounded down.
func amount1(a, b, liquidity *big.Int) *big.Int {
	n := new(big.Int).Sub(b, a)
	return n.Mul(n, liquidity).Rsh(n, priceBits)
}
