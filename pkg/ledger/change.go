package ledger

import (
	"reflect"
	"slices"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

// Change is what a database must do to turn one ledger into another.
type Change struct {
	Before, After *Ledger
	// Removed and Added are the range records that differ.
	Removed, Added []Range
	// Cleared is the blocks that are no longer held. Their rows must go.
	Cleared span.Set
	// Layout is the tables and columns to make or alter: all of them for a new dataset.
	Layout schema.Difference
}

// Plan runs update on a copy of l at the given epoch, and returns what changed.
func (l *Ledger) Plan(epoch uint64, update func(*Ledger) error) (Change, error) {
	if l.Dropping {
		return Change{}, Refusef("the dataset is half dropped: run `weir drop` again")
	}
	after := l.Clone()
	after.Epoch = epoch
	if err := update(after); err != nil {
		return Change{}, err
	}
	made := l.Layout
	if !l.Exists() {
		made = after.Layout.Upstream() // Those of an adoption are there already.
	}
	return Change{
		Before:  l,
		After:   after,
		Removed: without(l.Ranges, after.Ranges),
		Added:   without(after.Ranges, l.Ranges),
		Cleared: l.Held().Minus(after.Held()),
		Layout:  schema.Diff(edits.Stored(made), edits.Stored(after.Layout)),
	}, nil
}

// Adopts reports whether c begins a dataset with the tables of `substreams sink`.
func (c Change) Adopts() bool { return !c.Before.Exists() && c.After.Adoption != nil }

// Seized returns the ranges that c takes from a writer. Each may still be moving:
// the database stops its writer, reads the ledger again and plans again, until a
// plan seizes only what is already stopped.
func (c Change) Seized() []Range {
	return slices.DeleteFunc(slices.Clone(c.Removed), Range.Finished)
}

func without(ranges, others []Range) []Range {
	return slices.DeleteFunc(slices.Clone(ranges), func(r Range) bool {
		return slices.ContainsFunc(others, func(other Range) bool { return reflect.DeepEqual(r, other) })
	})
}
