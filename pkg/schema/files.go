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
	seen := map[string]bool{}
	var add func(file protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] || file.IsPlaceholder() {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		described := protodesc.ToFileDescriptorProto(file)
		described.SourceCodeInfo = nil
		set.File = append(set.File, described)
	}
	add(root.ParentFile())
	return set
}

// Resolve finds a message, by its full name, in files of any order. Only the first file that declares it and that
// file's imports are read, so a fault elsewhere in a package does not matter. Of two files with one name the first counts.
func Resolve(files *descriptorpb.FileDescriptorSet, message string) (protoreflect.MessageDescriptor, error) {
	if len(files.GetFile()) > MaxFiles || proto.Size(files) > MaxFilesSize {
		return nil, fmt.Errorf("the descriptors exceed %d files or %d MiB: pack only the files that the output needs", MaxFiles, MaxFilesSize>>20)
	}
	l := linker{pending: map[string]*descriptorpb.FileDescriptorProto{}, seen: map[string]bool{}}
	var home *descriptorpb.FileDescriptorProto
	for _, file := range slices.Backward(files.GetFile()) {
		l.pending[file.GetName()] = file
		if declares(file.GetPackage(), file.GetMessageType(), message) {
			home = file
		}
	}
	if home == nil {
		return nil, fmt.Errorf("message %q is not among the descriptors: check its full name, or give --proto-file-override", message)
	}
	l.pending[home.GetName()] = home
	if err := l.link(home.GetName()); err != nil {
		return nil, err
	}
	found, _ := l.linked.FindDescriptorByName(protoreflect.FullName(message))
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

type linker struct {
	pending map[string]*descriptorpb.FileDescriptorProto
	seen    map[string]bool
	linked  protoregistry.Files
}

// link registers a file after its imports. A missing import is let be: it often holds only some tool's options,
// and Derive refuses a missing type that the output needs.
func (l *linker) link(path string) error {
	if l.seen[path] {
		return nil
	}
	l.seen[path] = true
	file := l.pending[path]
	if file == nil {
		known, _ := protoregistry.GlobalFiles.FindFileByPath(path)
		if known == nil || !strings.HasPrefix(path, "google/protobuf/") {
			return nil
		}
		file = protodesc.ToFileDescriptorProto(known)
	}
	for _, imported := range file.GetDependency() {
		if err := l.link(imported); err != nil {
			return err
		}
	}
	linked, err := protodesc.FileOptions{AllowUnresolvable: true}.New(file, &l.linked)
	if err == nil {
		err = l.linked.RegisterFile(linked)
	}
	if err != nil {
		return fmt.Errorf("descriptor of %q: %w", path, err)
	}
	return nil
}
