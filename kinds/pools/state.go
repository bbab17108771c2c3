package pools

import (
	"context"
	"fmt"
	"math/big"
	"strings"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
)

// State is a row of pool_state. A value that is not known is nil, and one
// that may pass 64 bits is in decimal.
type State struct {
	Pool         string  `json:"pool"`
	Protocol     string  `json:"protocol"`
	Token0       string  `json:"token0"`
	Token1       string  `json:"token1"`
	CreatedBlock *uint64 `json:"created_block"`
	Fee          *int    `json:"fee"`
	TickSpacing  *int    `json:"tick_spacing"`
	Hooks        *string `json:"hooks"`

	Block uint64 `json:"block"`
	// Complete says that the dataset holds every block from the pool's creation, or from a snapshot of it, to Block.
	Complete       bool    `json:"complete"`
	SqrtPriceX96   *string `json:"sqrt_price_x96"`
	Tick           *int    `json:"tick"`
	Liquidity      *string `json:"liquidity"`
	ProtocolFee    *int    `json:"protocol_fee"`
	LPFee          *int    `json:"lp_fee"`
	Reserve0       *string `json:"reserve0"`
	Reserve1       *string `json:"reserve1"`
	TotalSupply    *string `json:"total_supply"`
	Balance0       *string `json:"balance0"`
	Balance1       *string `json:"balance1"`
	Balance0Folded *bool   `json:"balance0_folded"`
	Balance1Folded *bool   `json:"balance1_folded"`
}

// ReadState returns the zero State for a pool that has no row up to the block.
func ReadState(ctx context.Context, rows *db.Reader, pool poolstate.PoolID, block uint64) (s State, err error) {
	fields := []struct {
		column string
		into   any
	}{
		{"pool", &s.Pool}, {"protocol", &s.Protocol}, {"token0", &s.Token0}, {"token1", &s.Token1},
		{"created_block", &s.CreatedBlock}, {"fee", &s.Fee}, {"tick_spacing", &s.TickSpacing}, {"hooks", &s.Hooks},
		{"block", &s.Block}, {"complete", &s.Complete}, {"sqrt_price_x96", &s.SqrtPriceX96}, {"tick", &s.Tick},
		{"liquidity", &s.Liquidity}, {"protocol_fee", &s.ProtocolFee}, {"lp_fee", &s.LPFee},
		{"reserve0", &s.Reserve0}, {"reserve1", &s.Reserve1}, {"total_supply", &s.TotalSupply},
		{"balance0", &s.Balance0}, {"balance1", &s.Balance1}, {"balance0_folded", &s.Balance0Folded}, {"balance1_folded", &s.Balance1Folded},
	}
	columns, targets := make([]string, len(fields)), make([]any, len(fields))
	for i, f := range fields {
		columns[i], targets[i] = asText(rows, f.column), f.into
	}
	query := `SELECT ` + strings.Join(columns, ", ") + ` FROM ` + atPoolAndBlock(rows, "pool_state")
	err = rows.Each(ctx, query, []any{pool.String(), block}, targets, func() error { return nil })
	return s, err
}

// readCurve returns a v3 or v4 pool's curve at the end of a block. It is empty
// unless the pool's state there is Complete.
func readCurve(ctx context.Context, rows *db.Reader, pool poolstate.PoolID, block uint64) (*curve.Curve, error) {
	var built curve.Curve
	var lower, upper int
	var text string
	query := `SELECT tick_lower, tick_upper, ` + asText(rows, "liquidity") + ` FROM ` + atPoolAndBlock(rows, "pool_curve")
	err := rows.Each(ctx, query, []any{pool.String(), block}, []any{&lower, &upper, &text}, func() error {
		liquidity, ok := new(big.Int).SetString(text, 10)
		if !ok {
			return fmt.Errorf("the liquidity at tick %d is %.80q, which is no whole number", lower, text)
		}
		return built.Apply(lower, upper, liquidity)
	})
	return &built, err
}

func atPoolAndBlock(rows *db.Reader, view string) string {
	return rows.Table(view) + map[string]string{"postgres": `($1, $2)`, "clickhouse": `(pool = $1, block = $2)`}[rows.Name]
}

// asText is a column as text, which database/sql scans into any type. The drivers' own types for large numbers differ.
func asText(rows *db.Reader, column string) string {
	return fmt.Sprintf(map[string]string{"postgres": "%s::text", "clickhouse": "toString(%s)"}[rows.Name], column)
}
