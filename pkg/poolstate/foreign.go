package poolstate

import (
	"fmt"
	"math/big"
)

// This file recognizes what Uniswap's own code cannot do. A chain's file or a
// list may name a contract with other code, such as a fork that has changed its
// events or its storage, and decoding that would give wrong rows marked exact.

// foreignFactory is the error for a factory, or a PoolManager, that did what.
func foreignFactory(p Protocol, address Address, what string) error {
	return fmt.Errorf("%s %s %s, which Uniswap's own code cannot do: correct that key in the chain's file, or leave it out", chainKeyOf[p], address, what)
}

// foreignPool is the error for a pool that did what.
func foreignPool(pool Pool, what string) error {
	return fmt.Errorf("%s pool %s %s, which Uniswap's own code cannot do: if a list of pools names it, correct or remove that entry (a dataset forgets one only with --replace-pools), "+
		"and otherwise %s in the chain's file", pool.Protocol, pool.ID, what, chainKeyOf[pool.Protocol])
}

// describeStray says what a log is that fits none of its emitter's events.
func describeStray(l *receiptLog) string {
	for _, t := range eventTypes {
		if t.key.signature == l.signature && t.topicCount == l.topicCount && t.dataSize == l.dataSize {
			return fmt.Sprintf("emitted a log like %s in transaction %s", t.name, l.tx.hash)
		}
	}
	return fmt.Sprintf("emitted an unknown log (%s…) in transaction %s", hexText(l.signature[:]), l.tx.hash)
}

// check fails if the pool's events contradict each other or, unless the block is base, its storage.
func (c *change) check(base bool) error {
	if active := c.fromEvents[liquidity]; active != nil && (active.Sign() < 0 || active.BitLen() > 128) {
		return foreignPool(c.Pool, fmt.Sprintf("has events that leave it a liquidity of %s", active))
	}
	if base {
		return nil
	}
	return c.checkStorage()
}

// checkStorage fails unless the pool's state slots changed just as its events say.
func (c *change) checkStorage() error {
	priceWrite := c.writes[0]
	if priceWrite == nil && c.movedItsPrice() {
		return c.mismatch("has events that move its price, and no write to its " + stateSlots[c.Protocol][0].name)
	}
	// Above a v3 pool's fields there is only the lock, which is open between calls.
	if priceWrite != nil && c.Protocol == V3 && [2]byte(priceWrite.after[:]) != [2]byte{0, 1} {
		return foreignPool(c.Pool, "left its slot0 locked, or lays it out in another way")
	}
	if c.Protocol == V2 && c.writes[1] != nil && c.supplyDelta == nil {
		return c.mismatch("wrote its total_supply, and neither minted nor burned")
	}
	for i, w := range c.writes {
		if w == nil {
			continue
		}
		for _, f := range stateSlots[c.Protocol][i].fields {
			before, after := f.of(&w.before), f.of(&w.after)
			if want := c.implied(f.variable, before); want != nil && want.Cmp(after) != 0 {
				return c.mismatch(fmt.Sprintf("stored a %s of %s where its events give %s", f.variable, after, want))
			}
		}
	}
	return nil
}

// mismatch is the error for writes and events that disagree, as they also do when a source has lost some.
func (c *change) mismatch(what string) error {
	return fmt.Errorf("%w; if the pool is Uniswap's, the source has lost a log or a write, so load this block from another", foreignPool(c.Pool, what))
}

// movedItsPrice reports whether the events prove it. A swap that pays nothing out may leave the price alone.
func (c *change) movedItsPrice() bool {
	return c.row.GetInitialized() != nil || c.sides[0].volumeOut.Sign() > 0 || c.sides[1].volumeOut.Sign() > 0
}

// implied returns what the events make of a variable's value before the block, or nil if they do not say.
func (c *change) implied(v variable, before *big.Int) *big.Int {
	switch {
	case v == lpFee: // A hook sets it with no event.
		return nil
	case v == totalSupply && c.supplyDelta != nil:
		return new(big.Int).Add(before, c.supplyDelta)
	case c.fromEvents[v] != nil:
		return c.fromEvents[v]
	case v == liquidity && len(c.row.GetLiquidityChanges()) > 0: // Only a Swap says which are in range.
		return nil
	}
	return before
}
