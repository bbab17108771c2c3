package curve_test

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/poolstate/curve"
)

// The figures in these tests are the answers of v4's compiled TickMath and SqrtPriceMath.

func TestSqrtPriceAt(t *testing.T) {
	for tick, want := range map[int]string{
		0:             "79228162514264337593543950336",
		1:             "79232123823359799118286999568",
		-1:            "79224201403219477170569942574",
		-60:           "78990846045029531151608375686",
		200000:        "1744244129640337381386292603617838",
		curve.MinTick: "4295128739",
		curve.MaxTick: "1461446703485210103287273052203988822378723970342",
	} {
		assert.Equal(t, want, curve.SqrtPriceAt(tick).String(), "tick %d", tick)
	}
}

// position holds units of 10^18 liquidity.
type position struct{ lower, upper, units int }

func (p position) liquidity() *big.Int {
	return new(big.Int).Mul(big.NewInt(int64(p.units)), big.NewInt(1e18))
}

func build(t *testing.T, positions ...position) *curve.Curve {
	t.Helper()
	var c curve.Curve
	for _, p := range positions {
		require.NoError(t, c.Apply(p.lower, p.upper, p.liquidity()))
	}
	return &c
}

func reserves(t *testing.T, priceTick, tick int, positions ...position) curve.Reserves {
	t.Helper()
	r, err := build(t, positions...).Reserves(curve.SqrtPriceAt(priceTick), tick)
	require.NoError(t, err)
	return r
}

func TestReserves(t *testing.T) {
	const unit = "1000000000000000000"
	for name, c := range map[string]struct {
		positions       []position
		priceTick, tick int
		want            [3]string
	}{
		"rounds down":              {[]position{{-60, 60, 1}}, 0, 0, [3]string{"2995354955910780", "2995354955910780", unit}},
		"exceeds 256 bits":         {[]position{{-887220, 887220, 1}}, 200000, 200000, [3]string{"45422633889328", "22015456048552198645701", unit}},
		"goes by the stored tick":  {[]position{{-120, 120, 1}, {-60, 180, 2}}, -60, -61, [3]string{"32913150525884523", "2986382804598881", unit}},
		"drops a tick that nets 0": {[]position{{60, 360, 1}, {360, 600, 1}}, 0, 0, [3]string{"26557655923226388", "0", "0"}},
		"all withdrawn":            {[]position{{-60, 60, 1}, {-60, 60, -1}}, 0, 0, [3]string{"0", "0", "0"}},
	} {
		t.Run(name, func(t *testing.T) {
			got := reserves(t, c.priceTick, c.tick, c.positions...)
			assert.Equal(t, c.want, [3]string{got.Amount0.String(), got.Amount1.String(), got.Active.String()})
		})
	}
}

func TestReservesAreThePositionsOwnButForRounding(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	for range 100 {
		tick := random.IntN(2000) - 1000
		positions := make([]position, 1+random.IntN(10))
		var sum0, sum1, active big.Int
		for i := range positions {
			lower := 100 * (random.IntN(20) - 10)
			p := position{lower, lower + 100*(1+random.IntN(10)), 1 + random.IntN(3)}
			positions[i] = p
			alone := reserves(t, tick, tick, p)
			sum0.Add(&sum0, alone.Amount0)
			sum1.Add(&sum1, alone.Amount1)
			if p.lower <= tick && tick < p.upper {
				active.Add(&active, p.liquidity())
			}
		}
		whole := reserves(t, tick, tick, positions...)
		require.Equal(t, active.String(), whole.Active.String())
		rounding := big.NewInt(int64(2 * len(positions)))
		require.Negative(t, sum0.Sub(&sum0, whole.Amount0).CmpAbs(rounding), "%v at %d", positions, tick)
		require.Negative(t, sum1.Sub(&sum1, whole.Amount1).CmpAbs(rounding), "%v at %d", positions, tick)
	}
}

func TestIntervalsLeaveOutEmptyTicks(t *testing.T) {
	got, err := build(t, position{100, 200, 1}, position{-50, 0, 2}, position{150, 300, 1}).Intervals()
	require.NoError(t, err)
	one, two := big.NewInt(1e18), big.NewInt(2e18)
	assert.Equal(t, []curve.Interval{{-50, 0, two}, {100, 150, one}, {150, 200, two}, {200, 300, one}}, got)
}

func TestRefusals(t *testing.T) {
	_, err := build(t, position{0, 60, 1}, position{30, 90, -1}).Reserves(curve.SqrtPriceAt(0), 0)
	require.ErrorIs(t, err, curve.ErrIncomplete)

	c := build(t)
	for _, tick := range []int{-2, 1, curve.MaxTick, curve.MinTick - 1} {
		_, err := c.Reserves(curve.SqrtPriceAt(0), tick)
		require.ErrorContains(t, err, "is not at tick")
	}
	for _, ticks := range [][2]int{{5, 5}, {6, 5}, {curve.MinTick - 1, 0}, {0, curve.MaxTick + 1}} {
		require.ErrorContains(t, c.Apply(ticks[0], ticks[1], big.NewInt(1)), "not an ascending range")
	}
}
