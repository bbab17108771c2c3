// Package verify checks that a dataset is complete: against its ledger, against
// the counts and bitmaps that it stores of itself, and against a source.
//
// It checks final blocks only, which nothing but a repair changes, so it needs no
// snapshot and is safe beside a live extractor. It reads a window of blocks at a time.
package verify

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/loader/ledger"
	"github.com/weir-data/weir/services/reader"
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

// Checker checks one dataset.
type Checker struct {
	Conn *reader.Conn
	// Source may be nil. It is for a dataset that has a manifest.
	Source *Source
	// Outdated, if set, finds the blocks that were computed without something that the dataset's notes or rows now tell.
	Outdated func(context.Context) ([]Finding, error)
	// Report is given each finding as it is made.
	Report func(Finding)
}

// PoolModule returns the module of pool state that fills a dataset, if one does.
func PoolModule(d ledger.Dataset) (poolstate.Module, bool) {
	m, err := poolstate.ParseModule(d.Module.Name)
	return m, err == nil && d.Message == string(m.Descriptor().FullName())
}

// HasManifest reports whether a dataset can be compared with a source.
func HasManifest(d ledger.Dataset) bool {
	m, ok := PoolModule(d)
	return ok && m != poolstate.KeysOut
}

// Check reports the wanted blocks that the dataset lacks, and checks those that are final.
func (c Checker) Check(ctx context.Context, l *ledger.Ledger, wanted span.Set) (Result, error) {
	p := &pass{Checker: c, ledger: l}
	p.reportMissing(wanted)
	p.Checked = wanted.Intersect(Final(l))
	p.Reversible = wanted.Intersect(l.Held()).Len() - p.Checked.Len()

	if err := p.reportOutdated(ctx); err != nil {
		return Result{}, err
	}
	alone := p.Checked
	if c.Source != nil {
		alone = alone.Minus(c.Source.Available)
	}
	err := p.checkAlone(ctx, alone)
	if err == nil {
		err = p.checkAgainstSource(ctx, p.Checked.Minus(alone))
	}
	p.flush()
	p.Damaged, p.Disputed = span.Union(p.Damaged...), span.Union(p.Disputed...)
	return p.Result, err
}

// pass is one run of Check.
type pass struct {
	Checker
	Result
	ledger *ledger.Ledger
	window window
	// unreported waits to see if the next block has the same problem.
	unreported Finding
}

func (p *pass) reportMissing(wanted span.Set) {
	unclaimed := wanted.Minus(p.ledger.Held())
	for _, r := range p.ledger.Ranges {
		for _, s := range unclaimed.Within(r.Pending()) {
			p.find(s, "not loaded yet, under an unfinished claim of %s", r.Owner)
		}
		unclaimed = unclaimed.Minus(span.Union(r.Pending()))
	}
	for _, s := range unclaimed {
		p.find(s, "not loaded")
	}
}

func (p *pass) reportOutdated(ctx context.Context) error {
	noted := func(s ledger.Stretch) bool { return s.Revision != "" && len(p.Checked.Within(s.Span)) > 0 }
	if p.Outdated == nil || !slices.ContainsFunc(p.ledger.Ranges, func(r ledger.Range) bool { return slices.ContainsFunc(r.Stretches, noted) }) {
		return nil
	}
	findings, err := p.Outdated(ctx)
	for _, f := range findings {
		for _, blocks := range p.Checked.Within(f.Blocks) {
			p.find(blocks, "%s", f.Problem)
		}
	}
	return err
}

func (p *pass) checkAlone(ctx context.Context, blocks span.Set) error {
	for _, s := range blocks {
		for n := s.Start; n < s.Stop; n++ {
			b, err := p.stored(ctx, n, s)
			if err != nil {
				return err
			}
			p.checkBlock(b)
		}
	}
	return nil
}

// stored returns block n of within. It moves the window there, with the block before for its hash.
func (p *pass) stored(ctx context.Context, n uint64, within span.Span) (_ *block, err error) {
	if !p.window.Contains(n) || n == p.window.Start && n > 0 {
		blocks := span.Span{Start: max(n, 1) - 1, Stop: min(n+windowBlocks, within.Stop)}
		if p.window, err = readWindow(ctx, p.Conn, p.ledger.Dataset, blocks); err != nil {
			return nil, err
		}
	}
	return p.window.at(n), nil
}

func (p *pass) find(blocks span.Span, format string, args ...any) {
	p.Damaged = appendSpan(p.Damaged, blocks)
	// Text from a damaged row must not pass for a line of its own.
	problem := strings.Join(strings.Fields(fmt.Sprintf(format, args...)), " ")
	if p.unreported.Problem == problem && p.unreported.Blocks.Stop == blocks.Start {
		p.unreported.Blocks.Stop = blocks.Stop
		return
	}
	p.flush()
	p.unreported = Finding{blocks, problem}
}

func (p *pass) flush() {
	if !p.unreported.Blocks.Empty() {
		p.Findings++
		p.Report(p.unreported)
	}
	p.unreported = Finding{}
}

// appendSpan keeps a list short while its spans come mostly in order.
func appendSpan(list []span.Span, s span.Span) []span.Span {
	last := max(len(list), 1) - 1
	return append(list[:last], span.Union(append(list[last:], s)...)...)
}

func only(block uint64) span.Span { return span.Span{Start: block, Stop: block + 1} }

// Final returns the blocks that a dataset holds and no reorg can remove.
func Final(l *ledger.Ledger) span.Set {
	var final []span.Span
	for _, r := range l.Ranges {
		final = append(final, span.Span{Start: r.Start, Stop: min(r.Next, r.ReversibleFrom)})
	}
	return span.Union(final...)
}

// Expected returns the blocks that a dataset should hold: from the lowest that
// was asked for, to the end of its last bounded claim or as far as its tail has got.
func Expected(l *ledger.Ledger) span.Span {
	var s span.Span
	if len(l.Ranges) > 0 {
		last := l.Ranges[len(l.Ranges)-1]
		s = span.Span{Start: l.Ranges[0].Start, Stop: last.Stop}
		if last.IsOpen() {
			s.Stop = last.Next
		}
	}
	if l.Lowest != nil && (len(l.Ranges) == 0 || *l.Lowest < s.Start) {
		s.Start = *l.Lowest
	}
	return s
}
