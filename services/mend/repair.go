// Package mend is work on a dataset that drives an extractor and a loader.
//
// A [Repair] loads damaged blocks again, beside whatever else is writing, and checks them once more.
// [Reload] replaces blocks with the output of another version, and [Drop] removes a dataset with its spools.
// An [OldSink] has the tables of `substreams sink` adopted, and handed back.
package mend

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/verify"
)

// holesAtOnce keeps the ledger small, which has two records for each.
const holesAtOnce = 64

// Repair mends the blocks that a check has found damaged.
type Repair struct {
	// Config is an extractor for the dataset, and Available the blocks that its source can give.
	Config     extractor.Config
	Available  span.Set
	Run        Runner
	ReadLedger func(context.Context) (*ledger.Ledger, error)
	// Recheck returns how many findings some blocks have.
	Recheck func(context.Context, *ledger.Ledger, span.Set) (findings uint64, err error)
	// Report hears of the blocks that are left alone.
	Report func(verify.Finding)
	// DropExtra also replaces the disputed blocks, in which the source may be the one at fault.
	DropExtra bool
}

// Outcome is how a repair went.
type Outcome struct {
	Reloaded, Left span.Set
	// Findings are those that the reloaded blocks still have.
	Findings uint64
}

// Err is nil only if nothing is left to find.
func (o Outcome) Err() error {
	switch {
	case o.Findings > 0:
		return errors.New("the reloaded blocks have findings too: try another source")
	case len(o.Left) > 0:
		return fmt.Errorf("%s could not be repaired", english.Plural(int(o.Left.Len()), "block", ""))
	}
	return nil
}

// Mend reloads the damaged blocks that it can. If it is cut short, the next one with the same spool goes on.
func (r Repair) Mend(ctx context.Context, damaged, disputed span.Set) (o Outcome, err error) {
	l, err := r.ReadLedger(ctx)
	if err != nil {
		return o, err
	}
	if hash := r.Config.Module.Identity.GetHash(); hash != l.Module.Hash {
		return o, fmt.Errorf("module %s has hash %s, and the dataset was filled by %s: name that package with --package", l.Module.Name, hash, l.Module.Hash)
	}
	// The spool holds the owner's id, and so the claims of a repair that was cut short.
	c := r.Config
	c.Spool.Dir += ",repair"
	_, noSpool := os.Stat(c.Spool.Dir)

	o.Reloaded = damaged
	leave := func(blocks span.Set, why string) {
		for _, s := range o.Reloaded.Intersect(blocks) {
			r.Report(verify.Finding{Blocks: s, Problem: "not repaired: " + why})
		}
		o.Reloaded = o.Reloaded.Minus(blocks)
	}
	leave(damaged.Minus(l.Repairable(damaged, noSpool == nil)), "another writer has yet to load it; if that one has gone, run `weir sink` for the range")
	leave(damaged.Minus(r.Available), "the source does not have it")
	leave(l.Irreplaceable(), "the version that wrote it had tables or columns that this one lacks; run `weir reload` with that version, or to lose those, with this one")
	if !r.DropExtra {
		leave(disputed, "the source lacks or contradicts what Weir wrote; check it against another, or give --drop-extra-events")
	}
	if o.Left = damaged.Minus(o.Reloaded); len(o.Reloaded) == 0 {
		return o, nil
	}

	for holes := range slices.Chunk(o.Reloaded, holesAtOnce) {
		if err := replace(ctx, c, holes, r.Run); err != nil {
			return o, err
		}
	}
	if l, err = r.ReadLedger(ctx); err == nil {
		o.Findings, err = r.Recheck(ctx, l, o.Reloaded)
	}
	return o, err
}
