package schema

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weir-data/weir/pkg/descriptor"
	"github.com/weir-data/weir/pkg/graph"

	// Packages may leave out the well-known types that they import.
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/durationpb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	_ "google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"
)

// The most that Resolve takes.
const (
	MaxFiles     = 10000
	MaxFilesSize = 64 << 20
)

// Files returns the file that declares root and all that it imports, each after its own imports, without comments.
func Files(root protoreflect.MessageDescriptor) *descriptorpb.FileDescriptorSet {
	set := new(descriptorpb.FileDescriptorSet)
	for _, file := range descriptor.Files(root.ParentFile()) {
		described := protodesc.ToFileDescriptorProto(file)
		described.SourceCodeInfo = nil
		set.File = append(set.File, described)
	}
	return set
}

// Resolve finds a message, by its full name, in files of any order. Only the first file that declares it and that
// file's imports are read, so a fault elsewhere in a package does not matter. Of two files with one name the first counts.
func Resolve(files *descriptorpb.FileDescriptorSet, message string) (protoreflect.MessageDescriptor, error) {
	if len(files.GetFile()) > MaxFiles || proto.Size(files) > MaxFilesSize {
		return nil, fmt.Errorf("the descriptors exceed %d files or %d MiB: pack only the files that the output needs", MaxFiles, MaxFilesSize>>20)
	}
	byPath := map[string]*descriptorpb.FileDescriptorProto{}
	var home *descriptorpb.FileDescriptorProto
	for _, file := range slices.Backward(files.GetFile()) {
		byPath[file.GetName()] = file
		if declares(file.GetPackage(), file.GetMessageType(), message) {
			home = file
		}
	}
	if home == nil {
		return nil, fmt.Errorf("message %q is not among the descriptors: check its full name, or give --proto-file-override", message)
	}
	byPath[home.GetName()] = home
	linked, err := link(home.GetName(), byPath)
	if err != nil {
		return nil, err
	}
	found, _ := linked.FindDescriptorByName(protoreflect.FullName(message))
	root, ok := found.(protoreflect.MessageDescriptor)
	if !ok {
		return nil, fmt.Errorf("%q is not the full name of a message", message)
	}
	return root, nil
}

func declares(scope string, messages []*descriptorpb.DescriptorProto, name string) bool {
	return slices.ContainsFunc(messages, func(m *descriptorpb.DescriptorProto) bool {
		full := strings.TrimPrefix(scope+"."+m.GetName(), ".")
		return full == name || strings.HasPrefix(name, full+".") && declares(full, m.GetNestedType(), name)
	})
}

// link builds the file at path and its imports. A missing import is let be: it often holds only some tool's options,
// and Derive refuses a missing type that the output needs.
func link(path string, files map[string]*descriptorpb.FileDescriptorProto) (*protoregistry.Files, error) {
	imports := func(path string) []string {
		if known, err := protoregistry.GlobalFiles.FindFileByPath(path); files[path] == nil && err == nil && strings.HasPrefix(path, "google/protobuf/") {
			files[path] = protodesc.ToFileDescriptorProto(known)
		}
		return files[path].GetDependency()
	}
	linked := new(protoregistry.Files)
	for _, path := range graph.Reach(imports, path) {
		if files[path] == nil {
			continue
		}
		file, err := protodesc.FileOptions{AllowUnresolvable: true}.New(files[path], linked)
		if err == nil {
			err = linked.RegisterFile(file)
		}
		if err != nil {
			return nil, fmt.Errorf("descriptor of %q: %w", path, err)
		}
	}
	return linked, nil
}
