package spkg

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// pack has the `substreams` command make a package of a manifest, or of a folder's substreams.yaml.
func pack(ctx context.Context, manifest string, isFolder bool) ([]byte, error) {
	if isFolder {
		manifest = filepath.Join(manifest, "substreams.yaml")
		if _, err := os.Stat(manifest); err != nil {
			return nil, errors.New("the folder has no substreams.yaml: give a manifest, or the .spkg file that `substreams pack` writes")
		}
	}
	command, err := exec.LookPath("substreams")
	if err != nil {
		return nil, fmt.Errorf("not a built package, and no `substreams` command is on PATH: run `substreams pack %s`, and give the .spkg file that it writes", manifest)
	}
	folder, err := os.MkdirTemp("", "weir-pack-")
	if err == nil {
		defer os.RemoveAll(folder)
		manifest, err = filepath.Abs(manifest) // So that it is taken for no flag, and for no name in the registry.
	}
	if err != nil {
		return nil, fmt.Errorf("pack it: %w", err)
	}
	packed := filepath.Join(folder, "packed.spkg")
	if said, err := exec.CommandContext(ctx, command, "pack", manifest, "--output-file", packed).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("`substreams pack` failed (%w): %s", err, bytes.TrimSpace(said))
	}
	data, err := os.ReadFile(packed)
	if err != nil {
		return nil, errors.New("`substreams pack` wrote no package: run it yourself, and give the .spkg file")
	}
	return data, nil
}
