package changes

import (
	"fmt"
	"unicode/utf8"

	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/wire"
)

// These are in the order of their numbers on the wire. A change with no operation is passed over.
var (
	editOperations = [...]edits.Operation{"", edits.Insert, edits.Update, edits.Delete, edits.Upsert}
	merges         = [...]edits.Merge{edits.Set, edits.Set, edits.Add, edits.Max, edits.Min, edits.SetIfNull}
)

// toEdits turns a block's DatabaseChanges into a message of edits. With lossy, text need not be UTF-8.
func toEdits(changes []byte, lossy bool) ([]byte, error) {
	var (
		c   change
		e   edits.Edit
		out = make([]byte, 0, len(changes)+len(changes)/8)
	)
	f := wire.Scan(changes)
	for f.Next() {
		if f.Tag != tableChangesTag {
			continue
		}
		if c.scan(f.Bytes()) != nil {
			return nil, errMalformed
		}
		if c.operation == 0 {
			continue
		}
		err := c.fill(&e)
		// Nearly every change is UTF-8 as a whole, tags and sizes included.
		if err == nil && !lossy && !utf8.Valid(f.Bytes()) {
			err = checkText(&e)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", &e, err)
		}
		out = edits.Append(out, &e)
	}
	if f.Err != nil {
		return nil, errMalformed
	}
	return out, nil
}

// fill makes e the change, and reuses its memory.
func (c *change) fill(e *edits.Edit) error {
	*e = edits.Edit{Table: c.table, Operation: "change", Key: e.Key[:0], Fields: e.Fields[:0]}
	if c.key != nil {
		e.Key = append(e.Key, edits.Field{Value: c.key, Merge: edits.Set})
	}
	for _, part := range c.keys {
		e.Key = append(e.Key, edits.Field{Column: part.name, Value: part.value, Merge: edits.Set})
	}
	if c.operation >= uint64(len(editOperations)) {
		return fmt.Errorf("operation %d is unknown: upgrade Weir", c.operation)
	}
	e.Operation = editOperations[c.operation]
	for _, field := range c.fields {
		if field.updateOp >= uint64(len(merges)) {
			return fmt.Errorf("column %.100q: update operation %d is unknown: upgrade Weir", field.name, field.updateOp)
		}
		e.Fields = append(e.Fields, edits.Field{Column: field.name, Value: field.value, Merge: merges[field.updateOp]})
	}
	return nil
}

func checkText(e *edits.Edit) error {
	for _, fields := range [...][]edits.Field{e.Key, e.Fields} {
		for _, field := range fields {
			if !utf8.Valid(field.Value) {
				return fmt.Errorf("column %.100q: %.100q is not UTF-8: give --lossy-text _edits_.values to store U+FFFD for each such byte", field.Column, field.Value)
			}
		}
	}
	return nil
}
