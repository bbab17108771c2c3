// Command pack turns the wasm that cargo built into the files that package
// substreams embeds. `make packages` runs it.
//
//	pack WASM_DIR OUT_DIR
package main

import (
	"errors"
	"log"
	"os"
	"path/filepath"

	"github.com/weir-data/weir/substreams"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: pack WASM_DIR OUT_DIR")
	}
	if err := pack(os.Args[1], os.Args[2]); err != nil {
		log.Fatal("pack: ", err)
	}
}

func pack(from, to string) error {
	parentWasm, err := os.ReadFile(filepath.Join(from, "pools.wasm"))
	if err != nil {
		return err
	}
	childWasm, err := os.ReadFile(filepath.Join(from, "pool_state.wasm"))
	if err != nil {
		return err
	}
	parent, err := substreams.Release(parentWasm)
	if err != nil {
		return err
	}
	packed, err := parent.Marshal()
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(to, "pools.spkg"), packed, 0o644),
		os.WriteFile(filepath.Join(to, "pool-state.wasm"), childWasm, 0o644),
	)
}
