package rows

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// row is a row in a form that no database has a say in. A value is nil, a string, a []any or a map[string]any.
type row map[string]any

// expected is the rows that the protobuf library's reading of some blocks calls for.
type expected struct {
	annotated bool
	tables    map[string][]row
	// columns has the field behind each column, by table.
	columns map[string]map[string]protoreflect.FieldDescriptor
	block   int
	rowIDs  map[string]int
}

func newExpected(annotated bool) *expected {
	return &expected{annotated: annotated, tables: map[string][]row{}, columns: map[string]map[string]protoreflect.FieldDescriptor{}}
}

// addBlock takes an Out, whose first field lists the rows.
func (e *expected) addBlock(number int, out protoreflect.Message) {
	e.block, e.rowIDs = number, map[string]int{}
	e.addChildren(out, out.Descriptor().Fields().Get(0), nil)
}

func isTimestamp(m protoreflect.MessageDescriptor) bool {
	return m != nil && m.FullName() == "google.protobuf.Timestamp"
}

func isStruct(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && !isTimestamp(field.Message())
}

func (e *expected) isChild(field protoreflect.FieldDescriptor) bool {
	if field.IsMap() {
		return !e.annotated
	}
	return isStruct(field) && !strings.HasPrefix(string(field.Message().Name()), "Inline")
}

type parent struct {
	descriptor protoreflect.MessageDescriptor
	row        row
}

func (e *expected) addChildren(m protoreflect.Message, field protoreflect.FieldDescriptor, from *parent) {
	switch v := m.Get(field); {
	case field.IsMap():
		for _, key := range sortedKeys(v.Map()) {
			entry := newMessage(field.Message())
			entry.Set(field.MapKey(), key.Value())
			entry.Set(field.MapValue(), v.Map().Get(key))
			e.addRow(entry, field, from)
		}
	case field.IsList():
		for i := range v.List().Len() {
			e.addRow(v.List().Get(i).Message(), field, from)
		}
	case m.Has(field):
		e.addRow(v.Message(), field, from)
	}
}

func (e *expected) addRow(m protoreflect.Message, via protoreflect.FieldDescriptor, from *parent) {
	table := string(m.Descriptor().Name())
	r := row{"_block_number_": strconv.Itoa(e.block), "_row_id_": strconv.Itoa(e.rowIDs[table])}
	e.rowIDs[table]++
	columns := map[string]protoreflect.FieldDescriptor{}
	e.tables[table], e.columns[table] = append(e.tables[table], r), columns
	r["_parent_field_"] = fmt.Sprintf("%s.%s", via.ContainingMessage().Name(), via.Name())
	if from != nil && e.annotated {
		key := from.descriptor.Fields().ByNumber(1)
		r[string(key.Name())], columns[string(key.Name())] = from.row[string(key.Name())], key
	}
	if from != nil {
		r["_parent_row_id_"], r["_parent_table_"] = from.row["_row_id_"], string(from.descriptor.Name())
	}
	for i := range m.Descriptor().Fields().Len() {
		field := m.Descriptor().Fields().Get(i)
		if e.isChild(field) {
			e.addChildren(m, field, &parent{m.Descriptor(), withKey(r, m, e.annotated)})
			continue
		}
		r[string(field.Name())], columns[string(field.Name())] = fieldValue(m, field), field
	}
	withKey(r, m, e.annotated)
}

// withKey fills in an annotated table's key, which is never NULL.
func withKey(r row, m protoreflect.Message, annotated bool) row {
	if key := m.Descriptor().Fields().ByNumber(1); annotated && strings.HasPrefix(string(key.Name()), "id") {
		r[string(key.Name())] = singleValue(key, m.Get(key))
	}
	return r
}

func sortedKeys(m protoreflect.Map) (keys []protoreflect.MapKey) {
	for key := range m.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int {
		switch a.Interface().(type) {
		case int32, int64:
			return cmp.Compare(a.Int(), b.Int())
		case uint32, uint64:
			return cmp.Compare(a.Uint(), b.Uint())
		default:
			return cmp.Compare(a.String(), b.String())
		}
	})
	return keys
}

func fieldValue(m protoreflect.Message, field protoreflect.FieldDescriptor) any {
	switch v := m.Get(field); {
	case field.IsMap():
		entries := map[string]any{}
		for key, value := range v.Map().Range {
			entries[key.String()] = singleValue(field.MapValue(), value)
		}
		return entries
	case field.IsList():
		elements := []any{}
		for i := range v.List().Len() {
			elements = append(elements, singleValue(field, v.List().Get(i)))
		}
		return elements
	case field.HasPresence() && !m.Has(field) && !field.HasDefault():
		return nil
	default:
		return singleValue(field, v)
	}
}

func singleValue(field protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch x := v.Interface().(type) {
	case protoreflect.Message:
		fields := x.Descriptor().Fields()
		if isTimestamp(x.Descriptor()) {
			return fmt.Sprint(x.Get(fields.Get(0)).Int()*1e6 + x.Get(fields.Get(1)).Int()/1e3)
		}
		members := map[string]any{}
		for i := range fields.Len() {
			members[string(fields.Get(i).Name())] = fieldValue(x, fields.Get(i))
		}
		return members
	case []byte:
		return hex.EncodeToString(x)
	case float32:
		return fmt.Sprint(x + 0) // Adding 0 turns -0, which NUMERIC lacks, into 0.
	case float64:
		return fmt.Sprint(x + 0)
	case string:
		if conversionOf(field) != "" {
			return exactNumber(cmp.Or(x, "0"), 6)
		}
		return strings.ReplaceAll(string([]rune(x)), "\x00", "")
	default:
		return fmt.Sprint(x)
	}
}

// exactNumber rounds to scale places, and writes the result as a fraction.
func exactNumber(text string, scale int) string {
	n, ok := new(big.Rat).SetString(text)
	if !ok {
		return "not a number: " + text
	}
	n.SetString(n.FloatString(scale))
	return n.RatString()
}
