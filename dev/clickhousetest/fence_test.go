package clickhousetest

import (
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

// atEveryMessage runs scenario for n = 0, 1, 2 and so on, until one is over
// before its fault. Many run at once, since most of their time goes into waiting.
func atEveryMessage(t *testing.T, scenario func(t *testing.T, n int) (tripped bool)) {
	var next atomic.Int64
	var passedTheEnd atomic.Bool
	var workers sync.WaitGroup
	for range 12 {
		workers.Go(func() {
			for !passedTheEnd.Load() && !t.Failed() {
				n := int(next.Add(1) - 1)
				t.Run(strconv.Itoa(n), func(t *testing.T) {
					if !scenario(t, n) {
						assert.Greater(t, n, 10, "the scenario sends fewer messages than it should")
						passedTheEnd.Store(true)
					}
				})
			}
		})
	}
	workers.Wait()
}

// The former writer's loader is paused at each message of a segment, an undo and
// a reconnect. Another writer takes over and loads another fork, and then it wakes up.
func TestStalledWriterWakesUp(t *testing.T) {
	t.Parallel()
	m := balances(t)
	atEveryMessage(t, func(t *testing.T, n int) (tripped bool) {
		dsn := testdb.ClickHouse(t)
		wire := newWire(t, dsn)
		former := startTail(t, startLoader(t, wire.dsn), m)
		former.insist(103, 0)

		wire.arm(stall, n)
		done := make(chan struct{})
		go func() {
			defer close(done)
			_ = former.send(former.step(106, 0)) == nil && former.send(former.step(104, 0)) == nil && former.open() == nil
		}()
		select {
		case <-wire.tripped:
			tripped = true
		case <-done:
		}

		successor := startTail(t, startLoader(t, dsn), m)
		r := newReader(t, dsn)
		r.requireBalances(stretch{100, successor.record.GetPosition().GetNextBlock(), 0})
		successor.insist(102, 0)
		successor.insist(108, 1)

		close(wire.released)
		<-done
		r.requireBalances(stretch{100, 102, 0}, stretch{102, 108, 1})
		successor.advance(109, 1)
		r.requireBalances(stretch{100, 102, 0}, stretch{102, 109, 1})
		return tripped
	})
}

// The connection is lost at each message, and the same call is made again, with no Open in between.
func TestRepeatAfterUnknownOutcome(t *testing.T) {
	t.Parallel()
	m := balances(t)
	atEveryMessage(t, func(t *testing.T, n int) bool {
		dsn := testdb.ClickHouse(t)
		wire := newWire(t, dsn)
		w := startTail(t, startLoader(t, wire.dsn), m)
		r := newReader(t, dsn)
		twice := func(call func() error) {
			if err := call(); err != nil {
				require.NoError(t, call(), "after %v", err)
			}
		}

		wire.arm(cut, n)
		rows := w.step(106, 0)
		twice(func() error { return w.send(rows) })
		r.requireBalances(stretch{100, 106, 0})
		undo := w.step(104, 0)
		twice(func() error { return w.send(undo) })
		r.requireBalances(stretch{100, 104, 0})
		twice(w.open)
		wire.arm(none, 0)
		w.advance(107, 1)
		r.requireBalances(stretch{100, 104, 0}, stretch{104, 107, 1})
		select {
		case <-wire.tripped:
			return true
		default:
			return false
		}
	})
}

// awaitRows returns when a segment that was begun has left rows in _blocks_.
func awaitRows(t *testing.T, r reader, block uint64) {
	t.Helper()
	require.Eventually(t, func() bool { return len(r.lines(`SELECT 1 FROM _blocks_ WHERE number = ?`, block)) > 0 }, time.Minute, 5*time.Millisecond)
}

// halved begins a segment so that it stops with one table written and the other's INSERT open.
func halved(w *writer, next uint64) segment {
	s := w.step(next, 0)
	s.chunks = append(s.chunks, chunk{table: 1, data: make([]byte, 4*len(w.module.layout.Tables[1].ClickHouseColumns()))})
	return s
}

func TestTheSameSegmentTwiceAtOnce(t *testing.T) {
	t.Parallel()
	dsn := testdb.ClickHouse(t)
	w, r := startTail(t, startLoader(t, dsn), balances(t)), newReader(t, dsn)
	for i, replica := range []loaderv1.LoaderServiceClient{w.loader, startLoader(t, dsn)} {
		next := uint64(105 + 5*i)
		s := halved(w, next)
		finish := w.begin(s)
		awaitRows(t, r, next-1)
		w.loader = replica
		require.NoError(t, w.send(s))
		require.Equal(t, codes.Aborted, status.Code(finish()))
		r.requireBalances(stretch{100, next, 0})
	}
}

func TestSlowSegmentOutlastsTheServersTimeout(t *testing.T) {
	t.Parallel()
	dsn := testdb.ClickHouse(t)
	w := startTail(t, startLoader(t, dsn), balances(t))
	finish := w.begin(halved(w, 105))
	time.Sleep(4 * time.Second)
	require.NoError(t, finish())
	newReader(t, dsn).requireBalances(stretch{100, 105, 0})
}

func TestTakeoverLeavesOtherRangesAlone(t *testing.T) {
	t.Parallel()
	dsn, m := testdb.ClickHouse(t), balances(t)
	loader, r := startLoader(t, dsn), newReader(t, dsn)
	sibling := newWriter(t, loader, m, span.Span{Start: 120, Stop: 125})
	former := newWriter(t, loader, m, span.Span{Start: 100, Stop: 120})
	require.NoError(t, sibling.start())
	require.NoError(t, former.start())
	former.advance(103, 0)
	finishSibling, finishFormer := sibling.begin(halved(sibling, 125)), former.begin(halved(former, 120))
	awaitRows(t, r, 124)
	awaitRows(t, r, 119)

	// It wants less than the former writer had claimed, and nobody claims the rest.
	successor := newWriter(t, startLoader(t, dsn), m, span.Span{Start: 110, Stop: 115})
	require.NoError(t, successor.start())
	successor.advance(115, 1)

	require.NoError(t, finishSibling())
	require.Equal(t, codes.Aborted, status.Code(finishFormer()))
	r.requireBalances(stretch{100, 103, 0}, stretch{110, 115, 1}, stretch{120, 125, 0})
}

// Writers with overlapping ranges evict each other through two loaders, and change loader at every segment.
func TestRivalsOnTwoLoaders(t *testing.T) {
	t.Parallel()
	dsn, m := testdb.ClickHouse(t), balances(t)
	loaders := []loaderv1.LoaderServiceClient{startLoader(t, dsn), startLoader(t, dsn)}
	fill := func(w *writer, random *rand.Rand) error {
		for err := w.start(); ; {
			switch next := w.record.GetPosition().GetNextBlock(); {
			case status.Code(err) == codes.Aborted:
				err = w.start()
			case err != nil || w.record == nil:
				return err
			case next == w.record.GetSpan().GetStop():
				err = w.claim()
			default:
				w.loader = loaders[random.IntN(2)]
				err = w.send(w.step(min(next+1+random.Uint64N(8), w.record.GetSpan().GetStop()), 0))
			}
		}
	}
	var rivals sync.WaitGroup
	for seed := range uint64(6) {
		rivals.Go(func() {
			random := rand.New(rand.NewPCG(seed, 1))
			start := 100 + random.Uint64N(60)
			if err := fill(newWriter(t, loaders[seed%2], m, span.Span{Start: start, Stop: start + 20}), random); err != nil {
				assert.ErrorContains(t, err, "fenced")
			}
		})
	}
	rivals.Wait()
	require.NoError(t, fill(newWriter(t, loaders[0], m, span.Span{Start: 100, Stop: 180}), rand.New(rand.NewPCG(0, 0))))
	newReader(t, dsn).requireBalances(stretch{100, 180, 0})
}

func TestServerKilledOrRestoredInMidSegment(t *testing.T) {
	t.Parallel()
	server := testdb.NewClickHouse(t)
	dsn := server.Database(t)
	w, r := startTail(t, startLoader(t, dsn), balances(t)), newReader(t, dsn)
	w.advance(103, 0)
	early, err := server.Snapshot()
	require.NoError(t, err)

	// The rows that the restore takes away must not be recorded by the segment that wrote them.
	finish := w.begin(halved(w, 106))
	awaitRows(t, r, 105)
	halfway, err := server.Snapshot()
	require.NoError(t, err)
	require.NoError(t, server.Restore(early))
	require.Error(t, finish())
	w.advance(106, 0)
	r.requireBalances(stretch{100, 106, 0})

	finish = w.begin(halved(w, 109))
	awaitRows(t, r, 108)
	server.Kill()
	require.NoError(t, server.Start())
	require.Error(t, finish())
	w.advance(109, 1)
	r.requireBalances(stretch{100, 106, 0}, stretch{106, 109, 1})

	require.NoError(t, server.Restore(halfway))
	w.insist(110, 1)
	r.requireBalances(stretch{100, 103, 0}, stretch{103, 110, 1})
}

func TestNothingGrowsWithSegmentsOrRestarts(t *testing.T) {
	t.Parallel()
	dsn := testdb.ClickHouse(t)
	wire := newWire(t, dsn)
	w, r := startTail(t, startLoader(t, wire.dsn), balances(t)), newReader(t, dsn)
	size := func() []string {
		r.exec(`OPTIMIZE TABLE _weir_ledger_ FINAL`)
		return r.lines(`SELECT name, length(create_table_query), if(name = '_weir_ledger_', ifNull(total_rows, 0), 0)
			FROM system.tables WHERE database = currentDatabase() ORDER BY name`)
	}
	w.advance(101, 0)
	before := size()
	for next := uint64(102); next <= 130; next++ {
		if next%5 == 0 {
			require.NoError(t, w.open())
		}
		w.advance(next, 0)
	}
	require.Equal(t, before, size())
	require.LessOrEqual(t, wire.dialed.Load(), int64(connections), "connections are reused")
	r.requireBalances(stretch{100, 130, 0})
}
