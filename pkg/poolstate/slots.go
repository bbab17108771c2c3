package poolstate

import (
	"cmp"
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

// eventSlots is the words that events give in their place.
var eventSlots = []slotLayout{
	{name: "reserves", fields: reservesFields},
	{name: "slot0", fields: []bitField{priceField, tickField}},
	{name: "liquidity", fields: liquidityFields},
	{name: "protocol_fee", fields: []bitField{{protocolFee, 0, 24}}},
}

// ParametersSlot names the last of a row's slots, if its pool's [Parameters] are known. They
// ride there because a dataset's columns are fixed when it is made.
const ParametersSlot = "parameters"

// endState returns what the block shows of the pool at its end, and lists the sources in the row.
// A base block has no writes. On an extended one, a slot with none held all along what an event reports.
func (c *change) endState(base bool) (s state) {
	add := func(slot *pb.Slot) { c.row.Slots = append(c.row.Slots, slot) }
	for i, w := range c.writes {
		if w == nil {
			continue
		}
		layout := stateSlots[c.Protocol][i]
		for _, f := range layout.fields {
			s[f.variable] = f.of(&w.after)
		}
		add(&pb.Slot{Name: layout.name, Source: "storage", Key: new(hexText(w.key[:])), Value: hexText(w.after[:]), Exact: true})
	}
	for _, layout := range eventSlots {
		if first := layout.fields[0].variable; s[first] == nil && c.fromEvents[first] != nil {
			value := layout.pack(&c.fromEvents)
			add(&pb.Slot{Name: layout.name, Source: "event", Value: hexText(value[:]), Exact: first != liquidity || !base})
		}
	}
	for v := range s {
		s[v] = cmp.Or(s[v], c.fromEvents[v])
	}
	if c.Known() {
		add(&pb.Slot{Name: ParametersSlot, Source: "creation", Value: c.Word(), Exact: true})
	}
	return s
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
