package main

import (
	"github.com/weir-data/weir/pkg/poolstate"
)

func readPools(path string) ([]poolstate.Pool, error) {
	c, err := loadChain("mainnet", path)
	if err != nil {
		return nil, err
	}
	return c.Pools, nil
}
