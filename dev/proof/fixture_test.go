package proof

import (
	"fmt"
	"math/big"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/pkg/poolstate"
)

const (
	longChain = 2000
	// The long chain's traffic is followed by a branch of another seed's.
	branchLength = 200
)

var (
	description = testchain.Description()
	details     = []testchain.Detail{testchain.Extended, testchain.NoPreimages, testchain.Base}
)

// block is a block with its bytes and the getters' answers, which are worked out once.
type block struct {
	*testchain.Block
	states map[*testchain.Pool]testchain.State
	input  map[testchain.Detail][]byte
	parent *block
}

var history struct {
	sync.Once
	blocks []*block
}

func blocks(t *testing.T) []*block {
	t.Helper()
	history.Do(func() {
		var parent *block
		for _, b := range testchain.New(t, longChain).Fork(longChain-1, branchLength, 2).Blocks {
			parent = &block{b, b.States(), map[testchain.Detail][]byte{}, parent}
			for _, detail := range details {
				parent.input[detail] = b.Firehose(detail)
			}
			history.blocks = append(history.blocks, parent)
		}
	})
	require.NotEmpty(t, history.blocks)
	return history.blocks
}

func forEachDetail(t *testing.T, test func(*testing.T, testchain.Detail)) {
	for _, detail := range details {
		t.Run(detail.String(), func(t *testing.T) {
			t.Parallel()
			test(t, detail)
		})
	}
}

// compute runs a module on the block, knowing only the pools of earlier blocks.
func (b *block) compute(t *testing.T, m poolstate.Module, detail testchain.Detail, into proto.Message) {
	t.Helper()
	known := poolstate.PoolSet{}
	for _, p := range b.Pools {
		if p.CreatedIn < b.Number {
			known[listed(p).ID] = listed(p)
		}
	}
	out, err := poolstate.Compute(description, m, b.input[detail], known)
	require.NoError(t, err, "block %d", b.Number)
	require.NoError(t, proto.Unmarshal(out.Message, into))
}

// changesets returns the block's rows, which must be one for each pool that the traffic touched.
func (b *block) changesets(t *testing.T, detail testchain.Detail) map[*testchain.Pool]*pb.PoolChangeset {
	t.Helper()
	var out pb.DbOut
	b.compute(t, poolstate.DBOut, detail, &out)
	rows := map[*testchain.Pool]*pb.PoolChangeset{}
	for _, p := range b.touched(detail) {
		for _, row := range out.GetChangesets() {
			if row.GetPool() == p.ID {
				rows[p] = row
			}
		}
		require.NotNil(t, rows[p], "%s has no row", b.where(p))
	}
	require.Len(t, out.GetChangesets(), len(rows), "block %d", b.Number)
	return rows
}

// touched leaves out the pools whose change does not show at that detail.
func (b *block) touched(detail testchain.Detail) []*testchain.Pool {
	var pools []*testchain.Pool
	for p, a := range b.Activity {
		logged := len(b.eventsOf(p)) > 0 || a.Transferred != [2]*big.Int{}
		// Only a preimage ties a write in the v4 manager to its pool.
		if logged || detail == testchain.Extended || detail == testchain.NoPreimages && p.Protocol != 4 {
			pools = append(pools, p)
		}
	}
	return pools
}

func (b *block) eventsOf(p *testchain.Pool) []testchain.Event {
	var events []testchain.Event
	for _, e := range b.Events {
		if e.Pool == p {
			events = append(events, e)
		}
	}
	return events
}

func (b *block) where(p *testchain.Pool) string {
	return fmt.Sprintf("block %d, v%d %s/%s %s", b.Number, p.Protocol, p.Token0.Name, p.Token1.Name, p.ID)
}

func listed(p *testchain.Pool) poolstate.Pool {
	return poolstate.Pool{
		Protocol: poolstate.Protocol(p.Protocol), ID: poolstate.PoolID(common.HexToHash(p.ID)),
		Token0: poolstate.Address(p.Token0.Address), Token1: poolstate.Address(p.Token1.Address),
		Parameters: poolstate.Parameters{Fee: int32(p.Fee), TickSpacing: int32(p.TickSpacing), Hooks: poolstate.Address(p.Hooks)},
	}
}

func hexOf(a common.Address) string { return testchain.Hex(a[:]) }

func number(t *testing.T, decimal string) *big.Int {
	t.Helper()
	n, ok := new(big.Int).SetString(decimal, 10)
	require.True(t, ok, "%q is not a number", decimal)
	return n
}

func requireEqual(t *testing.T, want, got proto.Message, where string) {
	t.Helper()
	if !proto.Equal(want, got) {
		t.Fatalf("%s (-want +got):\n%s", where, cmp.Diff(want, got, protocmp.Transform()))
	}
}

func field(m protoreflect.Message, name string) protoreflect.FieldDescriptor {
	return m.Descriptor().Fields().ByName(protoreflect.Name(name))
}

func clearFields(row proto.Message, names ...string) {
	m := row.ProtoReflect()
	for _, name := range names {
		m.Clear(field(m, name))
	}
}
