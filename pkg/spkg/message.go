package spkg

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Message returns the definition of one of the package's messages. Only its own
// file and that file's imports are read: real packages carry others that clash.
func (p *Package) Message(name protoreflect.FullName) (protoreflect.MessageDescriptor, error) {
	files := p.pb.GetProtoFiles()
	i := p.fileOf(name)
	if i < 0 {
		return nil, fmt.Errorf("the package does not define message %q: give its .proto file with --proto-file-override", name)
	}
	set, err := withImports(files, files[i])
	if err != nil {
		return nil, fmt.Errorf("message %s: %w", name, err)
	}
	registry, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, fmt.Errorf("message %s: %w", name, err)
	}
	found, err := registry.FindDescriptorByName(name)
	if err != nil {
		return nil, fmt.Errorf("message %s: %w", name, err)
	}
	message, ok := found.(protoreflect.MessageDescriptor)
	if !ok {
		return nil, fmt.Errorf("%s is not a message", name)
	}
	return message, nil
}

// fileOf returns the position of the first file that declares the message, or -1.
func (p *Package) fileOf(name protoreflect.FullName) int {
	return slices.IndexFunc(p.pb.GetProtoFiles(), func(f *descriptorpb.FileDescriptorProto) bool { return declares(f, name) })
}

func declares(file *descriptorpb.FileDescriptorProto, name protoreflect.FullName) bool {
	local, ok := string(name), true
	if file.GetPackage() != "" {
		local, ok = strings.CutPrefix(local, file.GetPackage()+".")
	}
	outermost, _, _ := strings.Cut(local, ".")
	return ok && slices.ContainsFunc(file.GetMessageType(), func(m *descriptorpb.DescriptorProto) bool {
		return m.GetName() == outermost
	})
}

// withImports returns root and all that it imports. The first file of a name
// wins, and the well-known ones that some packages leave out are supplied.
func withImports(files []*descriptorpb.FileDescriptorProto, root *descriptorpb.FileDescriptorProto) (*descriptorpb.FileDescriptorSet, error) {
	byName := make(map[string]*descriptorpb.FileDescriptorProto, len(files))
	for _, f := range slices.Backward(files) {
		byName[f.GetName()] = f
	}
	set := []*descriptorpb.FileDescriptorProto{root}
	seen := map[string]bool{root.GetName(): true}
	for i := 0; i < len(set); i++ {
		for _, name := range set[i].GetDependency() {
			if seen[name] {
				continue
			}
			seen[name] = true
			if f, ok := byName[name]; ok {
				set = append(set, f)
			} else if known, err := protoregistry.GlobalFiles.FindFileByPath(name); err == nil {
				set = append(set, protodesc.ToFileDescriptorProto(known))
			} else {
				return nil, fmt.Errorf("%s imports %s, which is not in the package", set[i].GetName(), name)
			}
		}
	}
	return &descriptorpb.FileDescriptorSet{File: set}, nil
}
