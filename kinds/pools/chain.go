package pools

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/spkg"
	"github.com/weir-data/weir/substreams"
)

// Build returns the package for a chain, or with parentOnly its parent. listFile, unless it is empty, adds to the chain's own pools.
func Build(nameOrFile, listFile string, options substreams.Options, parentOnly bool) (*spkg.Package, error) {
	chain, err := loadChain(nameOrFile)
	listed, listErr := readList(listFile)
	if err = cmp.Or(err, listErr); err != nil {
		return nil, err
	}
	if chain.Pools = append(chain.Pools, listed...); parentOnly {
		return substreams.Parent(chain)
	}
	return substreams.Build(chain, options)
}

// loadChain returns a built-in chain, or the one that a file describes.
func loadChain(nameOrFile string) (*poolstate.Chain, error) {
	if chain, builtin := poolstate.BuiltinChain(nameOrFile); builtin {
		return chain, nil
	}
	description, err := os.ReadFile(nameOrFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("--chain must be a chain's file or one of %s, and %q is neither", strings.Join(poolstate.ChainNames(), ", "), nameOrFile)
	}
	chain, parseErr := poolstate.ParseChain(description)
	if err = cmp.Or(err, parseErr); err != nil {
		return nil, fmt.Errorf("--chain %s: %w", nameOrFile, err)
	}
	return chain, nil
}

// ChainOf returns the chain of a dataset that pool state fills. typed, unless it is empty, says where that is described now.
func ChainOf(d ledger.Dataset, typed string) (*poolstate.Chain, error) {
	typed = cmp.Or(typed, d.Module.Recipe.GetChain(), d.Module.Chain)
	chain, err := loadChain(typed)
	if module, _ := moduleOf(d); err == nil && chain.ModuleHash(module) != d.Module.Hash {
		err = fmt.Errorf("the dataset is of chain %q, and was filled with other contracts than those of --chain %s: name its own chain", d.Module.Chain, typed)
	}
	return chain, err
}

// readList reads the file of --pools, if there is one, in the format that its extension names.
func readList(path string) ([]poolstate.Pool, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("--pools: %w", err)
	}
	defer file.Close()
	parse := poolstate.ParsePools
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		parse = poolstate.ParsePoolsJSON
	case ".csv", ".tsv":
		parse = poolstate.ParsePoolsCSV
	}
	pools, err := parse(file)
	if err == nil && len(pools) == 0 {
		// A failed export would otherwise load blocks that lack their pools and look complete.
		err = errors.New("it lists no pool: export the list again, or leave the flag out")
	}
	if err != nil {
		return nil, fmt.Errorf("--pools %s: %w", path, err)
	}
	return pools, nil
}
