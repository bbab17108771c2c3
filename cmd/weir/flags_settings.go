package main

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/services/loader/ledger"
)

// settings is what a dataset records so that its module can be run again, by flag name.
func (f *moduleFlags) settings(ref string) map[string]string {
	settings := map[string]string{
		"chain": f.chain, "proto-file-override": absolute(f.protoFile),
		"network": f.network, "params": strings.Join(f.params, "\n"), "bytes-encoding": f.bytesEncoding,
	}
	if _, builtin := poolstate.BuiltinChain(f.chain); !builtin {
		settings["chain"] = absolute(f.chain)
	}
	// A URL may hold a key, so it is recorded only as Module.Package, which leaves that out.
	if ref != builtinPackage {
		settings["package"] = absolute(ref)
	}
	// Each exception is a setting of its own, "FLAG VALUE", so that those of a dataset's several runs add up.
	for _, name := range exceptionFlags {
		for _, value := range f.flags.Lookup(name).Value.(pflag.SliceValue).GetSlice() {
			settings[name+" "+value] = value
		}
	}
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	return settings
}

// absolute is empty unless a file is there.
func absolute(path string) string {
	if _, err := os.Stat(path); err != nil {
		return ""
	}
	path, _ = filepath.Abs(path)
	return path
}

// recall gives each flag that has no value of its own the one that filled a
// dataset, adds the dataset's exceptions, and returns the PACKAGE that filled it.
func (f *moduleFlags) recall(m ledger.Module) (ref string, err error) {
	for setting, values := range m.Settings {
		name, _, adds := strings.Cut(setting, " ")
		flag := f.flags.Lookup(name)
		// Format 1 recorded the path of a list of pools, which the dataset now keeps itself.
		if name == "package" || name == "pools" || flag == nil || !adds && (flag.Changed || flag.Value.String() != flag.DefValue) {
			continue
		}
		for value := range strings.SplitSeq(values, "\n") {
			if err := flag.Value.Set(value); err != nil {
				return "", fmt.Errorf("the dataset's --%s: %w", name, err)
			}
		}
	}
	if _, builtin := poolstate.BuiltinChain(m.Chain); builtin {
		f.chain = cmp.Or(f.chain, m.Chain)
	}
	return cmp.Or(m.Settings["package"], m.Package), nil
}

// recallChain returns the chain of a dataset that pool state fills.
func (f *moduleFlags) recallChain(m ledger.Module) (*poolstate.Chain, error) {
	if _, err := f.recall(m); err != nil {
		return nil, err
	}
	chain, err := loadChain(f.chain, "")
	if err != nil {
		return nil, err
	}
	module, err := poolstate.ParseModule(m.Name)
	if err == nil && chain.ModuleHash(module) != m.Hash {
		err = fmt.Errorf("the dataset is of chain %q, and was filled with other contracts than those of --chain %s: name its own chain", m.Chain, f.chain)
	}
	return chain, err
}
