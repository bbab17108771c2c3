package spkg

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/weir-data/weir/pkg/schema"
)

// Output is the map module that a run streams.
type Output struct {
	Name string
	// Hash is the module's hash, 40 hex digits.
	Hash         string
	InitialBlock uint64
	// Type is the full name of the message that the module emits.
	Type protoreflect.FullName
	// Modules is what a request carries: this module, its ancestors and their code.
	Modules *pbsubstreams.Modules

	pkg *Package
}

// Output returns the named module. With no name it returns the package's sink
// module, or else its only map module.
func (p *Package) Output(name string) (*Output, error) {
	candidates := p.candidates()
	if len(candidates) == 0 {
		return nil, errors.New("the package has no map module, so it has no output to load")
	}
	if name = cmp.Or(name, p.pb.GetSinkModule()); name == "" && len(candidates) == 1 {
		name = candidates[0]
	}
	choices := strings.Join(candidates, ", ")
	m := p.module(name)
	switch {
	case name == "":
		return nil, fmt.Errorf("the package has several outputs: give MODULE, one of %s", choices)
	case m == nil:
		return nil, fmt.Errorf("the package has no module %q: give one of %s", name, choices)
	case m.GetKindMap() == nil:
		return nil, fmt.Errorf("module %q is a %s, and only a map can be streamed: give one of %s", name, kindOf(m), choices)
	}
	return &Output{
		Name:         name,
		Hash:         hex.EncodeToString(hasher{p, map[int][]byte{}}.sum(p.index[name])),
		InitialBlock: m.GetInitialBlock(),
		Type:         messageOf(m),
		Modules:      p.prune(p.index[name]),
		pkg:          p,
	}, nil
}

// Descriptor returns the definition of the message that the module emits.
func (o *Output) Descriptor() (protoreflect.MessageDescriptor, error) {
	message, err := o.pkg.message(o.Type)
	if err != nil {
		return nil, fmt.Errorf("output of module %q: %w", o.Name, err)
	}
	return message, nil
}

func (p *Package) message(name protoreflect.FullName) (protoreflect.MessageDescriptor, error) {
	return schema.Resolve(&descriptorpb.FileDescriptorSet{File: p.pb.GetProtoFiles()}, string(name))
}

// IsDatabaseChanges reports whether the module emits row operations in place of rows.
func (o *Output) IsDatabaseChanges() bool {
	return o.Type == "sf.substreams.sink.database.v1.DatabaseChanges" || o.Type == "sf.substreams.database.v1.DatabaseChanges"
}

// SQLSchema returns the schema.sql that the package's sink config carries, or nothing.
func (p *Package) SQLSchema() string {
	config := p.pb.GetSinkConfig()
	switch config.MessageName() {
	case "sf.substreams.sink.sql.v1.Service", "sf.substreams.sink.sql.service.v1.Service":
		// Both versions hold the schema's text in field 1, as this message holds its value.
		var service pbsubstreams.Module_Input_Params
		if proto.Unmarshal(config.GetValue(), &service) == nil && strings.TrimSpace(service.GetValue()) != "" {
			return service.GetValue()
		}
	}
	return ""
}

// candidates lists the package's own map modules, or failing those the imported ones.
func (p *Package) candidates() []string {
	all := p.names(func(m *pbsubstreams.Module) bool { return m.GetKindMap() != nil })
	if own := slices.DeleteFunc(slices.Clone(all), isImported); len(own) > 0 {
		return own
	}
	return all
}

func isImported(module string) bool { return strings.Contains(module, ":") }

// messageOf returns the message that a map emits or a store holds.
func messageOf(m *pbsubstreams.Module) protoreflect.FullName {
	name := cmp.Or(m.GetOutput().GetType(), m.GetKindMap().GetOutputType(), m.GetKindStore().GetValueType())
	return protoreflect.FullName(strings.TrimPrefix(name, "proto:"))
}

// prune keeps the modules in package order, on which their hashes depend.
func (p *Package) prune(output int) *pbsubstreams.Modules {
	needed := append(p.ancestors(output), output)
	slices.Sort(needed)
	pruned := new(pbsubstreams.Modules)
	pruned.ProtoReflect().SetUnknown(p.pb.GetModules().ProtoReflect().GetUnknown())
	for _, i := range needed {
		m := proto.CloneOf(p.modules()[i])
		code := p.pb.GetModules().GetBinaries()[m.GetBinaryIndex()]
		if !slices.Contains(pruned.Binaries, code) {
			pruned.Binaries = append(pruned.Binaries, code)
		}
		m.BinaryIndex = uint32(slices.Index(pruned.Binaries, code))
		pruned.Modules = append(pruned.Modules, m)
	}
	return pruned
}
