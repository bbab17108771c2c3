package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

// Source makes the dataset's rows afresh.
type Source struct {
	extractor.Inspection
	// Available is the blocks that it can give.
	Available span.Set
}

// versionIn returns which of the dataset's versions the source is, counted from 1, or 0 in a dataset of format 1.
func (s *Source) versionIn(l *ledger.Ledger) (number int, _ ledger.Version, _ error) {
	s.Module.Rules = max(int(l.LayoutRules), schema.FirstRules)
	derived, err := s.Module.Schema()
	if err != nil {
		return 0, ledger.Version{}, err
	}
	isIt := func(v ledger.Version) bool {
		return v.Hash == s.Module.Identity.GetHash() && v.Fingerprint == derived.Layout.Fingerprint() && len(v.Converted) == 0
	}
	if isIt(l.Current()) {
		return len(l.Versions), l.Current(), nil
	}
	if i := slices.IndexFunc(l.Versions, isIt); i >= 0 {
		return i + 1, l.Versions[i], nil
	}
	return 0, ledger.Version{}, fmt.Errorf("module %s has hash %s or other tables, and the dataset was filled by %s: name that package with --package",
		l.Module.Name, s.Module.Identity.GetHash(), l.Module.Hash)
}

// comparable reports whether a version should give the rows of a stretch.
func comparable(l *ledger.Ledger, s ledger.Stretch, v ledger.Version) bool {
	sameColumns := func(a, b schema.Table) bool {
		return a.Name == b.Name && slices.Equal(l.Layout.AsStored(a).ClickHouseColumns(), l.Layout.AsStored(b).ClickHouseColumns())
	}
	wrote := l.WriterOf(s)
	return wrote.Hash == v.Hash && slices.EqualFunc(wrote.Layout.Tables, v.Layout.Tables, sameColumns)
}

// comparison is of one stretch with the source.
type comparison struct {
	*Run
	ledger.Stretch
	how reading
	// damaged is the blocks that had a finding with no source.
	damaged span.Set
	// added is checksums for the blocks that match, if they are to get some.
	adding bool
	added  []checksum.Row
}

func (r *Run) compare(ctx context.Context) error {
	src := r.checker.Source
	number, version, err := src.versionIn(r.Ledger)
	if err != nil {
		return err
	}
	damaged := span.Union(r.Damaged...)
	for _, s := range stretches(r.Ledger, r.Checked.Intersect(src.Available)) {
		if !comparable(r.Ledger, s, version) {
			r.leaveOut("against the source, blocks %s, which another version wrote: name that one with --package", s.Span)
			continue
		}
		c := comparison{Run: r, Stretch: s, how: readingOf(r.Ledger, version), damaged: damaged}
		if c.how.likened = true; s.Checksums {
			c.how.tag = checksum.Tag(r.Ledger.Versions[s.Version-1].Fingerprint)
		}
		c.adding = r.checker.AddChecksums && (!s.Checksums || len(r.Ledger.Versions[s.Version-1].Converted) > 0)
		if err := c.run(ctx, number, checksum.Tag(version.Fingerprint)); err != nil {
			return err
		}
	}
	if r.checker.Checks == nil {
		return nil
	}
	return r.checker.Checks.Explain(ctx, r)
}

func (c *comparison) run(ctx context.Context, version int, tag string) error {
	next := c.Start
	// A source leaves out the blocks that have no output.
	upTo := func(given extractor.Inspected) error {
		for ; next <= min(given.Number, c.Stop-1); next++ {
			if !c.Window.Contains(next) {
				if err := c.storeAdded(ctx, version, tag); err != nil {
					return err
				}
			}
			b, err := c.stored(ctx, c.how, next, c.Span)
			if err != nil {
				return err
			}
			if next < given.Number {
				c.compareRows(b, nil)
			} else if err := c.compareBlock(b, given); err != nil {
				return fmt.Errorf("block %d: %w", next, err)
			}
		}
		return nil
	}
	if err := c.checker.Source.Sum(ctx, c.Span, c.checker.Rows.Format, c.checker.varying(), upTo); err != nil {
		return err
	}
	if err := upTo(extractor.Inspected{Block: extractor.Block{Number: c.Stop}}); err != nil {
		return err
	}
	return c.storeAdded(ctx, version, tag)
}

