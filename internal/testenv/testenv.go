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
	return shared(t, "recorded mainnet blocks", "mainnet")
}

// UpstreamDumps is Mainnet for the databases that `substreams sink` has left, in ../shared/upstream/dumps.
func UpstreamDumps(t testing.TB) string {
	t.Helper()
	return shared(t, "dumps of upstream's sink", "upstream/dumps")
}

func shared(t testing.TB, what, folder string) string {
	t.Helper()
	_, thisFile, _, _ := runtime.Caller(0)
	root := filepath.Join(filepath.Dir(thisFile), "..", "..")
	dir := filepath.Join(root, "..", "shared", folder)
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("no %s: %v", what, err)
	}
	return dir
}
