package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
)

const (
	curveRows = 20
	barWidth  = 40
)

func printPool(out io.Writer, r pools.Report) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	line := func(name, value string) { fmt.Fprintf(table, "%s\t%s\n", name, value) }
	fmt.Fprintf(table, "Uniswap %s pool %s at block %d\n\n", r.Protocol, r.Pool, r.Block)
	token0, token1 := token{r.Symbol0, r.Decimals0, "token0"}, token{r.Symbol1, r.Decimals1, "token1"}
	line("token0", r.Token0+token0.describe())
	line("token1", r.Token1+token1.describe())
	if r.Price != nil {
		line("price", fmt.Sprintf("1 %[1]s = %.6[3]g %[2]s, 1 %[2]s = %.6[4]g %[1]s", token0, token1, *r.Price, 1 / *r.Price))
	}
	line("created_block", orUnknown(r.CreatedBlock))
	if r.Protocol == "v2" {
		line("reserve0", token0.amount(r.Reserve0))
		line("reserve1", token1.amount(r.Reserve1))
		line("total_supply", orUnknown(r.TotalSupply))
	} else {
		line("fee", describeFee(r.Fee))
		line("tick_spacing", orUnknown(r.TickSpacing))
		line("sqrt_price_x96", orUnknown(r.SqrtPriceX96))
		line("tick", orUnknown(r.Tick))
		line("liquidity", orUnknown(r.Liquidity))
		line("protocol_fee", describeProtocolFee(r.Protocol, r.ProtocolFee, token0, token1))
	}
	if r.Protocol == "v4" {
		line("lp_fee", describeFee(r.LPFee))
		line("hooks", orUnknown(r.Hooks))
	} else {
		line("balance0", token0.amount(r.Balance0)+describeFolded(r.Balance0Folded))
		line("balance1", token1.amount(r.Balance1)+describeFolded(r.Balance1Folded))
	}
	switch {
	case r.Curve != nil:
		line("principal0", token0.amount(&r.Curve.Amount0))
		line("principal1", token1.amount(&r.Curve.Amount1))
		if scale, whole := r.PriceScale(); len(r.Curve.Exact) > 0 {
			unit := "token1/token0"
			if whole {
				unit = token1.String() + " per " + token0.String()
			}
			fmt.Fprintf(table, "\nfrom tick\t%s\tliquidity\t\n", unit)
			drawCurve(table, r.Curve.Exact, *r.Tick, scale)
		}
	case !r.Complete:
		fmt.Fprintln(table, "\nThe dataset lacks blocks between the pool's creation and this one. A curve, and any value shown as unknown,\n"+
			"needs them, or `weir snapshot` at this block or an earlier one.")
	}
	return table.Flush()
}

func orUnknown[T any](value *T) string {
	if value == nil {
		return "unknown"
	}
	return fmt.Sprint(*value)
}

// token is what is known of one of a pool's two.
type token struct {
	symbol   *string
	decimals *int
	// column stands in for the symbol.
	column string
}

func (t token) String() string { return *cmp.Or(t.symbol, &t.column) }

func (t token) describe() string {
	switch {
	case t.decimals != nil:
		return fmt.Sprintf(" (%s, %d decimals)", t, *t.decimals)
	case t.symbol != nil:
		return " (" + *t.symbol + ")"
	}
	return ""
}

func (t token) amount(units *string) string {
	if units == nil || t.decimals == nil {
		return orUnknown(units)
	}
	whole, _ := strconv.ParseFloat(fmt.Sprintf("%se-%d", *units, *t.decimals), 64)
	return fmt.Sprintf("%s (%.10g %s)", *units, whole, t)
}

func describeFolded(folded *bool) string {
	if folded != nil && *folded {
		return " (folded from transfers)"
	}
	return ""
}

// percent takes millionths.
func percent(fee int) string { return fmt.Sprintf("%g%%", float64(fee)/10_000) }

func describeFee(fee *int) string {
	switch {
	case fee == nil:
		return orUnknown(fee)
	case *fee == poolstate.DynamicFee:
		return fmt.Sprintf("%d (dynamic: the hook sets it)", *fee)
	}
	return fmt.Sprintf("%d (%s)", *fee, percent(*fee))
}

// describeProtocolFee unpacks a fee for each token that is paid in: in v3 a divisor of the swap's fee, and in v4 millionths.
func describeProtocolFee(protocol string, packed *int, token0, token1 token) string {
	switch {
	case packed == nil || *packed == 0:
		return orUnknown(packed)
	case protocol == "v4":
		return fmt.Sprintf("%d (%s of %s paid in, %s of %s)", *packed, percent(*packed&0xfff), token0, percent(*packed>>12), token1)
	}
	share := func(divisor int) string {
		if divisor == 0 {
			return "0%"
		}
		return fmt.Sprintf("%.3g%%", 100/float64(divisor))
	}
	return fmt.Sprintf("%d (%s of the fees in %s, %s of those in %s)", *packed, share(*packed&0xf), token0, share(*packed>>4), token1)
}

// drawCurve draws the mean liquidity of equal bands of ticks, highest price first.
func drawCurve(table io.Writer, intervals []curve.Interval, tick int, priceScale float64) {
	low, high := curveWindow(intervals, tick)
	band := (high - low + curveRows - 1) / curveRows
	means := make([]float64, (high-low+band-1)/band)
	for _, in := range intervals {
		liquidity, _ := in.Liquidity.Float64()
		for i := range means {
			overlap := min(in.Upper, low+(i+1)*band) - max(in.Lower, low+i*band)
			means[i] += liquidity * float64(max(overlap, 0)) / float64(band)
		}
	}
	tallest := max(slices.Max(means), 1)
	for i, mean := range slices.Backward(means) {
		from := low + i*band
		bar := strings.Repeat("█", int(math.Ceil(mean/tallest*barWidth)))
		if from <= tick && tick < from+band {
			bar += " ◀ price"
		}
		fmt.Fprintf(table, "%d\t%.5g\t%.3g\t%s\n", from, math.Pow(1.0001, float64(from))*priceScale, mean, bar)
	}
}

// curveWindow returns the ticks worth drawing. Positions that span every price,
// or lie far from all others, would squeeze the rest into one band.
func curveWindow(intervals []curve.Interval, tick int) (low, high int) {
	const farthest = 800_000
	var edges []int
	for _, in := range intervals {
		edges = append(edges, in.Lower, in.Upper)
	}
	edges = slices.DeleteFunc(edges, func(edge int) bool { return max(edge, -edge) > farthest })
	low, high = tick-curveRows/2, tick+curveRows/2
	if outliers := len(edges) / 10; len(edges) > 0 {
		low, high = min(low, edges[outliers]), max(high, edges[len(edges)-1-outliers])
	}
	return low, high
}
