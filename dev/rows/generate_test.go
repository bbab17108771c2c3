package rows

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// generator makes a .proto file, and then messages of it, from a seed. A field's name says how it is annotated, so
// that the expected rows need nothing from the code under test.
type generator struct {
	*rand.Rand
	proto2, annotated bool
	fields            int
}

const tableCount = 3

var (
	keyTypes    = strings.Fields("bool int32 sint32 sfixed32 int64 sint64 sfixed64 uint32 fixed32 uint64 fixed64 string")
	valueTypes  = append(strings.Fields("float double bytes Color google.protobuf.Timestamp"), keyTypes...)
	conversions = map[string]string{
		"int128": "int128: {}", "uint128": "uint128: {}", "int256": "int256: {}", "uint256": "uint256: {}",
		"decimal128": "decimal128: {scale: 6}", "decimal256": "decimal256: {scale: 6}",
	}
	conversionNames = strings.Fields("int128 uint128 int256 uint256 decimal128 decimal256")
	defaults        = map[string]string{
		"bool": "true", "sint32": "-7", "int64": "-9", "fixed64": "11", "float": "-1.5", "double": "inf", "string": `"it's"`, "bytes": `"\377"`, "Color": "BLUE",
	}
)

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

// file declares Out, which holds M0. Each further table is the child of the one before.
func (g *generator) file() string {
	var text strings.Builder
	if g.proto2 {
		text.WriteString(`syntax = "proto2";` + "\n")
	}
	text.WriteString("enum Color { option allow_alias = true; RED = 0; BLUE = 2; AZURE = 2; COLD = -1; }\n")
	text.WriteString("message Out { repeated M0 rows = 1; }\n")
	for i := range 2 {
		fmt.Fprintf(&text, "message Inline%d {\n%s}\n", i, g.body(6, true))
	}
	for i := range tableCount {
		fmt.Fprintf(&text, "message M%d {\n%s", i, g.body(14, false))
		key := ""
		if g.annotated {
			childOf := ""
			if i > 0 {
				childOf = fmt.Sprintf(`child_of: "M%d on id%[1]d"`, i-1)
			}
			fmt.Fprintf(&text, "option (schema.table) = {name: \"M%d\" %s};\n", i, childOf)
			key = "[(schema.field).primary_key = true]"
		}
		fmt.Fprintf(&text, "%s %s id%d = 1 %s;\n", g.singular(), pick(g, "string", "sint64", "bytes", "uint32"), i, key)
		if i+1 < tableCount {
			fmt.Fprintf(&text, "repeated M%d children = 2; %s M%[1]d child = 3;\n", i+1, g.singular())
		}
		if !g.annotated {
			fmt.Fprintf(&text, "%s M%d recursive = 4; map<string, M%d> m%dnamed = 5;\n", g.singular(), g.IntN(i+1), g.IntN(tableCount), i)
		}
		text.WriteString("}\n")
	}
	return text.String()
}

func (g *generator) singular() string {
	if g.proto2 {
		return "optional"
	}
	return ""
}

func (g *generator) body(count int, inline bool) string {
	var text strings.Builder
	for range count {
		switch g.IntN(10) {
		case 0:
			fmt.Fprintf(&text, "oneof o%d {\n%s%s%s}\n", g.fields, g.field(""), g.field(""), g.field(""))
		case 1:
			g.fields++
			value := pick(g, valueTypes...)
			if (inline || g.annotated) && g.IntN(2) == 0 {
				value = "Inline0"
			}
			fmt.Fprintf(&text, "map<%s, %s> f%d = %d;\n", pick(g, keyTypes...), value, g.fields, 10+g.fields)
		default:
			text.WriteString(g.field(pick(g, g.singular(), "optional", "repeated")))
		}
	}
	return text.String()
}

func (g *generator) field(label string) string {
	g.fields++
	kind, name, option := pick(g, valueTypes...), fmt.Sprintf("f%d", g.fields), ""
	switch g.IntN(8) {
	case 0, 1:
		conversion := pick(g, conversionNames...)
		kind, name, option = "string", name+"_"+conversion, "[(schema.field).convertTo = {"+conversions[conversion]+"}]"
	case 2:
		kind, option = pick(g, "Inline0", "Inline1"), "[(schema.field).inline = true]"
	case 3, 4:
		if value, ok := defaults[kind]; ok && g.proto2 && label != "repeated" {
			option = "[default = " + value + "]"
		}
	}
	return fmt.Sprintf("%s %s %s = %d %s;\n", label, kind, name, 10+g.fields+pick(g, 0, 0, 0, 100000), option)
}

func conversionOf(field protoreflect.FieldDescriptor) string {
	_, suffix, _ := strings.Cut(string(field.Name()), "_")
	if _, ok := conversions[suffix]; ok {
		return suffix
	}
	return ""
}

