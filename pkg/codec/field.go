package codec

import (
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/schema"
)

// kind is a schema.Type as a small number, for the switches that run for every value.
type kind uint8

const (
	stringKind kind = iota
	bytesKind
	boolKind
	int32Kind
	int64Kind
	uint32Kind
	uint64Kind
	floatKind
	doubleKind
	enumKind
	timestampKind
	numberKind // a string of digits, converted
	counterKind
	structKind
	mapKind
)

var kinds = map[schema.Type]kind{
	schema.String: stringKind, schema.Bytes: bytesKind, schema.Bool: boolKind,
	schema.Int32: int32Kind, schema.Int64: int64Kind, schema.Uint32: uint32Kind, schema.Uint64: uint64Kind,
	schema.Float: floatKind, schema.Double: doubleKind, schema.Enum: enumKind, schema.Timestamp: timestampKind,
	schema.Int128: numberKind, schema.Uint128: numberKind, schema.Int256: numberKind, schema.Uint256: numberKind,
	schema.Decimal128: numberKind, schema.Decimal256: numberKind,
	schema.RowID: int32Kind, schema.Counter: counterKind, schema.Struct: structKind, schema.Map: mapKind,
}

// widths are the sizes of fixed-size values, as ClickHouse stores them.
var widths = map[schema.Type]int{
	schema.Bool: 1, schema.Int32: 4, schema.Uint32: 4, schema.Float: 4, schema.Enum: 4, schema.RowID: 4,
	schema.Int64: 8, schema.Uint64: 8, schema.Double: 8, schema.Timestamp: 8, schema.Counter: 8,
	schema.Int128: 16, schema.Uint128: 16, schema.Decimal128: 16,
	schema.Int256: 32, schema.Uint256: 32, schema.Decimal256: 32,
}

// Width is the size of a type's values in a ClickHouse chunk, or 0 if each begins with its own.
func Width(t schema.Type) int { return widths[t] }

// decoding is how the bits on the wire become a value.
type decoding uint8

const (
	asIs decoding = iota
	asBool
	asSigned32
	asUnsigned32
	asZigZag32
	asZigZag64
)

var wireForms = map[protoreflect.Kind]struct {
	protowire.Type
	decoding
}{
	protoreflect.BoolKind:     {protowire.VarintType, asBool},
	protoreflect.EnumKind:     {protowire.VarintType, asSigned32},
	protoreflect.Int32Kind:    {protowire.VarintType, asSigned32},
	protoreflect.Uint32Kind:   {protowire.VarintType, asUnsigned32},
	protoreflect.Sint32Kind:   {protowire.VarintType, asZigZag32},
	protoreflect.Int64Kind:    {protowire.VarintType, asIs},
	protoreflect.Uint64Kind:   {protowire.VarintType, asIs},
	protoreflect.Sint64Kind:   {protowire.VarintType, asZigZag64},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, asSigned32},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, asIs},
	protoreflect.FloatKind:    {protowire.Fixed32Type, asIs},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, asIs},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, asIs},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, asIs},
	protoreflect.StringKind:   {protowire.BytesType, asIs},
	protoreflect.BytesKind:    {protowire.BytesType, asIs},
	protoreflect.MessageKind:  {protowire.BytesType, asIs},
	protoreflect.GroupKind:    {protowire.StartGroupType, asIs},
}

// field is how to find one field's values on the wire, and what they are.
type field struct {
	slot     int
	wireType protowire.Type
	decoding decoding
	kind     kind
	// chained fields keep every occurrence: lists, maps, and messages, whose occurrences merge.
	chained  bool
	packable bool
	// oneof is the slot that remembers which member of the field's oneof is set, or 0.
	oneof int
	// fallback is what the field holds when it is not on the wire.
	fallback value
	message  *message
	enum     map[int32][]byte
	// key is the field's name in a JSON object, with quotes and colon.
	key []byte

	schema.Column
	width     int
	precision int
	signed    bool
	// elementOID identifies the type of a list's elements to PostgreSQL.
	elementOID uint32

	fullName protoreflect.FullName
	// lossy text need not be UTF-8, whichever column it is in.
	lossy bool
}

func (f *field) describe(c schema.Column) {
	f.Column, f.kind, f.width, f.precision = c, kinds[c.Type], widths[c.Type], c.Type.Digits()
	f.signed = c.Type != schema.Uint128 && c.Type != schema.Uint256
	f.elementOID = elementOIDs[c.PostgresElement()]
}

