// Package protofile compiles a user's .proto file, which replaces or supplies the definition of a module's output.
//
//	file, err := protofile.Compile(ctx, "events.proto", packaged) // the package's descriptors, which it may import
//	override, err := protofile.Message(file, name)
//	err = protofile.Compare(override, original).Check(trusted) // would it misread what the module writes?
package protofile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
)

// MaxSize bounds each source file.
const MaxSize = 16 << 20

// Compile reads the file at path. An import is the table options, under any of their paths; or a file beside this
// one or under the root of its tree; or a well-known type; or else one of packaged, a package's own descriptors.
func Compile(ctx context.Context, path string, packaged []*descriptorpb.FileDescriptorProto) (protoreflect.FileDescriptor, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	root, err := read(path)
	if err != nil {
		return nil, err
	}
	dir, name := filepath.Split(absolute)
	compiler := protocompile.Compiler{
		Resolver: protocompile.ResolverFunc(func(imported string) (protocompile.SearchResult, error) {
			if imported == name {
				return root, nil
			}
			return resolve(imported, filepath.Clean(dir), packaged)
		}),
	}
	files, err := compiler.Compile(ctx, name)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

var wellKnown = protocompile.WithStandardImports(protocompile.CompositeResolver{})

func resolve(name, dir string, packaged []*descriptorpb.FileDescriptorProto) (protocompile.SearchResult, error) {
	// One copy of the options serves every path, since two would declare the same names.
	if name == schemav1.Path {
		return source(schemav1.Source), nil
	}
	if slices.Contains(schemav1.Paths, name) {
		return source(fmt.Sprintf(`syntax = "proto3"; import public %q;`, schemav1.Path)), nil
	}
	for _, root := range roots(dir, name) {
		if found, err := read(filepath.Join(root, name)); !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
	}
	if found, err := wellKnown.FindFileByPath(name); err == nil {
		return found, nil
	}
	for _, file := range packaged {
		if file.GetName() == name {
			return protocompile.SearchResult{Proto: proto.CloneOf(file)}, nil
		}
	}
	return protocompile.SearchResult{}, fmt.Errorf("%q is neither under %s nor in the package: put it there, or drop the import", name, dir)
}

// roots lists where an import may start: in dir, and for "a/b.proto" above any folder "a" that dir is in.
func roots(dir, name string) []string {
	found := []string{dir}
	first, _, _ := strings.Cut(name, "/")
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == first {
			found = append(found, filepath.Dir(dir))
		}
	}
	return found
}

func source(text string) protocompile.SearchResult {
	return protocompile.SearchResult{Source: strings.NewReader(text)}
}

func read(path string) (protocompile.SearchResult, error) {
	info, err := os.Stat(path)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	if !info.Mode().IsRegular() || info.Size() > MaxSize {
		return protocompile.SearchResult{}, fmt.Errorf("%s is not a .proto file of at most %d MiB", path, MaxSize>>20)
	}
	text, err := os.ReadFile(path)
	return source(string(text)), err
}

// Message finds a module's output type in a compiled file: by its full name, there or in what the file imports, or
// else by its short name among the file's own messages.
func Message(file protoreflect.FileDescriptor, name protoreflect.FullName) (protoreflect.MessageDescriptor, error) {
	for _, candidate := range descriptor.Files(file) {
		if found := find(candidate.Messages(), name); found != nil {
			return found, nil
		}
	}
	if found := file.Messages().ByName(name.Name()); found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("%s does not declare %s, which the module emits: start from `weir package extract-proto --sql`", file.Path(), name)
}

func find(messages protoreflect.MessageDescriptors, name protoreflect.FullName) protoreflect.MessageDescriptor {
	for m := range descriptor.Each(messages) {
		switch {
		case m.FullName() == name:
			return m
		case strings.HasPrefix(string(name), string(m.FullName())+"."):
			return find(m.Messages(), name)
		}
	}
	return nil
}
