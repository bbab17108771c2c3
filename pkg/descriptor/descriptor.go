// Package descriptor has the few things that every reader of protobuf descriptors
// needs and protoreflect lacks: to range over them, to follow their references,
// and to spell their names in another case.
//
//	for _, message := range descriptor.Messages(root) {
//		for field := range descriptor.Each(message.Fields()) {
//			fmt.Println(descriptor.SnakeCase(string(message.Name())), field.Name())
//		}
//	}
package descriptor

import (
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// List is any of protoreflect's lists, such as a message's fields or a file's imports.
type List[T any] interface {
	Len() int
	Get(int) T
}

// Each yields a list's members, in declared order.
func Each[T any](list List[T]) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}

// Messages lists some messages and all that they can hold, each once, the nearest first.
func Messages(pending ...protoreflect.MessageDescriptor) (all []protoreflect.MessageDescriptor) {
	for seen := map[protoreflect.FullName]bool{}; len(pending) > 0; pending = pending[1:] {
		message := pending[0]
		if seen[message.FullName()] {
			continue
		}
		seen[message.FullName()], all = true, append(all, message)
		for field := range Each(message.Fields()) {
			if field.Message() != nil {
				pending = append(pending, field.Message())
			}
		}
	}
	return all
}

// Files lists a file and all that it imports, each after its own imports. It leaves out an import that is missing.
func Files(root protoreflect.FileDescriptor) (all []protoreflect.FileDescriptor) {
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] || file.IsPlaceholder() {
			return
		}
		seen[file.Path()] = true
		for imported := range Each(file.Imports()) {
			add(imported.FileDescriptor)
		}
		all = append(all, file)
	}
	add(root)
	return all
}

// Type is the message or enum that a field holds, and nil for a scalar.
func Type(field protoreflect.FieldDescriptor) protoreflect.Descriptor {
	if field.Message() != nil {
		return field.Message()
	}
	return field.Enum()
}

// Value is a map's value, and any other field itself.
func Value(field protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	if field.IsMap() {
		return field.MapValue()
	}
	return field
}

// HoldsMessages reports whether a field's values are messages other than Timestamps, which
// Weir takes for scalars. A map's entries are.
func HoldsMessages(field protoreflect.FieldDescriptor) bool {
	return field.Message() != nil && field.Message().FullName() != "google.protobuf.Timestamp"
}

// ListField declares a repeated field of the message with that full name.
func ListField(name string, number int, message protoreflect.FullName) *descriptorpb.FieldDescriptorProto {
	return &descriptorpb.FieldDescriptorProto{
		Name:     new(name),
		Number:   new(int32(number)),
		Label:    descriptorpb.FieldDescriptorProto_LABEL_REPEATED.Enum(),
		Type:     descriptorpb.FieldDescriptorProto_TYPE_MESSAGE.Enum(),
		TypeName: new("." + string(message)),
	}
}