// decode gives a signed integer as an int64's bits, and a bool as 0 or 1.
func (f *field) decode(bits value) value {
	switch f.decoding {
	case asBool:
		return min(bits, 1)
	case asSigned32:
		return value(int32(bits))
	case asUnsigned32:
		return value(uint32(bits))
	case asZigZag32:
		return value(protowire.DecodeZigZag(uint64(uint32(bits))))
	case asZigZag64:
		return value(protowire.DecodeZigZag(uint64(bits)))
	default:
		return bits
	}
}

// message is how to scan one message type.
type message struct {
	name string
	// fields are in declared order. Each has the slot of its index; the oneofs' slots follow.
	fields []*field
	slots  int
	low    []*field
	high   map[protowire.Number]*field
}

func (m *message) add(number protowire.Number, f *field) {
	const maxLow = 256
	m.fields = append(m.fields, f)
	if number > maxLow {
		if m.high == nil {
			m.high = map[protowire.Number]*field{}
		}
		m.high[number] = f
		return
	}
	for len(m.low) <= int(number) {
		m.low = append(m.low, nil)
	}
	m.low[number] = f
}

func (m *message) field(number protowire.Number) *field {
	if uint(number) < uint(len(m.low)) {
		return m.low[number]
	}
	return m.high[number]
}

func (c *compiler) message(descriptor protoreflect.MessageDescriptor) (*message, error) {
	name := string(descriptor.FullName())
	if m, ok := c.messages[name]; ok {
		return m, nil
	}
	fields := descriptor.Fields()
	m := &message{name: name, slots: fields.Len() + descriptor.Oneofs().Len()}
	c.messages[name] = m
	for i := range fields.Len() {
		f, err := c.field(fields.Get(i))
		if err != nil {
			return nil, err
		}
		m.add(fields.Get(i).Number(), f)
	}
	return m, nil
}

func (c *compiler) field(descriptor protoreflect.FieldDescriptor) (*field, error) {
	described, err := c.schema.Describe(descriptor)
	if err != nil {
		return nil, err
	}
	form := wireForms[descriptor.Kind()]
	f := &field{
		slot:     descriptor.Index(),
		wireType: form.Type,
		decoding: form.decoding,
		chained:  descriptor.IsList() || descriptor.Message() != nil,
		packable: descriptor.IsList() && form.Type != protowire.BytesType && form.Type != protowire.StartGroupType,
		key:      jsonKey(c.schema.JSONName(descriptor)),
		fullName: descriptor.FullName(),
		lossy:    slices.Contains(c.schema.Options.Leeway.LossyFields, descriptor.FullName()),
	}
	f.describe(described)
	if oneof := descriptor.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		f.oneof = descriptor.ContainingMessage().Fields().Len() + oneof.Index()
	}
	if !f.chained {
		f.fallback = c.fallback(descriptor.Default())
	}
	if enum := descriptor.Enum(); enum != nil {
		f.enum = c.enum(enum)
	}
	if f.kind == structKind || f.kind == mapKind {
		f.message, err = c.message(descriptor.Message())
	}
	return f, err
}

// enum names an enum's numbers. Of several names for one number the first counts.
func (c *compiler) enum(descriptor protoreflect.EnumDescriptor) map[int32][]byte {
	names, ok := c.enums[descriptor.FullName()]
	if !ok {
		names = map[int32][]byte{}
		for i := descriptor.Values().Len() - 1; i >= 0; i-- {
			v := descriptor.Values().Get(i)
			names[int32(v.Number())] = []byte(v.Name())
		}
		c.enums[descriptor.FullName()] = names
	}
	return names
}

func (c *compiler) fallback(declared protoreflect.Value) value {
	switch v := declared.Interface().(type) {
	case bool:
		return value(protowire.EncodeBool(v))
	case int32, int64:
		return value(declared.Int())
	case uint32, uint64:
		return value(declared.Uint())
	case protoreflect.EnumNumber:
		return value(v)
	case float32:
		return value(math.Float32bits(v))
	case float64:
		return value(math.Float64bits(v))
	case string:
		return c.constant(v)
	case []byte:
		return c.constant(string(v))
	default:
		return 0
	}
}
