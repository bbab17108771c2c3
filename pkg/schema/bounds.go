package schema

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
)

// converted reports whether t is one that convertTo gives.
func (t Type) converted() bool {
	return slices.Contains([]Type{Int128, Uint128, Int256, Uint256, Decimal128, Decimal256}, t)
}

// Bounds is the texts that a database can convert to a column's numbers without losing a digit.
type Bounds struct {
	// Pattern is a regular expression for their form. The empty text has that form, and is 0.
	Pattern string
	// Highest and Lowest are the most that the digits before the point can be, without and with a minus.
	Highest, Lowest string
}

// Bounds is for a column that has a convertTo.
func (c Column) Bounds() Bounds {
	b := Bounds{Pattern: `^(-?[0-9]+)?$`}
	if digits := c.Type.Digits(); digits > 0 {
		if c.Scale > 0 {
			b.Pattern = fmt.Sprintf(`^(-?[0-9]+([.][0-9]{1,%d})?)?$`, c.Scale)
		}
		b.Highest = strings.Repeat("9", digits-c.Scale)
		b.Lowest = b.Highest
		return b
	}
	limit := new(big.Int).Lsh(big.NewInt(1), map[Type]uint{Int128: 127, Uint128: 128, Int256: 255, Uint256: 256}[c.Type])
	if b.Lowest = limit.String(); c.Type == Uint128 || c.Type == Uint256 {
		b.Pattern, b.Lowest = `^[0-9]*$`, ""
	}
	b.Highest = limit.Sub(limit, big.NewInt(1)).String()
	return b
}
