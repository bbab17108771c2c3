package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/weir-data/weir/pkg/poolstate"
)

// loadChain returns a built-in chain or the one that a file describes, with the
// pools of poolsFile, if there is one, added to its own.
func loadChain(nameOrFile, poolsFile string) (*poolstate.Chain, error) {
	chain, builtin := poolstate.BuiltinChain(nameOrFile)
	if !builtin {
		description, err := os.ReadFile(nameOrFile)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("--chain must be a chain's file or one of %s, and %q is neither", strings.Join(poolstate.ChainNames(), ", "), nameOrFile)
		}
		if err == nil {
			chain, err = poolstate.ParseChain(description)
		}
		if err != nil {
			return nil, fmt.Errorf("--chain %s: %w", nameOrFile, err)
		}
	}
	if poolsFile == "" {
		return chain, nil
	}
	pools, err := readPools(poolsFile)
	if err != nil {
		return nil, err
	}
	chain.Pools = append(chain.Pools, pools...)
	return chain, nil
}

// readPools reads the file of --pools, in the format that its extension names.
func readPools(path string) ([]poolstate.Pool, error) {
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
