package snapshot

import (
	"errors"
	"fmt"
	"math/big"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/poolstate/curve"
)

// A v3 or v4 pool keeps a record for each tick at which a position begins or ends, and a bitmap
// of those ticks. Bit b of the bitmap's word w stands for the tick (256w + b) * spacing.

// Where a v4 pool's two mappings are, from its first slot.
const v4Ticks, v4Bitmap = 4, 5

// readBitmap reads every word that the spacing allows. If that is not known, it reads as for a spacing of 1, which has the most.
func (p *reading) readBitmap() (reads []read) {
	if p.Protocol == poolstate.V2 || p.row.SqrtPriceX96.Sign() == 0 { // A v3 pool has no position before it has a price.
		return nil
	}
	highest := curve.MaxTick / int(max(p.TickSpacing, 1))
	for word := -highest >> 8; word <= highest>>8; word++ {
		reads = append(reads, p.lookUp("tickBitmap(int16)", 1, v4Bitmap, word, func(a answer) {
			bits := a.unsigned(0)
			for bit := range bits.BitLen() {
				if bits.Bit(bit) == 1 {
					p.marked = append(p.marked, word<<8+bit)
				}
			}
		}))
	}
	return reads
}

// findSpacing is for a v4 pool whose parameters nothing has told. Times the spacing, the mark that is
// farthest from 0 gives a tick with a record. Times anything larger, it gives one beyond all that have.
func (p *reading) findSpacing() (reads []read) {
	if p.Known() || len(p.marked) == 0 {
		return nil
	}
	farthest := p.marked[len(p.marked)-1]
	if -p.marked[0] > farthest {
		farthest = p.marked[0]
	}
	for spacing := 1; spacing <= poolstate.MaxTickSpacing && spacing*max(farthest, -farthest) <= curve.MaxTick; spacing++ {
		reads = append(reads, p.lookUp("", 1, v4Ticks, farthest*spacing, func(a answer) {
			if a.unsigned(0).Sign() != 0 {
				p.TickSpacing = int32(spacing)
			}
		}))
	}
	return reads
}

func (p *reading) readTicks() (reads []read) {
	for _, mark := range p.marked {
		tick := mark * int(p.TickSpacing)
		reads = append(reads, p.lookUp("ticks(int24)", 2, v4Ticks, tick, func(a answer) {
			var net *big.Int
			if p.Protocol == poolstate.V3 {
				net = a.signed(1, 0, 128)
			} else {
				net = a.signed(0, 128, 128)
			}
			p.row.Ticks, p.row.Nets = append(p.row.Ticks, tick), append(p.row.Nets, net)
		}))
	}
	return reads
}

// lookUp reads a mapping's entry: in v3 some words of its getter, and in v4 its first slot.
func (p *reading) lookUp(getter string, words int, offset byte, key int, take func(answer)) read {
	var encoded [wordSize]byte
	new(big.Int).Mod(big.NewInt(int64(key)), powerOfTwo(8*wordSize)).FillBytes(encoded[:])
	if p.Protocol == poolstate.V3 {
		return p.get(getter, words, take, encoded)
	}
	mapping := poolstate.V4Slot(p.ID, offset)
	return p.load(keccak(append(encoded[:], mapping[:]...)), take)
}

// checkTicks fails unless the ticks add up to the pool's liquidity at its price, and to none above them all.
func (p *reading) checkTicks() error {
	if p.Protocol == poolstate.V2 {
		return nil
	}
	running, active := new(big.Int), new(big.Int)
	for i, tick := range p.row.Ticks {
		if running.Add(running, p.row.Nets[i]).Sign() < 0 || max(tick, -tick) > curve.MaxTick {
			return fmt.Errorf("its tick %d is out of range, or leaves less than no liquidity", tick)
		}
		if int64(tick) <= p.row.Tick.Int64() {
			active.Set(running)
		}
	}
	if running.Sign() != 0 || active.Cmp(p.row.Liquidity) != 0 {
		return errors.New("its ticks do not add up to its liquidity")
	}
	return nil
}
