// Package verify checks that a dataset is complete: against its ledger, against
// the counts and bitmaps that it stores of itself, and against a source.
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

	"github.com/dustin/go-humanize/english"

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

	Findings uint64
	// Damaged is the blocks with a finding. Disputed is those of them that have
	// events which the source lacks, so that the source may be the one at fault.
	Damaged, Disputed span.Set
}

// Unchecked says what no check of a dataset looks at, or nothing.
func Unchecked(d ledger.Dataset) string {
	if !edits.In(d.Layout) {
		return ""
	}
	return "the rows of your own tables, so a row that is missing, added or changed there is not found; only the ledger and _blocks_ are read"
}

// Checker checks one dataset.
type Checker struct {
	Rows *db.Reader
	// Checks may be nil.
	Checks Checks
	// Report is given each finding as it is made.
	Report func(Finding)
}

// Checks is what a kind of module knows of its rows. Its methods report to the Run that they are given.
type Checks interface {
	// Outdated finds the blocks that were computed without something that the dataset's notes or rows now tell.
	Outdated(context.Context) ([]Finding, error)
	// Read is given each window before its blocks are checked.
	Read(context.Context, Window) error
	// Check is given each block once, also one that is absent.
	Check(*Run, *Block)
	// Comparable returns the blocks that a source can give, if the user has named one.
	Comparable(context.Context) (span.Set, error)
	// Compare has the run check some of those, and compares them with the source's.
	Compare(context.Context, *Run, span.Set) error
}

// Run is one call of Check.
type Run struct {
	Result
	Ledger *ledger.Ledger
	// Window has the block that is being checked, and the one before it.
	Window Window

	checker Checker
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
	r.Damaged, r.Disputed = span.Union(r.Damaged...), span.Union(r.Disputed...)
	return r.Result, err
}

func (r *Run) checkHeld(ctx context.Context) error {
	checks := r.checker.Checks
	if checks == nil {
		return r.checkAlone(ctx, r.Checked)
	}
	offered, err := checks.Comparable(ctx)
	if err == nil {
		err = r.reportOutdated(ctx)
	}
	if err == nil {
		err = r.checkAlone(ctx, r.Checked.Minus(offered))
	}
	if err != nil {
		return err
	}
	return checks.Compare(ctx, r, r.Checked.Intersect(offered))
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
	noted := func(s ledger.Stretch) bool { return s.Revision != "" && len(r.Checked.Within(s.Span)) > 0 }
	if !slices.ContainsFunc(r.Ledger.Ranges, func(record ledger.Range) bool { return slices.ContainsFunc(record.Stretches, noted) }) {
		return nil
	}
	findings, err := r.checker.Checks.Outdated(ctx)
	for _, f := range findings {
		for _, blocks := range r.Checked.Within(f.Blocks) {
			r.Find(blocks, "%s", f.Problem)
		}
	}
	return err
}

func (r *Run) checkAlone(ctx context.Context, blocks span.Set) error {
	for _, s := range blocks {
		for n := s.Start; n < s.Stop; n++ {
			b, err := r.Stored(ctx, n, s)
			if err != nil {
				return err
			}
			r.CheckBlock(b)
		}
	}
	return nil
}

// Stored returns block n of within. It moves the window there, with the block before.
func (r *Run) Stored(ctx context.Context, n uint64, within span.Span) (_ *Block, err error) {
	if !r.Window.Contains(n) || n == r.Window.Start && n > 0 {
		blocks := span.Span{Start: max(n, 1) - 1, Stop: min(n+windowBlocks, within.Stop)}
		if r.Window, err = readWindow(ctx, r.checker.Rows, r.Ledger.Layout, blocks); err == nil && r.checker.Checks != nil {
			err = r.checker.Checks.Read(ctx, r.Window)
		}
	}
	return r.Window.At(n), err
}

// CheckBlock compares what the tables hold of a block with what they say that they hold.
func (r *Run) CheckBlock(b *Block) {
	switch r.Rows += b.rows; {
	case b.Absent():
	case b.Headers != 1:
		r.Find(span.Only(b.Number), "_blocks_ has %s of it, not one", english.Plural(b.Headers, "row", ""))
	case b.rows != b.rowCount && !edits.In(r.Ledger.Layout):
		r.Find(span.Only(b.Number), "the tables have %s, and _blocks_ counts %d", english.Plural(int(b.rows), "row", ""), b.rowCount)
	}
	if r.checker.Checks != nil {
		r.checker.Checks.Check(r, b)
	}
}

// Find reports a problem.
func (r *Run) Find(blocks span.Span, format string, args ...any) {
	r.Damaged = AppendSpan(r.Damaged, blocks)
	// Text from a damaged row must not pass for a line of its own.
	problem := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	if r.unreported.Problem == problem && r.unreported.Blocks.Stop == blocks.Start {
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
