// Package edits carries inserts, updates, upserts and deletes to tables that are the user's own.
//
// An edit travels as a row of one fixed table, which no database stores. Its values
// are text, so a spool stays valid whatever happens to the tables meanwhile. A kind of
// module writes edits with [Append], and a database reads them with a [Reader]:
//
//	message = edits.Append(message, &edit) // a message of type edits.Output
//
//	r := edits.NewReader(chunk, rows)
//	for r.Next() {
//		apply(&r.Edit)
//	}
//	return r.Err
package edits

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	editsv1 "github.com/weir-data/weir/api/proto/weir/edits/v1"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/wire"
)

// Operation is what an edit does to the rows that its key names.
type Operation string

// The operations. An update or a delete of a row that is not there does nothing.
const (
	Insert Operation = "insert"
	Update Operation = "update"
	Upsert Operation = "upsert"
	Delete Operation = "delete"
)

// Merge is how a value meets the one that is stored. A row that is inserted takes the value as it is.
type Merge byte

// The merges. To Add, a stored NULL is 0. Max and Min pass over a NULL.
const (
	Set       Merge = '='
	Add       Merge = '+'
	Max       Merge = '>'
	Min       Merge = '<'
	SetIfNull Merge = '?'
)

// Edit is one statement's worth of work on one table. Its texts lie in somebody else's memory.
type Edit struct {
	// Block is filled in by a Reader.
	Block     uint64
	Table     []byte
	Operation Operation
	// Key may be one field with no column, which stands for the table's primary key.
	Key, Fields []Field
}

// Field is a column's text.
type Field struct {
	Column, Value []byte
	Merge         Merge
}

// String names the edit to a person.
func (e *Edit) String() string {
	parts := make([]string, len(e.Key))
	for i, part := range e.Key {
		parts[i] = strings.TrimPrefix(fmt.Sprintf("%.63s=%.200q", part.Column, part.Value), "=")
	}
	return fmt.Sprintf("%s in table %.100q, key (%s)", e.Operation, e.Table, strings.Join(parts, ", "))
}

const (
	// Table is the index of the edits in their layout. The only other table is _blocks_.
	Table     = 1
	tableName = "_edits_"
	// Format is that of their chunks, whatever the database.
	Format = codec.Postgres
)

// Output describes the messages that Append builds.
func Output() protoreflect.MessageDescriptor { return new(editsv1.Edits).ProtoReflect().Descriptor() }

// In reports whether a layout is that of Output.
func In(l schema.Layout) bool { return len(l.Tables) == Table+1 && l.Tables[Table].Name == tableName }

// Stored returns the tables of any layout that a database makes, which is all but the edits.
func Stored(l schema.Layout) schema.Layout {
	if In(l) {
		l.Tables = l.Tables[:Table]
	}
	return l
}

// Append adds an edit to a message.
func Append(message []byte, e *Edit) []byte {
	// The size is padded to five bytes, so that it can be filled in afterwards.
	const sizeBytes = 5
	message = append(protowire.AppendTag(message, 1, protowire.BytesType), make([]byte, sizeBytes)...)
	start := len(message)
	message = wire.AppendBytes(message, 1, e.Table)
	message = wire.AppendBytes(message, 2, string(e.Operation))
	message = wire.AppendVarint(message, 3, uint64(len(e.Key)))
	merges := make([]byte, 0, 64)
	for _, fields := range [...][]Field{e.Key, e.Fields} {
		for _, f := range fields {
			message = wire.AppendBytes(wire.AppendBytes(message, 4, f.Column), 5, f.Value)
			merges = append(merges, byte(f.Merge))
		}
	}
	message = wire.AppendBytes(message, 6, merges)
	for i, size := 0, len(message)-start; i < sizeBytes; i++ {
		message[start-sizeBytes+i] = byte(size>>(7*i)) | 0x80
	}
	message[start-1] &^= 0x80
	return message
}
