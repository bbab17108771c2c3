package ledger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/schema"
)

const elsewhere = "load into another --schema (docs/operating.md, Upgrades)"

// CheckSpool refuses a spool that was filled for the dataset with that id, if that one
// is gone. A restore may be about to bring it back, and a new one would load all of it again.
func (l *Ledger) CheckSpool(datasetID string) error {
	const afresh = "If it is being restored, run again once that is done. To start afresh, run `weir setup` or delete the spool"
	switch {
	case datasetID == "" || datasetID == l.ID || l.SetUp:
		return nil
	case !l.Exists():
		return Refusef("the dataset that this spool belongs to has vanished: it was dropped, or is in another database. " + afresh)
	}
	return Refusef("the dataset that this spool belongs to has vanished, and another is in its place. " + afresh)
}

// CheckIs fails unless l is that of the dataset with that id.
func (l *Ledger) CheckIs(id string) error {
	switch {
	case !l.Exists():
		return ErrNoDataset
	case l.ID != id:
		return Refusef("another dataset has just taken its place: run the command again")
	}
	return nil
}

// Open makes l the dataset d, or refuses with the difference if it is another.
// With allowAdditions, a version of the module under which the old rows can stay is taken on.
func (l *Ledger) Open(d Dataset, allowAdditions bool) error {
	if !l.Exists() {
		l.Dataset = d.Begun()
		l.Module.Recipe = Complete(d.Module.Recipe, nil)
		return nil
	}
	l.Upgrade()
	chain, err := l.Module.sameChain(d.Module, allowAdditions)
	if err = cmp.Or(l.CheckStaying(), err); err != nil {
		return err
	}
	l.Module = chain
	evolution := l.evolve(d)
	changed, err := l.compare(d, evolution, allowAdditions)
	if err != nil {
		return err
	}
	if changed {
		if err := l.checkUpgradable(); err != nil {
			return err
		}
		d.Module.Recipe = Complete(d.Module.Recipe, exceptions(l.Module.Recipe))
		l.takeOn(d, evolution.Layout)
		// Writers of the old version must come back to Open, and be refused here.
		l.renew(func(Range) bool { return true })
	} else {
		// Format 1 did not record the fields' numbers, by which a renamed one is known.
		l.Versions = slices.Clone(l.Versions)
		l.Versions[len(l.Versions)-1].Layout = d.Layout
	}
	l.Module.Chain, l.Module.Served = chain.Chain, chain.Served
	// A repair needs what any run was given, such as a column that a later one made lossy.
	l.Module.Recipe = Complete(l.Module.Recipe, d.Module.Recipe)
	l.SetUp = l.SetUp || d.SetUp
	if d.Lowest == nil {
		return nil
	}
	return l.startHistoryAt(*d.Lowest, d.SetUp)
}

// HasRun reports whether the dataset has run the script with that sum.
func (d Dataset) HasRun(script string) bool { return slices.Contains(d.Scripts, script) }

// NoteScript records that it has.
func (l *Ledger) NoteScript(script string) {
	if !l.HasRun(script) {
		l.Scripts = append(slices.Clip(l.Scripts), script)
	}
}

// compare reports whether d is an acceptable new version of the dataset.
func (l *Ledger) compare(d Dataset, evolution schema.Evolution, allowAdditions bool) (changed bool, err error) {
	was, is := l.Module, d.Module
	if was.Name != is.Name {
		return false, Refusef("the dataset is filled by module %q, not %q: %s", was.Name, is.Name, elsewhere)
	}
	if edits.In(l.Layout) != edits.In(d.Layout) {
		return false, Refusef("the tables differ from the dataset's, since only one of the two has them from SQL: %s", elsewhere)
	}
	if len(evolution.Breaking) > 0 {
		return false, Refusef("the tables differ from the dataset's: %s: %s", strings.Join(evolution.Breaking, "; "), elsewhere)
	}
	if l.Current().Fingerprint == d.Layout.Fingerprint() && was.Hash == is.Hash {
		return false, nil
	}
	if allowAdditions {
		return true, nil
	}
	const fix = "give --allow-additions to go on with it and keep the rows already loaded, or " + elsewhere
	if len(evolution.Changes) > 0 {
		return false, Refusef("this version of module %q %s: %s", is.Name, strings.Join(evolution.Changes, ", "), fix)
	}
	if was.Hash == is.Hash {
		return false, Refusef("this version of module %q orders its tables or columns differently, or has others optional: %s", is.Name, fix)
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
	if d.LayoutRules == 0 || d.CheckStaying() != nil || w.DatasetID != d.ID || w.ModuleHash != d.Module.Hash || w.Layout != d.Current().Fingerprint {
		return ErrStale
	}
	return nil
}
