package ledger

import (
	"cmp"
	"slices"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Version is a version of the module that has filled the dataset.
type Version struct {
	Package string `json:"package"`
	Hash    string `json:"hash"`
	// Layout is the tables that it writes, with the names that they have now. Fingerprint is theirs as it derives them.
	Layout      schema.Layout `json:"layout"`
	Fingerprint string        `json:"fingerprint"`
	// Converted names the tables in which a column has got another type since, so that their checksums no longer hold.
	Converted []string `json:"converted,omitempty"`
}

// Current returns the version that writes now. Format 1 recorded none, and its tables are just that version's.
func (d Dataset) Current() Version {
	if n := len(d.Versions); n > 0 {
		return d.Versions[n-1]
	}
	return versionOf(d)
}

// WriterOf returns the version that wrote a stretch. Format 1 did not say, and its last is the best guess.
func (d Dataset) WriterOf(s Stretch) Version {
	if len(d.Versions) == 0 {
		return versionOf(d)
	}
	return d.Versions[max(s.Version, 1)-1]
}

// Irreplaceable returns the held blocks that may have values in tables or columns which the current version does not write.
func (l *Ledger) Irreplaceable() (blocks span.Set) {
	for _, s := range l.Stretches(l.Held()) {
		if !l.Current().Layout.Covers(l.WriterOf(s).Layout) {
			blocks = blocks.Plus(s.Span)
		}
	}
	return blocks
}

func versionOf(d Dataset) Version {
	return Version{Package: d.Module.Package, Hash: d.Module.Hash, Layout: d.Layout, Fingerprint: d.Layout.Fingerprint()}
}

// Written returns the tables as a segment numbers them: the current version's, the checksums, and then the retired ones.
func (d Dataset) Written() schema.Layout {
	written := d.Current().Layout
	written.Tables = slices.Clone(written.Tables)
	if checksums, ok := d.Layout.Table(schema.ChecksumsTable); ok {
		written.Tables = append(written.Tables, checksums)
	}
	for _, t := range d.Layout.Tables {
		if _, ok := written.Table(t.Name); !ok {
			written.Tables = append(written.Tables, t)
		}
	}
	return written
}

// Begun returns a dataset that is new, or of format 1, with its first version and the table of checksums.
func (d Dataset) Begun() Dataset {
	if len(d.Versions) > 0 {
		return d
	}
	d.Versions = []Version{versionOf(d)}
	if !edits.In(d.Layout) {
		d.Layout.Tables = append(slices.Clip(d.Layout.Tables), schema.Checksums())
	}
	return d
}

// evolve says what the version that d describes would make of the tables.
func (l *Ledger) evolve(d Dataset) schema.Evolution {
	return schema.Evolve(l.Layout, l.Current().Layout, d.Layout)
}

// takeOn makes d the current version, with the tables that evolve gave.
func (l *Ledger) takeOn(d Dataset, tables schema.Layout) {
	change := schema.Diff(l.Layout, tables)
	l.Versions = slices.Clone(l.Versions)
	for i := range l.Versions {
		v := &l.Versions[i]
		v.Layout = v.Layout.Following(change)
		for _, e := range change.Columns {
			if len(e.Converted()) > 0 && !slices.Contains(v.Converted, e.Old.Name) {
				v.Converted = append(slices.Clip(v.Converted), e.Old.Name)
			}
		}
	}
	l.Module, l.Message, l.Layout, l.Versions = d.Module, d.Message, tables, append(l.Versions, versionOf(d))
}

// Stretches returns those of every range, within some blocks.
func (l *Ledger) Stretches(blocks span.Set) (all Stretches) {
	for _, r := range l.Ranges {
		for _, s := range blocks.Within(r.Held()) {
			all = all.plus(r.Stretches.within(s)...)
		}
	}
	return all
}

// NoteChecksums records that some held blocks have the rows of a version, and now its checksums too.
func (l *Ledger) NoteChecksums(blocks span.Set, version int) {
	for i, r := range l.Ranges {
		var parts Stretches
		for _, s := range span.Union(r.Held()).Minus(blocks) {
			parts = append(parts, r.Stretches.within(s)...)
		}
		for _, s := range blocks.Within(r.Held()) {
			for _, part := range r.Stretches.within(s) {
				part.Writing = Writing{Version: version, Checksums: true}
				parts = append(parts, part)
			}
		}
		slices.SortFunc(parts, func(a, b Stretch) int { return cmp.Compare(a.Start, b.Start) })
		l.Ranges[i].Stretches = Stretches(nil).plus(parts...)
	}
}
