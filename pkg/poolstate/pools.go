package poolstate

import (
	"bytes"
	"errors"
	"fmt"
)

// Protocol is a version of Uniswap.
type Protocol int

// The protocols, numbered as weir.poolstate.v1.Protocol numbers them.
const (
	V2 Protocol = 2
	V3 Protocol = 3
	V4 Protocol = 4
)

// String is v2, v3 or v4.
func (p Protocol) String() string { return fmt.Sprintf("v%d", int(p)) }

// Pool is a pool that a chain's canonical factory or PoolManager created.
type Pool struct {
	Protocol       Protocol
	ID             PoolID
	Token0, Token1 Address
	Parameters
}

func (p Pool) tokens() [2]Address { return [2]Address{p.Token0, p.Token1} }

func (p Pool) withoutParameters() Pool {
	p.Parameters = Parameters{}
	return p
}

// check fails for a pool that Uniswap cannot have created.
func (p Pool) check() error {
	switch order := bytes.Compare(p.Token0[:], p.Token1[:]); {
	case order == 0:
		return fmt.Errorf("token0 and token1 are both %s", p.Token0)
	case order > 0:
		return fmt.Errorf("token0 must be the lower address, and %s is above %s", p.Token0, p.Token1)
	case p.Token0 == Address{} && p.Protocol != V4:
		return fmt.Errorf("only a v4 pool can hold the native currency, and this %s pool's token0 is zero", p.Protocol)
	}
	return p.checkID()
}

func (p Pool) checkID() error {
	switch {
	case p.Protocol < V2 || p.Protocol > V4:
		return fmt.Errorf("pool %s has the unknown protocol %s", p.ID, p.Protocol)
	case p.ID == PoolID{}:
		return errors.New("a pool's id cannot be zero")
	case p.Protocol == V4 && p.ID.isAddress():
		return fmt.Errorf("a v4 pool's id has 64 hex digits, and %s is an address", p.ID)
	case p.Protocol != V4 && !p.ID.isAddress():
		return fmt.Errorf("a %s pool's id is its address, and %s is too long for one", p.Protocol, p.ID)
	}
	return nil
}

// Pools is the pools known at some block. Lookup must be safe for concurrent use.
type Pools interface {
	Lookup(PoolID) (Pool, bool)
}

// PoolSet is Pools in a map.
type PoolSet map[PoolID]Pool

// NewPoolSet returns the set of pools. Of two with one id the later counts, unless it only says less.
func NewPoolSet(pools ...Pool) PoolSet {
	set := make(PoolSet, len(pools))
	for _, pool := range pools {
		if earlier := set[pool.ID]; earlier.withoutParameters() != pool {
			set[pool.ID] = pool
		}
	}
	return set
}

// Lookup returns the pool with that id.
func (set PoolSet) Lookup(id PoolID) (Pool, bool) {
	pool, ok := set[id]
	return pool, ok
}

// registry is the pools known in one block, which include those that it creates.
type registry struct {
	known   Pools
	created PoolSet
}

func (r registry) Lookup(id PoolID) (Pool, bool) {
	if pool, ok := r.created[id]; ok {
		return pool, true
	}
	return r.known.Lookup(id)
}
