// Package extract writes a module's output message back out as .proto source, for
// a user to annotate and give to --proto-file-override.
//
//	files, err := extract.Files(root, hints)
//	err = extract.Write(dir, files, overwrite)
package extract

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	"github.com/weir-data/weir/pkg/descriptor"
)

// File is one .proto file. Its path is relative to the folder of the first.
type File struct {
	Path, Text string
}

// Files returns the file that declares root, then those that it imports, cut down to
// the types that root needs. Table options are kept. With hints, every option that
// could be added stands in a comment beside its message or field.
func Files(root protoreflect.MessageDescriptor, hints bool) ([]File, error) {
	n := needs{types: map[protoreflect.FullName]bool{}, paths: map[string]string{}}
	if err := n.add(root); err != nil {
		return nil, err
	}
	// The first file moves to the top, since imports are found from its folder.
	home := root.ParentFile().Path()
	top := path.Base(home)
	for top != home && n.paths[top] != "" {
		top = "output_" + top
	}
	n.paths[home] = top

	var files []File
	options := hints
	for _, file := range n.files {
		p := printer{needs: n, file: file, hints: hints, imports: map[string]bool{}}
		files = append(files, File{n.paths[file.Path()], p.source()})
		if p.err != nil {
			return nil, p.err
		}
		options = options || p.imports[schemav1.Path]
	}
	if options {
		files = append(files, File{schemav1.Path, schemav1.Source})
	}
	return files, nil
}

// Write writes files under dir. Unless overwrite is set, it writes nothing
// if that would replace other text, which may be the user's annotations.
func Write(dir string, files []File, overwrite bool) error {
	for _, file := range files {
		// The names come from the package.
		if !filepath.IsLocal(file.Path) || path.Ext(file.Path) != ".proto" {
			return fmt.Errorf("the package names a file %q, which is not a .proto file inside the output folder", file.Path)
		}
		name := filepath.Join(dir, file.Path)
		switch old, err := os.ReadFile(name); {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		case err == nil && !overwrite && string(old) != file.Text:
			return fmt.Errorf("%s exists, with other text: choose another --output folder, or replace it with --force", name)
		}
	}
	for _, file := range files {
		name := filepath.Join(dir, file.Path)
		if err := os.MkdirAll(filepath.Dir(name), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(name, []byte(file.Text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// needs is the top-level types to write, and their files in the order found.
type needs struct {
	types map[protoreflect.FullName]bool
	files []protoreflect.FileDescriptor
	paths map[string]string // where each file is written, by its path in the package
}

func (n *needs) add(d protoreflect.Descriptor) error {
	if d.IsPlaceholder() {
		return fmt.Errorf("the package uses %s and does not define it", d.FullName())
	}
	file := d.ParentFile()
	for d.Parent() != file {
		d = d.Parent()
	}
	if n.types[d.FullName()] || len(n.files) > 0 && isWellKnown(file) {
		return nil
	}
	n.types[d.FullName()] = true
	if n.paths[file.Path()] == "" {
		n.paths[file.Path()], n.files = file.Path(), append(n.files, file)
	}
	if message, ok := d.(protoreflect.MessageDescriptor); ok {
		return n.addFields(message)
	}
	return nil
}

func (n *needs) addFields(message protoreflect.MessageDescriptor) error {
	for field := range descriptor.Each(message.Fields()) {
		if field.Kind() == protoreflect.GroupKind {
			return fmt.Errorf("field %s is a group, which cannot be written out: annotate the package's own .proto file", field.FullName())
		}
		if t := descriptor.Type(field); t != nil {
			if err := n.add(t); err != nil {
				return err
			}
		}
	}
	for nested := range descriptor.Each(message.Messages()) {
		if err := n.addFields(nested); err != nil {
			return err
		}
	}
	return nil
}

// isWellKnown reports whether every compiler has the file.
func isWellKnown(file protoreflect.FileDescriptor) bool {
	return strings.HasPrefix(file.Path(), "google/protobuf/")
}
