package protofile

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/descriptor"
)

// Comparison is how an override reads what a module writes by its package's definition.
type Comparison struct {
	// Conflicts are the fields that would be read wrongly.
	Conflicts []Conflict
	// FromBytes are the strings that the package has as bytes, and so need not be UTF-8.
	FromBytes []protoreflect.FullName
	// Added are the fields that the package lacks.
	Added []protoreflect.FullName
}

// Conflict is a field of the override, and the rest of a sentence that begins with its name.
type Conflict struct {
	Field   protoreflect.FullName
	Problem string
}

// Compare goes through all that an override's output message can hold. Fields are paired by number, as on the wire.
// The override may add fields, leave them out and rename them, and may have string for bytes or the reverse.
func Compare(override, packaged protoreflect.MessageDescriptor) Comparison {
	c := comparer{seen: map[[2]protoreflect.FullName]bool{}, packagedTypes: map[protoreflect.Name]bool{}}
	for _, message := range descriptor.Messages(packaged) {
		c.packagedTypes[message.Name()] = true
		for field := range descriptor.Each(message.Fields()) {
			if field.Enum() != nil {
				c.packagedTypes[field.Enum().Name()] = true
			}
		}
	}
	c.messages(override, packaged)
	return c.Comparison
}

type comparer struct {
	Comparison
	seen map[[2]protoreflect.FullName]bool
	// packagedTypes has short names, since an override need not repeat the proto package's.
	packagedTypes map[protoreflect.Name]bool
}

func (c *comparer) messages(ours, theirs protoreflect.MessageDescriptor) {
	pair := [2]protoreflect.FullName{ours.FullName(), theirs.FullName()}
	// A package that only names a type says nothing against the override's.
	if c.seen[pair] || theirs.IsPlaceholder() {
		return
	}
	c.seen[pair] = true
	for field := range descriptor.Each(ours.Fields()) {
		written := theirs.Fields().ByNumber(field.Number())
		if problem := c.problem(field, written, theirs); problem != "" {
			c.Conflicts = append(c.Conflicts, Conflict{Field: field.FullName(), Problem: problem})
		}
		if written == nil {
			c.Added = append(c.Added, field.FullName())
			continue
		}
		switch field, written = descriptor.Value(field), descriptor.Value(written); {
		case field.Kind() == protoreflect.StringKind && written.Kind() == protoreflect.BytesKind:
			c.FromBytes = append(c.FromBytes, field.FullName())
		case field.Message() != nil && written.Message() != nil && c.sameType(field, written):
			c.messages(field.Message(), written.Message())
		}
	}
}

// problem is empty if the field reads what is written under its number, which may be nothing.
func (c *comparer) problem(field, written protoreflect.FieldDescriptor, theirs protoreflect.MessageDescriptor) string {
	if namesake := findNamesake(theirs.Fields(), field.Name(), written); namesake != nil && namesake != written {
		return fmt.Sprintf("has number %d, and in the package %d", field.Number(), namesake.Number())
	}
	if written == nil {
		return ""
	}
	if !c.sameType(field, written) {
		return fmt.Sprintf("is %s, and the package's field %d, %s, is %s", typeName(field), written.Number(), written.Name(), typeName(written))
	}
	if rival := findRival(field, written); rival != nil {
		return fmt.Sprintf("is in a oneof with %s, and in the package both can be set", rival.Name())
	}
	if ours, theirs := whenUnset(field), whenUnset(written); ours != theirs && written.Cardinality() != protoreflect.Required {
		return fmt.Sprintf("is %s when the module leaves it out, and in the package %s, so they differ in optional, oneof or default", ours, theirs)
	}
	if enum := descriptor.Value(field).Enum(); enum != nil {
		return enumProblem(enum, descriptor.Value(written).Enum())
	}
	return ""
}

// members are a message's fields, or an enum's values.
type members[D any] interface {
	descriptor.List[D]
	ByName(protoreflect.Name) D
}

