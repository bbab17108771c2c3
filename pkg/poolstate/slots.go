package poolstate

import (
	"math/big"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
)

// variable is one of a pool's state columns.
type variable int

const (
	sqrtPrice variable = iota
	tick
	liquidity
	protocolFee
	lpFee
	reserve0
	reserve1
	totalSupply
	variableCount
)

// String is the column's name.
func (v variable) String() string {
	return [...]string{"sqrt_price_x96", "tick", "liquidity", "protocol_fee", "lp_fee", "reserve0", "reserve1", "total_supply"}[v]
}

// state holds nil for a variable that the block does not show.
type state [variableCount]*big.Int

// slotLayout is how a contract packs variables into one storage word.
type slotLayout struct {
	name string
	// number is the slot; in v4, its offset from the pool's first.
	number byte
	fields []bitField
}

type bitField struct {
	variable      variable
	offset, width uint
}

var (
	reservesFields  = []bitField{{reserve0, 0, 112}, {reserve1, 112, 112}}
	priceField      = bitField{sqrtPrice, 0, 160}
	tickField       = bitField{tick, 160, 24}
	liquidityFields = []bitField{{liquidity, 0, 128}}
)

// stateSlots is where each protocol stores a pool's state. The first of each holds the price.
var stateSlots = [...][2]slotLayout{
	V2: {{"reserves", 8, reservesFields}, {"total_supply", 0, []bitField{{totalSupply, 0, 256}}}},
	V3: {{"slot0", 0, []bitField{priceField, tickField, {protocolFee, 232, 8}}}, {"liquidity", 4, liquidityFields}},
	V4: {{"slot0", 0, []bitField{priceField, tickField, {protocolFee, 184, 24}, {lpFee, 208, 24}}}, {"liquidity", 3, liquidityFields}},
}

// eventSlots is the words that a base block reports in their place.
var eventSlots = []slotLayout{
	{name: "reserves", fields: reservesFields},
	{name: "slot0", fields: []bitField{priceField, tickField}},
	{name: "liquidity", fields: liquidityFields},
	{name: "protocol_fee", fields: []bitField{{protocolFee, 0, 24}}},
}

func (c *change) stateFromStorage() (s state, slots []*pb.Slot) {
	for i, w := range c.writes {
		if w == nil {
			continue
		}
		layout := stateSlots[c.Protocol][i]
		for _, f := range layout.fields {
			s[f.variable] = f.of(&w.after)
		}
		slots = append(slots, &pb.Slot{
			Name: layout.name, Source: "storage", Key: new(hexText(w.key[:])), Value: hexText(w.after[:]), Exact: true,
		})
	}
	return s, slots
}

func (c *change) stateFromEvents() (s state, slots []*pb.Slot) {
	s = c.fromEvents
	for _, layout := range eventSlots {
		if first := layout.fields[0].variable; s[first] != nil {
			value := layout.pack(&s)
			slots = append(slots, &pb.Slot{Name: layout.name, Source: "event", Value: hexText(value[:]), Exact: first != liquidity})
		}
	}
	return s, slots
}

func (l slotLayout) pack(s *state) word {
	packed := new(big.Int)
	for _, f := range l.fields {
		value := new(big.Int).And(s[f.variable], f.mask())
		packed.Or(packed, value.Lsh(value, f.offset))
	}
	return wordOf(packed)
}

func (f bitField) of(w *word) *big.Int {
	value := w.unsigned()
	value.Rsh(value, f.offset).And(value, f.mask())
	if f.variable == tick {
		signExtend(value, f.width)
	}
	return value
}

func (f bitField) mask() *big.Int {
	mask := powerOfTwo(f.width)
	return mask.Sub(mask, big.NewInt(1))
}
