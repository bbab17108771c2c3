package bench

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	poolstatev1 "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
)

// BenchmarkPoolState loads db_out from a provider's bytes: the test chain's blocks, over and over under new numbers.
func BenchmarkPoolState(b *testing.B) {
	chain, blocks := testchain.New(b, 200), uint64(*rows/100)
	hashOf := func(number uint64) []byte {
		if number == 0 {
			return chain.Blocks[0].Hash[:]
		}
		return binary.BigEndian.AppendUint64(make([]byte, 24), number)
	}
	payloads, size := make([][]byte, blocks), 0
	for number := range blocks {
		cut := provided(b, chain.Blocks[100+number%100])
		cut.Number, cut.Hash, cut.Header.ParentHash = number, hashOf(number), hashOf(number-1)
		payloads[number], _ = proto.Marshal(cut)
		size += len(payloads[number])
	}
	eachDatabase(b, func(b *testing.B, server *testdb.Server) {
		provider := scripted.Start(b, scripted.Options{
			Head: blocks - 1, Payload: func(number uint64, _ int) []byte { return payloads[number] },
			Clock: func(number uint64, _ int) (string, time.Time) {
				return hex.EncodeToString(hashOf(number)), chain.Blocks[100+number%100].Time
			},
		})
		var r result
		var stored string
		for range *rounds {
			dsn, began, databaseBefore := server.Database(b), time.Now(), server.CPU()
			cpu := cpuOf(harness.Start(b, "sink", "pool-state", "--chain", testchain.DescriptionFile(b), "-e", provider.Endpoint(), "--dsn", dsn, "-t", fmt.Sprint(blocks)))
			r.samples = append(r.samples, sample{clientCPU: clientCPU{client: cpu}, wall: time.Since(began), database: server.CPU() - databaseBefore})
			stored = harness.Value(b, dsn, "SELECT sum(row_count) FROM _blocks_")
			require.NoError(b, server.DropDatabase(dsn))
		}
		printTable(b, []string{"blocks", "provider's bytes", "rows", "seconds (range)", "blocks/s", "client CPU", "database CPU"}, []string{
			fmt.Sprint(blocks), humanize.Bytes(uint64(size)), stored, r.spread(), fmt.Sprintf("%.0f", float64(blocks)/r.median(wallTime).Seconds()),
			seconds(r.median(func(s sample) time.Duration { return s.client })), seconds(r.median(func(s sample) time.Duration { return s.database })),
		})
	})
}

func provided(t testing.TB, b *testchain.Block) *poolstatev1.Block {
	var cut poolstatev1.Block
	require.NoError(t, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(b.Firehose(testchain.Extended), &cut))
	for _, p := range b.Pools {
		cut.Pools = append(cut.Pools, &poolstatev1.Pool{
			Protocol: poolstatev1.Protocol(p.Protocol), Id: common.FromHex(p.ID), Token0: p.Token0.Address[:], Token1: p.Token1.Address[:],
			Fee: uint32(p.Fee), TickSpacing: int32(p.TickSpacing), Hooks: p.Hooks[:],
		})
	}
	return &cut
}
