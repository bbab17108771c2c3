package spkg

import (
	"crypto/sha1"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"slices"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"

	"github.com/weir-data/weir/pkg/graph"
)

// Hashes returns each module's hash, by name, as an endpoint computes it. The
// hash covers code, params and initial blocks, but neither names nor message types.
func (p *Package) Hashes() map[string]string {
	h := hasher{p, map[int][]byte{}}
	hashes := make(map[string]string, len(p.index))
	for name, i := range p.index {
		hashes[name] = hex.EncodeToString(h.sum(i))
	}
	return hashes
}

func (p *Package) checkModule(m *pbsubstreams.Module) error {
	if kindOf(m) == "" {
		return errors.New("it is neither a map, a store nor a block index")
	}
	if int(m.GetBinaryIndex()) >= len(p.pb.GetModules().GetBinaries()) {
		return errors.New("its code is not in the package")
	}
	for _, name := range dependencies(m) {
		if p.module(*name) == nil {
			return fmt.Errorf("it reads %q, which is not in the package", *name)
		}
	}
	if _, err := m.BlockFilterQueryString(); err != nil {
		return fmt.Errorf("block filter: %w", err)
	}
	return nil
}

func (p *Package) checkAcyclic() error {
	for i, m := range p.modules() {
		if slices.Contains(p.ancestors(i), i) {
			return fmt.Errorf("module %q depends on itself", m.GetName())
		}
	}
	return nil
}

func kindOf(m *pbsubstreams.Module) string {
	switch m.GetKind().(type) {
	case *pbsubstreams.Module_KindMap_:
		return "map"
	case *pbsubstreams.Module_KindStore_:
		return "store"
	case *pbsubstreams.Module_KindBlockIndex_:
		return "block_index"
	}
	return ""
}

// dependencies points at each place where m names another module.
func dependencies(m *pbsubstreams.Module) []*string {
	var names []*string
	for _, input := range m.GetInputs() {
		if in := input.GetMap(); in != nil {
			names = append(names, &in.ModuleName)
		} else if in := input.GetStore(); in != nil {
			names = append(names, &in.ModuleName)
		}
	}
	if filter := m.GetBlockFilter(); filter != nil {
		names = append(names, &filter.Module)
	}
	return names
}

// ancestors returns the positions of all that module i depends on, in package order.
func (p *Package) ancestors(i int) []int {
	return slices.Sorted(slices.Values(graph.Reach(p.parents, p.parents(i)...)))
}

// parents returns the positions of the modules that module i names.
func (p *Package) parents(i int) (positions []int) {
	names := dependencies(p.modules()[i])
	// The engine also draws an edge to a module that a params value happens to name.
	if params := paramsOf(p.modules()[i]); params.GetValue() != "" {
		names = append(names, &params.Value)
	}
	for _, name := range names {
		if j, ok := p.index[*name]; ok {
			positions = append(positions, j)
		}
	}
	return positions
}

type hasher struct {
	*Package
	sums map[int][]byte
}

func (h hasher) sum(i int) []byte {
	if sum, ok := h.sums[i]; ok {
		return sum
	}
	m := h.modules()[i]
	code := h.pb.GetModules().GetBinaries()[m.GetBinaryIndex()]
	d := sha1.New()
	write(d, "initial_block", string(binary.LittleEndian.AppendUint64(nil, m.GetInitialBlock())))
	write(d, "kind", kindOf(m), "binary", code.GetType())
	d.Write(code.GetContent())
	write(d, "inputs")
	for _, input := range m.GetInputs() {
		write(d, hashedInput(input))
	}
	if filter := m.GetBlockFilter(); filter != nil {
		query, _ := m.BlockFilterQueryString() // New has checked it.
		write(d, "block_filter_module!", string(h.sum(h.index[filter.GetModule()])), "block_filter_query!", query)
	}
	write(d, "ancestors")
	for _, j := range h.ancestors(i) {
		d.Write(h.sum(j))
	}
	write(d, "entrypoint", m.GetBinaryEntrypoint())
	h.sums[i] = d.Sum(nil)
	return h.sums[i]
}

func hashedInput(input *pbsubstreams.Module_Input) string {
	switch in := input.GetInput().(type) {
	case *pbsubstreams.Module_Input_Source_:
		return "source" + in.Source.GetType()
	case *pbsubstreams.Module_Input_Params_:
		return "params" + in.Params.GetValue()
	case *pbsubstreams.Module_Input_Map_:
		return "map"
	case *pbsubstreams.Module_Input_Store_:
		return "store"
	}
	// A later kind of input. The hash still tells modules apart, but may not be the endpoint's.
	return string(input.ProtoReflect().GetUnknown())
}

func write(d hash.Hash, pieces ...string) {
	for _, piece := range pieces {
		d.Write([]byte(piece))
	}
}
