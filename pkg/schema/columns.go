package schema

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
)

var scalarTypes = map[protoreflect.Kind]Type{
	protoreflect.BoolKind:  Bool,
	protoreflect.Int32Kind: Int32, protoreflect.Sint32Kind: Int32, protoreflect.Sfixed32Kind: Int32,
	protoreflect.Int64Kind: Int64, protoreflect.Sint64Kind: Int64, protoreflect.Sfixed64Kind: Int64,
	protoreflect.Uint32Kind: Uint32, protoreflect.Fixed32Kind: Uint32,
	protoreflect.Uint64Kind: Uint64, protoreflect.Fixed64Kind: Uint64,
	protoreflect.FloatKind: Float, protoreflect.DoubleKind: Double,
	protoreflect.StringKind: String, protoreflect.BytesKind: Bytes, protoreflect.EnumKind: Enum,
}

// Describe says what a field holds, as a column with no members. Its name is not yet made distinct.
func (s *Schema) Describe(field protoreflect.FieldDescriptor) (Column, error) {
	options, err := ColumnOptions(field)
	if err != nil {
		return Column{}, err
	}
	c := Column{
		Name: cmp.Or(options.GetName(), string(field.Name())),
		Type: scalarTypes[field.Kind()],
		List: field.IsList(),
		// A map's entry always has its key and value, and a declared default is what an unset field means.
		Nullable: field.HasPresence() && !field.HasDefault() && !field.ContainingMessage().IsMapEntry(),
	}
	switch {
	case field.IsMap():
		c.Type = Map
	case descriptor.HoldsMessages(field):
		c.Type = Struct
	case field.Message() != nil:
		c.Type = Timestamp
	case c.Type == Bytes:
		c.Encoding = s.Options.BytesEncoding
	case c.Type == String:
		c.Type, c.Scale = converted(options.GetConvertTo())
	}
	if c.Scale < 0 || c.Scale > c.Type.Digits() {
		return c, fmt.Errorf("field %s: a %s cannot have a scale of %d: choose one from 0 to %d", field.FullName(), c.Type, c.Scale, c.Type.Digits())
	}
	if err := checkName(c.Name); err != nil {
		return c, fmt.Errorf("field %s: %w", field.FullName(), err)
	}
	return c, nil
}

// JSONName is a field's key in a JSON object.
func (s *Schema) JSONName(field protoreflect.FieldDescriptor) string {
	if s.firstRules() {
		return field.JSONName()
	}
	options, _ := ColumnOptions(field) // Describe reports options that cannot be read.
	return cmp.Or(options.GetName(), field.JSONName())
}

func converted(to *schemav1.StringConvertion) (t Type, scale int) {
	switch {
	case to.GetInt128() != nil:
		return Int128, 0
	case to.GetUint128() != nil:
		return Uint128, 0
	case to.GetInt256() != nil:
		return Int256, 0
	case to.GetUint256() != nil:
		return Uint256, 0
	case to.GetDecimal128() != nil:
		return Decimal128, int(to.GetDecimal128().GetScale())
	case to.GetDecimal256() != nil:
		return Decimal256, int(to.GetDecimal256().GetScale())
	default:
		return String, 0
	}
}

// column describes a field that is a table's column, with its members if it has any.
func (s *Schema) column(field protoreflect.FieldDescriptor) (Column, error) {
	c, err := s.Describe(field)
	if err != nil || !descriptor.HoldsMessages(field) {
		return c, err
	}
	var numbers []int
	for field := range descriptor.Each(field.Message().Fields()) {
		member, err := s.Describe(field)
		if err != nil {
			return c, err
		}
		if descriptor.HoldsMessages(field) {
			member.Type, member.List, member.Encoding = Document, false, s.Options.BytesEncoding
		}
		member.JSONName = s.JSONName(field)
		c.Members = append(c.Members, member)
		numbers = append(numbers, int(field.Number()))
	}
	newColumnNames(nil).assign(c.Members, numbers)
	return c, nil
}

// ascending returns the indexes of ranks, ordered by rank and then by index.
func ascending(ranks []int) []int {
	order := make([]int, len(ranks))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(ranks[a], ranks[b]) })
	return order
}
