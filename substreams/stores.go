package substreams

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/poolstate"
)

// v4Stores is how many stores share the v4 pools, by the first byte of their ids. A provider
// allows 1 GiB for one, which is six million pools. The parent's Rust has the number too.
const v4Stores = 4

// store is one of the parent's modules, as a chain needs it.
type store struct {
	name     string
	protocol poolstate.Protocol
	start    uint64
	params   string // less the listed pools
	listed   []string
}

func (s store) allParams() string {
	if len(s.listed) == 0 {
		return s.params
	}
	return s.params + "&pools=" + strings.Join(s.listed, ",")
}

func (s store) doc() string {
	which, part := "", ""
	if s.protocol == poolstate.V4 {
		which, part = fmt.Sprintf(" whose first byte leaves N when divided by %d", v4Stores), "&part=N"
	}
	return fmt.Sprintf("The %s pools%s, keyed by address or id in lower-case hex with no 0x.\n"+
		"Params: start=BLOCK&contract=ADDRESS%s, then optionally &pools=ID:TOKEN0:TOKEN1[:FEE:TICK_SPACING:HOOKS],... in hex", s.protocol, which, part)
}

// storeName is that of a protocol's function in the Rust, and of its store if it has only one.
func storeName(p poolstate.Protocol) string { return "store_pools_" + p.String() }

// storesOf returns the stores in the order in which the child reads them. Those of v4 come last.
func storesOf(chain *poolstate.Chain) (stores []store) {
	pools := poolstate.NewPoolSet(chain.Pools...)
	for _, c := range contractsOf(chain) {
		s := store{name: storeName(c.protocol), protocol: c.protocol, start: firstBlock(chain)}
		if c.deployed() {
			s.start, s.params = c.StartBlock, "&contract="+c.Address.String()
		}
		s.params = fmt.Sprintf("start=%d%s", s.start, s.params)
		if c.protocol != poolstate.V4 {
			stores = append(stores, s.listing(pools, 0, 1))
			continue
		}
		for i := range byte(v4Stores) {
			part := s.listing(pools, i, v4Stores)
			part.name, part.params = fmt.Sprintf("%s_%d", s.name, i), fmt.Sprintf("%s&part=%d", s.params, i)
			stores = append(stores, part)
		}
	}
	return stores
}

// listing returns s with its share of the listed pools.
func (s store) listing(pools poolstate.PoolSet, part, parts byte) store {
	for _, pool := range pools {
		if pool.Protocol == s.protocol && pool.ID[0]%parts == part {
			s.listed = append(s.listed, spell(pool))
		}
	}
	slices.Sort(s.listed) // The order of a list must not decide a hash.
	return s
}

func spell(pool poolstate.Pool) string {
	text := fmt.Sprintf("%s:%s:%s", pool.ID, pool.Token0, pool.Token1)
	if pool.Known() {
		text += fmt.Sprintf(":0x%06x:0x%06x:", pool.Fee, pool.TickSpacing)
	}
	if pool.Known() && pool.Protocol == poolstate.V4 {
		text += pool.Hooks.String()
	}
	return text
}
