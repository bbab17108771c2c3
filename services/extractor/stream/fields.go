package stream

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weir-data/weir/pkg/wire"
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
	for unknown := wire.Scan(m.ProtoReflect().GetUnknown()); unknown.Next(); {
		if unknown.Is(protowire.Number(f), wire.Varint) {
			value = unknown.Value
		}
	}
	return value
}

func (f field) set(m proto.Message, value uint64) {
	m.ProtoReflect().SetUnknown(wire.AppendVarint(m.ProtoReflect().GetUnknown(), protowire.Number(f), value))
}
