// Package testenv finds test data that is too large to live in the repository.
package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Mainnet returns the folder of recorded Ethereum blocks, ../shared/mainnet
// from the root of the checkout. Where it is absent the test is skipped.
func Mainnet(t testing.TB) string {
	t.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	root := filepath.Join(filepath.Dir(thisFile), "..", "..")
	dir := filepath.Join(root, "..", "shared", "mainnet")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("no recorded mainnet blocks: %v", err)
	}
	return dir
}
