package ledger

import (
	"encoding/json"

	"github.com/weir-data/weir/pkg/span"
)

// Intent is a segment that a database has begun to write where it can only append. It is stored before
// the first row, and closed by the record. Until then the range takes no other segment than one of the
// same blocks and rows, which the database writes as the same inserts, so that the server drops the repeats.
// An Intent is never changed in place.
type Intent struct {
	// ID is random, and part of each insert's token.
	ID string `json:"id"`
	// Stop is where the segment ends. It begins at its range's next block.
	Stop uint64 `json:"stop"`
	// Pieces are those that may have been written. The first Done of them are known to be.
	Pieces []Piece `json:"pieces"`
	Done   int     `json:"done"`
	// Witness is what the database saw before it began on the others.
	Witness json.RawMessage `json:"witness"`
}

// Piece is the next rows of one of a segment's tables.
type Piece struct {
	Table int `json:"table"`
	Rows  int `json:"rows"`
	// Sum does not depend on how the rows were cut into chunks.
	Sum uint32 `json:"sum"`
}

// Intended is the blocks of r's intent, and empty if it has none.
func (r Range) Intended() span.Span {
	return span.Span{Start: r.Next, Stop: max(r.Next, r.intentStop())}
}

func (r Range) intentStop() uint64 {
	if r.Intent == nil {
		return 0
	}
	return r.Intent.Stop
}

// Intended returns the blocks of each intent, in ascending order.
func (l *Ledger) Intended() (begun []span.Span) {
	for _, r := range l.Ranges {
		if r.Intent != nil {
			begun = append(begun, r.Intended())
		}
	}
	return begun
}

// HasIntentAt reports whether an intent begins at block.
func (l *Ledger) HasIntentAt(block uint64) bool {
	r, _ := l.awaiting(block)
	return r.Intent != nil
}

// beforeLaterIntents ends a hole where an intent begins inside it, since that must begin a claim.
func (l *Ledger) beforeLaterIntents(hole span.Span) span.Span {
	for _, begun := range l.Intended() {
		if begun.Start > hole.Start {
			hole.Stop = min(hole.Stop, begun.Start)
		}
	}
	return hole
}

// trimmed is r with no claim on any block but those of its intent.
func (l *Ledger) trimmed(r Range) Range {
	if r.Intent == nil {
		return r.part(r.Held())
	}
	r.Stop, r.Attempt, r.Live = r.Intent.Stop, l.Epoch, false
	return r
}

// replay counts the oldest steps that make up the intent of the first one's range. If that has one, and they do
// not, they do not fit. Nor does a step above an intent, which other ranges would soon be made to wait for.
func (l *Ledger) replay(spooled []Step) (n int, fits bool) {
	r, _ := l.RangeAt(spooled[0].From.Next)
	switch {
	case r.Intent == nil || spooled[0].From.Next == r.Next && !spooled[0].Undone().Empty():
		return 0, true
	case spooled[0].From.Next != r.Next:
		return 0, false
	}
	for i, s := range spooled {
		if i > 0 && !s.joins(spooled[i-1]) || !l.Limits.Allow(s) || !s.fits(l.claimFor(spooled[0])) {
			break
		}
		if s.To.Next == r.Intent.Stop {
			return i + 1, true
		}
	}
	return 0, false
}

// RefuseReplay is the answer to a segment of an intent's blocks that has other rows.
func (r Range) RefuseReplay() error {
	return Refusef("blocks %s were begun with other rows than this run has made of them: run the command that began them, with its spool or its endpoint, or %s",
		r.Intended(), r.Intent.howToAbandon())
}

// checkUpgradable refuses another version of the module, which would make other rows of an intent's blocks.
func (l *Ledger) checkUpgradable() error {
	for _, r := range l.Ranges {
		if r.Intent != nil {
			return Refusef("blocks %s were begun by the version of the module with hash %s: run that one until they are loaded, or %s",
				r.Intended(), l.Module.Hash, r.Intent.howToAbandon())
		}
	}
	return nil
}

func (i *Intent) howToAbandon() string {
	return "give them up with `weir setup --abandon " + i.ID + "` (docs/clickhouse.md, Doubts)"
}

// CheckReloadable refuses to have some blocks loaded again, if any of their rows may be there and cannot be taken back.
func (l *Ledger) CheckReloadable(blocks span.Set) error {
	written := blocks.Intersect(l.Held().Plus(l.Intended()...))
	if l.Limits.AppendOnly == "" || len(written) == 0 {
		return nil
	}
	return Refusef("blocks %s cannot be loaded again, because %s. On one server, drop the materialized views that read the dataset's tables, run this again, "+
		"and then empty their tables and make and fill them anew; otherwise load into another --schema (docs/clickhouse.md, Rebuilding a view)", written.Hull(), l.Limits.AppendOnly)
}
