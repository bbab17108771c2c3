package poolstate_test

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/sha3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
)

type address = poolstate.Address

// The cast of the synthetic blocks.
var (
	mainnet, _ = poolstate.BuiltinChain("mainnet")
	manager    = mainnet.PoolManager.Address

	tokenA, tokenB, tokenC = address{0xaa}, address{0xbb}, address{0xcc}
	alice, bob             = address{0x0a}, address{0x0b}
	pair, v3Pool           = address{0x22}, address{0x33}
	v4Pool                 = poolstate.PoolID{0x44}

	known = poolstate.NewPoolSet(
		poolstate.Pool{Protocol: poolstate.V2, ID: pair.PoolID(), Token0: tokenA, Token1: tokenB},
		poolstate.Pool{Protocol: poolstate.V3, ID: v3Pool.PoolID(), Token0: tokenA, Token1: tokenB},
		poolstate.Pool{Protocol: poolstate.V4, ID: v4Pool, Token0: tokenA, Token1: tokenB},
	)
)

// Where the contracts keep some of their fields in a word.
const reserve1Bit, tickBit, lpFeeBit = 112, 160, 208

// unlocked is the bit of a v3 pool's slot0 that is set between calls.
var unlocked = pow2(240)

// builder makes a block in execution order. Logs and writes go to its latest transaction and call.
type builder struct {
	*pb.Block
	tx       *pb.TransactionTrace
	call     *pb.Call
	ordinal  uint64
	logIndex uint32
}

// newBlock starts an extended block with a transaction of alice's.
func newBlock() *builder {
	b := &builder{Block: &pb.Block{
		Ver: 4, Number: 7, Hash: abi(0x77),
		Header: &pb.BlockHeader{ParentHash: abi(0x66), Timestamp: &timestamppb.Timestamp{Seconds: 1_700_000_000}},
	}}
	return b.newTx(alice)
}

func (b *builder) base() *builder {
	b.DetailLevel = 2
	return b
}

func (b *builder) tick() uint64 {
	b.ordinal++
	return b.ordinal
}

func (b *builder) newTx(from address) *builder {
	index := len(b.TransactionTraces)
	b.tx = &pb.TransactionTrace{
		Index: uint32(index), Hash: abi(0x100 + index), From: from[:], BeginOrdinal: b.tick(), Status: 1, Receipt: &pb.TransactionReceipt{},
	}
	b.TransactionTraces = append(b.TransactionTraces, b.tx)
	return b.newCall()
}

func (b *builder) newCall() *builder {
	b.call = &pb.Call{CallType: 1, KeccakPreimages: map[string]string{}}
	b.tx.Calls = append(b.tx.Calls, b.call)
	return b
}

// emit adds a log. The first indexed of its arguments are topics, and the rest data.
func (b *builder) emit(emitter address, eventType string, indexed int, arguments ...any) *builder {
	topic, _ := hex.DecodeString(topics["uniswap_"+eventType])
	l := &pb.Log{Address: emitter[:], Topics: [][]byte{topic}, Data: abi(arguments[indexed:]...), BlockIndex: b.logIndex, Ordinal: b.tick()}
	for _, a := range arguments[:indexed] {
		l.Topics = append(l.Topics, abi(a))
	}
	b.logIndex++
	b.tx.Receipt.Logs = append(b.tx.Receipt.Logs, l)
	return b
}

func (b *builder) transfer(token, from, to address, amount any) *builder {
	return b.emit(token, "v2_transfer", 2, from, to, amount)
}

func (b *builder) write(contract address, key, before, after any) *builder {
	b.call.StorageChanges = append(b.call.StorageChanges, &pb.StorageChange{
		Address: contract[:], Key: abi(key), OldValue: abi(before), NewValue: abi(after), Ordinal: b.tick(),
	})
	return b
}

// hash hashes preimage in the current call.
func (b *builder) hash(preimage []byte) []byte {
	sum := keccak(preimage)
	b.call.KeccakPreimages[hex.EncodeToString(sum)] = hex.EncodeToString(preimage)
	return sum
}

// balanceOf adds a call that asks token for holder's balance, and starts another.
func (b *builder) balanceOf(token, holder address, answer any) *builder {
	c := b.newCall().call
	c.CallType, c.Address, c.EndOrdinal = 4, token[:], b.tick()
	c.Input, c.ReturnData = append([]byte{0x70, 0xa0, 0x82, 0x31}, abi(holder)...), abi(answer)
	return b.newCall()
}

