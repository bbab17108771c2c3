package poolstate

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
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
}

func (p Pool) tokens() [2]Address { return [2]Address{p.Token0, p.Token1} }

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

// NewPoolSet returns the set of pools.
func NewPoolSet(pools ...Pool) PoolSet {
	set := make(PoolSet, len(pools))
	for _, pool := range pools {
		set[pool.ID] = pool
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

const poolExample = `{"protocol":"v2","id":"0x…","token0":"0x…","token1":"0x…"}`

// ParsePools reads a list of pools: one JSON object on each line, of at most
// 64 KiB, with protocol, id, token0 and token1. Other keys are ignored, and a
// pool that is listed twice is returned once. An error names its line.
func ParsePools(r io.Reader) ([]Pool, error) {
	var list poolList
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	number := 1
	for ; lines.Scan(); number++ {
		line := bytes.TrimSpace(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		var text poolText
		if err := json.Unmarshal(line, &text); err != nil {
			return nil, fmt.Errorf("line %d: %w; each line must be one object like %s", number, err, poolExample)
		}
		if err := list.add(text); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return nil, fmt.Errorf("line %d is longer than 64 KiB; each line must be one object like %s", number, poolExample)
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("line %d: %w", number, err)
	}
	return list.pools, nil
}

// poolText is a pool as a user writes it.
type poolText struct {
	Protocol, ID, Token0, Token1 string
	// Other takes the keys that a pool list may have, such as fee, and that no rule needs.
	Other map[string]any `json:"-" yaml:",inline"`
}

func (text poolText) parse() (pool Pool, err error) {
	for _, p := range []Protocol{V2, V3, V4} {
		if strings.EqualFold(strings.TrimSpace(text.Protocol), p.String()) {
			pool.Protocol = p
		}
	}
	if pool.Protocol == 0 {
		return Pool{}, fmt.Errorf("protocol: %.80q is not v2, v3 or v4", text.Protocol)
	}
	if pool.ID, err = ParsePoolID(text.ID); err != nil {
		return Pool{}, fmt.Errorf("id: %w", err)
	}
	if err := parseHex(pool.Token0[:], text.Token0); err != nil {
		return Pool{}, fmt.Errorf("token0: %w", err)
	}
	if err := parseHex(pool.Token1[:], text.Token1); err != nil {
		return Pool{}, fmt.Errorf("token1: %w", err)
	}
	if pool.Token0 == pool.Token1 {
		return Pool{}, fmt.Errorf("token0 and token1 are both %s", pool.Token0)
	}
	return pool, pool.checkID()
}

// poolList keeps pools in order, each once.
type poolList struct {
	pools    []Pool
	position map[PoolID]int
}

func (l *poolList) add(text poolText) error {
	pool, err := text.parse()
	if err != nil {
		return err
	}
	if i, listed := l.position[pool.ID]; listed {
		if l.pools[i] != pool {
			return fmt.Errorf("pool %s is already listed, with another protocol or other tokens", pool.ID)
		}
		return nil
	}
	if l.position == nil {
		l.position = map[PoolID]int{}
	}
	l.position[pool.ID] = len(l.pools)
	l.pools = append(l.pools, pool)
	return nil
}
