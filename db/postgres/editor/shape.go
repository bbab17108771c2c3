package editor

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/edits"
)

// maxShapes bounds what is kept for a module that names other columns in every edit.
const maxShapes = 1000

// shape is all that edits must share to share a statement.
type shape struct {
	table     *table
	operation edits.Operation
	// slots are the edit's values, in the order of their columns. An update may have two for one column.
	slots []slot
	// byPrimaryKey says that the key's slots are just the primary key's columns.
	byPrimaryKey bool
}

type slot struct {
	*column
	// key says that the value finds the row.
	key bool
	// merge is 0 for a value that is not written.
	merge edits.Merge
	// operand says that it is an update's number to compute with, whatever the column's type.
	operand bool
}

func (s slot) computes() bool {
	return s.merge == edits.Add || s.merge == edits.Max || s.merge == edits.Min
}

// shapes finds each edit's shape, whatever the order of its fields.
type shapes struct {
	catalog *Catalog
	known   map[*table]map[string]*shape
	count   int

	// The edit being resolved. keys and fields have an entry for each column.
	keys, fields []edits.Field
	signature    []byte
	values       [][]byte
	converter
}

func newShapes(c *Catalog) *shapes {
	return &shapes{catalog: c, known: map[*table]map[string]*shape{}}
}

func (all *shapes) forgetIfMany() {
	if all.count > maxShapes {
		clear(all.known)
		all.count = 0
	}
}

// resolve returns an edit's shape, or nil if it does nothing, and a value for each slot. Those last until the next call.
func (all *shapes) resolve(e *edits.Edit) (*shape, [][]byte, error) {
	t := all.catalog.byName[string(e.Table)]
	if t == nil {
		return nil, nil, errors.New("the schema has no such table: create it")
	}
	if err := all.sortByColumn(t, e); err != nil || e.Operation == edits.Update && len(e.Fields) == 0 {
		return nil, nil, err
	}
	all.signature = append(all.signature[:0], e.Operation...)
	for i := range t.Columns {
		all.signature = append(all.signature, byte(all.keys[i].Merge), byte(all.fields[i].Merge))
	}
	s := all.known[t][string(all.signature)]
	if s == nil {
		s = all.add(t, e.Operation)
	}

	all.reset()
	all.values = all.values[:0]
	for _, slot := range s.slots {
		class, text := slot.class, all.fields[slot.index].Value
		if slot.merge == 0 {
			text = all.keys[slot.index].Value
		} else if slot.operand && class == integerClass {
			class = numericClass
		}
		all.values = append(all.values, all.convert(class, text))
	}
	return s, all.values, nil
}

// sortByColumn fills keys and fields. A column that the edit does not name has no merge.
func (all *shapes) sortByColumn(t *table, e *edits.Edit) error {
	all.keys = append(all.keys[:0], make([]edits.Field, len(t.Columns))...)
	all.fields = append(all.fields[:0], make([]edits.Field, len(t.Columns))...)
	inserts := e.Operation == edits.Insert
	if e.Operation != edits.Delete {
		for _, f := range e.Fields {
			c := t.byName[string(f.Column)]
			if c == nil {
				return noSuchColumn(f)
			}
			if inserts {
				f.Merge = edits.Set
			}
			all.fields[c.index] = f
		}
	}
	if len(e.Key) == 0 && !inserts {
		return errors.New("it has no key, and so names no row: mend the module")
	}
	for _, part := range e.Key {
		c, err := t.keyColumn(part, inserts)
		if err != nil {
			return err
		}
		if c == nil {
			continue
		}
		if part.Merge = edits.Set; !inserts {
			all.keys[c.index] = part
		}
		if (inserts || e.Operation == edits.Upsert) && (c.InKey || all.fields[c.index].Merge == 0) {
			all.fields[c.index] = part
		}
	}
	return nil
}

// keyColumn returns nil for a part that an insert does without. Modules make their keys unique with parts that no table keeps.
func (t *table) keyColumn(part edits.Field, inserts bool) (*column, error) {
	c := t.byName[string(part.Column)]
	switch named := len(part.Column) > 0; {
	case !named && len(t.key) == 1:
		return t.key[0], nil
	case !named && (len(t.key) > 0 || !inserts):
		return nil, fmt.Errorf("its key is one value, and the table's primary key has %d columns: give the table a key of one", len(t.key))
	case inserts && (c == nil || len(t.key) > 0 && !c.InKey):
		return nil, nil
	case c == nil:
		return nil, noSuchColumn(part)
	}
	return c, nil
}

func noSuchColumn(f edits.Field) error {
	return fmt.Errorf("column %.100q: the table has no such column: add it", f.Column)
}

func (all *shapes) add(t *table, operation edits.Operation) *shape {
	s := &shape{table: t, operation: operation}
	var key []*column
	for i, c := range t.Columns {
		written := slot{column: c, key: all.keys[i].Merge != 0, merge: all.fields[i].Merge}
		if operation == edits.Insert {
			written.key = c.InKey && written.merge != 0
		}
		if written.key {
			key = append(key, c)
		}
		if operation == edits.Update || operation == edits.Delete {
			if written.key {
				s.slots = append(s.slots, slot{column: c, key: true})
			}
			written.key, written.operand = false, written.computes()
		}
		if written.merge != 0 {
			s.slots = append(s.slots, written)
		}
	}
	s.byPrimaryKey = len(key) > 0 && slices.Equal(key, t.key)
	if all.known[t] == nil {
		all.known[t] = map[string]*shape{}
	}
	all.known[t][string(all.signature)] = s
	all.count++
	return s
}

// appendIdentity appends what tells an edit's row from all others. It fails if the edit may touch another, or more than one.
func (s *shape) appendIdentity(identity []byte, values [][]byte) (_ []byte, ok bool) {
	if !s.byPrimaryKey {
		return identity, false
	}
	for i, slot := range s.slots {
		switch {
		case slot.key && !slot.identifies(values[i]):
			return identity, false
		case slot.key:
			identity = append(append(identity, values[i]...), 0)
		case slot.InKey && (slot.merge != edits.Set || !same(values[i], values[i-1])): // It changes the key.
			return identity, false
		}
	}
	return identity, true
}

// goesInSets is false for an update with a value that may be bad. As part of a set, that would pass if its row is missing.
func (s *shape) goesInSets(values [][]byte) bool {
	if s.operation != edits.Update {
		return len(s.slots) > 0
	}
	for i, slot := range s.slots {
		if value := values[i]; value != nil && (!slot.isPlain(value) || slot.operand && !isNumber(value, maxDigits, maxDigits)) {
			return false
		}
	}
	return true
}

func same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// describe names one of its edits to a person.
func (s *shape) describe(values [][]byte) string {
	e := edits.Edit{Table: []byte(s.table.Name), Operation: s.operation}
	for i, slot := range s.slots {
		if slot.key {
			e.Key = append(e.Key, edits.Field{Column: []byte(slot.Name), Value: values[i]})
		}
	}
	return e.String()
}
