// Command record writes the start of the test chain into a folder, as the demo's input.
// It is apart from the demo so that the demo needs neither go-ethereum nor npm.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/weir-data/weir/dev/testchain"
)

// length is enough blocks for every kind of traffic.
const length = 200

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: record FOLDER")
	}
	if err := record(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func record(dir string) error {
	chain, err := testchain.Generate(testchain.DefaultSeed, length)
	if err != nil {
		return err
	}
	if err := chain.WriteMerged(filepath.Join(dir, "blocks"), testchain.Extended); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "chain.yaml"), testchain.DescriptionYAML(), 0o644)
}
