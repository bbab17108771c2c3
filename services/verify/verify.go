// Package verify checks that a dataset is complete: against its ledger, against
// the checksums that it stores of itself, and against a source.
//
// Make a [Checker], with the [Checks] of the dataset's kind if it has some, and call Check or run a
// [Follower]. It checks final blocks only, which nothing but a repair changes, so it needs no
// snapshot and is safe beside a live extractor. It reads a window of blocks at a time.
package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// Finding is one thing that is wrong with some blocks.
type Finding struct {
	Blocks  span.Span
	Problem string
}

func (f Finding) String() string {
	if f.Blocks.Len() == 1 {
		return fmt.Sprintf("block %s: %s", f.Blocks, f.Problem)
	}
	return fmt.Sprintf("blocks %s: %s", f.Blocks, f.Problem)
}

// Result says how much was checked, and what did not hold.
type Result struct {
	// Checked is the blocks whose rows were read, and Compared counts those that a source also gave.
	Checked                span.Set
	Rows, Events, Compared uint64
	// Reversible counts the blocks that were left out because they are not final yet.
	Reversible uint64
	// LeftOut says what else could not be checked.
	LeftOut []string
	// Replayed counts the user's tables that were made afresh from a source, and compared.
	Replayed uint64
	// Summed counts the blocks that were given checksums.
	Summed uint64

	Findings uint64
	// Damaged is the blocks with a finding. The source may be the one at fault in those of them that are
	// Disputed, where it lacks something, or Contradicted, where it differs from rows that are as they were written.
	Damaged, Disputed, Contradicted span.Set
}

// Checker checks one dataset.
type Checker struct {
	Database db.Database
	Schema   string
	Rows     *db.Reader
	// Checks and Source may be nil.
	Checks Checks
	Source *Source
	// AddChecksums gives them to the blocks that have none, and match the source.
	AddChecksums bool
	// WholeTables also checks the user's tables in a dataset of edits, whose rows belong to no one block.
	WholeTables bool
	// Report is given each finding as it is made.
	Report func(Finding)
}

// Checks is what a kind of module knows of its rows. Its methods report to the Run that they are given.
type Checks interface {
	// Outdated finds the blocks that were computed without something that the dataset's notes or rows now tell.
	Outdated(context.Context) ([]Finding, error)
	// Read is given each window before its blocks are checked or compared.
	Read(context.Context, Window) error
	// Check is given each block once, also one that is absent.
	Check(*Run, *Block)
	// Compare is given a block with a source's output for it, and reports whether the two should have the same rows.
	Compare(run *Run, stored *Block, output []byte) (rowsToo bool, err error)
	// Varying names the columns and members in which two sound sources may differ.
	Varying() []string
	// Explain may ask the source for more about what Compare has found.
	Explain(context.Context, *Run) error
}

func (c Checker) varying() []string {
	if c.Checks == nil {
		return nil
	}
	return c.Checks.Varying()
}

// Run is one call of Check.
type Run struct {
	Result
	Ledger *ledger.Ledger
	// Window has the block that is being checked, and the one before it.
	Window Window

	checker Checker
	// expiring is the tables whose rows may rightly be gone.
	expiring []string
	outdated span.Set
	// unreported waits to see if the next block has the same problem.
	unreported Finding
}

// Check reports the wanted blocks that the dataset lacks, and checks those that are final.
func (c Checker) Check(ctx context.Context, l *ledger.Ledger, wanted span.Set) (Result, error) {
	r := &Run{checker: c, Ledger: l}
	r.reportMissing(wanted)
	r.Checked = wanted.Intersect(l.Final())
	r.Reversible = wanted.Intersect(l.Held()).Len() - r.Checked.Len()
	err := r.checkHeld(ctx)
	r.flush()
	r.Damaged, r.Disputed, r.Contradicted = span.Union(r.Damaged...), span.Union(r.Disputed...), span.Union(r.Contradicted...)
	return r.Result, err
}

