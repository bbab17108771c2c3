// Package changes is the kind of the modules that emit DatabaseChanges, which carries every value as text and
// describes no table.
//
// By default each change becomes an edit to the user's own tables, which the package's schema.sql may have made.
// Given a .proto file with a message for each table, a [Mapper] instead rewrites a block's inserts as one ordinary
// message, which then takes the same path as any other output.
//
//	mapper, err := New(file)
//	tables, err := schema.Derive(mapper.Output(), options)
//	message, err := mapper.Map(changes) // for each block
package changes

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/wire"
)

// outputName is the message that Weir adds to the user's file, with a list for each table.
const outputName = "WeirDatabaseChanges"

// Mapper never changes, so goroutines may share it.
type Mapper struct {
	output protoreflect.MessageDescriptor
	file   string
	tables index[*table]
}

type table struct {
	number  protowire.Number
	message protoreflect.MessageDescriptor
	columns index[*column]
	// key takes a change's unnamed primary key. It may be nil.
	key *column
}

type column struct {
	protoreflect.FieldDescriptor
	// text is set where an empty value means itself, and not NULL.
	text bool
}

// New makes a table of each top-level message in events, named in snake_case unless its options name it. It leaves
// out a message that only holds lists of others, and one with no table option that is the type of a column.
func New(events protoreflect.FileDescriptor) (*Mapper, error) {
	messages, err := tableMessages(events)
	if err != nil {
		return nil, err
	}
	output, err := describeOutput(messages)
	if err != nil {
		return nil, err
	}
	// All rules name these columns alike, and the first refuse nothing that an existing dataset has.
	derived, err := schema.Derive(output, schema.Options{Rules: schema.FirstRules})
	if err != nil {
		return nil, err
	}
	m := &Mapper{output: output, file: events.Path(), tables: newIndex[*table]()}
	for _, child := range derived.Root.Children {
		layout := derived.Layout.Tables[child.Message.Table]
		t := newTable(child, layout)
		m.tables.add(t, string(t.message.Name()), layout.Name)
	}
	return m, nil
}

// Output describes the messages that Map returns.
func (m *Mapper) Output() protoreflect.MessageDescriptor { return m.output }

func newTable(child schema.Child, layout schema.Table) *table {
	t := &table{number: child.Field.Number(), message: child.Message.Descriptor, columns: newIndex[*column]()}
	key := layout.PrimaryKey
	if len(key) == 0 {
		key = []string{"id"}
	}
	for i, source := range child.Message.Sources {
		described := layout.Columns[i]
		c := &column{FieldDescriptor: source.Field, text: !described.List && (described.Type == schema.String || described.Type == schema.Bytes)}
		t.columns.add(c, string(c.Name()), described.Name)
		if slices.Equal(key, []string{described.Name}) {
			t.key = c
		}
	}
	return t
}

func tableMessages(events protoreflect.FileDescriptor) ([]protoreflect.MessageDescriptor, error) {
	var candidates, tables []protoreflect.MessageDescriptor
	columnTypes, annotated := map[protoreflect.FullName]bool{}, map[protoreflect.FullName]bool{}
	for message := range descriptor.Each(events.Messages()) {
		options, err := schema.TableOptions(message)
		if err != nil {
			return nil, err
		}
		if annotated[message.FullName()] = options != nil; options == nil && onlyLists(message) {
			continue
		}
		candidates = append(candidates, message)
		for field := range descriptor.Each(message.Fields()) {
			if used := descriptor.Value(field).Message(); used != nil && used != message {
				columnTypes[used.FullName()] = true
			}
		}
	}
	for _, message := range candidates {
		if annotated[message.FullName()] || !columnTypes[message.FullName()] {
			tables = append(tables, message)
		}
	}
	if len(tables) == 0 {
		return nil, fmt.Errorf("%s declares no table: add a message for each, such as Erc20Transfer for erc20_transfer", events.Path())
	}
	return tables, nil
}

func onlyLists(message protoreflect.MessageDescriptor) bool {
	for field := range descriptor.Each(message.Fields()) {
		if !field.IsList() || field.Message() == nil {
			return false
		}
	}
	return true
}

// describeOutput copies the messages' file, annotates the copy, and adds the output message to it.
func describeOutput(messages []protoreflect.MessageDescriptor) (protoreflect.MessageDescriptor, error) {
	files := schema.Files(messages[0])
	file := files.GetFile()[len(files.GetFile())-1]
	output := &descriptorpb.DescriptorProto{Name: proto.String(outputName)}
	for i, message := range messages {
		if err := annotate(file.GetMessageType()[message.Index()], message); err != nil {
			return nil, err
		}
		output.Field = append(output.Field, descriptor.ListField(fmt.Sprintf("table%d", i+1), i+1, message.FullName()))
	}
	file.MessageType = append(file.MessageType, output)
	return schema.Resolve(files, string(protoreflect.FullName(file.GetPackage()).Append(outputName)))
}

// annotate names the table, and makes each message field a column.
func annotate(described *descriptorpb.DescriptorProto, message protoreflect.MessageDescriptor) error {
	options, err := schema.TableOptions(message)
	if err != nil {
		return err
	}
	if options.GetName() == "" {
		if described.Options == nil {
			described.Options = new(descriptorpb.MessageOptions)
		}
		if err := mergeOption(described.Options, schemav1.E_Table, &schemav1.Table{Name: descriptor.SnakeCase(described.GetName())}); err != nil {
			return err
		}
	}
	for i, field := range described.GetField() {
		if message.Fields().Get(i).Message() == nil {
			continue
		}
		if field.Options == nil {
			field.Options = new(descriptorpb.FieldOptions)
		}
		if err := mergeOption(field.Options, schemav1.E_Field, &schemav1.Column{Inline: true}); err != nil {
			return err
		}
	}
	return nil
}

// mergeOption appends to the wire form, so that it merges with whatever copy of the extension the user's file set.
func mergeOption(options proto.Message, extension protoreflect.ExtensionType, option proto.Message) error {
	value, err := proto.Marshal(option)
	options.ProtoReflect().SetUnknown(wire.AppendBytes(options.ProtoReflect().GetUnknown(), extension.TypeDescriptor().Number(), value))
	return err
}

// index finds a table or column by a name as it is, or else by its letters and digits alone, in any case.
type index[T comparable] struct {
	exact, loose map[string]T
}

func newIndex[T comparable]() index[T] {
	return index[T]{exact: map[string]T{}, loose: map[string]T{}}
}

func (x index[T]) add(item T, names ...string) {
	for _, name := range names {
		x.exact[name] = item
		key := loosen(name)
		if other, taken := x.loose[key]; taken && other != item {
			var ambiguous T
			x.loose[key] = ambiguous
		} else {
			x.loose[key] = item
		}
	}
}

// find returns the zero value for an unknown name.
func (x index[T]) find(name []byte) T {
	if item, ok := x.exact[string(name)]; ok {
		return item
	}
	return x.loose[loosen(string(name))]
}

func loosen(name string) string { return strings.ToLower(separators.Replace(name)) }

var separators = strings.NewReplacer("_", "", "-", "", ".", "", " ", "")
