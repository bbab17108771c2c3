package ledger

import (
	"cmp"
	"slices"
	"strings"
)

// sameChain returns m with what next adds to the knowledge of its chain, or refuses another chain.
// With rename, a name that no endpoint has ever confirmed gives way.
func (m Module) sameChain(next Module, rename bool) (Module, error) {
	was, is := m.ChainNames(), next.ChainNames()
	switch {
	case MayBeOneChain(was, is):
	case len(m.Served) > 0 || len(next.Served) == 0:
		return m, Refusef("the dataset is of chain %q, not %q: change the endpoint or the chain's name, or %s", was[0], is[0], elsewhere)
	case !rename:
		return m, Refusef("the dataset is said to be of chain %q, and the endpoint serves %q: change the endpoint, "+
			"or, if the dataset has been of that chain all along, give --allow-additions once", was[0], is[0])
	default:
		m.Chain, m.Recipe = next.Chain, Complete(m.Recipe, nil)
		m.Recipe.Network = next.Recipe.GetNetwork()
	}
	m.Chain = cmp.Or(m.Chain, next.Chain)
	if len(m.Served) == 0 {
		m.Served = next.Served
	}
	return m, nil
}

// ChainNames is every name that is known for the module's chain.
func (m Module) ChainNames() []string {
	if m.Chain == "" {
		return m.Served
	}
	return append(slices.Clip(m.Served), m.Chain)
}

// MayBeOneChain is false only if both chains have names, and share none.
func MayBeOneChain(a, b []string) bool {
	return len(a) == 0 || len(b) == 0 || slices.ContainsFunc(a, func(name string) bool {
		return slices.ContainsFunc(b, func(other string) bool { return strings.EqualFold(name, other) })
	})
}
