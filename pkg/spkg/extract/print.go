package extract

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/schema"
)

// printer writes one file.
type printer struct {
	needs
	file    protoreflect.FileDescriptor
	hints   bool
	imports map[string]bool

	out   strings.Builder
	depth int
	err   error
}

func (p *printer) source() string {
	p.declarations(p.file.Messages(), p.file.Enums())
	body := p.out.String()
	p.out.Reset()

	if p.hints {
		p.line("%s", instructions)
	}
	if p.file.Syntax() == protoreflect.Proto2 {
		p.line(`syntax = "proto2";`)
	} else {
		p.line(`syntax = "proto3";`)
	}
	if p.file.Package() != "" {
		p.line("\npackage %s;", p.file.Package())
	}
	// Whether a file imports the options decides which messages become tables.
	for imported := range descriptor.Each(p.file.Imports()) {
		if slices.Contains(schemav1.Paths, imported.Path()) {
			p.imports[schemav1.Path] = true
		}
	}
	if len(p.imports) > 0 || p.hints {
		p.line("")
	}
	for _, path := range slices.Sorted(maps.Keys(p.imports)) {
		p.line("import %q;", path)
	}
	if p.hints && !p.imports[schemav1.Path] {
		p.line("// import %q;", schemav1.Path)
	}
	return p.out.String() + body
}

func (p *printer) line(format string, args ...any) {
	if format != "" {
		p.out.WriteString(strings.Repeat("  ", p.depth))
	}
	fmt.Fprintf(&p.out, format+"\n", args...)
}

func (p *printer) block(d protoreflect.Descriptor, keyword string, body func()) {
	p.comment(d)
	p.line("%s %s {", keyword, d.Name())
	p.depth++
	body()
	p.depth--
	p.line("}")
}

// comment repeats what the package's author wrote, where the package kept it.
func (p *printer) comment(d protoreflect.Descriptor) {
	at := p.file.SourceLocations().ByDescriptor(d)
	for text := range strings.Lines(cmp.Or(at.LeadingComments, at.TrailingComments)) {
		p.line("//%s", strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return -1
			}
			return r
		}, text))
	}
}

func (p *printer) declarations(messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) {
	wanted := func(d protoreflect.Descriptor) bool { return p.depth > 0 || p.types[d.FullName()] }
	for message := range descriptor.Each(messages) {
		if wanted(message) && !message.IsMapEntry() {
			p.line("")
			p.block(message, "message", func() { p.message(message) })
		}
	}
	for enum := range descriptor.Each(enums) {
		if wanted(enum) {
			p.line("")
			p.block(enum, "enum", func() { p.enum(enum) })
		}
	}
}

func (p *printer) enum(enum protoreflect.EnumDescriptor) {
	for value := range descriptor.Each(enum.Values()) {
		if enum.Values().ByNumber(value.Number()) != value {
			p.line("option allow_alias = true;")
			break
		}
	}
	for value := range descriptor.Each(enum.Values()) {
		p.comment(value)
		p.line("%s = %d;", value.Name(), value.Number())
	}
}

func (p *printer) message(message protoreflect.MessageDescriptor) {
	table, err := schema.TableOptions(message)
	p.err = errors.Join(p.err, err)
	if table != nil {
		p.imports[schemav1.Path] = true
		p.line("option (schema.table) = %s;\n", literal(table))
	} else if p.hints {
		for _, hint := range tableHints(message) {
			p.line("// option (schema.table).%s;", hint)
		}
		p.line("")
	}
	for field := range descriptor.Each(message.Fields()) {
		switch oneof := field.ContainingOneof(); {
		case oneof == nil || oneof.IsSynthetic():
			p.field(p.label(field), field)
		case oneof.Fields().Get(0) == field:
			p.block(oneof, "oneof", func() {
				for member := range descriptor.Each(oneof.Fields()) {
					p.field("", member)
				}
			})
		}
	}
	p.declarations(message.Messages(), message.Enums())
}

func (p *printer) label(field protoreflect.FieldDescriptor) string {
	proto2 := p.file.Syntax() == protoreflect.Proto2
	switch {
	case field.IsMap():
		return ""
	case field.IsList():
		return "repeated "
	case proto2 && field.Cardinality() == protoreflect.Required:
		return "required "
	case proto2 || field.HasOptionalKeyword() || field.HasPresence() && field.Message() == nil:
		return "optional "
	}
	return ""
}

func (p *printer) field(label string, field protoreflect.FieldDescriptor) {
	var options []string
	if field.JSONName() != defaultJSONName(field.Name()) {
		options = append(options, fmt.Sprintf("json_name = %q", field.JSONName()))
	}
	if field.HasDefault() && p.file.Syntax() == protoreflect.Proto2 {
		options = append(options, "default = "+defaultOf(field))
	}
	column, err := schema.ColumnOptions(field)
	p.err = errors.Join(p.err, err)
	if column != nil {
		p.imports[schemav1.Path] = true
		options = append(options, "(schema.field) = "+literal(column))
	}
	end := ";"
	if len(options) > 0 {
		end = " [" + strings.Join(options, ", ") + "];"
	}
	if hint := columnHint(field); p.hints && column == nil && hint != "" {
		end += " // [(schema.field) = {" + hint + "}];"
	}
	p.comment(field)
	p.line("%s%s %s = %d%s", label, p.typeName(field), field.Name(), field.Number(), end)
}

func (p *printer) typeName(field protoreflect.FieldDescriptor) string {
	t := descriptor.Type(field)
	switch {
	case field.IsMap():
		return fmt.Sprintf("map<%s, %s>", p.typeName(field.MapKey()), p.typeName(field.MapValue()))
	case t == nil:
		return field.Kind().String()
	}
	if home := t.ParentFile().Path(); home != p.file.Path() {
		p.imports[cmp.Or(p.paths[home], home)] = true
	}
	short := strings.TrimPrefix(string(t.FullName()), string(p.file.Package())+".")
	// A name in lower case could be read as a keyword.
	if t.ParentFile().Package() != p.file.Package() || !unicode.IsUpper(rune(short[0])) || shadowed(short, field) {
		return "." + string(t.FullName())
	}
	return short
}

// shadowed reports whether a message around field declares a type with which name begins.
func shadowed(name string, field protoreflect.FieldDescriptor) bool {
	first, _, _ := strings.Cut(name, ".")
	for scope, ok := field.Parent().(protoreflect.MessageDescriptor); ok; scope, ok = scope.Parent().(protoreflect.MessageDescriptor) {
		if scope.Messages().ByName(protoreflect.Name(first)) != nil || scope.Enums().ByName(protoreflect.Name(first)) != nil {
			return true
		}
	}
	return false
}

func defaultOf(field protoreflect.FieldDescriptor) string {
	switch field.Kind() {
	case protoreflect.StringKind:
		return fmt.Sprintf("%q", field.Default().String())
	case protoreflect.BytesKind:
		return fmt.Sprintf("%q", field.Default().Bytes())
	default:
		return protodesc.ToFieldDescriptorProto(field).GetDefaultValue()
	}
}

func defaultJSONName(name protoreflect.Name) string {
	first, rest, _ := strings.Cut(string(name), "_")
	return first + descriptor.PascalCase(rest)
}
