package poolstate

import (
	"cmp"
	"math/big"
	"slices"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
)

var transferTopic = keccak([]byte("Transfer(address,address,uint256)"))

const (
	// lastProbedSlot bounds the search for a balance mapping where there are no preimages.
	lastProbedSlot = 50
	// plainBits is how wide a word is taken for a balance with no proof. Tokens that
	// pack other fields beside a balance seldom give it less than a uint96.
	plainBits = 96
	// balanceBits bounds any absolute balance.
	balanceBits = 128
	// soladySeed follows the holder in the preimage of a Solady ERC20's balance slot.
	soladySeed = "\x00\x00\x00\x00\x00\x00\x00\x00\x87\xa2\x11\xa2"
)

// token is an ERC-20 contract that moved into or out of pools in this block.
type token struct {
	holdings []*holding // in the order of their first Transfer
	byPool   map[PoolID]*holding
	// slots is the written slots that may hold a pool's balance.
	slots map[word]*slotHistory
}

// holding is one pool's balance of one token.
type holding struct {
	pool PoolID
	// in and out sum the block's Transfers.
	in, out  big.Int
	readings []reading
	// candidates is the written slots that are keyed by the pool.
	candidates []*slotHistory
	absolute   *big.Int
}

// reading is the token's own answer to balanceOf(pool), during the block.
type reading struct {
	balance word
	ordinal uint64
}

type slotHistory struct {
	writes []write
	// claimed is set once the slot is some holding's candidate.
	claimed bool
}

// addTransfer counts l if it moves one of a v2 or v3 pool's two tokens into or out of it.
func (set *changeset) addTransfer(l *receiptLog) {
	// An ERC-721 Transfer has the same first topic, and a fourth in place of data.
	if l.topicCount != 3 || l.dataSize != len(word{}) || *l.topics[0] != transferTopic {
		return
	}
	if h := set.holding(l.address, PoolID(*l.topics[1])); h != nil {
		h.out.Add(&h.out, asWord(l.data).unsigned())
	}
	if h := set.holding(l.address, PoolID(*l.topics[2])); h != nil {
		h.in.Add(&h.in, asWord(l.data).unsigned())
	}
}

// holding returns nil unless holder is a v2 or v3 pool of that token.
func (set *changeset) holding(address Address, holder PoolID) *holding {
	pool, ok := set.pools.Lookup(holder)
	tokens := pool.tokens()
	i := slices.Index(tokens[:], address)
	if !ok || pool.Protocol == V4 || i < 0 {
		return nil
	}
	s := &set.touch(pool).sides[i]
	if s.holding == nil {
		t := set.tokens[address]
		if t == nil {
			t = &token{byPool: map[PoolID]*holding{}, slots: map[word]*slotHistory{}}
			set.tokens[address] = t
		}
		s.holding = &holding{pool: holder}
		t.holdings, t.byPool[holder] = append(t.holdings, s.holding), s.holding
	}
	return s.holding
}

// addReading does nothing on a nil token, or for a holder that is no pool.
func (t *token) addReading(holder PoolID, r reading) {
	if t == nil {
		return
	}
	if h := t.byPool[holder]; h != nil {
		h.readings = append(h.readings, r)
	}
}

// addWrite keeps w unless its preimage shows that it is no pool's balance.
func (t *token) addWrite(w write, hashed preimages) {
	var owner *holding
	if input, ok := hashed.of(w.key); ok {
		if owner = t.ownerOf(input, hashed); owner == nil {
			return
		}
	}
	slot := t.slots[w.key]
	if slot == nil {
		slot = &slotHistory{}
		t.slots[w.key] = slot
	}
	slot.writes = append(slot.writes, w)
	if owner != nil {
		owner.claim(slot)
	}
}

// ownerOf returns the holding whose pool is the key in a slot's preimage, or nil.
func (t *token) ownerOf(input []byte, hashed preimages) *holding {
	if packed, ok := hexWord(input); ok && string(packed[len(Address{}):]) == soladySeed {
		return t.byPool[Address(packed[:]).PoolID()]
	}
	key, base, ok := hexWordPair(input)
	if !ok {
		return nil
	}
	if t.byPool[PoolID(key)] == nil {
		key, base = base, key // Vyper's order
	}
	// A base that is itself a mapping's slot makes this a nested mapping, such as an allowance.
	if outer, _ := hashed.of(base); len(outer) == len(input) {
		return nil
	}
	return t.byPool[PoolID(key)]
}

