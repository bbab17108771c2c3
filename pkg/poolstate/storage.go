package poolstate

import (
	"fmt"
	"math/big"
)

// v4PoolsSlot is the PoolManager's mapping from a pool's id to its state.
var v4PoolsSlot = word{31: 6}

// V4Slot returns the key of the PoolManager's slot at an offset from a pool's first.
func V4Slot(id PoolID, offset byte) [32]byte {
	first := keccak(id[:], v4PoolsSlot[:])
	key := first.unsigned()
	return wordOf(key.Add(key, big.NewInt(int64(offset))))
}

// storageReader hands each surviving write to whatever it may concern: a pool's
// own state, the PoolManager's, or a token's balances.
type storageReader struct {
	*changeset
	manager Address
	// managerWrites is what the block did to each of the PoolManager's slots.
	managerWrites map[word]*netWrite
	// managerIDs is what the PoolManager looked up among its pools while it wrote.
	managerIDs map[PoolID]bool
}

func (set *changeset) readStorage(manager Address, calls [][]byte) error {
	r := storageReader{changeset: set, manager: manager, managerWrites: map[word]*netWrite{}, managerIDs: map[PoolID]bool{}}
	var c call
	for _, encoded := range calls {
		err := c.scan(encoded)
		if err == nil && !c.reverted {
			err = r.readCall(&c)
		}
		if err != nil {
			return fmt.Errorf("malformed call: %w", err)
		}
	}
	r.assignManagerWrites()
	return nil
}

func (r *storageReader) readCall(c *call) error {
	if holder, balance, ok := c.balanceOf(); ok {
		r.tokens[c.address].addReading(holder, reading{balance, c.endOrdinal})
	}
	wroteManager := false
	for _, encoded := range c.encodedWrites {
		w, err := scanWrite(encoded)
		if err != nil {
			return err
		}
		// Some tracers report a write that changes nothing and some do not.
		if w.before == w.after {
			continue
		}
		r.addPoolWrite(w)
		token, isManager := r.tokens[w.address], w.address == r.manager
		if token == nil && !isManager {
			continue
		}
		if err := c.decodePreimages(); err != nil {
			return err
		}
		if token != nil {
			token.addWrite(w, c.preimages)
		}
		if isManager {
			r.managerWrites[w.key] = r.managerWrites[w.key].with(w)
			wroteManager = true
		}
	}
	if wroteManager {
		for _, p := range c.preimages {
			if id, slot, ok := hexWordPair(p.input); ok && slot == v4PoolsSlot {
				r.managerIDs[PoolID(id)] = true
			}
		}
	}
	return nil
}

// addPoolWrite keeps w if it is to a state slot of a v2 or v3 pool.
func (r *storageReader) addPoolWrite(w write) {
	if !w.key.fits(8, false) {
		return
	}
	pool, ok := r.pools.Lookup(w.address.PoolID())
	if !ok {
		return
	}
	for i, layout := range stateSlots[pool.Protocol] {
		if w.key == (word{31: layout.number}) {
			c := r.touch(pool)
			c.writes[i] = c.writes[i].with(w)
		}
	}
}

// assignManagerWrites gives v4 pools their writes. Events name most of the
// pools; preimages add those whose hook changed their fee, which emits nothing.
func (r *storageReader) assignManagerWrites() {
	for id, c := range r.changes {
		if c.Protocol == V4 {
			r.managerIDs[id] = true
		}
	}
	for id := range r.managerIDs {
		pool, ok := r.pools.Lookup(id)
		if !ok || pool.Protocol != V4 {
			continue
		}
		for i, layout := range stateSlots[V4] {
			if w := r.managerWrites[V4Slot(id, layout.number)]; w != nil {
				r.touch(pool).writes[i] = w
			}
		}
	}
}

// netWrite is all of a block's writes to one slot, as one.
type netWrite struct {
	key           word
	before, after word
	// first and last are ordinals. Calls are listed by their start, so only those tell the order.
	first, last uint64
}

// with adds w to n, which may be nil.
func (n *netWrite) with(w write) *netWrite {
	switch {
	case n == nil:
		return &netWrite{w.key, w.before, w.after, w.ordinal, w.ordinal}
	case w.ordinal < n.first:
		n.before, n.first = w.before, w.ordinal
	case w.ordinal >= n.last:
		n.after, n.last = w.after, w.ordinal
	}
	return n
}
