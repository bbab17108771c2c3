package rows

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/internal/prototest"
	"github.com/weir-data/weir/pkg/wire"
	"github.com/weir-data/weir/services/extractor"
)

const numberedProto = `message Out { repeated Row rows = 1; }
	message Row { option (schema.table) = {name: "numbered"}; int64 n = 1 [(schema.field).primary_key = true]; string filler = 2; }`

// numbered has count rows in each block, numbered from 0 across them all.
func numbered(blocks, count, size int) (payloads [][]byte) {
	filler := strings.Repeat("x", size)
	for block := range blocks {
		var payload []byte
		for i := range count {
			payload = wire.AppendBytes(payload, 1, wire.AppendBytes(wire.AppendVarint(nil, 1, uint64(block*count+i)), 2, filler))
		}
		payloads = append(payloads, payload)
	}
	return payloads
}

func (db target) requireNumbered(t *testing.T, blocks, count int) {
	require.Equal(t, [][]string{{fmt.Sprint(blocks * count), fmt.Sprint(blocks * count)}}, db.query(t, fmt.Sprintf(
		"SELECT count(*), count(DISTINCT n) FROM numbered WHERE n >= _block_number_ * %d AND n < (_block_number_ + 1) * %[1]d", count)))
	require.Contains(t, harness.Run(t, "verify", "--dsn", db.dsn), ": 0 findings")
}

func TestHugeBlocksAreCutIntoChunks(t *testing.T) {
	eachDatabase(t, func(t *testing.T, db target) {
		db.load(t, prototest.Message(t, numberedProto, "Out"), numbered(2, 35_000, 1000)...)
		db.requireNumbered(t, 2, 35_000)
	})
}

// watchedLoader holds every Apply back until the spool has filled, and counts those that come ahead and are committed.
type watchedLoader struct {
	loaderv1.LoaderServiceClient
	filled <-chan struct{}
	ahead  *atomic.Int64
}

type watchedApply struct {
	loaderv1.LoaderService_ApplyClient
	isAhead bool
	count   *atomic.Int64
}

func (l watchedLoader) Apply(ctx context.Context, options ...grpc.CallOption) (loaderv1.LoaderService_ApplyClient, error) {
	<-l.filled
	stream, err := l.LoaderServiceClient.Apply(ctx, options...)
	return &watchedApply{LoaderService_ApplyClient: stream, count: l.ahead}, err
}

func (a *watchedApply) Send(req *loaderv1.ApplyRequest) error {
	a.isAhead = a.isAhead || req.GetBegin().GetAhead()
	return a.LoaderService_ApplyClient.Send(req)
}

func (a *watchedApply) CloseAndRecv() (*loaderv1.ApplyResponse, error) {
	resp, err := a.LoaderService_ApplyClient.CloseAndRecv()
	if err == nil && a.isAhead {
		a.count.Add(1)
	}
	return resp, err
}

func TestABackfillCommitsLittleAtATimeBesideLiveBlocks(t *testing.T) {
	const blocks, count = 60, 500 // 30 MB.
	output, payloads := prototest.Message(t, numberedProto, "Out"), numbered(blocks, count, 1000)
	for _, live := range []bool{false, true} {
		target := newTarget(t, testdb.Postgres(t), db.WriteAuto)
		config := target.config(t, output, payloads...)
		config.WriteDuration = time.Minute
		firstIsAnswered := func() bool { // A backfill's first segment has nine of these blocks.
			landed, _ := harness.TryQuery(t.Context(), target.dsn, "SELECT 1 FROM _blocks_ WHERE number = 8")
			spooled, _ := filepath.Glob(filepath.Join(config.Spool.Dir, "*.weirseg"))
			return len(landed) > 0 && len(spooled) == 0
		}
		config.Source = harness.SourceFunc(func(ctx context.Context, _ extractor.Request, r extractor.Receiver) error {
			for n, payload := range payloads {
				block := harness.FinalBlock(uint64(n), payload)
				block.Live = live && n == 0
				if err := r.Block(block); err != nil {
					return err
				}
				for n == 11 && ctx.Err() == nil && !firstIsAnswered() {
					time.Sleep(10 * time.Millisecond)
				}
			}
			return nil
		})
		require.NoError(t, harness.Extract(t.Context(), config))
		target.requireNumbered(t, blocks, count)
		large := target.query(t, "SELECT min(number), count(*) FROM _blocks_ WHERE number > 11 GROUP BY xmin::text HAVING count(*) > 5")
		require.Equal(t, live, len(large) == 0, "commits of over 2 MiB: %v", large)
	}
}

func TestOneStreamUsesSeveralConnectionsUnlessTablesHaveKeysOrBlocksAreLive(t *testing.T) {
	for _, with := range []string{"", "a key", "a live block"} {
		target, payloads := newTarget(t, testdb.Postgres(t), db.WriteAuto), numbered(80, 10, 10)
		config, filled := target.config(t, prototest.Message(t, numberedProto, "Out"), payloads...), make(chan struct{})
		watched := watchedLoader{target.loader, filled, new(atomic.Int64)}
		config.Loader, config.MaxSegmentSize = watched, 1
		config.Source = harness.SourceFunc(func(ctx context.Context, req extractor.Request, r extractor.Receiver) error {
			defer close(filled)
			switch with {
			case "a key":
				target.query(t, "CREATE UNIQUE INDEX ON numbered (n)")
			case "a live block":
				first := harness.FinalBlock(0, payloads[0])
				first.Live, req.Start = true, 1
				if err := r.Block(first); err != nil {
					return err
				}
			}
			return harness.Payloads(payloads...).Stream(ctx, req, r)
		})
		require.NoError(t, harness.Extract(t.Context(), config))
		target.requireNumbered(t, 80, 10)
		require.Equal(t, with != "", watched.ahead.Load() == 0, "%d came ahead with %q", watched.ahead.Load(), with)
	}
}
