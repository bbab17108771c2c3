package spkg

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

var validAlias = regexp.MustCompile(`^[a-zA-Z][a-zA-Z0-9_-]{0,63}$`)

// Import adds the parent's modules to child as alias:name, with their code,
// docs and messages. They are taken as configured: the parent's networks stay behind.
func Import(child *pbsubstreams.Package, alias string, parent *Package) error {
	if !validAlias.MatchString(alias) {
		return fmt.Errorf("alias %q: use a letter, then at most 63 letters, digits, _ or -", alias)
	}
	imported := proto.CloneOf(parent.pb)
	for i, m := range imported.GetModules().GetModules() {
		for _, name := range append(dependencies(m), &m.Name) {
			*name = alias + ":" + *name
		}
		m.BinaryIndex += uint32(len(child.GetModules().GetBinaries()))
		meta := parent.moduleMeta(i)
		child.Modules.Modules = append(child.Modules.Modules, m)
		child.ModuleMeta = append(child.ModuleMeta, &pbsubstreams.ModuleMetadata{
			PackageIndex: meta.GetPackageIndex() + uint64(len(child.GetPackageMeta())),
			Doc:          meta.GetDoc(),
		})
	}
	child.Modules.Binaries = append(child.Modules.Binaries, imported.GetModules().GetBinaries()...)
	child.PackageMeta = append(child.PackageMeta, imported.GetPackageMeta()...)
	for _, file := range imported.GetProtoFiles() {
		sameName := func(f *descriptorpb.FileDescriptorProto) bool { return f.GetName() == file.GetName() }
		if !slices.ContainsFunc(child.GetProtoFiles(), sameName) {
			child.ProtoFiles = append(child.ProtoFiles, file)
		}
	}
	return nil
}

// CheckParent reports every way in which p's copy of parent is not parent: a
// module whose hash differs, which a provider would compute again from its first
// block, and a message numbered otherwise, which would be read wrongly. It
// returns the names in p of the modules that it compared.
func (p *Package) CheckParent(parent *Package) ([]string, error) {
	aliases := p.aliasesOf(parent)
	if len(aliases) == 0 {
		return nil, fmt.Errorf("package %q imports no package named %q", p.Name(), parent.Name())
	}
	var (
		compared []string
		faults   []error
	)
	ours, theirs := p.Hashes(), parent.Hashes()
	for _, alias := range aliases {
		for _, name := range p.names(func(m *pbsubstreams.Module) bool { return strings.HasPrefix(m.GetName(), alias) }) {
			compared = append(compared, name)
			switch want, ok := theirs[strings.TrimPrefix(name, alias)]; {
			case !ok:
				faults = append(faults, fmt.Errorf("module %s is not in the parent", name))
			case ours[name] != want:
				faults = append(faults, fmt.Errorf("module %s has hash %s, and in the parent %s: the provider would compute it again from block %d",
					name, ours[name], want, p.module(name).GetInitialBlock()))
			}
		}
	}
	return compared, errors.Join(append(faults, p.checkMessages(parent)...)...)
}

// aliasesOf returns each prefix, colon included, under which p imports parent.
func (p *Package) aliasesOf(parent *Package) []string {
	var aliases []string
	for i, m := range p.modules() {
		alias := m.GetName()[:strings.LastIndex(m.GetName(), ":")+1]
		if alias != "" && p.origin(i).GetName() == parent.Name() && !slices.Contains(aliases, alias) {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// checkMessages compares the messages that the parent's modules emit or store.
func (p *Package) checkMessages(parent *Package) []error {
	var faults []error
	seen := map[protoreflect.FullName]bool{}
	for _, m := range parent.modules() {
		name := messageOf(m)
		if seen[name] {
			continue
		}
		seen[name] = true
		theirs, err := parent.message(name)
		if err != nil {
			continue // A store of numbers, or a message that the parent does not describe.
		}
		ours, err := p.message(name)
		if err == nil {
			err = checkNumbering(ours, theirs)
		}
		faults = append(faults, err)
	}
	return faults
}

func (p *Package) moduleMeta(i int) *pbsubstreams.ModuleMetadata {
	return at(p.pb.GetModuleMeta(), uint64(i))
}

// origin returns the package that module i was first packed in.
func (p *Package) origin(i int) *pbsubstreams.PackageMetadata {
	return at(p.pb.GetPackageMeta(), p.moduleMeta(i).GetPackageIndex())
}
