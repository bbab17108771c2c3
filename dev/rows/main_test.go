package rows

import (
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoreflect"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// target is an empty database, and a loader for it.
type target struct {
	dsn    string
	mode   db.WriteMode
	loader loaderv1.LoaderServiceClient
}

func newTarget(t *testing.T, dsn string, mode db.WriteMode) target {
	return target{dsn: dsn, mode: mode, loader: harness.Serve(t, dsn, mode)}
}

func eachPostgresMode(t *testing.T, test func(*testing.T, target)) {
	for _, mode := range []db.WriteMode{db.WriteCopy, db.WriteBatchInsert, db.WriteRowInsert} {
		t.Run(string(mode), func(t *testing.T) { test(t, newTarget(t, testdb.Postgres(t), mode)) })
	}
}

// eachTarget runs test for every way that rows can be written.
func eachTarget(t *testing.T, test func(*testing.T, target)) {
	eachPostgresMode(t, test)
	t.Run("clickhouse", func(t *testing.T) { test(t, newTarget(t, testdb.ClickHouse(t), db.WriteAuto)) })
}

func eachDatabase(t *testing.T, test func(*testing.T, target)) {
	harness.EachDatabase(t, func(t *testing.T, dsn string) { test(t, newTarget(t, dsn, db.WriteAuto)) })
}

func (db target) clickHouse() bool { return harness.IsClickHouse(db.dsn) }

// config loads the payloads as blocks 0, 1 and so on.
func (db target) config(t *testing.T, root protoreflect.MessageDescriptor, payloads ...[]byte) extractor.Config {
	return harness.Config(t, db.loader, root, harness.Payloads(payloads...), span.Span{Stop: uint64(len(payloads))})
}

func (db target) load(t *testing.T, root protoreflect.MessageDescriptor, payloads ...[]byte) {
	t.Helper()
	require.NoError(t, harness.Extract(t.Context(), db.config(t, root, payloads...)))
}

func (db target) query(t *testing.T, statement string) [][]string {
	t.Helper()
	return harness.Query(t, db.dsn, statement)
}

func wires(t *testing.T, root protoreflect.MessageDescriptor, texts ...string) (payloads [][]byte) {
	t.Helper()
	for _, text := range texts {
		payloads = append(payloads, prototest.Wire(t, root, text))
	}
	return payloads
}
