package proof

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/pkg/poolstate"
)

var modules = []poolstate.Module{poolstate.DBOut, poolstate.DigestOut, poolstate.KeysOut, poolstate.EventsOut}

// sceneStart is the first block after those that launch the first pools.
const sceneStart = 10

// rowOf returns a pool's row in a block of a scene.
func rowOf(t *testing.T, b *testchain.Block, p *testchain.Pool, detail testchain.Detail) *pb.PoolChangeset {
	t.Helper()
	computed, err := poolstate.Compute(description, poolstate.DBOut, b.Firehose(detail), poolstate.NewPoolSet(listed(p)))
	require.NoError(t, err)
	var out pb.DbOut
	require.NoError(t, proto.Unmarshal(computed.Message, &out))
	require.Len(t, out.GetChangesets(), 1)
	return out.GetChangesets()[0]
}

// The other tests compute every block with all its pools known.
func TestNoBlockTripsACheckWhenSomePoolsAreUnknown(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		random := rand.New(rand.NewPCG(6, uint64(detail)))
		for _, b := range blocks(t) {
			known, share := poolstate.PoolSet{}, random.Float64()
			for _, p := range b.Pools {
				if random.Float64() < share {
					known[listed(p).ID] = listed(p)
				}
			}
			for _, m := range []poolstate.Module{poolstate.DBOut, poolstate.DigestOut} {
				_, err := poolstate.Compute(description, m, b.input[detail], known)
				require.NoError(t, err)
			}
		}
	})
}

func TestAHookThatTradesInsideASwapTripsNoCheck(t *testing.T) {
	chain, p := testchain.New(t, sceneStart).WithMeddlingHook(20)
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		for _, b := range chain.Blocks[sceneStart+1:] {
			row, state := rowOf(t, b, p, detail), b.State(p)
			require.EqualValues(t, 3, row.GetSwapCount())
			require.Equal(t, state.SqrtPriceX96.String(), row.GetSqrtPriceX96())
			require.Equal(t, state.Liquidity.String(), row.GetLiquidity())
		}
	})
}

func TestAPoolUnderTheWrongProtocolStopsAtItsFirstEvent(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		stopped := map[int]int{}
		for _, b := range blocks(t)[:200] {
			for p := range b.Activity {
				if p.Protocol == 4 || p.CreatedIn == b.Number || len(b.eventsOf(p)) == 0 {
					continue
				}
				wrong := listed(p)
				wrong.Protocol = poolstate.V2 + poolstate.V3 - wrong.Protocol
				for _, m := range modules {
					_, err := poolstate.Compute(description, m, b.input[detail], poolstate.NewPoolSet(wrong))
					require.ErrorContains(t, err, fmt.Sprintf("%s pool %s emitted a log like uniswap_v%d_", wrong.Protocol, p.ID, p.Protocol))
				}
				stopped[p.Protocol]++
			}
		}
		require.Len(t, stopped, 2)
	})
}

func TestPancakeSwapIsNotTakenForUniswap(t *testing.T) {
	chain, pool := testchain.New(t, sceneStart).WithPancakeSwap()
	deployed, initialized, traded := chain.Blocks[sceneStart], chain.Blocks[sceneStart+1], chain.Blocks[sceneStart+2]
	mistaken := *description
	mistaken.V3Factory.Address = poolstate.Address(testchain.PancakeFactory)
	_, created, err := poolstate.Created(&mistaken, initialized.Firehose(testchain.Base))
	require.NoError(t, err)

	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		for _, m := range modules {
			compute := func(b *testchain.Block) error {
				_, err := poolstate.Compute(description, m, b.Firehose(detail), poolstate.PoolSet{})
				require.NoError(t, err, "a fork that nothing names is ignored")
				_, err = poolstate.Compute(&mistaken, m, b.Firehose(detail), poolstate.NewPoolSet(created...))
				return err
			}
			require.ErrorContains(t, compute(deployed), "v3_factory "+hexOf(testchain.PancakeFactory)+" emitted an unknown log")
			require.ErrorContains(t, compute(traded), "v3 pool "+hexOf(pool)+" emitted an unknown log (0x19b47279")
			if detail == testchain.Base || m.ReadsDigest() {
				require.NoError(t, compute(initialized), "its logs are Uniswap's, and mean the same")
			} else {
				require.ErrorContains(t, compute(initialized), "v3 pool "+hexOf(pool)+" left its slot0 locked")
			}
		}
	})
}
