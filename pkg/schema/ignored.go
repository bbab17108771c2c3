package schema

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
)

// checkNoneIgnored refuses an annotation, anywhere in the output, that has had no effect on the tables.
func (d *deriver) checkNoneIgnored() error {
	if d.firstRules() {
		return nil
	}
	var columnTypes []protoreflect.MessageDescriptor
	for _, t := range d.drafts {
		for _, source := range t.sources {
			if source.Field != nil && descriptor.HoldsMessages(source.Field) {
				columnTypes = append(columnTypes, source.Field.Message())
			}
		}
	}
	inColumn := map[protoreflect.FullName]bool{}
	for _, message := range descriptor.Messages(columnTypes...) {
		inColumn[message.FullName()] = true
	}
	for _, message := range descriptor.Messages(d.Root.Descriptor) {
		if err := d.checkMessage(message, inColumn[message.FullName()]); err != nil {
			return fmt.Errorf("%w; to change a package's options, see `weir package extract-proto`", err)
		}
	}
	return nil
}

// checkMessage is told whether some column holds the message, which may be a table as well.
func (d *deriver) checkMessage(message protoreflect.MessageDescriptor, inColumn bool) error {
	table := d.draftOf[d.byName[message.FullName()]]
	if err := checkTableOptions(message, table); err != nil {
		return fmt.Errorf("message %s: %w", message.FullName(), err)
	}
	byJSONName := map[string]protoreflect.FieldDescriptor{}
	for field := range descriptor.Each(message.Fields()) {
		if err := checkFieldOptions(field, table, inColumn); err != nil {
			return fmt.Errorf("field %s: %w", field.FullName(), err)
		}
		name := d.JSONName(field)
		if other := byJSONName[name]; other != nil && inColumn {
			return fmt.Errorf("fields %s and %s are both %q in JSON: give one another name", other.FullName(), field.Name(), name)
		}
		byJSONName[name] = field
	}
	return nil
}

func checkTableOptions(message protoreflect.MessageDescriptor, table *draft) error {
	options, err := TableOptions(message)
	switch single := options.GetPrimaryKeyColumn(); {
	case options == nil || err != nil:
		return err
	case table == nil:
		return errors.New("it has the schema.table option, but is found only inside inline fields: remove that option, or the inline")
	case single == "":
		return nil
	default:
		if i := table.find(single); i < 0 || !slices.Contains(table.PrimaryKey, table.Columns[i].Name) {
			return fmt.Errorf("primary_key_column is %q, which composite_primary_key does not list: keep one of the two", single)
		}
		return nil
	}
}

func checkFieldOptions(field protoreflect.FieldDescriptor, table *draft, inColumn bool) error {
	options, err := ColumnOptions(field)
	if options == nil || err != nil {
		return err
	}
	isColumn := table != nil && slices.Contains(table.sources, Source{Field: field})
	shapes := options.GetName() != "" || options.GetConvertTo() != nil || options.GetInline()
	switch key := keyOption(options); {
	case options.GetConvertTo() != nil && field.Kind() != protoreflect.StringKind:
		return errors.New("convertTo reads a string, which this field is not: remove the option")
	case options.GetConvertTo() != nil && options.GetConvertTo().GetConvertion() == nil:
		return errors.New("its convertTo names no type that Weir knows: choose one, such as convertTo: {uint256: {}}")
	case isColumn || key == "" && (inColumn || !shapes):
		return nil
	case table == nil && inColumn:
		return fmt.Errorf("%s needs a table, and its message is found only inside a column: remove the option, or make the message a table", key)
	case descriptor.HoldsMessages(field) && !options.GetInline() && !field.IsMap():
		return errors.New("its options are for a column, and a message is none: add inline, or remove them")
	case table != nil:
		return errors.New("its options are for a column, and this map is a table of its entries: add inline, or remove them")
	default:
		return errors.New("its options are for a column, and its message is no table: give the message the schema.table option, or remove them")
	}
}

// keyOption names one of a field's options that only a table can follow. It is empty if there is none.
func keyOption(options *schemav1.Column) string {
	switch {
	case options.GetPrimaryKey():
		return "primary_key"
	case options.GetUnique():
		return "unique"
	case options.GetForeignKey() != "":
		return "foreign_key"
	}
	return ""
}
