// Package enginetest runs the real Substreams engine, dev/engine, for a test. Its
// own tests stream Weir's packages through it.
package enginetest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testdb"
)

// Finality is how far below the head a block is final. No fork may go deeper.
const Finality = 12

// Engine is a running endpoint. It ends with its test.
type Engine struct {
	// Endpoint is what -e takes: http://host:port.
	Endpoint string

	dir   string
	input io.Writer
}

// binary has the go command build the engine, or find it in the build cache.
var binary = sync.OnceValues(func() (string, error) {
	_, here, _, _ := runtime.Caller(0)
	var log bytes.Buffer
	build := exec.Command("go", "tool", "-n", "engine")
	build.Dir, build.Env, build.Stderr = filepath.Join(here, "../../engine"), append(os.Environ(), "GOWORK=off"), &log
	path, err := build.Output()
	if err != nil {
		return "", fmt.Errorf("build the engine: %w\n%s", err, &log)
	}
	return string(bytes.TrimSpace(path)), nil
})

// Start serves a chain of Firehose blocks, under the network name that a client
// checks. The first block is the lowest that can be streamed. Flags go to dev/engine.
func Start(t testing.TB, network string, blocks [][]byte, flags ...string) *Engine {
	t.Helper()
	path, err := binary()
	require.NoError(t, err)
	port, err := testdb.FreePort()
	require.NoError(t, err)
	address := net.JoinHostPort("127.0.0.1", strconv.Itoa(port))

	e := &Engine{Endpoint: "http://" + address, dir: t.TempDir()}
	var log bytes.Buffer
	cmd := exec.Command(path, "-dir", e.dir, "-port", strconv.Itoa(port), "-network", network,
		"-history", strconv.Itoa(len(blocks)), "-finality", strconv.Itoa(Finality))
	cmd.Args = append(cmd.Args, flags...)
	// A provider gives a request its second worker only after some seconds.
	cmd.Env = append(os.Environ(), "SUBSTREAMS_WORKERS_RAMPUP_TIME=0s")
	cmd.Stdout, cmd.Stderr = &log, &log
	e.input, err = cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("the engine's log:\n%s", &log)
		}
	})

	e.Push(t, blocks...)
	require.Eventually(t, func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 20*time.Millisecond, "the engine does not listen")
	return e
}

// Push sends live blocks. A fork takes over once it is the longest chain. The
// engine drops a stream that falls a hundred blocks behind.
func (e *Engine) Push(t testing.TB, blocks ...[]byte) {
	t.Helper()
	for _, block := range blocks {
		_, err := e.input.Write(protowire.AppendBytes(nil, block))
		require.NoError(t, err)
	}
}

// CachedHashes returns the hashes under which the engine has cached modules' results.
func (e *Engine) CachedHashes(t testing.TB) []string {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(e.dir, "cache"))
	require.NoError(t, err)
	var hashes []string
	for _, entry := range entries {
		hashes = append(hashes, entry.Name())
	}
	return hashes
}

// Bury returns blocks followed by enough empty ones that all of them are final and
// merged, so that the engine serves them from its workers and its cache, as in a backfill.
func Bury(t testing.TB, blocks [][]byte) [][]byte {
	t.Helper()
	// The engine keeps back the last whole bundle of final blocks, and the one after it.
	const depth = 200 + Finality + 1
	last := new(poolstatev1.Block)
	require.NoError(t, proto.Unmarshal(blocks[len(blocks)-1], last))
	buried := append([][]byte(nil), blocks...)
	for range depth {
		hash := sha256.Sum256(last.GetHash())
		last = &poolstatev1.Block{Ver: last.GetVer(), Number: last.GetNumber() + 1, Hash: hash[:], Header: &poolstatev1.BlockHeader{
			ParentHash: last.GetHash(),
			Timestamp:  timestamppb.New(last.GetHeader().GetTimestamp().AsTime().Add(time.Second)),
		}}
		block, err := proto.Marshal(last)
		require.NoError(t, err)
		buried = append(buried, block)
	}
	return buried
}
