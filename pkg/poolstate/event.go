package poolstate

import (
	"fmt"
	"math"
	"math/big"
)

// event is a log of one of Uniswap's own contracts that fits its type.
type event struct {
	*eventType
	*receiptLog
	// pool is zero for an event of no pool.
	pool PoolID
}

// createdPools returns the pools that b's logs create.
func createdPools(chain *Chain, b *block) []Pool {
	var pools []Pool
	for i := range b.logs {
		l := &b.logs[i]
		protocol, ok := chain.protocolOf(l.address)
		if !ok || l.outlined {
			continue
		}
		if e, ok := decodeEvent(l, protocol, byFactory); ok && e.tokens != nil {
			pools = append(pools, e.created())
		}
	}
	return pools
}

// findEvents returns b's events in execution order.
func findEvents(chain *Chain, b *block, pools registry) ([]event, error) {
	var events []event
	for i := range b.logs {
		l := &b.logs[i]
		e, ok, err := eventOf(l, chain, pools)
		if err != nil {
			return nil, err
		}
		if !ok {
			continue
		}
		if max(l.ordinal, l.blockIndex, l.tx.beginOrdinal, l.tx.index) > math.MaxUint32 {
			return nil, fmt.Errorf("transaction %s has an ordinal or index that does not fit the manifest's 32-bit bitmaps", l.tx.hash)
		}
		events = append(events, e)
	}
	return events, nil
}

// eventOf returns false for the log of a contract that is not known as Uniswap's:
// forks and impostors emit the same topics, so the emitter decides. A contract that
// is known must emit nothing but its own events.
func eventOf(l *receiptLog, chain *Chain, pools registry) (_ event, ok bool, _ error) {
	if protocol, isFactory := chain.protocolOf(l.address); isFactory {
		e, fits := decodeEvent(l, protocol, byFactory)
		if !fits {
			return event{}, false, foreignFactory(protocol, l.address, describeStray(l))
		}
		if e.tokens != nil && !l.outlined {
			if err := e.created().check(); err != nil {
				return event{}, false, foreignFactory(protocol, l.address, fmt.Sprintf("created pool %s (%v)", e.pool, err))
			}
		}
		return e, true, nil
	}
	pool, known := pools.Lookup(l.address.PoolID())
	if !known {
		return event{}, false, nil
	}
	e, fits := decodeEvent(l, pool.Protocol, byPool)
	if !fits {
		return event{}, false, foreignPool(pool, describeStray(l))
	}
	return e, true, nil
}

func decodeEvent(l *receiptLog, protocol Protocol, by emitter) (event, bool) {
	t := eventTypeByKey[eventKey{protocol, by, l.signature}]
	if t == nil || l.topicCount != t.topicCount || l.dataSize != t.dataSize {
		return event{}, false
	}
	e := event{eventType: t, receiptLog: l}
	if !l.outlined && !e.wellFormed() {
		return event{}, false
	}
	if by == byPool {
		e.pool = l.address.PoolID()
	} else if a := t.argument(poolArgument); a != nil {
		id := e.value(a)
		if id == nil {
			return event{}, false
		}
		e.pool = PoolID(*id)
	}
	return e, true
}

// wellFormed reports whether each argument fits its type, so that none is ever cut down to size.
func (e *event) wellFormed() bool {
	for _, a := range e.arguments {
		if !e.value(a).fits(a.bits, a.kind == "int") {
			return false
		}
	}
	return *e.topics[0] == e.topic
}

// value returns nil for an argument that the digest cut has dropped.
func (e *event) value(a *argument) *word {
	switch {
	case a.indexed:
		return e.topics[a.position]
	case e.outlined:
		return nil
	}
	return (*word)(e.data[a.position:])
}

func (e *event) word(name string) *word { return e.value(e.argument(name)) }

func (e *event) number(name string) *big.Int {
	a := e.argument(name)
	if a.kind == "int" {
		return e.value(a).signed()
	}
	return e.value(a).unsigned()
}

// created returns the pool that e creates.
func (e *event) created() Pool {
	pool := Pool{Protocol: e.key.protocol, ID: e.pool, Token0: e.word(e.tokens[0]).address(), Token1: e.word(e.tokens[1]).address()}
	if pool.Protocol != V2 {
		pool.Fee, pool.TickSpacing = int32(e.number("fee").Int64()), int32(e.number("tick_spacing").Int64())
	}
	if pool.Protocol == V4 {
		pool.Hooks = e.word("hooks").address()
	}
	return pool
}

// poolText is the value of a row's pool column.
func (e *event) poolText() *string {
	if e.pool == (PoolID{}) {
		return nil
	}
	return new(e.pool.String())
}
