package ledger

import (
	"cmp"
	"fmt"

	"github.com/weir-data/weir/pkg/span"
)

// Limits is what a dataset's tables allow, as its database last found them. Each is
// the reason why the limit holds, worded to follow "because", or empty.
type Limits struct {
	// InOrder lets only the block after the highest held be loaded next.
	InOrder string `json:"in_order,omitempty"`
	// FinalOnly keeps out the blocks that a reorg could remove.
	FinalOnly string `json:"final_only,omitempty"`
	// AppendOnly says that no row can be taken back. It keeps out the same blocks, unless
	// they are buffered. Each segment begins with an [Intent], and an undo raises a [Doubt].
	AppendOnly string `json:"append_only,omitempty"`
}

// WhyFinal is the reason why a run with no undo buffer takes final blocks only, or empty.
func (m Limits) WhyFinal() string { return cmp.Or(m.FinalOnly, m.AppendOnly) }

// Narrower reports whether m has a limit that other lacks.
func (m Limits) Narrower(other Limits) bool {
	return m.InOrder != "" && other.InOrder == "" || m.FinalOnly != "" && other.FinalOnly == "" || m.AppendOnly != "" && other.AppendOnly == ""
}

// Allow reports whether s needs nothing that the limits forbid: no undo, and no block that might need one.
func (m Limits) Allow(s Step) bool {
	if m.FinalOnly != "" {
		return s.To.Final() && s.Undone().Empty()
	}
	return m.AppendOnly == "" || s.To.Final() || s.Buffered || !s.Undone().Empty()
}

// Limited returns update for a database that finds limits in its catalog. A new
// dataset learns its limits only once update has made it, and is then updated again under them.
func Limited(update func(*Ledger) error, find func(Dataset) (Limits, error)) func(*Ledger) error {
	return func(l *Ledger) error {
		isNew := !l.Exists()
		if isNew {
			if err := update(l); err != nil {
				return err
			}
		}
		limits, err := find(l.Dataset)
		if err != nil || isNew && limits == (Limits{}) {
			return err
		}
		if len(l.Intended()) > 0 {
			limits.AppendOnly = cmp.Or(limits.AppendOnly, l.Limits.AppendOnly)
		}
		// Writers must come back to Open to hear of a new limit.
		if limits.Narrower(l.Limits) {
			l.renew(func(Range) bool { return true })
		}
		l.Limits = limits
		l.dropClaimsOutOfTurn()
		return update(l)
	}
}

// inTurn reports whether a range may begin or go on at block.
func (l *Ledger) inTurn(block uint64) bool {
	if l.Limits.InOrder == "" {
		return true
	}
	next, known := l.next()
	return !known || block == next || l.HasIntentAt(block)
}

// next is the block after the highest held, or else where the history starts.
func (l *Ledger) next() (block uint64, known bool) {
	if held := l.Held(); len(held) > 0 {
		return held.Hull().Stop, true
	}
	if l.Lowest == nil {
		return 0, false
	}
	return *l.Lowest, true
}

func (l *Ledger) dropClaimsOutOfTurn() {
	if l.Limits.InOrder == "" {
		return
	}
	next, known := l.next()
	for i, r := range l.Ranges {
		if !r.Finished() && known && r.Next != next && r.Pending() != r.Intended() {
			l.Ranges[i] = l.trimmed(r)
		}
	}
	l.Compact()
}

// startHistoryAt notes where somebody wants the history to start. Only in order can that move
// up again, by a setup, since only there does a start that is too low keep other blocks out.
func (l *Ledger) startHistoryAt(block uint64, setUp bool) error {
	held := l.Held()
	switch inOrder := l.Limits.InOrder != ""; {
	case inOrder && len(held) > 0 && block < held[0].Start:
		return l.refuseToFill(span.Span{Start: block, Stop: held[0].Start})
	case l.Lowest == nil || block < *l.Lowest || inOrder && setUp && len(held) == 0:
		l.Lowest = &block
		l.dropClaimsOutOfTurn()
	}
	return nil
}

// checkTurn refuses wanted blocks whose first hole cannot be loaded next.
func (l *Ledger) checkTurn(wanted span.Span) error {
	hole, ok := l.firstHole(wanted)
	if !ok || l.inTurn(hole.Start) {
		return nil
	}
	next, _ := l.next()
	if hole.Start < next {
		return l.refuseToFill(hole)
	}
	fix := fmt.Sprintf("give -s %d", next)
	if len(l.Held()) == 0 {
		fix += fmt.Sprintf(", or move the start of its history with `weir setup -s %d`", hole.Start)
	}
	return l.refuseOutOfOrder("a start at block %d would leave out blocks %s: %s", hole.Start, span.Span{Start: next, Stop: hole.Start}, fix)
}

// checkBoundedTurn is checkTurn for a run with an end, before which the tail is cut back to finality.
func (l *Ledger) checkBoundedTurn(wanted span.Span) error {
	if _, lacks := l.firstHole(wanted); !lacks || wanted.IsOpen() {
		return nil
	}
	cut := l.Clone()
	cut.cutBackTail()
	return cut.checkTurn(wanted)
}

func (l *Ledger) refuseToFill(hole span.Span) error {
	held := l.Held()
	if len(held) == 0 {
		return l.refuseOutOfOrder("its history starts at block %d: give -s %[1]d", *l.Lowest)
	}
	return l.refuseOutOfOrder("blocks %s come before some that it holds: give -s %d, or load into another --schema", hole, held[len(held)-1].Start)
}

// CheckParts refuses to have several parts of a range loaded at once, if blocks must go in order.
func (l *Ledger) CheckParts() error {
	if l.Limits.InOrder == "" {
		return nil
	}
	return l.refuseOutOfOrder("it cannot be loaded in parts: leave out --shard and --lanes")
}

// CheckRepairable refuses to have held blocks loaded again, if blocks must go in order.
func (l *Ledger) CheckRepairable() error {
	if l.Limits.InOrder == "" {
		return nil
	}
	return l.refuseOutOfOrder("no block can be loaded again under later ones: load into another --schema")
}

func (l *Ledger) refuseOutOfOrder(format string, args ...any) error {
	return Refusef("the dataset is applied in block order, because %s, and %s", l.Limits.InOrder, fmt.Sprintf(format, args...))
}