func (r *Run) checkHeld(ctx context.Context) (err error) {
	c := r.checker
	if r.expiring, err = db.Expiring(ctx, c.Database, c.Schema, edits.Stored(r.Ledger.Layout)); err != nil {
		return err
	}
	r.sayWhatIsLeftOut()
	if err := r.reportOutdated(ctx); err != nil {
		return err
	}
	switch err := r.checkAlone(ctx); {
	case err != nil:
		return err
	case edits.In(r.Ledger.Layout):
		return r.checkTables(ctx)
	case c.Source != nil:
		return r.compare(ctx)
	}
	return nil
}

func (r *Run) sayWhatIsLeftOut() {
	unchecked := r.Checked.Intersect(r.Ledger.Adopted())
	if r.checker.Source != nil && !edits.In(r.Ledger.Layout) {
		unchecked = unchecked.Minus(r.checker.Source.Available)
	}
	for _, blocks := range unchecked {
		r.leaveOut("the rows of blocks %s, which were adopted from `substreams sink` and are taken on trust", blocks)
	}
	for _, table := range r.expiring {
		if t, _ := r.Ledger.Layout.Table(table); t.Replaces() {
			r.leaveOut("table %s, which keeps only the latest row for its order", table)
		} else {
			r.leaveOut("table %s, whose TTL removes rows", table)
		}
	}
	if r.checker.Source != nil || edits.In(r.Ledger.Layout) {
		return
	}
	const fix = "give a source, and --add-checksums"
	var unsummed span.Set
	for _, s := range stretches(r.Ledger, r.Checked) {
		if s.Adopted {
			continue
		}
		if !s.Checksums {
			unsummed = unsummed.Plus(s.Span)
		} else if converted := r.Ledger.Versions[s.Version-1].Converted; len(converted) > 0 {
			r.leaveOut("the values of %s in blocks %s, since a column has been converted: %s", strings.Join(converted, " and "), s.Span, fix)
		}
	}
	if len(unsummed) > 0 {
		r.leaveOut("values, and whole blocks that are gone, within blocks %s, which an earlier release loaded with no checksums: %s", unsummed.Hull(), fix)
	}
}

func (r *Run) leaveOut(format string, args ...any) {
	r.LeftOut = append(r.LeftOut, fmt.Sprintf(format, args...))
}

func (r *Run) reportMissing(wanted span.Set) {
	unclaimed := wanted.Minus(r.Ledger.Held())
	for _, record := range r.Ledger.Ranges {
		for _, s := range unclaimed.Within(record.Pending()) {
			r.Find(s, "not loaded yet, under an unfinished claim of %s", record.Owner)
		}
		unclaimed = unclaimed.Minus(span.Union(record.Pending()))
	}
	for _, s := range unclaimed {
		r.Find(s, "not loaded")
	}
}

func (r *Run) reportOutdated(ctx context.Context) error {
	if r.checker.Checks == nil || !slices.ContainsFunc(r.Ledger.Stretches(r.Checked), func(s ledger.Stretch) bool { return s.Revision != "" }) {
		return nil
	}
	findings, err := r.checker.Checks.Outdated(ctx)
	for _, f := range findings {
		for _, blocks := range r.Checked.Within(f.Blocks) {
			r.Find(blocks, "%s", f.Problem)
			r.outdated = r.outdated.Plus(blocks)
		}
	}
	return err
}

// Find reports a problem.
func (r *Run) Find(blocks span.Span, format string, args ...any) {
	r.Damaged = AppendSpan(r.Damaged, blocks)
	// Text from a damaged row must not pass for a line of its own.
	problem := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	if r.unreported.Problem == problem && (r.unreported.Blocks.Stop == blocks.Start || r.unreported.Blocks.Stop == blocks.Stop) {
		r.unreported.Blocks.Stop = blocks.Stop
		return
	}
	r.flush()
	r.unreported = Finding{blocks, problem}
}

func (r *Run) flush() {
	if !r.unreported.Blocks.Empty() {
		r.Findings++
		r.checker.Report(r.unreported)
	}
	r.unreported = Finding{}
}

// AppendSpan keeps a list short while its spans come mostly in order.
func AppendSpan(list []span.Span, s span.Span) []span.Span {
	last := max(len(list), 1) - 1
	return append(list[:last], span.Union(append(list[last:], s)...)...)
}
