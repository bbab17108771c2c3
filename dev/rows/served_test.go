package rows

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/internal/prototest"
)

// served is a package, and an endpoint whose first blocks are given.
type served struct {
	pkg, endpoint string
}

func serve(t *testing.T, root protoreflect.MessageDescriptor, payloads ...[]byte) served {
	server := scripted.Start(t, scripted.Options{Head: uint64(len(payloads)) + 5, Payload: func(number uint64, _ int) []byte {
		if number < uint64(len(payloads)) {
			return payloads[number]
		}
		return nil
	}})
	return served{pkg: scripted.WritePackage(t, root, 0), endpoint: server.Endpoint()}
}

// serveText takes declarations with a message Out, and each block in the protobuf text format.
func serveText(t *testing.T, declarations string, blocks ...string) served {
	root := prototest.Message(t, declarations, "Out")
	return serve(t, root, wires(t, root, blocks...)...)
}

func (s served) command(name string, flags ...string) []string {
	return slices.Concat([]string{name, s.pkg, "-e", s.endpoint}, flags)
}

// sink loads the blocks below stop.
func (s served) sink(dsn, stop string, flags ...string) []string {
	return append(s.command("sink", "--dsn", dsn, "-t", stop), flags...)
}

// saveProto writes declarations as a user's proto3 file.
func saveProto(t *testing.T, declarations string) string {
	path := filepath.Join(t.TempDir(), "override.proto")
	require.NoError(t, os.WriteFile(path, []byte(`syntax = "proto3"; package test;
		import "sf/substreams/sink/sql/schema/v1/schema.proto";`+declarations), 0o600))
	return path
}

// eraseBlock damages a dataset, so that a repair has a block to load again.
func (db target) eraseBlock(t *testing.T, table, block string) {
	db.query(t, "DELETE FROM "+table+" WHERE _block_number_ = "+block)
}
