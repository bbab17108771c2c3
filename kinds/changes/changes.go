package changes

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/wire"
)

// The tags of DatabaseChanges and TableChange. A Field and a map's entry both begin with name and value.
const (
	tableChangesTag = 1<<3 | wire.Bytes

	tableTag        = 1<<3 | wire.Bytes
	keyTag          = 2<<3 | wire.Bytes
	operationTag    = 4<<3 | wire.Varint
	fieldsTag       = 5<<3 | wire.Bytes
	compositeKeyTag = 6<<3 | wire.Bytes
	keysTag         = 1<<3 | wire.Bytes

	nameTag     = 1<<3 | wire.Bytes
	valueTag    = 2<<3 | wire.Bytes
	updateOpTag = 4<<3 | wire.Varint
)

const create = 1

var operations = map[uint64]string{0: "a change with no operation", 2: "an update", 3: "a delete", 4: "an upsert"}

var errMalformed = errors.New("the output is not a valid DatabaseChanges message")

// change is a TableChange. Its texts lie in the block's bytes.
type change struct {
	table, key []byte
	operation  uint64
	// keys are the columns of a composite key.
	keys, fields []namedValue
}

type namedValue struct {
	name, value []byte
	updateOp    uint64
}

// Map turns a block's DatabaseChanges into a message of the type that Output describes.
func (m *Mapper) Map(changes []byte) ([]byte, error) {
	var (
		c   change
		row []byte
		out = make([]byte, 0, len(changes))
	)
	f := wire.Scan(changes)
	for f.Next() {
		if f.Tag != tableChangesTag {
			continue
		}
		if c.scan(f.Bytes()) != nil {
			return nil, errMalformed
		}
		t, err := m.tableFor(&c)
		if err == nil {
			row, err = t.appendRow(row[:0], &c)
		}
		if err != nil {
			return nil, fmt.Errorf("table %.100q: %w", c.table, err)
		}
		out = wire.AppendBytes(out, t.number, row)
	}
	if f.Err != nil {
		return nil, errMalformed
	}
	return out, nil
}

func (m *Mapper) tableFor(c *change) (*table, error) {
	if c.operation != create {
		what, known := operations[c.operation]
		if !known {
			what = fmt.Sprintf("operation %d", c.operation)
		}
		return nil, fmt.Errorf("the module emits %s, and a .proto file's tables take only row inserts: "+
			"leave out --proto-file-override, and load into SQL tables (docs/sql-packages.md)", what)
	}
	t := m.tables.find(c.table)
	if t == nil {
		return nil, fmt.Errorf("%s has no table for it: add a message %.100s there, with the schema.table option if it is also a column's type",
			m.file, descriptor.PascalCase(string(c.table)))
	}
	return t, nil
}

func (t *table) appendRow(row []byte, c *change) ([]byte, error) {
	columns := append(c.keys, c.fields...) //nolint:gocritic // The next change reuses both.
	if len(c.key) > 0 {
		if t.key != nil {
			columns = slices.Insert(columns, 0, namedValue{name: []byte(t.key.Name()), value: c.key})
		} else if !slices.ContainsFunc(columns, func(v namedValue) bool { return bytes.Equal(v.value, c.key) }) {
			return nil, fmt.Errorf("message %s has no field for the row's key %.100q: add one named id, or mark one as the primary_key", t.message.Name(), c.key)
		}
	}
	c.keys = columns[:0]
	for _, v := range columns {
		target := t.columns.find(v.name)
		if target == nil {
			return nil, fmt.Errorf("column %.100q: message %s has no such field: add it", v.name, t.message.Name())
		}
		var err error
		if row, err = target.append(row, v.value); err != nil {
			return nil, fmt.Errorf("column %q: %.100q does not suit field %s: %w", v.name, v.value, target.FullName(), err)
		}
	}
	return row, nil
}

func (c *change) scan(encoded []byte) error {
	*c = change{keys: c.keys[:0], fields: c.fields[:0]}
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case operationTag:
			c.operation = f.Value
		case tableTag:
			c.table = f.Bytes()
		case keyTag:
			c.key, c.keys = f.Bytes(), c.keys[:0]
		case fieldsTag:
			c.fields, f.Err = appendNamedValue(c.fields, f.Bytes())
		case compositeKeyTag:
			entries := wire.Scan(f.Bytes())
			for entries.Next() {
				if entries.Tag == keysTag {
					c.keys, entries.Err = appendNamedValue(c.keys, entries.Bytes())
				}
			}
			c.key, f.Err = nil, entries.Err
		}
	}
	return f.Err
}

func appendNamedValue(values []namedValue, encoded []byte) ([]namedValue, error) {
	var v namedValue
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case nameTag:
			v.name = f.Bytes()
		case valueTag:
			v.value = f.Bytes()
		case updateOpTag:
			v.updateOp = f.Value
		}
	}
	return append(values, v), f.Err
}
