package ledger

import (
	"cmp"
	"slices"
	"strings"
)

// sameChain returns m with what next adds to the knowledge of its chain, or refuses another chain.
// With rename, a name that no endpoint has ever confirmed gives way.
func (m Module) sameChain(next Module, rename bool) (Module, error) {
	was, is := m.chainNames(), next.chainNames()
	shared := slices.ContainsFunc(was, func(name string) bool {
		return slices.ContainsFunc(is, func(other string) bool { return strings.EqualFold(name, other) })
	})
	switch {
	case shared || len(was) == 0 || len(is) == 0:
	case len(m.Served) > 0 || len(next.Served) == 0:
		return m, Refusef("the dataset is of chain %q, not %q: change the endpoint or the chain's name, or %s", was[0], is[0], elsewhere)
	case !rename:
		return m, Refusef("the dataset is said to be of chain %q, and the endpoint serves %q: change the endpoint, "+
			"or, if the dataset has been of that chain all along, pass --allow-additions once", was[0], is[0])
	default:
		m.Chain = next.Chain
	}
	m.Chain = cmp.Or(m.Chain, next.Chain)
	if len(m.Served) == 0 {
		m.Served = next.Served
	}
	return m, nil
}

// chainNames is every name that is known for the module's chain.
func (m Module) chainNames() []string {
	if m.Chain == "" {
		return m.Served
	}
	return append(slices.Clip(m.Served), m.Chain)
}
