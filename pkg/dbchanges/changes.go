package dbchanges

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers of DatabaseChanges and TableChange. A Field and a map's entry both begin with name and value.
const (
	tableChangesField = 1

	tableField        = 1
	keyField          = 2
	operationField    = 4
	fieldsField       = 5
	compositeKeyField = 6
	keysField         = 1

	nameField  = 1
	valueField = 2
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

type namedValue struct{ name, value []byte }

// Map turns a block's DatabaseChanges into a message of the type that Output describes.
func (m *Mapper) Map(changes []byte) ([]byte, error) {
	var (
		c   change
		row []byte
		out = make([]byte, 0, len(changes))
	)
	err := eachField(changes, func(number protowire.Number, content []byte, _ uint64) (err error) {
		if number != tableChangesField || content == nil {
			return nil
		}
		if err := c.parse(content); err != nil {
			return err
		}
		t, err := m.tableFor(&c)
		if err == nil {
			row, err = t.appendRow(row[:0], &c)
		}
		if err != nil {
			return fmt.Errorf("table %.100q: %w", c.table, err)
		}
		out = protowire.AppendBytes(protowire.AppendTag(out, t.number, protowire.BytesType), row)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return out, nil
}

func (m *Mapper) tableFor(c *change) (*table, error) {
	if c.operation != create {
		what, known := operations[c.operation]
		if !known {
			what = fmt.Sprintf("operation %d", c.operation)
		}
		return nil, fmt.Errorf("the module emits %s, and Weir loads only row inserts: choose a module that only creates rows, "+
			"such as the map that feeds this one", what)
	}
	t := m.tables.find(c.table)
	if t == nil {
		return nil, fmt.Errorf("%s has no table for it: add a message %.100s there, with the schema.table option if it is also a column's type",
			m.file, pascalCase(string(c.table)))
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

func (c *change) parse(wire []byte) error {
	*c = change{keys: c.keys[:0], fields: c.fields[:0]}
	return eachField(wire, func(number protowire.Number, content []byte, varint uint64) (err error) {
		switch {
		case content == nil:
			if number == operationField {
				c.operation = varint
			}
		case number == tableField:
			c.table = content
		case number == keyField:
			c.key, c.keys = content, c.keys[:0]
		case number == fieldsField:
			c.fields, err = appendNamedValue(c.fields, content)
		case number == compositeKeyField:
			c.key = nil
			err = eachField(content, func(number protowire.Number, entry []byte, _ uint64) (err error) {
				if number == keysField && entry != nil {
					c.keys, err = appendNamedValue(c.keys, entry)
				}
				return err
			})
		}
		return err
	})
}

func appendNamedValue(values []namedValue, wire []byte) ([]namedValue, error) {
	var v namedValue
	err := eachField(wire, func(number protowire.Number, content []byte, _ uint64) error {
		if content != nil && number == nameField {
			v.name = content
		} else if content != nil && number == valueField {
			v.value = content
		}
		return nil
	})
	return append(values, v), err
}

// eachField visits a message's length-delimited fields, and its varints, for which content is nil.
func eachField(wire []byte, visit func(number protowire.Number, content []byte, varint uint64) error) error {
	for len(wire) > 0 {
		number, wireType, size := protowire.ConsumeTag(wire)
		if size < 0 {
			return errMalformed
		}
		wire = wire[size:]
		var (
			content []byte
			varint  uint64
		)
		switch wireType {
		case protowire.BytesType:
			content, size = protowire.ConsumeBytes(wire)
		case protowire.VarintType:
			varint, size = protowire.ConsumeVarint(wire)
		default:
			number, size = 0, protowire.ConsumeFieldValue(number, wireType, wire)
		}
		if size < 0 {
			return errMalformed
		}
		if err := visit(number, content, varint); err != nil {
			return err
		}
		wire = wire[size:]
	}
	return nil
}
