package harness

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/reflect/protoreflect"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/db/clickhouse"
	"github.com/weir-data/weir/db/postgres"
	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/loader"
)

const connections = 8

// poolKind is the only kind that a loader must know of.
var poolKind = kinds.All{pools.Kind(pools.List{})}

// Log writes to the test's output.
func Log(t testing.TB) *slog.Logger { return slog.New(slog.NewTextHandler(t.Output(), nil)) }

// Connect opens either database as a loader does, until the test ends.
func Connect(t testing.TB, dsn string, mode db.WriteMode) db.Database {
	t.Helper()
	parsed, err := db.ParseDSN(dsn)
	require.NoError(t, err)
	driver, err := db.Drivers{postgres.Driver, clickhouse.Driver}.For(parsed)
	require.NoError(t, err)
	database, err := driver.Connect(t.Context(), parsed, db.Options{Connections: connections, WriteMode: mode, Extras: poolKind.Extras, Log: Log(t)})
	require.NoError(t, err)
	t.Cleanup(database.Close)
	return database
}

// Serve runs a loader in this process, on a loopback port, until the test ends.
func Serve(t testing.TB, dsn string, mode db.WriteMode) loaderv1.LoaderServiceClient {
	t.Helper()
	server := loader.New(loader.Config{Database: Connect(t, dsn, mode), Connections: connections, ReadBack: poolKind.ReadBack, Log: Log(t)})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	served := make(chan error, 1)
	serving, stop := context.WithCancel(context.Background())
	go func() { served <- server.Serve(serving, listener) }()
	t.Cleanup(func() {
		stop()
		require.NoError(t, <-served)
	})
	return loaderv1.NewLoaderServiceClient(Dial(t, listener.Addr().String()))
}

// Dial connects to a loader without TLS, until the test ends.
func Dial(t testing.TB, addr string) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Config is an extractor with a fresh spool, of a module whose payloads are output messages.
func Config(t testing.TB, client loaderv1.LoaderServiceClient, output protoreflect.MessageDescriptor, source extractor.Source, blocks span.Span) extractor.Config {
	return extractor.Config{
		Source:         source,
		Module:         extractor.Module{Identity: &loaderv1.Module{Package: "test", Name: "map_test", Hash: "1"}, Output: output},
		Loader:         client,
		Blocks:         span.Union(blocks),
		Lowest:         &blocks.Start,
		Spool:          extractor.SpoolConfig{Dir: t.TempDir(), MaxSize: 1 << 30},
		Workers:        2,
		WriteDuration:  time.Second,
		MaxSegmentSize: 64 << 20,
		Log:            Log(t),
	}
}

// Extract runs an extractor in this process, to its end.
func Extract(ctx context.Context, c extractor.Config) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	ex, err := extractor.New(c)
	if err != nil {
		return err
	}
	defer func() { _ = ex.Close() }()
	return ex.Run(ctx)
}

// SourceFunc is an extractor.Source that a test scripts.
type SourceFunc func(context.Context, extractor.Request, extractor.Receiver) error

// Stream implements extractor.Source.
func (f SourceFunc) Stream(ctx context.Context, req extractor.Request, r extractor.Receiver) error {
	return f(ctx, req, r)
}

// FinalBlock is a block that no reorg can remove, with a hash and a time made from its number.
func FinalBlock(number uint64, payload []byte) extractor.Block {
	return extractor.Block{
		Number: number, Hash: fmt.Sprintf("%064x", number), Time: time.Unix(1_700_000_000+12*int64(number), 0),
		ReversibleFrom: number + 1, Payload: payload,
	}
}

// Payloads is a source of final blocks, numbered from 0.
func Payloads(payloads ...[]byte) extractor.Source {
	return SourceFunc(func(_ context.Context, req extractor.Request, r extractor.Receiver) error {
		for n := req.Start; n < min(req.Stop, uint64(len(payloads))); n++ {
			if err := r.Block(FinalBlock(n, payloads[n])); err != nil {
				return err
			}
		}
		return nil
	})
}
