// Package prototest lets tests write descriptors and messages as text.
package prototest

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/weir-data/weir/pkg/protofile"
)

const imports = `package test;
import "google/protobuf/timestamp.proto";
import "sf/substreams/sink/sql/schema/v1/schema.proto";
`

// File compiles declarations into package test, with Timestamp and the table options imported. They are proto3,
// unless they begin with a syntax or edition statement.
func File(t testing.TB, declarations string) protoreflect.FileDescriptor {
	t.Helper()
	syntax := `syntax = "proto3"`
	if declarations = strings.TrimSpace(declarations); strings.HasPrefix(declarations, "syntax") || strings.HasPrefix(declarations, "edition") {
		syntax, declarations, _ = strings.Cut(declarations, ";")
	}
	path := filepath.Join(t.TempDir(), "test.proto")
	require.NoError(t, os.WriteFile(path, []byte(syntax+";\n"+imports+declarations), 0o600))
	file, err := protofile.Compile(t.Context(), path, nil)
	require.NoError(t, err)
	return file
}

// Message compiles declarations as File does, and returns the named message.
func Message(t testing.TB, declarations string, name protoreflect.Name) protoreflect.MessageDescriptor {
	t.Helper()
	message := File(t, declarations).Messages().ByName(name)
	require.NotNil(t, message, "no message %s", name)
	return message
}

// Wire encodes a message that is given in the protobuf text format.
func Wire(t testing.TB, descriptor protoreflect.MessageDescriptor, text string) []byte {
	t.Helper()
	message := dynamicpb.NewMessage(descriptor)
	require.NoError(t, prototext.Unmarshal([]byte(text), message))
	wire, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	require.NoError(t, err)
	return wire
}
