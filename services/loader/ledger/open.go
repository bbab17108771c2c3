package ledger

import (
	"strings"

	"github.com/weir-data/weir/pkg/schema"
)

// Open makes l the dataset d, or refuses with the difference if it is another.
// With allowAdditions, a version of the module that adds tables or columns and
// changes nothing else is taken on.
func (l *Ledger) Open(d Dataset, allowAdditions bool) error {
	if !l.Exists() {
		l.Dataset = d
		return nil
	}
	changed, err := l.compare(d, allowAdditions)
	if err != nil {
		return err
	}
	if changed {
		l.Module, l.Message, l.Layout = d.Module, d.Message, d.Layout
		// Writers of the old version must come back to Open, and be refused here.
		l.renew(func(Range) bool { return true })
	}
	if d.Lowest != nil && (l.Lowest == nil || *d.Lowest < *l.Lowest) {
		l.Lowest = d.Lowest
	}
	return nil
}

// compare reports whether d is an acceptable new version of the dataset.
func (l *Ledger) compare(d Dataset, allowAdditions bool) (changed bool, err error) {
	const elsewhere = "load into another --schema (docs/operating.md, Upgrades)"
	was, is := l.Module, d.Module
	if was.Chain != is.Chain {
		return false, Refusef("the dataset is of chain %q, not %q: %s", was.Chain, is.Chain, elsewhere)
	}
	if was.Name != is.Name {
		return false, Refusef("the dataset is filled by module %q, not %q: %s", was.Name, is.Name, elsewhere)
	}
	diff := schema.Diff(l.Layout, d.Layout)
	if len(diff.Breaking) > 0 {
		return false, Refusef("the tables differ from the dataset's: %s: %s", strings.Join(diff.Breaking, "; "), elsewhere)
	}
	if l.Layout.Fingerprint() == d.Layout.Fingerprint() && was.Hash == is.Hash {
		return false, nil
	}
	if allowAdditions {
		return true, nil
	}
	const fix = "pass --allow-additions to go on with it and keep the rows already loaded, or " + elsewhere
	if !diff.Empty() {
		return false, Refusef("this version of module %q adds %s: %s", is.Name, strings.Join(diff.Additions(), ", "), fix)
	}
	if was.Hash == is.Hash {
		return false, Refusef("this version of module %q orders its tables or columns differently: %s", is.Name, fix)
	}
	return false, Refusef("module %q has hash %s, but the dataset was filled by %s: %s", is.Name, is.Hash, was.Hash, fix)
}

// Writer is who writes, and the dataset that it believes it writes to.
type Writer struct {
	DatasetID  string
	ModuleHash string
	Layout     string
	Owner      string
}

// Check returns ErrStale unless d is still the dataset that w opened.
func (w Writer) Check(d Dataset) error {
	if w.DatasetID != d.ID || w.ModuleHash != d.Module.Hash || w.Layout != d.Layout.Fingerprint() {
		return ErrStale
	}
	return nil
}
