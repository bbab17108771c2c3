package spkg

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// shownParams is how much of a params value is printed; a pool list runs to megabytes.
const shownParams = 240

// Info describes a package, for people and for scripts.
type Info struct {
	Name       string       `json:"name"`
	Version    string       `json:"version"`
	Doc        string       `json:"doc,omitempty"`
	Network    string       `json:"network,omitempty"`
	Networks   []string     `json:"networks,omitempty"`
	SinkModule string       `json:"sink_module,omitempty"`
	Modules    []ModuleInfo `json:"modules"`
}

// ModuleInfo describes a module.
type ModuleInfo struct {
	Name         string   `json:"name"`
	Kind         string   `json:"kind"`
	Hash         string   `json:"hash"`
	InitialBlock uint64   `json:"initial_block"`
	Params       string   `json:"params,omitempty"`
	Inputs       []string `json:"inputs"`
	// Type is what a map emits or a store holds.
	Type protoreflect.FullName `json:"type"`
	Doc  string                `json:"doc,omitempty"`
}

// Info describes the package as it is configured.
func (p *Package) Info() Info {
	info := Info{
		Name: p.Name(), Version: p.meta().GetVersion(), Doc: cmp.Or(p.meta().GetDescription(), p.meta().GetDoc()),
		Network: p.Network(), Networks: slices.Sorted(maps.Keys(p.pb.GetNetworks())), SinkModule: p.pb.GetSinkModule(),
	}
	hashes := p.Hashes()
	for i, m := range p.modules() {
		info.Modules = append(info.Modules, ModuleInfo{
			Name: m.GetName(), Kind: kindOf(m), Hash: hashes[m.GetName()], InitialBlock: m.GetInitialBlock(),
			Params: paramsOf(m).GetValue(), Inputs: inputsOf(m), Type: messageOf(m), Doc: p.moduleMeta(i).GetDoc(),
		})
	}
	return info
}

// Module returns the named module's description, or false.
func (info Info) Module(name string) (ModuleInfo, bool) {
	for _, m := range info.Modules {
		if m.Name == name {
			return m, true
		}
	}
	return ModuleInfo{}, false
}

func inputsOf(m *pbsubstreams.Module) []string {
	inputs := []string{}
	for _, input := range m.GetInputs() {
		if input.GetParams() == nil {
			inputs = append(inputs, input.Pretty())
		}
	}
	return inputs
}

// String lays the description out for a terminal.
func (info Info) String() string {
	var b strings.Builder
	line := func(label string, value any) {
		if text := strings.TrimSpace(fmt.Sprint(value)); text != "" {
			fmt.Fprintf(&b, "  %-14s %s\n", label, strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 17)))
		}
	}
	fmt.Fprintf(&b, "%s %s\n", info.Name, info.Version)
	line("network", info.Network)
	line("networks", strings.Join(info.Networks, ", "))
	line("sink module", info.SinkModule)
	line("doc", info.Doc)
	for _, m := range info.Modules {
		fmt.Fprintf(&b, "\n%s (%s)\n", m.Name, m.Kind)
		line("hash", m.Hash)
		line("initial block", m.InitialBlock)
		if len(m.Params) > shownParams {
			m.Params = fmt.Sprintf("%.*s... (%d bytes)", shownParams, m.Params, len(m.Params))
		}
		line("params", m.Params)
		line("inputs", strings.Join(m.Inputs, ", "))
		line("type", m.Type)
		line("doc", m.Doc)
	}
	// The text is a stranger's, and must not drive the terminal.
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, b.String())
}
