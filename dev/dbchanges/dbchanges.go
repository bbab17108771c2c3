// Package dbchanges makes the packages and the outputs of modules that emit DatabaseChanges, for package scripted to serve.
package dbchanges

import (
	_ "embed"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/wire"
)

// Operation is numbered as on the wire.
type Operation uint64

// The operations.
const (
	Create Operation = iota + 1
	Update
	Delete
	Upsert
)

// Texts are values by column. A field's name may begin with set:, add:, max:, min: or set_if_null:.
type Texts = map[string]string

// Change has the single key PK, unless it has Keys.
type Change struct {
	Op           Operation
	Table, PK    string
	Keys, Fields Texts
}

// updateOps are in the order of their numbers on the wire.
var updateOps = []string{"", "set", "add", "max", "min", "set_if_null"}

// SplitField returns the update operation and the column of a name in Fields.
func SplitField(name string) (updateOp, column string) {
	if updateOp, column, ok := strings.Cut(name, ":"); ok && slices.Contains(updateOps, updateOp) {
		return updateOp, column
	}
	return "", name
}

// Encode returns a DatabaseChanges message.
func Encode(changes ...Change) (out []byte) {
	pair := func(name, value string) []byte { return wire.AppendBytes(wire.AppendBytes(nil, 1, name), 2, value) }
	for ordinal, c := range changes {
		message := wire.AppendBytes(nil, 1, c.Table)
		if c.Keys == nil {
			message = wire.AppendBytes(message, 2, c.PK)
		} else {
			var keys []byte
			for _, name := range slices.Sorted(maps.Keys(c.Keys)) {
				keys = wire.AppendBytes(keys, 1, pair(name, c.Keys[name]))
			}
			message = wire.AppendBytes(message, 6, keys)
		}
		message = wire.AppendVarint(wire.AppendVarint(message, 3, uint64(ordinal)), 4, uint64(c.Op))
		for _, name := range slices.Sorted(maps.Keys(c.Fields)) {
			updateOp, column := SplitField(name)
			message = wire.AppendBytes(message, 5, wire.AppendVarint(pair(column, c.Fields[name]), 4, uint64(slices.Index(updateOps, updateOp))))
		}
		out = wire.AppendBytes(out, 1, message)
	}
	return out
}

//go:embed package.txtpb
var packageText []byte

// WritePackage saves a package whose module begins at block 1, and returns its path. An empty script leaves out its schema.sql.
func WritePackage(t testing.TB, script string) string {
	t.Helper()
	pkg := new(pbsubstreams.Package)
	require.NoError(t, prototext.Unmarshal(packageText, pkg))
	if script != "" {
		const postgres = 1
		config := wire.AppendVarint(wire.AppendBytes(nil, 1, script), 7, postgres)
		pkg.SinkModule, pkg.SinkConfig = "db_out", &anypb.Any{TypeUrl: "sf.substreams.sink.sql.v1.Service", Value: config}
	}
	path := filepath.Join(t.TempDir(), "changes.spkg")
	require.NoError(t, scripted.SavePackage(path, pkg))
	return path
}
