package clickhousetest

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"testing"

	driver "github.com/ClickHouse/clickhouse-go/v2"
	"github.com/bufbuild/protocompile"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	schemav1 "github.com/weir-data/weir/api/proto/sf/substreams/sink/sql/schema/v1"
	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/clickhouse"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/services/loader"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// module is an output message, and what it holds for each block of each fork.
type module struct {
	root    protoreflect.MessageDescriptor
	layout  schema.Layout
	plan    *codec.Plan
	payload func(block uint64, fork int) string // as protobuf JSON
}

// compile makes a module of the message Out in source.
func compile(t *testing.T, source string, payload func(block uint64, fork int) string) *module {
	t.Helper()
	files, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{
		Accessor: protocompile.SourceAccessorFromMap(map[string]string{
			schemav1.Path: schemav1.Source,
			"out.proto":   `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "` + schemav1.Path + `";` + source,
		}),
	})}).Compile(t.Context(), "out.proto")
	require.NoError(t, err)
	root := files[0].Messages().ByName("Out")
	derived, err := schema.Derive(root, schema.Options{})
	require.NoError(t, err)
	plan, err := codec.Compile(derived, codec.ClickHouse)
	require.NoError(t, err)
	return &module{root: root, layout: derived.Layout, plan: plan, payload: payload}
}

func (m *module) message(t *testing.T, block uint64, fork int) []byte {
	message := dynamicpb.NewMessage(m.root)
	require.NoError(t, protojson.Unmarshal([]byte(m.payload(block, fork)), message))
	wire, err := proto.Marshal(message)
	require.NoError(t, err)
	return wire
}

const balancesProto = `
	message Out { repeated Balance balances = 1; }
	message Balance {
		option (schema.table) = {name: "balance", clickhouse_table_options: {order_by_fields: [{name: "account"}]}};
		string account = 1;
		string amount = 2;
	}`

// balances writes the same accounts in every block, one of them twice, so that
// its declared order is no key. Forks differ in their values and in how many rows they have.
func balances(t *testing.T) *module { return compile(t, balancesProto, balancesPayload) }

func accountsOf(fork int) []string { return []string{"ann", "bob", "ann", "cat"}[:4-fork%2] }

func amount(block uint64, fork, row int) string { return fmt.Sprintf("%d/%d/%d", block, fork, row) }

func balancesPayload(block uint64, fork int) string {
	var rows []string
	for i, account := range accountsOf(fork) {
		rows = append(rows, fmt.Sprintf(`{"account": %q, "amount": %q}`, account, amount(block, fork, i)))
	}
	return `{"balances": [` + strings.Join(rows, ",") + `]}`
}

func hashOf(block uint64, fork int) string { return fmt.Sprintf("%d/%d", block, fork) }

// stretch is the blocks from start up to stop, of one fork.
type stretch struct {
	start, stop uint64
	fork        int
}

// reader looks at a dataset as a user does, through clickhouse-go.
type reader struct {
	t  *testing.T
	db *sql.DB
}

func newReader(t *testing.T, dsn string) reader {
	options, err := driver.ParseDSN(dsn)
	require.NoError(t, err)
	db := driver.OpenDB(options)
	t.Cleanup(func() { _ = db.Close() })
	return reader{t, db}
}

func (r reader) exec(statements ...string) {
	r.t.Helper()
	for _, statement := range statements {
		_, err := r.db.ExecContext(r.t.Context(), statement)
		require.NoError(r.t, err, statement)
	}
}

// lines returns each row as its values with spaces between them.
func (r reader) lines(query string) (lines []string) {
	r.t.Helper()
	rows, err := r.db.QueryContext(r.t.Context(), query)
	require.NoError(r.t, err, query)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(r.t, err)
	for rows.Next() {
		values := make([]any, len(columns))
		into := make([]any, len(columns))
		for i := range values {
			into[i] = &values[i]
		}
		require.NoError(r.t, rows.Scan(into...))
		lines = append(lines, strings.TrimSuffix(fmt.Sprintln(values...), "\n"))
	}
	require.NoError(r.t, rows.Err())
	return lines
}

// requireBalances compares both tables of a balances dataset, to a plain SELECT, with a chain.
func (r reader) requireBalances(chain ...stretch) {
	r.t.Helper()
	var blocks, amounts []string
	for _, s := range chain {
		for block := s.start; block < s.stop; block++ {
			blocks = append(blocks, hashOf(block, s.fork))
			for i := range accountsOf(s.fork) {
				amounts = append(amounts, amount(block, s.fork, i))
			}
		}
	}
	require.Equal(r.t, amounts, r.lines(`SELECT amount FROM balance ORDER BY _block_number_, _row_id_`))
	require.Equal(r.t, blocks, r.lines(`SELECT hash FROM _blocks_ ORDER BY number`))
}

func connect(t *testing.T, dsn string, options db.Options) (db.Database, error) {
	parsed, err := db.ParseDSN(dsn)
	require.NoError(t, err)
	options.Extras, options.Log = kinds.All{}.Extras, slog.Default()
	return clickhouse.Driver.Connect(t.Context(), parsed, options)
}

const connections = 6

// startLoader runs one replica of the loader.
func startLoader(t *testing.T, dsn string) loaderv1.LoaderServiceClient {
	t.Helper()
	db, err := connect(t, dsn, db.Options{Connections: connections})
	require.NoError(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := loader.New(loader.Config{Database: db, Connections: connections, Log: slog.New(slog.DiscardHandler)})
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- server.Serve(ctx, listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = conn.Close()
		stop()
		assert.NoError(t, <-served)
		db.Close()
	})
	return loaderv1.NewLoaderServiceClient(conn)
}

// edited returns dsn after edit.
func edited(t *testing.T, dsn string, edit func(*url.URL)) string {
	u, err := url.Parse(dsn)
	require.NoError(t, err)
	edit(u)
	return u.String()
}
