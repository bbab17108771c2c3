package main

import (
	"crypto/sha256"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/require"
)

// What the test chain's own tests show, such as that its blocks hold no bytecode, then holds for the recording.
func TestTheCommittedRecordingIsTheTestChain(t *testing.T) {
	fresh := t.TempDir()
	require.NoError(t, record(fresh))
	require.Equal(t, contents(t, fresh), contents(t, "../../../deploy/demo"), "run make demo-record")
}

// contents hashes the files decompressed, since another version of the compressor may give other bytes.
func contents(t *testing.T, dir string) map[string][sha256.Size]byte {
	blocks, err := filepath.Glob(filepath.Join(dir, "blocks", "*"))
	require.NoError(t, err)
	sums := map[string][sha256.Size]byte{}
	for _, path := range append(blocks, filepath.Join(dir, "chain.yaml")) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		if strings.HasSuffix(path, ".zst") {
			data, err = zstd.DecodeTo(nil, data)
			require.NoError(t, err)
		}
		sums[filepath.Base(path)] = sha256.Sum256(data)
	}
	return sums
}