// findNamesake finds the member with a name: exactly, or else in another style, as tokenIn is token_in. Among several
// of those it prefers the one that has the same number. It returns nil if there is none.
func findNamesake[D protoreflect.Descriptor](theirs members[D], name protoreflect.Name, sameNumber D) (found D) {
	if found = theirs.ByName(name); any(found) != nil {
		return found
	}
	bare := strings.ReplaceAll(string(name), "_", "")
	for member := range descriptor.Each(theirs) {
		if strings.EqualFold(strings.ReplaceAll(string(member.Name()), "_", ""), bare) && (any(found) == nil || any(member) == any(sameNumber)) {
			found = member
		}
	}
	return found
}

func (c *comparer) sameType(ours, theirs protoreflect.FieldDescriptor) bool {
	isText := func(f protoreflect.FieldDescriptor) bool {
		return f.Kind() == protoreflect.StringKind || f.Kind() == protoreflect.BytesKind
	}
	switch {
	case ours.IsMap() != theirs.IsMap() || ours.IsList() != theirs.IsList():
		return false
	case ours.IsMap():
		return c.sameType(ours.MapKey(), theirs.MapKey()) && c.sameType(ours.MapValue(), theirs.MapValue())
	case ours.Kind() != theirs.Kind():
		return isText(ours) && isText(theirs)
	}
	// A type may be given a new name, but not that of another type, however alike the two are.
	our, their := descriptor.Type(ours), descriptor.Type(theirs)
	if our == nil || our.FullName() == their.FullName() {
		return true
	}
	return our.FullName().Parent() != "google.protobuf" && (our.Name() == their.Name() || !c.packagedTypes[our.Name()])
}

// findRival finds a member of the field's oneof that would clear it, though the module may set both.
func findRival(field, written protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	oneof := field.ContainingOneof()
	for i := 0; oneof != nil && i < oneof.Fields().Len(); i++ {
		member := oneof.Fields().Get(i)
		other := written.ContainingMessage().Fields().ByNumber(member.Number())
		if member != field && other != nil && (other.ContainingOneof() == nil || other.ContainingOneof() != written.ContainingOneof()) {
			return member
		}
	}
	return nil
}

// whenUnset is what a field holds if it is not on the wire, which is also how a module writes a plain field's zero.
func whenUnset(field protoreflect.FieldDescriptor) string {
	switch {
	case field.Cardinality() == protoreflect.Repeated:
		return "empty"
	case field.HasPresence() && !field.HasDefault():
		return "NULL"
	case field.Kind() == protoreflect.StringKind || field.Kind() == protoreflect.BytesKind:
		return fmt.Sprintf("%q", field.Default().Interface())
	}
	return fmt.Sprint(field.Default().Interface())
}

func enumProblem(ours, theirs protoreflect.EnumDescriptor) string {
	for value := range descriptor.Each(ours.Values()) {
		namesake := findNamesake(theirs.Values(), value.Name(), theirs.Values().ByNumber(value.Number()))
		if namesake != nil && namesake.Number() != value.Number() {
			return fmt.Sprintf("has %s = %d, and in the package %s = %d", value.Name(), value.Number(), namesake.Name(), namesake.Number())
		}
	}
	return ""
}

func typeName(field protoreflect.FieldDescriptor) string {
	if field.IsMap() {
		return fmt.Sprintf("map<%s, %s>", typeName(field.MapKey()), typeName(field.MapValue()))
	}
	name := field.Kind().String()
	if t := descriptor.Type(field); t != nil {
		name += " " + string(t.FullName())
	}
	if field.IsList() {
		return "repeated " + name
	}
	return name
}

// Check fails on the conflicts of any field but the trusted, where the user knows the package to be wrong.
func (c Comparison) Check(trusted []string) error {
	const most = 10
	var problems []string
	for _, conflict := range c.Conflicts {
		if !slices.ContainsFunc(trusted, func(name string) bool { return strings.TrimSpace(name) == string(conflict.Field) }) {
			problems = append(problems, fmt.Sprintf("field %s %s", conflict.Field, conflict.Problem))
		}
	}
	if len(problems) == 0 {
		return nil
	}
	if len(problems) > most {
		problems = append(problems[:most], fmt.Sprintf("and %d more", len(problems)-most))
	}
	return fmt.Errorf("%s: declare each as `weir package extract-proto` does, "+
		"or if the override has it as the module writes it, name it with --trust-override", strings.Join(problems, "; "))
}
