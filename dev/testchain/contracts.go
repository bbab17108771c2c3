package testchain

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/gofrs/flock"
)

//go:embed contracts/*.sol contracts/*.json contracts/build.js
var sources embed.FS

// contracts holds what contracts/build.js prints, by contract name.
type contracts map[string]*struct {
	ABI  abi.ABI
	Code string
}

// contract is an address, and the name of the ABI that it speaks.
type contract struct {
	kind    string
	address common.Address
}

// values is what a method returned.
type values []any

func (v values) big(i int) *big.Int { return v[i].(*big.Int) }

var loadContracts = sync.OnceValues(func() (contracts, error) {
	artifacts, err := cachedArtifacts()
	if err != nil {
		return nil, fmt.Errorf("build the test chain's contracts (needs node and npm): %w", err)
	}
	var loaded contracts
	return loaded, json.Unmarshal(artifacts, &loaded)
})

func cachedArtifacts() ([]byte, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "weir", "testchain-"+sourcesDigest())
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()

	path := filepath.Join(dir, "artifacts.json")
	// A build that was killed may have left half a file.
	if artifacts, err := os.ReadFile(path); err == nil && json.Valid(artifacts) {
		return artifacts, nil
	}
	artifacts, err := buildArtifacts()
	if err != nil {
		return nil, err
	}
	return artifacts, os.WriteFile(path, artifacts, 0o644)
}

func sourcesDigest() string {
	digest := sha256.New()
	for _, name := range must(fs.Glob(sources, "contracts/*")) {
		digest.Write(must(sources.ReadFile(name)))
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}

func buildArtifacts() ([]byte, error) {
	dir, err := os.MkdirTemp("", "weir-contracts-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	if err := os.CopyFS(dir, must(fs.Sub(sources, "contracts"))); err != nil {
		return nil, err
	}
	if _, err := output(dir, "npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"); err != nil {
		return nil, err
	}
	return output(dir, "node", "build.js")
}

func output(dir, name string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return stdout, nil
}
