package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/jackc/pgx/v5"
	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/workload"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/schema"
)

const (
	usualCommand = "usual"
	// usualBatch is the blocks of one commit, about 100,000 rows.
	usualBatch    = 300
	rowsPerInsert = 1000
)

// usual is a sink as they are usually written. It decodes one batch while it writes the one before.
func (a *arena) usual(method string) contender {
	return contender{name: "the usual way: " + method, load: func(dsn string, start func()) clientCPU {
		chain := scripted.Start(a.t, scripted.Options{Head: a.blocks(), NoCompression: true, Payload: func(n uint64, _ int) []byte { return a.payloads[n] }})
		defer chain.Stop()
		start()
		sink := harness.StartCommand(a.t, exec.Command(os.Args[0], usualCommand, method, a.workload.Name, chain.Address(), fmt.Sprint(a.blocks()), dsn))
		sink.Succeeds()
		return clientCPU{client: cpuOf(sink)}
	}}
}

func runUsual(args []string) error {
	method, name, endpoint, dsn := args[0], args[1], args[2], args[4]
	w := workloads[slices.IndexFunc(workloads, func(w workload.Workload) bool { return w.Name == name })]
	stop, stopErr := strconv.ParseUint(args[3], 10, 64)
	derived, err := schema.Derive(w.Output(), schema.Options{})
	if err := errors.Join(stopErr, err); err != nil {
		return err
	}
	batches := make(chan [][][]any, 1)
	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error {
		defer close(batches)
		req := &pbrpc.Request{StopBlockNum: stop, ProductionMode: true, OutputModule: scripted.Module, Modules: scripted.Package(w.Output(), 0).GetModules()}
		return decodeStream(ctx, endpoint, req, newWalker(derived, harness.IsClickHouse(dsn)), batches)
	})
	group.Go(func() error {
		if harness.IsClickHouse(dsn) {
			return appendBatches(ctx, dsn, derived.Layout, batches)
		}
		return writeBatches(ctx, dsn, derived.Layout, batches, map[string]tableWriter{"CopyFrom": copyFrom, "multi-row INSERT": insertMany}[method])
	})
	return group.Wait()
}

func decodeStream(ctx context.Context, endpoint string, req *pbrpc.Request, w *walker, batches chan<- [][][]any) error {
	conn, err := grpc.NewClient(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithReadBufferSize(256<<10))
	if err != nil {
		return err
	}
	defer conn.Close()
	stream, err := pbrpc.NewStreamClient(conn).Blocks(ctx, req)
	if err != nil {
		return err
	}
	for ended := false; !ended; {
		resp, err := stream.Recv()
		if ended = errors.Is(err, io.EOF); err != nil && !ended {
			return err
		}
		if data := resp.GetBlockScopedData(); data != nil {
			block := codec.Block{Number: data.GetClock().GetNumber(), Hash: data.GetClock().GetId(), Time: data.GetClock().GetTimestamp().AsTime()}
			if err := w.add(block, data.GetOutput().GetMapOutput().GetValue()); err != nil {
				return err
			}
		}
		if ended || len(w.tables[0]) == usualBatch {
			select {
			case batches <- w.take():
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
	return nil
}

type tableWriter func(ctx context.Context, tx pgx.Tx, table schema.Table, rows [][]any) error

func writeBatches(ctx context.Context, dsn string, layout schema.Layout, batches <-chan [][][]any, write tableWriter) error {
	conn, err := pgx.Connect(ctx, dsn)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for batch := range batches {
		if err := pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
			for i, rows := range batch {
				err = errors.Join(err, write(ctx, tx, layout.Tables[i], rows))
			}
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func copyFrom(ctx context.Context, tx pgx.Tx, table schema.Table, rows [][]any) error {
	var columns []string
	for _, column := range table.PostgresColumns() {
		columns = append(columns, column.Name)
	}
	_, err := tx.CopyFrom(ctx, pgx.Identifier{table.Name}, columns, pgx.CopyFromRows(rows))
	return err
}

// insertMany leaves it to pgx to prepare each statement once.
func insertMany(ctx context.Context, tx pgx.Tx, table schema.Table, rows [][]any) error {
	statements := map[int]string{}
	for some := range slices.Chunk(rows, rowsPerInsert) {
		if statements[len(some)] == "" {
			statements[len(some)] = insertStatement(table.Name, len(some), len(some[0]))
		}
		if _, err := tx.Exec(ctx, statements[len(some)], slices.Concat(some...)...); err != nil {
			return err
		}
	}
	return nil
}

func insertStatement(table string, rows, columns int) string {
	tuples := make([]string, rows)
	for row := range tuples {
		values := make([]string, columns)
		for column := range values {
			values[column] = "$" + strconv.Itoa(row*columns+column+1)
		}
		tuples[row] = "(" + strings.Join(values, ",") + ")"
	}
	return "INSERT INTO " + table + " VALUES " + strings.Join(tuples, ",")
}

func appendBatches(ctx context.Context, dsn string, layout schema.Layout, batches <-chan [][][]any) error {
	options, err := clickhouse.ParseDSN(dsn + "?async_insert=0")
	if err != nil {
		return err
	}
	conn, err := clickhouse.Open(options)
	if err != nil {
		return err
	}
	defer conn.Close()
	for batch := range batches {
		for i, rows := range batch {
			insert, err := conn.PrepareBatch(ctx, "INSERT INTO "+layout.Tables[i].Name)
			if err != nil {
				return err
			}
			for _, row := range rows {
				if err := insert.Append(row...); err != nil {
					return err
				}
			}
			if err := insert.Send(); err != nil {
				return err
			}
		}
	}
	return nil
}
