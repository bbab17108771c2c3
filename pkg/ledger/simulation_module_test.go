package ledger_test

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
)

// module is what a run would fill a dataset with.
type module struct {
	version
	// named is the chain that the user names, and served the names that the endpoint gives. Either may be empty.
	named, served string
}

// version has a letter for each column. A capital has another type, which only a dataset that began with it takes.
type version struct{ name, hash, columns string }

// layoutRules are those of a new dataset. One of format 1 keeps the first.
const layoutRules = schema.FirstRules + 1

// someModule is the dataset's, if there is one.
func (w *world) someModule() module {
	if w.db.exists() {
		return w.db.module
	}
	return module{version{"map", "1", "ab"}, pick(w, []string{"", "base"}), pick(w, []string{"", "mainnet eth"})}
}

// vary changes one thing about m, for better or for worse.
func (w *world) vary(m module) module {
	switch w.IntN(9) {
	case 0:
		m.name = pick(w, []string{"map", "other"})
	case 1, 2:
		m.hash = pick(w, []string{"1", "2"})
	case 3, 4:
		m.columns = pick(w, []string{"ab", "ba", "abc", "a", "Ab"})
	default:
		m.named, m.served = pick(w, []string{"", "ETH", "base"}), pick(w, []string{"", "", "mainnet eth", "mainnet", "base"})
	}
	return m
}

func (v version) layout() schema.Layout {
	table := schema.Table{Name: "events"}
	for _, name := range v.columns {
		column := schema.Column{Name: strings.ToLower(string(name)), Type: schema.Bool}
		if name == 'A' {
			column.Type = schema.Int32
		}
		table.Columns = append(table.Columns, column)
	}
	return schema.Layout{Tables: []schema.Table{table}}
}

func (m module) dataset(id string) ledger.Dataset {
	return ledger.Dataset{
		ID: id, Message: m.columns, Layout: m.layout(), LayoutRules: layoutRules,
		Module: ledger.Module{Name: m.name, Hash: m.hash, Chain: m.named, Served: strings.Fields(m.served)},
	}
}

func (m module) onOtherChainThan(other module) bool {
	these, those := strings.Fields(strings.ToLower(m.named+" "+m.served)), strings.Fields(strings.ToLower(other.named+" "+other.served))
	return len(these) > 0 && len(those) > 0 && !slices.ContainsFunc(these, func(name string) bool { return slices.Contains(those, name) })
}

// opened is the table of upgrades in docs/operating.md: what a dataset of m is once next has opened it, if next may.
func (m module) opened(next module, allowAdditions bool) (_ module, ok bool) {
	if m.onOtherChainThan(next) {
		if !allowAdditions || m.served != "" || next.served == "" {
			return m, false
		}
		m.named = next.named
	}
	ok = m.version == next.version || allowAdditions && m.name == next.name && strings.Contains(m.columns, "A") == strings.Contains(next.columns, "A")
	return module{next.version, cmp.Or(m.named, next.named), cmp.Or(m.served, next.served)}, ok
}