// message writes fields in any order and any number of times, with strays between them.
func (g *generator) message(m protoreflect.MessageDescriptor, depth int) (wire []byte) {
	if isTimestamp(m) {
		wire = protowire.AppendVarint([]byte{1 << 3}, uint64(pick(g, -2208988800, -1, 0, 1700000000, 10413791999)))
		return protowire.AppendVarint(append(wire, 2<<3), uint64(pick(g, 0, 999999999, 5000000, g.IntN(1e9))))
	}
	fields := m.Fields()
	for range g.IntN(2*fields.Len() + 2) {
		field := fields.Get(g.IntN(fields.Len()))
		switch {
		case g.IntN(20) == 0 && !m.IsMapEntry():
			wire = g.stray(wire, field)
		case field.Message() == nil:
			wire = g.scalars(wire, field)
		case depth > 0 || isTimestamp(field.Message()):
			wire = protowire.AppendTag(wire, field.Number(), protowire.BytesType)
			wire = protowire.AppendBytes(wire, g.message(field.Message(), depth-1))
		}
	}
	return wire
}

// stray writes a field that a reader must skip: one with the wrong wire type, or an unknown one.
func (g *generator) stray(wire []byte, field protoreflect.FieldDescriptor) []byte {
	if g.IntN(2) == 0 {
		return protowire.AppendString(protowire.AppendTag(wire, 9, protowire.BytesType), "unknown")
	}
	if wireType(field) != protowire.Fixed32Type {
		return protowire.AppendFixed32(protowire.AppendTag(wire, field.Number(), protowire.Fixed32Type), g.Uint32())
	}
	wire = append(protowire.AppendTag(wire, field.Number(), protowire.StartGroupType), 1<<3, 5)
	return protowire.AppendTag(wire, field.Number(), protowire.EndGroupType)
}

func wireType(field protoreflect.FieldDescriptor) protowire.Type {
	switch kind := field.Kind().String(); {
	case strings.HasSuffix(kind, "fixed32") || kind == "float":
		return protowire.Fixed32Type
	case strings.HasSuffix(kind, "fixed64") || kind == "double":
		return protowire.Fixed64Type
	case kind == "string" || kind == "bytes" || kind == "message":
		return protowire.BytesType
	default:
		return protowire.VarintType
	}
}

func (g *generator) scalars(wire []byte, field protoreflect.FieldDescriptor) []byte {
	if !field.IsList() || wireType(field) == protowire.BytesType || g.IntN(2) == 0 {
		return g.scalar(protowire.AppendTag(wire, field.Number(), wireType(field)), field)
	}
	var packed []byte
	for range g.IntN(4) {
		packed = g.scalar(packed, field)
	}
	return protowire.AppendBytes(protowire.AppendTag(wire, field.Number(), protowire.BytesType), packed)
}

func (g *generator) scalar(wire []byte, field protoreflect.FieldDescriptor) []byte {
	bits := pick(g, 0, 1, 2, 10000, math.MaxUint64, 1<<63, 1<<31, g.Uint64(), g.Uint64()>>g.IntN(64))
	special := pick(g, math.NaN(), math.Inf(1), math.Inf(-1), 0.1, -1e30)
	switch {
	case field.Kind() == protoreflect.FloatKind && g.IntN(2) == 0:
		bits = uint64(math.Float32bits(float32(special)))
	case field.Kind() == protoreflect.DoubleKind && g.IntN(2) == 0:
		bits = math.Float64bits(special)
	}
	switch wireType(field) {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(wire, uint32(bits))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(wire, bits)
	case protowire.BytesType:
		return protowire.AppendString(wire, g.text(field))
	default:
		return protowire.AppendVarint(wire, bits)
	}
}

func (g *generator) text(field protoreflect.FieldDescriptor) string {
	if conversion := conversionOf(field); conversion != "" {
		return g.number(conversion)
	}
	pieces := []string{"a", "NULL", `\`, `\N`, `"`, "'", "{", ",", "\n", "\t", "\x01", "é", "💧", `\u0000`, strings.Repeat("long", 70)}
	if field.ContainingMessage().IsMapEntry() && field.Number() == 1 {
		return pick(g, pieces...)
	}
	if pieces = append(pieces, "\x00"); g.proto2 || field.Kind() == protoreflect.BytesKind {
		pieces = append(pieces, "\xff", "\xc3")
	}
	var text string
	for range g.IntN(5) {
		text += pick(g, pieces...)
	}
	return text
}

func (g *generator) number(conversion string) string {
	bits := map[string]int{"int128": 127, "uint128": 128, "int256": 255, "uint256": 256, "decimal128": 106, "decimal256": 232}[conversion]
	n := new(big.Int).Lsh(big.NewInt(1), uint(bits))
	n.Sub(n, big.NewInt(1+pick(g, 0, g.Int64N(1<<62)))).Rsh(n, uint(pick(g, 0, g.IntN(bits+1))))
	text := pick(g, "", "", "00") + n.String()
	if conversion[0] != 'u' {
		text = pick(g, "", "-") + text
	}
	if conversion[0] == 'd' {
		text += pick(g, "", ".5", ".0000005", ".9999999", ".123456e-3", "e-40")
	}
	return pick(g, text, text, text, text, "")
}
