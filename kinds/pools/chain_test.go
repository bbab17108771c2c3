package pools

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAnEmptyPoolsFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pools.jsonl")
	require.NoError(t, os.WriteFile(path, []byte("\ufeff\r\n"), 0o600))
	_, err := readList(path)
	require.ErrorContains(t, err, path+": it lists no pool")
}