func (c *comparison) compareBlock(b *Block, given extractor.Inspected) error {
	if c.checker.Checks != nil {
		if rowsToo, err := c.checker.Checks.Compare(c.Run, b, given.Message); err != nil || !rowsToo {
			c.Compared++
			return err
		}
	}
	c.compareRows(b, given.Sums)
	return nil
}

func (c *comparison) compareRows(b *Block, given checksum.Sums) {
	c.Compared++
	if slices.Equal(b.likened, given) {
		c.add(b)
		return
	}
	here, sound := span.Only(b.Number), !c.damaged.Contains(b.Number)
	var differs, lacks, gains bool
	var givenRows uint64
	for i, table := range c.how.tables {
		stored, fresh := b.likened.Of(i), given.Of(i)
		if givenRows += fresh.Rows * uint64(min(i, 1)); stored == fresh || slices.Contains(c.expiring, table.Name) {
			continue
		}
		differs, gains = true, gains || fresh.Rows > stored.Rows
		// Damage would not show in both the rows and what was written of them.
		lacks = lacks || fresh.Rows < stored.Rows && (!c.Checksums || fresh.Rows < b.written.Of(i).Rows)
		switch {
		case !sound:
		case stored.Rows != fresh.Rows:
			c.Find(here, "table %s has %s, and the source gives %d", table.Name, english.Plural(int(stored.Rows), "row", ""), fresh.Rows)
		default:
			c.Find(here, "table %s has other values than the source gives", table.Name)
		}
	}
	switch {
	case lacks && (c.Checksums || givenRows < b.rowCount) && !c.outdated.Contains(b.Number):
		c.Disputed = AppendSpan(c.Disputed, here)
	case differs && c.Checksums && sound && !gains:
		c.Contradicted = AppendSpan(c.Contradicted, here)
	}
}

// add extends the last row of checksums, unless that has sums or a block between did not match.
func (c *comparison) add(b *Block) {
	if !c.adding {
		return
	}
	row := checksum.Row{Span: span.Only(b.Number), Sums: slices.Clone(b.stored)}
	if last := len(c.added) - 1; last >= 0 && c.added[last].Stop == b.Number && len(c.added[last].Sums) == 0 {
		row.Start, c.added = c.added[last].Start, c.added[:last]
	}
	c.added = append(c.added, row)
}

// storeAdded tells the ledger last, since rows that it does not know of are never read.
func (c *comparison) storeAdded(ctx context.Context, version int, tag string) error {
	if len(c.added) == 0 {
		return nil
	}
	var blocks []span.Span
	for i := range c.added {
		c.added[i].Layout, blocks = tag, AppendSpan(blocks, c.added[i].Span)
	}
	if err := (db.Checksums{Database: c.checker.Database, Schema: c.checker.Schema}).Store(ctx, c.added); err != nil {
		return err
	}
	_, err := c.checker.Database.Update(ctx, c.checker.Schema, func(l *ledger.Ledger) error {
		if l.ID != c.Ledger.ID || len(l.Versions) != len(c.Ledger.Versions) {
			return errors.New("the dataset was replaced or upgraded meanwhile: run the command again")
		}
		// What has been loaded again meanwhile has checksums of its own.
		for _, s := range l.Stretches(blocks) {
			if s.Writing == c.Writing {
				l.NoteChecksums(span.Union(s.Span), version)
			}
		}
		return nil
	})
	c.added, c.Summed = c.added[:0], c.Summed+span.Set(blocks).Len()
	return err
}
