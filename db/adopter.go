package db

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir-data/weir/pkg/cursor"
	"github.com/weir-data/weir/pkg/ledger"
)

// Adopter is a Database that can take over the tables of `substreams sink`, the old sink, and give them back.
//
// In a dataset with a [ledger.Adoption], Update and Apply also put the old sink's cursor, if that is
// in a table, where [CursorOf] says. They refuse once somebody else has written it.
type Adopter interface {
	Database
	// Columns lists those of the schema's tables.
	Columns(ctx context.Context, schema string) ([]FoundColumn, error)
	// Cursors returns the texts in one of the old sink's tables of cursors, by their keys.
	Cursors(ctx context.Context, schema, table string) (map[string]string, error)
	// PlanAdoption says what Adopt would change, or refuses tables that do not have the dataset's types.
	PlanAdoption(ctx context.Context, schema string, d ledger.Dataset) (changes []string, err error)
	// Adopt removes the rows above the adopted cursor, where tables say which those are, and stores what
	// [ledger.Ledger.Adopt] gives. It refuses if the cursor's table says otherwise by now. It can be cut short and repeated.
	Adopt(ctx context.Context, schema string, d ledger.Dataset) error
	// RestoreCursor writes the old sink's cursor whoever has moved it.
	RestoreCursor(ctx context.Context, schema string) error
	// HandBack makes [ledger.Ledger.HandBack] true, gives leave the result and its cursor, and only then removes
	// the ledger and all else of Weir's own. It can be cut short and repeated, and calls leave unless the ledger is gone.
	HandBack(ctx context.Context, schema string, leave func(*ledger.Ledger, cursor.Cursor) error) error
}

// FoundColumn is a column as the catalog has it.
type FoundColumn struct {
	Table, Name string
	// Computed says that it gets a value in a row which leaves it out.
	Computed bool
}

const (
	// RowsCursorTable has the cursor of tables that the old sink makes from a message.
	RowsCursorTable = "_cursor_"
	// RowsCursorKey names its one row.
	RowsCursorKey = "cursor"
	// TrailTable has the endpoint's cursor after each of an adopted dataset's latest commits, in the columns block and cursor.
	TrailTable = "_weir_cursors_"
)

// CursorKeys lists the rows that are kept: the adopted one, and in a table by module hash that of every version since.
func CursorKeys(d ledger.Dataset) []string {
	keys := []string{d.Adoption.Key}
	for _, v := range d.Versions {
		if d.Adoption.Table != RowsCursorTable && !slices.Contains(keys, v.Hash) {
			keys = append(keys, v.Hash)
		}
	}
	return keys
}

// CursorOf returns the cursor from which the old sink would go on without a gap or a repeat, or the zero one if it would begin anew.
// Where the endpoint gave none, as in a range that ends with no output, that is one for the last block with rows.
// trail and blocks follow FROM in a query of TrailTable and of _blocks_, and texts returns the one column that a query selects.
func CursorOf(l *ledger.Ledger, trail, blocks string, texts func(query string) ([]string, error)) (latest cursor.Cursor, err error) {
	end := l.Unbroken()
	consider := func(text string) {
		if c, err := cursor.Parse(text); err == nil && c.Block < end.Next && (latest.Text == "" || c.Block > latest.Block) {
			latest = c
		}
	}
	if consider(end.Cursor); l.Adopted().Contains(l.Adoption.Next - 1) {
		consider(l.Adoption.Cursor)
	}
	if latest.Text != "" && latest.Block+1 == end.Next {
		return latest, nil
	}
	given, err := texts(fmt.Sprintf(`SELECT cursor FROM %s WHERE block < %d ORDER BY block DESC LIMIT 1`, trail, end.Next))
	if err != nil {
		return latest, err
	}
	consider(strings.Join(given, ""))
	last, err := texts(fmt.Sprintf(`SELECT concat(number, ' ', hash) FROM %s WHERE number >= %d AND number < %d ORDER BY number DESC LIMIT 1`, blocks, latest.Block, end.Next))
	number, hash, _ := strings.Cut(strings.Join(last, ""), " ")
	if block, none := strconv.ParseUint(number, 10, 64); none == nil && (block > latest.Block || hash != latest.Hash) {
		latest = cursor.AfterFinal(block, hash) // Also in place of one of a fork that was undone.
	}
	return latest, err
}

// RefuseMovedCursor is the error for a cursor that somebody else has written.
func RefuseMovedCursor(table string) error {
	return ledger.Refusef("somebody else has moved the cursor in table %s, so Weir has stopped. Stop `substreams sink` if it runs. If it has written no row since "+
		"the adoption, run `weir adopt --restore-cursor`; if it has, rows may be doubled (docs/from-substreams-sink.md, If the old sink starts again)", table)
}

// ErrStillWriting is the refusal of tables whose cursor moves.
var ErrStillWriting = ledger.Refusef("the old sink is still writing, since its cursor has just moved: stop it, and run this again")
