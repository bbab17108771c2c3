package ledger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-data/weir/pkg/span"
)

// Doubt says that tables from which nothing can be taken back may have rows of blocks that the dataset
// does not hold. It stops every writer, until the user has removed those rows and said so.
type Doubt struct {
	ID string `json:"id"`
	// Why is worded to follow "because".
	Why    string   `json:"why"`
	Blocks span.Set `json:"blocks"`
	// Tables are the database's to fill in, in the update that raises the doubt.
	Tables []string `json:"tables"`
}

// RaiseDoubt ends every attempt, and puts some blocks in doubt with those of every intent:
// a table that is rebuilt forgets its inserts, and could not tell a replay from them.
func (l *Ledger) RaiseDoubt(why string, blocks span.Set) {
	if l.Doubt != nil {
		why, blocks = l.Doubt.Why, blocks.Plus(l.Doubt.Blocks...)
	}
	l.Doubt = &Doubt{ID: strconv.FormatUint(l.Epoch, 36), Why: why, Blocks: blocks.Plus(l.Intended()...)}
	for i := range l.Ranges {
		l.Ranges[i].Intent = nil
	}
	l.renew(func(Range) bool { return true })
}

// CheckDoubt refuses a dataset that has one.
func (l *Ledger) CheckDoubt() error {
	d := l.Doubt
	if d == nil {
		return nil
	}
	blocks := make([]string, len(d.Blocks))
	for i, s := range d.Blocks {
		blocks[i] = s.String()
	}
	return Refusef("blocks %s are in doubt, because %s. The dataset does not hold them, but these tables may have some of their rows: %s. "+
		"Remove those rows or rebuild the tables, and then run `weir setup --resolved %s` (docs/clickhouse.md, Doubts)",
		strings.Join(blocks, ", "), d.Why, strings.Join(d.Tables, ", "), d.ID)
}

// Settle takes the user's word that an intent cannot be repeated, or that a doubt has been dealt with.
// Either id may be empty, or have been taken before.
func (l *Ledger) Settle(abandon, resolved string) error {
	if l.Doubt != nil && l.Doubt.ID == resolved {
		l.Doubt = nil
	}
	switch {
	case abandon == "" || len(l.Intended()) == 0:
	case slices.ContainsFunc(l.Ranges, func(r Range) bool { return r.Intent != nil && r.Intent.ID == abandon }):
		l.RaiseDoubt("a segment was given up half written", nil)
	default:
		return Refusef("no half-written segment has the id %.100q: take it from the error of the run that stopped", abandon)
	}
	return nil
}

// UndoInDoubt takes an undo where rows cannot be taken back. It is safe to apply twice.
func (l *Ledger) UndoInDoubt(s Step) error {
	i := slices.IndexFunc(l.Ranges, func(r Range) bool { return r.Contains(s.From.Next) })
	if i < 0 {
		return fmt.Errorf("%w: nobody has a claim on block %d", ErrStale, s.From.Next)
	}
	r := l.Ranges[i]
	if r.Applied(s) {
		return nil
	}
	next, err := r.Advance(s)
	if err != nil {
		return err
	}
	l.Ranges[i] = next
	l.RaiseDoubt("a reorg removed them after they were loaded", span.Union(s.Undone(), r.Intended()))
	return nil
}
