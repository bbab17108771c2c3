package querytest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/kinds/pools"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

const (
	rowsPerBlock = 10
	otherPools   = 50_000
)

// The pools that are looked up.
var (
	// busy is a v3 pool with a price and two absolute balances in every block.
	busy = poolstate.Address{1}.PoolID()
	// oldFee is a v4 pool with a price in every block, and its fees only in the first.
	oldFee = poolstate.PoolID{2}
	// quiet is a v2 pool with a row in every 10,000 blocks.
	quiet = poolstate.Address{3}.PoolID()
	// folded is a v3 pool with two deltas in every 100 blocks, and no absolute balance.
	folded = poolstate.Address{4}.PoolID()
)

var benchRows = flag.Uint64("rows", 10_000_000, "the changeset rows of the benchmark's larger dataset; the smaller has a tenth")

// BenchmarkPoolState reports what pool_state costs in each database, in a small dataset and in a large one. Run it with -benchtime 1x.
func BenchmarkPoolState(b *testing.B) {
	names := []string{"ms-postgres-small", "ms-postgres-large", "ms-clickhouse-small", "ms-clickhouse-large"}
	var histories []history
	for _, empty := range []func(testing.TB) string{testdb.Postgres, testdb.ClickHouse} {
		histories = append(histories, newHistory(b, empty(b), *benchRows/10), newHistory(b, empty(b), *benchRows))
	}
	for i, pool := range []poolstate.PoolID{busy, oldFee, quiet, folded} {
		b.Run([]string{"busy", "old-fee", "quiet", "folded"}[i], func(b *testing.B) {
			// Taking turns spreads the machine's noise over all.
			var times [4][]time.Duration
			for range 41 {
				for j, h := range histories {
					times[j] = append(times[j], h.lookUp(b, pool))
				}
			}
			b.ReportMetric(0, "ns/op")
			for j, name := range names {
				b.ReportMetric(medianMillis(times[j]), name)
			}
			b.ReportMetric(medianMillis(times[3])/medianMillis(times[1]), "clickhouse/postgres")
		})
	}
}

func medianMillis(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1000
}

type history struct {
	rows   *db.Reader
	blocks uint64
}

func newHistory(b *testing.B, dsn string, rows uint64) history {
	h := history{blocks: rows / rowsPerBlock}
	loadRows(b, dsn, h.blocks, syntheticBlock)
	require.Equal(b, fmt.Sprint(rows), harness.Value(b, dsn, "SELECT count(*) FROM "+poolstate.ChangesetTable))
	buildConstraints(b, dsn)

	database := harness.Connect(b, dsn, "")
	h.rows = database.Reader(database.DefaultSchema())
	b.Cleanup(func() { _ = h.rows.Close() })
	return h
}

// lookUp reads every column at a block in the last tenth of history, where most lies behind it.
func (h history) lookUp(b *testing.B, pool poolstate.PoolID) time.Duration {
	block := h.blocks - 1 - rand.Uint64N(h.blocks/10)
	began := time.Now()
	s, err := pools.ReadState(b.Context(), h.rows, pool, block)
	took := time.Since(began)
	require.NoError(b, err)
	switch pool {
	case busy:
		require.Equal(b, fmt.Sprint(block), *s.Balance0)
	case oldFee:
		require.Equal(b, []*int{new(int(block)), new(100), new(3000)}, []*int{s.Tick, s.ProtocolFee, s.LPFee}, h.rows.Name)
	case quiet:
		require.Equal(b, fmt.Sprint(block-block%10_000), *s.Reserve0)
	case folded:
		require.Equal(b, fmt.Sprint(block/100+1), *s.Balance0)
	}
	return took
}

func syntheticBlock(n uint64) *poolstatev1.DbOut {
	text := new(fmt.Sprint(n))
	sequence := func(i int) string { return fmt.Sprintf("%039s", sequenceOf(n, i)) }
	out := &poolstatev1.DbOut{Manifest: []*poolstatev1.EventManifest{{GlobalSequence: sequence(0), BlockNum: n, DetailLevel: "extended", EventType: poolstate.AllEvents}}}
	token0, token1 := poolstate.Address{0xa}.String(), poolstate.Address{0xb}.String()
	balances := func(kind, amount string) []*poolstatev1.Balance {
		return []*poolstatev1.Balance{{Token: token0, Kind: kind, Amount: amount}, {Token: token1, Kind: kind, Amount: amount}}
	}
	add := func(pool poolstate.PoolID, protocol string, r *poolstatev1.PoolChangeset) {
		r.GlobalSequence, r.BlockNum, r.DetailLevel = sequence(len(out.Changesets)+1), n, "extended"
		r.Pool, r.Protocol, r.Token0, r.Token1 = pool.String(), protocol, token0, token1
		if n == 0 {
			r.Created = &poolstatev1.Created{TxHash: "0x", Fee: new(fmt.Sprint(0x800000))}
			r.ProtocolFee, r.LpFee = new("100"), new("3000")
		}
		out.Changesets = append(out.Changesets, r)
	}

	add(busy, "v3", &poolstatev1.PoolChangeset{SqrtPriceX96: text, Tick: text, ProtocolFee: new("0"), Balances: balances("absolute", *text)})
	add(oldFee, "v4", &poolstatev1.PoolChangeset{SqrtPriceX96: text, Tick: text, Liquidity: text})
	if n%10_000 == 0 {
		add(quiet, "v2", &poolstatev1.PoolChangeset{Reserve0: text, Reserve1: text})
	}
	if n%100 == 0 {
		add(folded, "v3", &poolstatev1.PoolChangeset{Balances: balances("delta", "1")})
	}
	for len(out.Changesets) < rowsPerBlock {
		other := (n*rowsPerBlock + uint64(len(out.Changesets))) * 7919 % otherPools
		add(poolstate.Address{byte(other), byte(other >> 8), 1}.PoolID(), "v2", &poolstatev1.PoolChangeset{Reserve0: text, Reserve1: text})
	}
	return out
}

func sequenceOf(block uint64, index int) string {
	n := new(big.Int).Lsh(new(big.Int).SetUint64(block), 64)
	return n.Add(n, big.NewInt(int64(index))).String()
}

// loadRows loads made-up db_out rows for blocks from 0, through the real extractor and loader.
func loadRows(t testing.TB, dsn string, blocks uint64, rows func(block uint64) *poolstatev1.DbOut) {
	source := harness.SourceFunc(func(_ context.Context, req extractor.Request, r extractor.Receiver) error {
		for n := req.Start; n < req.Stop; n++ {
			payload, err := proto.Marshal(rows(n))
			if err == nil {
				err = r.Block(harness.FinalBlock(n, payload))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	config := harness.Config(t, harness.Serve(t, dsn, db.WriteAuto), poolstate.DBOut.Descriptor(), source, span.Span{Stop: blocks})
	config.Module.Identity.Name = poolstate.DBOut.String()
	ex, err := extractor.New(config)
	require.NoError(t, err)
	require.NoError(t, errors.Join(ex.Run(t.Context()), ex.Close()))
}
