package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/weir-data/weir/kinds/pools"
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
	line("token0", r.Token0)
	line("token1", r.Token1)
	line("created_block", orUnknown(r.CreatedBlock))
	if r.Protocol == "v2" {
		line("reserve0", orUnknown(r.Reserve0))
		line("reserve1", orUnknown(r.Reserve1))
		line("total_supply", orUnknown(r.TotalSupply))
	} else {
		line("fee", orUnknown(r.Fee))
		line("tick_spacing", orUnknown(r.TickSpacing))
		line("sqrt_price_x96", orUnknown(r.SqrtPriceX96))
		line("tick", orUnknown(r.Tick))
		line("liquidity", orUnknown(r.Liquidity))
		line("protocol_fee", orUnknown(r.ProtocolFee))
	}
	if r.Protocol == "v4" {
		line("lp_fee", orUnknown(r.LPFee))
		line("hooks", orUnknown(r.Hooks))
	} else {
		line("balance0", describeBalance(r.Balance0, r.Balance0Folded))
		line("balance1", describeBalance(r.Balance1, r.Balance1Folded))
	}
	switch {
	case r.Curve != nil:
		line("principal0", r.Curve.Amount0)
		line("principal1", r.Curve.Amount1)
		if len(r.Curve.Exact) > 0 {
			drawCurve(table, r.Curve.Exact, *r.Tick)
		}
	case !r.Complete:
		fmt.Fprintln(table, "\nThe dataset lacks blocks between the pool's creation and this one. A curve, and any value shown as unknown, needs them.")
	}
	return table.Flush()
}

func orUnknown[T any](value *T) string {
	if value == nil {
		return "unknown"
	}
	return fmt.Sprint(*value)
}

func describeBalance(amount *string, folded *bool) string {
	if folded != nil && *folded {
		return orUnknown(amount) + " (folded from transfers)"
	}
	return orUnknown(amount)
}

// drawCurve draws the mean liquidity of equal bands of ticks, highest price first.
func drawCurve(table io.Writer, intervals []curve.Interval, tick int) {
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
	fmt.Fprintf(table, "\nfrom tick\ttoken1/token0\tliquidity\t\n")
	tallest := max(slices.Max(means), 1)
	for i, mean := range slices.Backward(means) {
		from := low + i*band
		bar := strings.Repeat("█", int(math.Ceil(mean/tallest*barWidth)))
		if from <= tick && tick < from+band {
			bar += " ◀ price"
		}
		fmt.Fprintf(table, "%d\t%.5g\t%.3g\t%s\n", from, math.Pow(1.0001, float64(from)), mean, bar)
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
