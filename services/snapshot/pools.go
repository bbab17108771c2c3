package snapshot

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"golang.org/x/crypto/sha3"

	"github.com/weir-data/weir/pkg/poolstate"
)

// maxBalance is where the views stop believing a token.
var maxBalance = new(big.Int).Exp(big.NewInt(10), big.NewInt(60), nil)

// poolRow is a row of snapshotsTable. What a protocol lacks is nil, and so is a balance that its token did not tell.
type poolRow struct {
	Pool         string     `json:"pool"`
	Block        uint64     `json:"block_num"`
	BlockHash    string     `json:"block_hash"`
	Parameters   string     `json:"parameters"`
	SqrtPriceX96 *big.Int   `json:"sqrt_price_x96"`
	Tick         *big.Int   `json:"tick"`
	Liquidity    *big.Int   `json:"liquidity"`
	ProtocolFee  *big.Int   `json:"protocol_fee"`
	LPFee        *big.Int   `json:"lp_fee"`
	Reserve0     *big.Int   `json:"reserve0"`
	Reserve1     *big.Int   `json:"reserve1"`
	TotalSupply  *big.Int   `json:"total_supply"`
	Balance0     *big.Int   `json:"balance0"`
	Balance1     *big.Int   `json:"balance1"`
	Ticks        []int      `json:"ticks"`
	Nets         []*big.Int `json:"nets"`
}

// reading is one pool on its way to a row.
type reading struct {
	poolstate.Pool
	// contract has the pool's state. In v4 that is the PoolManager.
	contract poolstate.Address
	row      poolRow
	// marked is the initialized ticks, each divided by the tick spacing, in ascending order.
	marked []int
	// fault is the first way in which the contract was not Uniswap's.
	fault error
}

// takeGroup reads some pools, and returns those that it stored.
func (r *run) takeGroup(ctx context.Context, pools []poolstate.Pool) (stored []poolstate.Pool, err error) {
	readings := make([]*reading, len(pools))
	for i, pool := range pools {
		readings[i] = &reading{Pool: pool, contract: r.Chain.PoolManager.Address, row: poolRow{
			Pool: pool.ID.String(), Block: r.at.number, BlockHash: r.at.hash, Ticks: []int{}, Nets: []*big.Int{},
		}}
		if pool.Protocol != poolstate.V4 {
			copy(readings[i].contract[:], pool.ID.Bytes())
		}
	}
	// Each step's reads follow from the answers to the last.
	for _, step := range []func(*reading) []read{(*reading).readState, (*reading).readBitmap, (*reading).findSpacing, (*reading).readTicks} {
		var reads []read
		for _, p := range readings {
			if p.fault == nil {
				reads = append(reads, step(p)...)
			}
		}
		if err := r.readAll(ctx, reads); err != nil {
			return nil, err
		}
	}

	var rows []poolRow
	for i, p := range readings {
		if p.fault == nil {
			p.fault = p.checkTicks()
		}
		if p.fault != nil {
			r.Unreadable++
			r.Log.WarnContext(ctx, "a pool is left out", "pool", p.row.Pool, "block", r.at.number, "reason", p.fault.Error())
			continue
		}
		stored, rows = append(stored, pools[i]), append(rows, p.row)
	}
	if err := store(ctx, r, snapshotsTable, rows); err != nil {
		return nil, err
	}
	r.Result.Pools += uint64(len(rows))
	return stored, nil
}

func (p *reading) readState() []read {
	row := &p.row
	switch p.Protocol {
	case poolstate.V2:
		return append(p.readBalances(),
			p.get("getReserves()", 2, func(a answer) { row.Reserve0, row.Reserve1 = a.bits(0, 0, 112), a.bits(1, 0, 112) }),
			p.get("totalSupply()", 1, func(a answer) { row.TotalSupply = a.bits(0, 0, 255) }))
	case poolstate.V3:
		return append(p.readBalances(),
			p.get("slot0()", 6, func(a answer) {
				row.SqrtPriceX96, row.Tick, row.ProtocolFee = a.bits(0, 0, 160), a.signed(1, 0, 24), a.bits(5, 0, 8)
			}),
			p.get("liquidity()", 1, func(a answer) { row.Liquidity = a.bits(0, 0, 128) }),
			p.get("fee()", 1, func(a answer) { p.Fee = int32(a.bits(0, 0, 24).Int64()) }),
			p.get("tickSpacing()", 1, func(a answer) {
				if p.TickSpacing = int32(a.bits(0, 0, 24).Int64()); p.Known() {
					row.Parameters = p.Word()
				} else {
					p.fault = errors.New("its tick spacing is 0")
				}
			}))
	default:
		return []read{
			p.load(poolstate.V4Slot(p.ID, 0), p.takeV4Price),
			p.load(poolstate.V4Slot(p.ID, 3), func(a answer) { row.Liquidity = a.bits(0, 0, 128) }),
		}
	}
}

func (p *reading) takeV4Price(a answer) {
	row := &p.row
	row.SqrtPriceX96, row.Tick, row.ProtocolFee, row.LPFee = a.bits(0, 0, 160), a.signed(0, 160, 24), a.bits(0, 184, 24), a.bits(0, 208, 24)
	if row.SqrtPriceX96.Sign() == 0 {
		p.fault = errors.New("the PoolManager has no such pool")
	}
	// The PoolManager does not keep a pool's parameters. But its id is their hash, and with no hooks only the spacing is open.
	guess := p.Pool
	for guess.Fee = int32(row.LPFee.Int64()); !p.Known() && guess.TickSpacing < poolstate.MaxTickSpacing; {
		if guess.TickSpacing++; guess.V4ID() == p.ID {
			p.Pool, row.Parameters = guess, guess.Word()
		}
	}
}

func (p *reading) readBalances() []read {
	balance := func(token poolstate.Address, into **big.Int) read {
		return read{token, input("balanceOf(address)", p.ID), 1, func(a answer) {
			if a != nil && a.unsigned(0).Cmp(maxBalance) < 0 {
				*into = a.unsigned(0)
			}
		}}
	}
	return []read{balance(p.Token0, &p.row.Balance0), balance(p.Token1, &p.row.Balance1)}
}

// get calls a getter that every pool of the protocol has.
func (p *reading) get(signature string, words int, take func(answer), argument ...[wordSize]byte) read {
	return read{p.contract, input(signature, argument...), words, func(a answer) {
		if a != nil {
			take(a)
		} else if p.fault == nil {
			p.fault = fmt.Errorf("its contract does not answer %s", signature)
		}
	}}
}

// load reads one of the PoolManager's slots.
func (p *reading) load(slot [wordSize]byte, take func(answer)) read {
	return p.get("extsload(bytes32)", 1, take, slot)
}

func input(signature string, arguments ...[wordSize]byte) []byte {
	sum := keccak([]byte(signature))
	encoded := slices.Clone(sum[:4])
	for _, argument := range arguments {
		encoded = append(encoded, argument[:]...)
	}
	return encoded
}

func keccak(data []byte) (sum [wordSize]byte) {
	h := sha3.NewLegacyKeccak256()
	h.Write(data)
	h.Sum(sum[:0])
	return sum
}
