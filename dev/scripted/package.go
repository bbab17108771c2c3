package scripted

import (
	"os"
	"path/filepath"
	"testing"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/schema"
)

// Module is the name of the one module in a [Package].
const Module = "map_rows"

// Package returns a package whose module emits output. Only this server can
// run it: its code is the message's name, which gives each output its own module hash.
func Package(output protoreflect.MessageDescriptor, initialBlock uint64) *pbsubstreams.Package {
	outputType := "proto:" + string(output.FullName())
	blocks := &pbsubstreams.Module_Input_Source_{Source: &pbsubstreams.Module_Input_Source{Type: "sf.ethereum.type.v2.Block"}}
	return &pbsubstreams.Package{
		Version:     1,
		ProtoFiles:  schema.Files(output).GetFile(),
		PackageMeta: []*pbsubstreams.PackageMetadata{{Name: "scripted", Version: "v0.1.0"}},
		ModuleMeta:  []*pbsubstreams.ModuleMetadata{{}},
		Modules: &pbsubstreams.Modules{
			Binaries: []*pbsubstreams.Binary{{Type: "wasm/rust-v1", Content: []byte(output.FullName())}},
			Modules: []*pbsubstreams.Module{{
				Name:             Module,
				BinaryEntrypoint: Module,
				InitialBlock:     initialBlock,
				Kind:             &pbsubstreams.Module_KindMap_{KindMap: &pbsubstreams.Module_KindMap{OutputType: outputType}},
				Inputs:           []*pbsubstreams.Module_Input{{Input: blocks}},
				Output:           &pbsubstreams.Module_Output{Type: outputType},
			}},
		},
	}
}

// SavePackage writes pkg as an .spkg file.
func SavePackage(path string, pkg *pbsubstreams.Package) error {
	data, err := proto.Marshal(pkg)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o600)
}

// WritePackage saves a [Package] in the test's temporary directory, and returns its path.
func WritePackage(t testing.TB, output protoreflect.MessageDescriptor, initialBlock uint64) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "scripted.spkg")
	if err := SavePackage(path, Package(output, initialBlock)); err != nil {
		t.Fatal(err)
	}
	return path
}
