package poolstate

import (
	"cmp"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/wire"
)

// This file describes and writes the tables of decoded events. Both follow
// eventTypes, so an event type cannot lack its table or disagree with it.

// firstArgumentField follows the fields of weir.poolstate.v1.Event.
const firstArgumentField protowire.Number = 16

func (w *rowWriter) writeEvents(events []event) {
	var arguments []byte
	for _, e := range events {
		arguments = arguments[:0]
		for _, a := range e.columns {
			arguments = a.appendField(arguments, e.value(a))
		}
		row := &pb.Event{
			Pool: e.poolText(), TxHash: e.tx.hash.String(), TxFrom: e.tx.from.String(),
			TransactionIndex: uint32(e.tx.index), BlockIndex: uint32(e.blockIndex), Ordinal: uint32(e.ordinal),
		}
		field := firstEventField + protowire.Number(slices.Index(eventTypes, e.eventType))
		w.write(field, cmp.Or(row.GetPool(), e.name), row, arguments...)
	}
}

func (a *argument) appendField(row []byte, value *word) []byte {
	switch a.kind {
	case "bool":
		return wire.AppendVarint(row, a.field, protowire.EncodeBool(*value != word{}))
	case "address":
		return wire.AppendBytes(row, a.field, value.address().String())
	case "bytes":
		return wire.AppendBytes(row, a.field, hexText(value[:]))
	case "int":
		return wire.AppendBytes(row, a.field, value.signed().String())
	default:
		return wire.AppendBytes(row, a.field, value.unsigned().String())
	}
}

// eventsOutDescriptor is DbOut with one more list of rows for each event type.
var eventsOutDescriptor = sync.OnceValue(func() protoreflect.MessageDescriptor {
	output := pb.File_weir_poolstate_v1_output_proto
	root := protodesc.ToDescriptorProto((&pb.DbOut{}).ProtoReflect().Descriptor())
	root.Name = new("EventsOut")
	file := &descriptorpb.FileDescriptorProto{
		Name:        new("weir/poolstate/v1/events.proto"),
		Package:     new(string(output.Package())),
		Syntax:      new("proto3"),
		Dependency:  []string{output.Path(), timestamppb.File_google_protobuf_timestamp_proto.Path()},
		MessageType: []*descriptorpb.DescriptorProto{root},
	}
	for i, t := range eventTypes {
		table := t.describeTable()
		file.MessageType = append(file.MessageType, table)
		root.Field = append(root.Field, descriptor.ListField(t.name, int(firstEventField)+i, output.Package().Append(protoreflect.Name(table.GetName()))))
	}
	built, err := protodesc.NewFile(file, protoregistry.GlobalFiles)
	if err != nil {
		panic("poolstate: the event types make no valid message: " + err.Error())
	}
	return built.Messages().Get(0)
})

func (t *eventType) describeTable() *descriptorpb.DescriptorProto {
	table := protodesc.ToDescriptorProto((&pb.Event{}).ProtoReflect().Descriptor())
	table.Name, table.Options = new(descriptor.PascalCase(t.name)), &descriptorpb.MessageOptions{}
	proto.SetExtension(table.Options, schemav1.E_Table, &schemav1.Table{Name: t.name})
	for _, a := range t.columns {
		table.Field = append(table.Field, a.describeField())
	}
	return table
}

func (a *argument) describeField() *descriptorpb.FieldDescriptorProto {
	field := &descriptorpb.FieldDescriptorProto{
		Name:   new(a.name),
		Number: new(int32(a.field)),
		Label:  descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(),
		Type:   descriptorpb.FieldDescriptorProto_TYPE_STRING.Enum(),
	}
	if a.kind == "bool" {
		field.Type = descriptorpb.FieldDescriptorProto_TYPE_BOOL.Enum()
	}
	if conversion, ok := numberColumns[a.kind]; ok {
		field.Options = &descriptorpb.FieldOptions{}
		proto.SetExtension(field.Options, schemav1.E_Field, &schemav1.Column{ConvertTo: conversion})
	}
	return field
}

//nolint:misspell // the annotations' own spelling
var numberColumns = map[string]*schemav1.StringConvertion{
	"int":  {Convertion: &schemav1.StringConvertion_Int256{Int256: &schemav1.Int256{}}},
	"uint": {Convertion: &schemav1.StringConvertion_Uint256{Uint256: &schemav1.Uint256{}}},
}
