package poolstate

import (
	"fmt"
	"math/big"
)

const (
	// DynamicFee as a v4 pool's fee is no rate: it says that the hook sets one.
	DynamicFee = 0x800000
	// MaxTickSpacing is the most that the PoolManager allows. The v3 factory allows less.
	MaxTickSpacing = 32767

	// feeScale is the unit of a fee, which is in millionths.
	feeScale = 1_000_000
)

// Parameters are what a v3 or v4 pool was created with, besides its tokens. They never
// change. The zero value stands for none, as in v2, and for those that are not known.
type Parameters struct {
	Fee, TickSpacing int32
	// Hooks is zero in v3.
	Hooks Address
}

// Known reports whether p is not the zero value. No pool has a tick spacing of 0.
func (p Parameters) Known() bool { return p.TickSpacing != 0 }

// Word packs p into 32 bytes of hex: 6 bytes of zeros, 3 of the fee, 3 of the tick spacing, and the
// hooks. Rows, notes and snapshots all hold this text, and the views decode it.
func (p Parameters) Word() string {
	return fmt.Sprintf("0x%018x%06x%x", p.Fee, p.TickSpacing&0xffffff, p.Hooks[:])
}

// ParseParameters undoes Word.
func ParseParameters(text string) (Parameters, error) {
	var w word
	if err := parseHex(w[:], text); err != nil {
		return Parameters{}, fmt.Errorf("read a pool's parameters: %w", err)
	}
	number := func(b []byte) int32 { return int32(new(big.Int).SetBytes(b).Int64()) }
	return Parameters{Fee: number(w[6:9]), TickSpacing: number(w[9:addressPadding]), Hooks: w.address()}, nil
}

// V4ID returns the id that the PoolManager gives to a pool of p's tokens and parameters.
func (p Pool) V4ID() PoolID {
	token0, token1, hooks := p.Token0.PoolID(), p.Token1.PoolID(), p.Hooks.PoolID()
	fee, spacing := wordOf(big.NewInt(int64(p.Fee))), wordOf(big.NewInt(int64(p.TickSpacing)))
	return PoolID(keccak(token0[:], token1[:], fee[:], spacing[:], hooks[:]))
}