func (h *holding) claim(slot *slotHistory) {
	if slot != nil && !slot.claimed {
		slot.claimed = true
		h.candidates = append(h.candidates, slot)
	}
}

// findBalances sets each holding's absolute balance where nothing puts it in doubt.
func (t *token) findBalances() {
	t.probe()
	misleading, trustedBits := false, plainBits
	for _, h := range t.holdings {
		followers := slices.DeleteFunc(h.candidates, func(s *slotHistory) bool { return !s.follows(h) })
		found := len(followers) > 0
		agreeing := slices.DeleteFunc(followers, func(s *slotHistory) bool { return !s.agreesWith(h.readings) })
		misleading = misleading || found && len(agreeing) == 0
		h.absolute = soleBalance(agreeing)
		// A reading shows that the bits of its word are all balance, and says nothing
		// of higher ones: another pool may have a flag there that this one lacks.
		if h.absolute != nil && len(h.readings) > 0 {
			trustedBits = max(trustedBits, h.absolute.BitLen())
		}
	}
	// A slot that moved like a balance and was not one discredits those that no reading checked.
	for _, h := range t.holdings {
		if h.absolute != nil && len(h.readings) == 0 && (misleading || h.absolute.BitLen() > trustedBits) {
			h.absolute = nil
		}
	}
}

// mapping is where a contract keeps a value for each holder.
type mapping struct {
	base  word
	vyper bool
}

func (m mapping) slotOf(holder PoolID) word {
	if m.vyper {
		return keccak(m.base[:], holder[:])
	}
	return keccak(holder[:], m.base[:])
}

// probe finds candidates for the holdings that preimages gave none. It searches
// once, with the first such pool, and tries what that finds on the others.
func (t *token) probe() {
	lost := slices.DeleteFunc(slices.Clone(t.holdings), func(h *holding) bool {
		return len(h.candidates) > 0 || h.in.Sign() == 0 && h.out.Sign() == 0
	})
	if len(lost) == 0 || len(t.slots) == 0 {
		return
	}
	for base := range byte(lastProbedSlot + 1) {
		for _, m := range []mapping{{word{31: base}, false}, {word{31: base}, true}} {
			if t.slots[m.slotOf(lost[0].pool)] == nil {
				continue
			}
			for _, h := range lost {
				h.claim(t.slots[m.slotOf(h.pool)])
			}
		}
	}
}

// follows reports whether the slot rose by just what was transferred in, and fell
// by what was transferred out. Net amounts would not do: shares also net to zero.
// It leaves the writes in execution order.
func (s *slotHistory) follows(h *holding) bool {
	slices.SortStableFunc(s.writes, func(a, b write) int { return cmp.Compare(a.ordinal, b.ordinal) })
	var rose, fell big.Int
	for i := range s.writes {
		step := s.writes[i].after.unsigned()
		if step.Sub(step, s.writes[i].before.unsigned()).Sign() > 0 {
			rose.Add(&rose, step)
		} else {
			fell.Sub(&fell, step)
		}
	}
	return rose.Cmp(&h.in) == 0 && fell.Cmp(&h.out) == 0
}

// agreesWith reports whether the slot held what each reading answered, at its time.
func (s *slotHistory) agreesWith(readings []reading) bool {
	for _, r := range readings {
		held := s.writes[0].before
		earlier, _ := slices.BinarySearchFunc(s.writes, r.ordinal, func(w write, ordinal uint64) int { return cmp.Compare(w.ordinal, ordinal) })
		if earlier > 0 {
			held = s.writes[earlier-1].after
		}
		if held != r.balance {
			return false
		}
	}
	return true
}

// soleBalance returns the believable value on which all of slots end, or nil.
func soleBalance(slots []*slotHistory) *big.Int {
	var balance *word
	for _, s := range slots {
		first, last := &s.writes[0].before, &s.writes[len(s.writes)-1].after
		if !first.fits(balanceBits, false) || !last.fits(balanceBits, false) || balance != nil && *balance != *last {
			return nil
		}
		balance = last
	}
	if balance == nil {
		return nil
	}
	return balance.unsigned()
}

func (h *holding) balance(token Address) *pb.Balance {
	if h.absolute != nil {
		return &pb.Balance{Token: token.String(), Kind: "absolute", Amount: h.absolute.String()}
	}
	return &pb.Balance{Token: token.String(), Kind: "delta", Amount: new(big.Int).Sub(&h.in, &h.out).String()}
}
