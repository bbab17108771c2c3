package rows

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/protofile"
)

// documentedProto saves one of the .proto examples in docs/tables.md.
func documentedProto(t *testing.T, index int) string {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "tables.md"))
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "events.proto")
	require.NoError(t, os.WriteFile(path, regexp.MustCompile("(?s)```proto\n(.*?)```").FindAllSubmatch(page, -1)[index][1], 0o600))
	return path
}

// endpointOf serves the same output for every block.
func endpointOf(t *testing.T, root protoreflect.MessageDescriptor, text string) string {
	payload := prototest.Wire(t, root, text)
	return scripted.Start(t, scripted.Options{Head: 10, Payload: func(uint64, int) []byte { return payload }}).Endpoint()
}

func TestAnOverrideGivesAnUnannotatedPackageItsTables(t *testing.T) {
	root := prototest.Message(t, `message Events { repeated Pool pools = 1; } message Pool { string id = 1; Fee fee = 2; repeated Swap swaps = 3; }
		message Fee { uint32 bps = 1; } message Swap { string trader = 1; optional string amount = 2; }`, "Events")
	pkg := scripted.WritePackage(t, root, 0)
	endpoint := endpointOf(t, root, `pools {id: "p" fee {bps: 30} swaps {trader: "a" amount: "7"} swaps {trader: "b"}}`)
	extracted := strings.Fields(harness.Run(t, "package", "extract-proto", pkg, "--sql", "-o", t.TempDir()))[0]

	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		bare := harness.Start(t, "setup", pkg, "--dsn", dsn, "--schema", "bare")
		bare.Succeeds()
		assert.Contains(t, bare.Stderr(), "no keys: add them to the file that `weir package extract-proto --sql` writes")
		// A dataset takes only the tables that it has.
		harness.Run(t, "setup", pkg, "--dsn", dsn, "--schema", "bare", "--proto-file-override", extracted)

		annotated := []string{"sink", pkg, "-e", endpoint, "-t", "1", "--dsn", dsn, "--proto-file-override", documentedProto(t, 0)}
		assert.Contains(t, harness.Fail(t, append(annotated, "--schema", "bare")...), `retires table "Pool"`)
		run := harness.Start(t, annotated...)
		run.Succeeds()
		assert.NotContains(t, run.Stderr(), "no keys")
		assert.Equal(t, [][]string{{"p", "a", "7"}, {"p", "b", "NULL"}}, harness.Query(t, dsn, "SELECT id, trader, amount FROM swaps ORDER BY trader"))
	})
}

func TestDatabaseChangesFillTheUsersMessages(t *testing.T) {
	source := filepath.Join(t.TempDir(), "database.proto")
	require.NoError(t, os.WriteFile(source, []byte(`syntax = "proto3"; package sf.substreams.sink.database.v1;
		message DatabaseChanges { repeated Change changes = 1; }
		message Change { string table = 1; string pk = 2; int32 operation = 4; repeated Field fields = 5; }
		message Field { string name = 1; string value = 2; }`), 0o600))
	file, err := protofile.Compile(t.Context(), source, nil)
	require.NoError(t, err)
	changes := file.Messages().Get(0)
	pkg := scripted.WritePackage(t, changes, 0)

	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		sink := func(operation int, column string) []string {
			text := fmt.Sprintf(`changes {table: "erc20_transfer" pk: "a" operation: %d fields {name: %q value: "5"}}`, operation, column)
			return []string{"sink", pkg, "-e", endpointOf(t, changes, text), "-t", "1", "--dsn", dsn, "--proto-file-override", documentedProto(t, 1)}
		}
		assert.Contains(t, harness.Fail(t, sink(2, "amount")...), `block 0: table "erc20_transfer": the module emits an update`)
		assert.Contains(t, harness.Fail(t, sink(1, "gas")...), `column "gas": message Erc20Transfer has no such field`)
		harness.Run(t, sink(1, "amount")...)
		assert.Equal(t, [][]string{{"a", "NULL", "5"}}, harness.Query(t, dsn, "SELECT id, at, amount FROM erc20_transfer"))
	})
}

func TestSegmentsLeaveNoFileOpen(t *testing.T) {
	root := prototest.Message(t, `message Out { string text = 1; }`, "Out")
	pkg, payload := scripted.WritePackage(t, root, 0), prototest.Wire(t, root, `text: "x"`)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		server := scripted.Start(t, scripted.Options{Head: 5, FinalityLag: 5, Payload: func(uint64, int) []byte { return payload }})
		p := harness.Start(t, "sink", pkg, "-e", server.Endpoint(), "--dsn", dsn)
		// At the head each block is a segment.
		openAfter := func(blocks uint64) int {
			server.Push(blocks)
			p.Until("it reaches the head", func() bool {
				rows, _ := harness.TryQuery(t.Context(), dsn, "SELECT max(number) FROM _blocks_")
				return len(rows) == 1 && slices.Equal(rows[0], []string{fmt.Sprint(server.Head())})
			})
			open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.PID()))
			require.NoError(t, err)
			return len(open)
		}
		const segments, poolSize = 50, 8 // The pool may still grow.
		before := openAfter(5)
		assert.Less(t, openAfter(segments)-before, 2*poolSize)
	})
}