// outline cuts the latest transaction's logs down as the provider's digest does.
func (b *builder) outline() *builder {
	for _, l := range b.tx.GetReceipt().GetLogs() {
		emitter, topics := address(l.GetAddress()), append(l.GetTopics(), nil, nil)
		if emitter == mainnet.V2Factory.Address || emitter == mainnet.V3Factory.Address {
			continue
		}
		l.Outline = &pb.LogOutline{Signature: topics[0][:min(8, len(topics[0]))], TopicCount: uint32(len(l.GetTopics())), DataSize: uint32(len(l.GetData()))}
		if emitter == manager {
			l.Outline.Subject = topics[1]
		}
		l.Topics, l.Data = nil, nil
	}
	return b
}

func (b *builder) rows(t *testing.T) *pb.DbOut {
	t.Helper()
	return compute(t, poolstate.DBOut, encode(t, b.Block), known, &pb.DbOut{})
}

// only returns the block's one changeset row.
func (b *builder) only(t *testing.T) *pb.PoolChangeset {
	t.Helper()
	changesets := b.rows(t).GetChangesets()
	require.Len(t, changesets, 1)
	return changesets[0]
}

func encode(t testing.TB, m proto.Message) []byte {
	t.Helper()
	encoded, err := proto.Marshal(m)
	require.NoError(t, err)
	return encoded
}

func compute[M proto.Message](t testing.TB, m poolstate.Module, input []byte, pools poolstate.Pools, into M) M {
	t.Helper()
	out, err := poolstate.Compute(mainnet, m, input, pools)
	require.NoError(t, err)
	require.NoError(t, proto.Unmarshal(out.Message, into))
	return into
}

// abi encodes each value as one word.
func abi(values ...any) []byte {
	var words []byte
	for _, value := range values {
		var n *big.Int
		switch v := value.(type) {
		case int:
			n = big.NewInt(int64(v))
		case *big.Int:
			n = v
		case []byte:
			n = new(big.Int).SetBytes(v)
		case address:
			n = new(big.Int).SetBytes(v[:])
		case poolstate.PoolID:
			n = new(big.Int).SetBytes(v[:])
		default:
			panic(fmt.Sprintf("cannot encode %T", value))
		}
		words = append(words, new(big.Int).Mod(n, pow2(256)).FillBytes(make([]byte, 32))...)
	}
	return words
}

func pow2(n uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), n) }

func shifted(n int64, bits uint) *big.Int { return new(big.Int).Lsh(big.NewInt(n), bits) }

func plus(n *big.Int, more int64) *big.Int { return new(big.Int).Add(n, big.NewInt(more)) }

func keccak(data []byte) []byte {
	h := sha3.NewLegacyKeccak256()
	h.Write(data)
	return h.Sum(nil)
}

func hex0x(b []byte) string { return "0x" + hex.EncodeToString(b) }

// wordHex is a storage word written as hex digits, with spaces between its fields.
func wordHex(t testing.TB, digits string) []byte {
	t.Helper()
	decoded, err := hex.DecodeString(fmt.Sprintf("%064s", strings.ReplaceAll(digits, " ", "")))
	require.NoError(t, err)
	return decoded
}

// columns returns those of the named text columns that are not NULL.
func columns(row proto.Message, names ...string) map[string]string {
	set := map[string]string{}
	for field, value := range row.ProtoReflect().Range {
		if slices.Contains(names, string(field.Name())) {
			set[string(field.Name())] = value.String()
		}
	}
	return set
}

func stateOf(row *pb.PoolChangeset) map[string]string {
	return columns(row, "sqrt_price_x96", "tick", "liquidity", "protocol_fee", "lp_fee", "reserve0", "reserve1", "total_supply")
}

// listing is a manifest row, decoded.
type listing struct {
	Count             uint32
	Ordinals, Indexes []uint32
}

func manifestOf(t *testing.T, rows []*pb.EventManifest) map[string]listing {
	t.Helper()
	decode := func(portable []byte) []uint32 {
		bitmap := roaring.New()
		require.NoError(t, bitmap.UnmarshalBinary(portable))
		return append([]uint32(nil), bitmap.ToArray()...)
	}
	byType := map[string]listing{}
	for _, row := range rows {
		require.NotContains(t, byType, row.GetEventType())
		byType[row.GetEventType()] = listing{row.GetEventCount(), decode(row.GetOrdinalBitmap()), decode(row.GetIndexBitmap())}
	}
	return byType
}

func requireSame(t *testing.T, want, got any) {
	t.Helper()
	require.Empty(t, cmp.Diff(want, got, protocmp.Transform()))
}
