package poolstate

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// poolText is a pool as a user writes it.
type poolText struct {
	Protocol, ID, Token0, Token1 string
	// Pool is what the pools view calls the id.
	Pool optionalText
	// A v3 or v4 pool may have these.
	Fee, Hooks  cell
	TickSpacing cell `json:"tick_spacing" yaml:"tick_spacing"`
	// Other takes the keys that a list may have, and that no rule needs.
	Other map[string]any `json:"-" yaml:",inline"`
}

// protocol is 0 if the text names none.
func (text poolText) protocol() Protocol {
	for _, p := range []Protocol{V2, V3, V4} {
		if strings.EqualFold(strings.TrimSpace(text.Protocol), p.String()) {
			return p
		}
	}
	return 0
}

func (text poolText) parse() (pool Pool, err error) {
	if pool.Protocol = text.protocol(); pool.Protocol == 0 {
		return Pool{}, fmt.Errorf("protocol: %.80q is not v2, v3 or v4", text.Protocol)
	}
	if pool.ID, err = ParsePoolID(cmp.Or(text.ID, string(text.Pool))); err != nil {
		return Pool{}, fmt.Errorf("id, or pool: %w", err)
	}
	if err := parseHex(pool.Token0[:], text.Token0); err != nil {
		return Pool{}, fmt.Errorf("token0: %w", err)
	}
	if err := parseHex(pool.Token1[:], text.Token1); err != nil {
		return Pool{}, fmt.Errorf("token1: %w", err)
	}
	if err := pool.check(); err != nil {
		return Pool{}, fmt.Errorf("pool %s: %w", pool.ID, err)
	}
	if pool.Parameters, err = text.parameters(pool.Protocol); err != nil {
		return Pool{}, fmt.Errorf("pool %s: %w", pool.ID, err)
	}
	if pool.Protocol == V4 && pool.Known() && pool.V4ID() != pool.ID {
		return Pool{}, fmt.Errorf("pool %s: its tokens, fee, tick_spacing and hooks give the id %s, so one of them is wrong", pool.ID, pool.V4ID())
	}
	return pool, nil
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
	if l.position == nil {
		l.position = map[PoolID]int{}
	}
	switch i, listed := l.position[pool.ID]; {
	case !listed:
		l.position[pool.ID], l.pools = len(l.pools), append(l.pools, pool)
	case l.pools[i] == pool.withoutParameters():
		l.pools[i] = pool
	case l.pools[i] != pool && l.pools[i].withoutParameters() != pool:
		return fmt.Errorf("pool %s is already listed, with another protocol, other tokens or another fee", pool.ID)
	}
	return nil
}

// asUTF8 drops a byte order mark, and decodes the text if that says UTF-16.
func asUTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }
