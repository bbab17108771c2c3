package protofile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/protofile"
	"github.com/weir-data/weir/pkg/schema"
)

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestImports(t *testing.T) {
	packaged := schema.Files(prototest.Message(t, `message Packaged { option (schema.table) = {name: "packaged"}; int32 x = 1; }`, "Packaged")).GetFile()
	for _, options := range schemav1.Paths {
		dir := t.TempDir()
		write(t, dir, "app/v1/beside.proto", `syntax = "proto3"; message Beside { int32 x = 1; }`)
		write(t, dir, "app/common/rooted.proto", `syntax = "proto3"; message Rooted { int32 x = 1; }`)
		path := write(t, dir, "app/v1/out.proto", "\ufeffsyntax = \"proto3\";\r\n"+`package app;
			import "beside.proto"; import "app/common/rooted.proto"; import "test.proto"; import "google/protobuf/any.proto"; import "`+options+`";
			message Out { option (schema.table) = {name: "outs"}; int32 x = 1; Beside b = 2; Rooted r = 3; test.Packaged p = 4; google.protobuf.Any a = 5; }`)
		file, err := protofile.Compile(t.Context(), path, packaged)
		require.NoError(t, err, options)

		root, err := protofile.Message(file, "renamed.Out")
		require.NoError(t, err)
		root, err = schema.Resolve(schema.Files(root), string(root.FullName()))
		require.NoError(t, err)
		s, err := schema.Derive(root, schema.Options{})
		require.NoError(t, err)
		require.Len(t, s.Layout.Tables, 3)
		assert.Equal(t, []string{"outs", "packaged"}, []string{s.Layout.Tables[1].Name, s.Layout.Tables[2].Name})

		_, err = protofile.Message(file, "test.Packaged")
		require.NoError(t, err)
		_, err = protofile.Message(file, "app.Other")
		require.ErrorContains(t, err, "does not declare app.Other")
	}
}

func TestErrors(t *testing.T) {
	dir := t.TempDir()
	for want, path := range map[string]string{
		"no such file":                  filepath.Join(dir, "absent.proto"),
		"is not a .proto file":          dir,
		"typo.proto:2:":                 write(t, dir, "typo.proto", "syntax = \"proto3\";\nmesage A {}"),
		`"gone.proto" is neither under`: write(t, dir, "imports.proto", `syntax = "proto3"; import "gone.proto";`),
	} {
		_, err := protofile.Compile(t.Context(), path, nil)
		assert.ErrorContains(t, err, want)
	}
}
