package testchain

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// State is what a pool's getters return. A field that its protocol lacks is nil.
type State struct {
	// SqrtPriceX96 is 0 in a v3 pool that is not initialized yet.
	SqrtPriceX96, Tick, Liquidity, ProtocolFee *big.Int // v3 and v4
	LPFee                                      *big.Int // v4
	Reserve0, Reserve1, TotalSupply            *big.Int // v2
	// Balances is balanceOf(pool) on token0 and token1, in v2 and v3.
	Balances [2]*big.Int
}

// State asks the contracts about one pool at the end of the block.
func (b *Block) State(p *Pool) State {
	m := newMachine(b)
	defer m.evm.Release()
	return m.poolState(p)
}

// States is State for every pool, and quicker.
func (b *Block) States() map[*Pool]State {
	m := newMachine(b)
	defer m.evm.Release()
	states := make(map[*Pool]State, len(b.Pools))
	for _, p := range b.Pools {
		states[p] = m.poolState(p)
	}
	return states
}

// Storage returns a storage word at the end of the block.
func (b *Block) Storage(address common.Address, key common.Hash) common.Hash {
	return newMachine(b).state.GetState(address, key)
}

// Payout withdraws every position of a v3 or v4 pool, on a copy of the state at the
// end of the block, and returns the principal that the contract pays for them.
func (b *Block) Payout(p *Pool) (amount0, amount1 *big.Int) {
	m := newMachine(b)
	defer m.evm.Release()
	amount0, amount1 = new(big.Int), new(big.Int)
	for _, position := range b.Positions {
		if position.Pool != p {
			continue
		}
		var paid values
		if p.Protocol == 3 {
			paid = m.call(p.contract(), "burn", big.NewInt(position.TickLower), big.NewInt(position.TickUpper), position.Liquidity)
		} else {
			input := m.modifyV4(p, position.TickLower, position.TickUpper, neg(position.Liquidity))
			paid = m.call(router, "unlocked", p.Address, p.key(), input, false)
			amount0.Sub(amount0, paid.big(2))
			amount1.Sub(amount1, paid.big(3))
		}
		amount0.Add(amount0, paid.big(0))
		amount1.Add(amount1, paid.big(1))
	}
	return amount0, amount1
}

func (m *machine) poolState(p *Pool) State {
	var s State
	if p.Protocol == 2 {
		reserves := m.call(p.contract(), "getReserves")
		s = State{Reserve0: reserves.big(0), Reserve1: reserves.big(1), TotalSupply: m.call(p.contract(), "totalSupply").big(0)}
	} else {
		s = m.slot0(p)
	}
	if p.Protocol != 4 {
		for i, token := range p.Tokens() {
			s.Balances[i] = m.call(token.contract(), "balanceOf", p.Address).big(0)
		}
	}
	return s
}

// slot0 returns the price, tick, fees and liquidity of a v3 or v4 pool.
func (m *machine) slot0(p *Pool) State {
	if p.Protocol == 4 {
		out := m.call(lens, "state", p.Address, common.HexToHash(p.ID))
		return State{SqrtPriceX96: out.big(0), Tick: out.big(1), ProtocolFee: out.big(2), LPFee: out.big(3), Liquidity: out.big(4)}
	}
	out := m.call(p.contract(), "slot0")
	return State{
		SqrtPriceX96: out.big(0), Tick: out.big(1), ProtocolFee: big.NewInt(int64(out[5].(uint8))),
		Liquidity: m.call(p.contract(), "liquidity").big(0),
	}
}

// Hex returns bytes as the tables have them: lower-case 0x hex.
func Hex(b []byte) string { return hexutil.Encode(b) }
