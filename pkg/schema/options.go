package schema

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/wire"
)

// TableOptions returns the message's schema.table option, or nil.
func TableOptions(message protoreflect.MessageDescriptor) (*schemav1.Table, error) {
	return readOption(message, schemav1.E_Table, new(schemav1.Table))
}

// ColumnOptions returns the field's schema.field option, or nil.
func ColumnOptions(field protoreflect.FieldDescriptor) (*schemav1.Column, error) {
	return readOption(field, schemav1.E_Field, new(schemav1.Column))
}

// readOption goes by the extension's number, through the wire form: every package brings its own copy of the
// options' file, under one of several paths.
func readOption[M proto.Message](of protoreflect.Descriptor, extension protoreflect.ExtensionType, option M) (found M, err error) {
	encoded, err := proto.MarshalOptions{AllowPartial: true}.Marshal(of.Options())
	f := wire.Scan(encoded)
	for f.Next() {
		if f.Is(extension.TypeDescriptor().Number(), wire.Bytes) {
			found, f.Err = option, proto.UnmarshalOptions{Merge: true}.Unmarshal(f.Bytes(), option)
		}
	}
	if err := cmp.Or(err, f.Err); err != nil {
		return found, fmt.Errorf("read the %s option of %s: %w", extension.TypeDescriptor().FullName(), of.FullName(), err)
	}
	return found, nil
}

func importsOptions(file protoreflect.FileDescriptor) bool {
	for imported := range descriptor.Each(file.Imports()) {
		if slices.Contains(schemav1.Paths, imported.Path()) {
			return true
		}
		for extension := range descriptor.Each(imported.Extensions()) {
			if extension.Number() == schemav1.E_Table.TypeDescriptor().Number() {
				return true
			}
		}
	}
	return false
}
