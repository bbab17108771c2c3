package spkg

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/descriptor"
)

// checkNumbering reports each field and enum value of reader, at any depth, that
// writer lacks or has under another number or type. Writer may have more.
func checkNumbering(reader, writer protoreflect.MessageDescriptor) error {
	c := comparison{seen: map[[2]protoreflect.FullName]bool{}}
	c.messages(reader, writer)
	return errors.Join(c.faults...)
}

type comparison struct {
	seen   map[[2]protoreflect.FullName]bool
	faults []error
}

func (c *comparison) fault(d protoreflect.Descriptor, format string, args ...any) {
	c.faults = append(c.faults, fmt.Errorf("%s %s", d.FullName(), fmt.Sprintf(format, args...)))
}

func (c *comparison) first(reader, writer protoreflect.Descriptor) bool {
	pair := [2]protoreflect.FullName{reader.FullName(), writer.FullName()}
	seen := c.seen[pair]
	c.seen[pair] = true
	return !seen
}

func (c *comparison) messages(reader, writer protoreflect.MessageDescriptor) {
	if !c.first(reader, writer) {
		return
	}
	for read := range descriptor.Each(reader.Fields()) {
		switch written := writer.Fields().ByName(read.Name()); {
		case written == nil:
			c.fault(read, "is not in the parent")
		case written.Number() != read.Number():
			c.fault(read, "is renumbered: field %d, and in the parent %d", read.Number(), written.Number())
		case typeOf(written) != typeOf(read):
			c.fault(read, "is of type %s, and in the parent %s", typeOf(read), typeOf(written))
		case read.Message() != nil:
			c.messages(read.Message(), written.Message())
		case read.Enum() != nil:
			c.enums(read.Enum(), written.Enum())
		}
	}
}

func (c *comparison) enums(reader, writer protoreflect.EnumDescriptor) {
	if !c.first(reader, writer) {
		return
	}
	for read := range descriptor.Each(reader.Values()) {
		switch written := writer.Values().ByName(read.Name()); {
		case written == nil:
			c.fault(read, "is not in the parent")
		case written.Number() != read.Number():
			c.fault(read, "is renumbered: value %d, and in the parent %d", read.Number(), written.Number())
		}
	}
}

func typeOf(field protoreflect.FieldDescriptor) string {
	if field.Cardinality() == protoreflect.Repeated {
		return "repeated " + field.Kind().String()
	}
	return field.Kind().String()
}
