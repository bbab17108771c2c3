package verify

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Missing is the problem of a block that should have rows, and has none.
const Missing = "missing from every table"

// stretches returns those of some blocks, joined where only their origins differ.
func stretches(l *ledger.Ledger, blocks span.Set) (all ledger.Stretches) {
	for _, s := range l.Stretches(blocks) {
		if last := len(all) - 1; last >= 0 && all[last].Stop == s.Start && all[last].Writing == s.Writing {
			all[last].Stop = s.Stop
		} else {
			all = append(all, s)
		}
	}
	return all
}

// checkAlone compares what the tables hold with what they say that they hold.
func (r *Run) checkAlone(ctx context.Context) error {
	for _, s := range stretches(r.Ledger, r.Checked) {
		if s.Adopted {
			continue
		}
		how := readingOf(r.Ledger, ledger.Version{})
		if s.Checksums {
			version := r.Ledger.Versions[s.Version-1]
			how = readingOf(r.Ledger, version)
			how.tag = checksum.Tag(version.Fingerprint)
		}
		for n := s.Start; n < s.Stop; n++ {
			b, err := r.stored(ctx, how, n, s.Span)
			if err != nil {
				return err
			}
			if r.Rows += b.rows; s.Checksums {
				r.checkSums(how, b)
			} else {
				r.checkCount(b)
			}
			if r.checker.Checks != nil {
				r.checker.Checks.Check(r, b)
			}
		}
	}
	return nil
}

func (r *Run) checkSums(how reading, b *Block) {
	here := span.Only(b.Number)
	switch {
	case b.claims == 0 && b.Absent():
		r.Find(here, "missing from %s, and any rows from every other table", schema.ChecksumsTable)
	case b.claims == 0:
		r.Find(here, "missing from %s", schema.ChecksumsTable)
	case b.claims > 1 || len(b.written) > 0 && b.written[len(b.written)-1].Table >= how.hashed:
		r.Find(here, "damaged in %s", schema.ChecksumsTable)
	case b.Absent() && len(b.written) > 0 && len(r.expiring) == 0:
		r.Find(here, Missing)
	case !slices.Equal(b.stored, b.written):
		for i, table := range how.tables {
			switch stored, written := b.stored.Of(i), b.written.Of(i); {
			case slices.Contains(r.expiring, table.Name):
			case stored.Rows != written.Rows:
				r.Find(here, "table %s has %s, and Weir wrote %d", table.Name, english.Plural(int(stored.Rows), "row", ""), written.Rows)
			case stored.Hash != written.Hash && !slices.Contains(how.converted, table.Name):
				r.Find(here, "table %s has other values than Weir wrote", table.Name)
			}
		}
	}
}

// checkCount is for a block that has no checksums.
func (r *Run) checkCount(b *Block) {
	switch {
	case b.Absent() || len(r.expiring) > 0:
	case b.Headers != 1:
		r.Find(span.Only(b.Number), "_blocks_ has %s of it, not one", english.Plural(b.Headers, "row", ""))
	case b.rows != b.rowCount && !edits.In(r.Ledger.Layout):
		r.Find(span.Only(b.Number), "the tables have %s, and _blocks_ counts %d", english.Plural(int(b.rows), "row", ""), b.rowCount)
	}
}
