package stream

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// field is a number that servers have gained since v1.10.8, whose messages Weir is built with.
type field protowire.Number

// Of a Request.
const requestLimit field = 12

// Of a SessionInit: the blocks to process before the start block and from it on,
// all of them and those that the cache lacks.
const (
	sessionBefore field = 7 + iota
	sessionBeforeUncached
	sessionAfter
	sessionAfterUncached
)

// Of a Stage: the block below which it is ready, and its segments that wait to be merged.
const (
	stageReadyBelow field = 3
	stageUnmerged   field = 4
)

// of returns zero if m lacks the field.
func (f field) of(m proto.Message) (value uint64) {
	for b := m.ProtoReflect().GetUnknown(); len(b) > 0; {
		number, kind, size := protowire.ConsumeField(b) // Unmarshal has checked them.
		if number == protowire.Number(f) && kind == protowire.VarintType {
			value, _ = protowire.ConsumeVarint(b[protowire.SizeTag(number):])
		}
		b = b[size:]
	}
	return value
}

func (f field) set(m proto.Message, value uint64) {
	b := protowire.AppendTag(m.ProtoReflect().GetUnknown(), protowire.Number(f), protowire.VarintType)
	m.ProtoReflect().SetUnknown(protowire.AppendVarint(b, value))
}
