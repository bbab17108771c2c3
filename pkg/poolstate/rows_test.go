package poolstate_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/schema"
)

var modules = []poolstate.Module{poolstate.DBOut, poolstate.DigestOut, poolstate.KeysOut, poolstate.EventsOut}

// everyEvent has one event of each type, and some writes.
func everyEvent(t testing.TB) *builder {
	v2, v3 := mainnet.V2Factory.Address, mainnet.V3Factory.Address
	b := newBlock().emit(v2, "v2_pair_created", 2, tokenA, tokenB, pair, 1).emit(pair, "v2_approval", 2, alice, bob, 1)
	b.emit(pair, "v2_burn", 2, alice, bob, 1, 2).emit(pair, "v2_mint", 1, alice, 1, 2).emit(pair, "v2_swap", 2, alice, bob, 1, 2, 3, 4)
	b.emit(pair, "v2_sync", 0, 1, 2).transfer(pair, alice, bob, 1).write(pair, 8, 0, plus(shifted(2, reserve1Bit), 1))

	b.newTx(bob).emit(v3, "v3_fee_amount_enabled", 2, 100, 1).emit(v3, "v3_owner_changed", 2, alice, bob)
	b.emit(v3, "v3_pool_created", 3, tokenA, tokenB, 500, 10, v3Pool).emit(v3Pool, "v3_burn", 3, alice, -10, 10, 1, 2, 3)
	b.emit(v3Pool, "v3_collect", 3, alice, -10, 20, bob, 1, 2).emit(v3Pool, "v3_collect_protocol", 2, alice, bob, 1, 2)
	b.emit(v3Pool, "v3_flash", 2, alice, bob, 1, 2, 3, 4).emit(v3Pool, "v3_increase_observation_cardinality_next", 0, 1, 2)
	b.emit(v3Pool, "v3_initialize", 0, 9, 1).emit(v3Pool, "v3_mint", 3, alice, -10, 10, bob, 1, 2, 3)
	b.emit(v3Pool, "v3_set_fee_protocol", 0, 0, 0, 4, 4).emit(v3Pool, "v3_swap", 2, alice, bob, 1, -2, 9, 5, 1)
	slot0 := func(fees string) []byte { return wordHex(t, fees+" 000001 0000000000000000000000000000000000000009") }
	b.write(v3Pool, 0, 0, slot0("01 44 0001 0001 0000"))
	b.transfer(tokenA, alice, v3Pool, 1).write(tokenA, b.hash(abi(v3Pool, 0)), 0, 1).balanceOf(tokenA, v3Pool, 1)

	b.newTx(alice).emit(manager, "v4_approval", 3, alice, bob, 1, 2).emit(manager, "v4_donate", 2, v4Pool, alice, 1, 2)
	b.emit(manager, "v4_initialize", 3, v4Pool, tokenA, tokenB, 500, 10, address{}, 9, 1)
	b.emit(manager, "v4_modify_liquidity", 2, v4Pool, alice, -10, 10, -1, 0xff).emit(manager, "v4_operator_set", 2, alice, bob, 1)
	b.emit(manager, "v4_ownership_transferred", 2, alice, bob).emit(manager, "v4_protocol_fee_controller_updated", 1, bob)
	b.emit(manager, "v4_protocol_fee_updated", 1, v4Pool, 7).emit(manager, "v4_swap", 2, v4Pool, alice, -1, 2, 9, 5, 1, 500)
	return b.emit(manager, "v4_transfer", 3, alice, bob, 1, alice, 2).write(manager, b.hash(abi(v4Pool, 6)), 0, slot0("0001f4 000007"))
}

// tablesOf returns the module's rows by their list's name.
func tablesOf(t *testing.T, m poolstate.Module, input []byte) map[string][]proto.Message {
	t.Helper()
	tables := map[string][]proto.Message{}
	for field, list := range compute(t, m, input, known, dynamicpb.NewMessage(m.Descriptor())).Range {
		for i := range list.List().Len() {
			row := list.List().Get(i).Message()
			require.Empty(t, row.GetUnknown())
			tables[string(field.Name())] = append(tables[string(field.Name())], row.Interface())
		}
	}
	return tables
}

func TestEveryEventTypeHasItsManifestRowKeyAndTable(t *testing.T) {
	require.ElementsMatch(t, slices.Collect(maps.Keys(topics)), poolstate.EventTypes())
	b := everyEvent(t)
	input := encode(t, b.Block)
	manifest, tables := manifestOf(t, b.rows(t).GetManifest()), tablesOf(t, poolstate.EventsOut, input)
	keys := compute(t, poolstate.KeysOut, input, known, &pb.KeysOut{}).GetKeys()
	require.Len(t, keys, len(topics))
	for _, key := range keys {
		name := key.GetEventType()
		assert.Equal(t, listing{1, []uint32{key.GetOrdinal()}, []uint32{key.GetBlockIndex()}}, manifest[name], name)
		require.Len(t, tables[name], 1, name)
		shared := []string{"pool", "tx_hash", "transaction_index", "block_index", "ordinal"}
		assert.Equal(t, columns(key, shared...), columns(tables[name][0], shared...), name)
	}
	assert.EqualValues(t, len(topics), manifest["all"].Count)
	assert.Equal(t, listing{1, []uint32{10}, []uint32{1}}, manifest["uniswap_v3_associated_evm_transaction"])

	decoded := func(table string, want texts, unset ...string) {
		assert.Equal(t, want, columns(tables[table][0], append(slices.Collect(maps.Keys(want)), unset...)...), table)
	}
	decoded("uniswap_v2_pair_created", texts{"pool": pair.String(), "token1": tokenB.String(), "pair_count": "1"})
	decoded("uniswap_v3_collect", texts{"owner": alice.String(), "recipient": bob.String(), "tick_lower": "-10", "tick_upper": "20", "amount1": "2", "tx_from": bob.String()})
	decoded("uniswap_v4_modify_liquidity", texts{"ordering_key": hex0x(v4Pool[:]), "liquidity_delta": "-1", "salt": hex0x(abi(0xff))})
	decoded("uniswap_v4_operator_set", texts{"approved": "true", "ordering_key": "uniswap_v4_operator_set"}, "pool")
}

func TestEveryTableSharesItsFirstColumnsAndOneNumbering(t *testing.T) {
	input := encode(t, everyEvent(t).Block)
	for _, m := range modules {
		var sequences []string
		for _, rows := range tablesOf(t, m, input) {
			for _, row := range rows {
				message := row.ProtoReflect()
				get := func(name protoreflect.Name) protoreflect.Value {
					return message.Get(message.Descriptor().Fields().ByName(name))
				}
				// 7 << 64 is 129127208515966861312.
				require.Equal(t, fmt.Sprintf("000000000000000000129127208515966861%d", 312+get("index").Uint()), get("global_sequence").String())
				require.Equal(t, texts{"chain_id": "1", "block_num": "7", "block_hash": hex0x(abi(0x77)), "detail_level": "extended"},
					columns(row, "chain_id", "block_num", "block_hash", "detail_level"))
				require.True(t, get("timestamp").Message().IsValid())
				sequences = append(sequences, get("global_sequence").String())
			}
		}
		slices.Sort(sequences)
		require.Len(t, slices.Compact(sequences), len(sequences))
		require.Equal(t, fmt.Sprint(312+len(sequences)-1), sequences[len(sequences)-1][36:])
	}
}

func TestModulesMakeTheirTables(t *testing.T) {
	stored := []string{poolstate.ManifestTable, poolstate.ChangesetTable}
	for name, want := range map[string][]string{
		"db_out": stored, "digest_out": stored[:1], "keys_out": {poolstate.EventKeyTable}, "events_out": append(poolstate.EventTypes(), stored...),
	} {
		m, err := poolstate.ParseModule(name)
		require.NoError(t, err)
		// The loader sees only what the extractor can send it.
		root, err := schema.Resolve(schema.Files(m.Descriptor()), string(m.Descriptor().FullName()))
		require.NoError(t, err)
		s, err := schema.Derive(root, schema.Options{})
		require.NoError(t, err)
		var tables []string
		for _, table := range s.Layout.Tables[1:] {
			assert.Equal(t, []string{"global_sequence"}, table.PrimaryKey)
			tables = append(tables, table.Name)
		}
		assert.ElementsMatch(t, want, tables)
	}
	_, err := poolstate.ParseModule("map_pools")
	require.ErrorContains(t, err, "db_out, digest_out, keys_out, events_out")
}

func TestProviderInputCarriesItsPools(t *testing.T) {
	b := newBlock().emit(pair, "v2_sync", 0, 1, 2).emit(manager, "v4_donate", 2, v4Pool, alice, 1, 2)
	whole := encode(t, b.Block)
	b.Pools = []*pb.Pool{
		{Protocol: pb.Protocol_PROTOCOL_V2, Id: pair[:], Token0: tokenA[:], Token1: tokenB[:]},
		{Protocol: pb.Protocol_PROTOCOL_V4, Id: v4Pool[:], Token0: tokenA[:], Token1: tokenB[:]},
	}
	requireSame(t, compute(t, poolstate.DBOut, whole, known, &pb.DbOut{}), compute(t, poolstate.DBOut, encode(t, b.Block), nil, &pb.DbOut{}))

	digest := encode(t, b.outline().Block)
	requireSame(t, compute(t, poolstate.KeysOut, whole, known, &pb.KeysOut{}), compute(t, poolstate.KeysOut, digest, nil, &pb.KeysOut{}))
	_, err := poolstate.Compute(mainnet, poolstate.DBOut, digest, nil)
	require.ErrorContains(t, err, "digest cut")
}

func TestHeader(t *testing.T) {
	out, err := poolstate.Compute(mainnet, poolstate.DigestOut, encode(t, newBlock().base().Block), known)
	require.NoError(t, err)
	assert.Equal(t, poolstate.Header{
		Number: 7, Hash: poolstate.Hash{31: 0x77}, ParentHash: poolstate.Hash{31: 0x66}, Time: time.Unix(1_700_000_000, 0).UTC(), Version: 4, Base: true,
	}, out.Header)
}

func TestMalformedBlocks(t *testing.T) {
	for want, spoil := range map[string]func(*builder){
		"no 32-byte hash":      func(b *builder) { b.Hash = nil },
		"no header":            func(b *builder) { b.Header = nil },
		"after 9999":           func(b *builder) { b.Header.Timestamp.Seconds = math.MaxInt64 },
		"unknown detail level": func(b *builder) { b.DetailLevel = 1 },
		"unknown protocol":     func(b *builder) { b.Pools = []*pb.Pool{{Protocol: 9, Id: pair[:]}} },
		"33 bytes where 32":    func(b *builder) { b.call.StorageChanges[0].NewValue = make([]byte, 33) },
		"32-bit bitmaps":       func(b *builder) { b.tx.Receipt.Logs[0].Ordinal = 1 << 32 },
	} {
		b := everyEvent(t)
		spoil(b)
		_, err := poolstate.Compute(mainnet, poolstate.DBOut, encode(t, b.Block), known)
		assert.ErrorContains(t, err, want)
	}
}

// checkAnyInput requires an error, or rows that parse.
func checkAnyInput(t *testing.T, input []byte) (refused bool) {
	t.Helper()
	for _, m := range modules {
		out, err := poolstate.Compute(mainnet, m, input, known)
		if err != nil {
			return true
		}
		require.NoError(t, proto.Unmarshal(out.Message, dynamicpb.NewMessage(m.Descriptor())))
	}
	return false
}

func TestDamagedInputIsAnErrorOrRows(t *testing.T) {
	sound := encode(t, everyEvent(t).Block)
	for size := range sound {
		if proto.Unmarshal(sound[:size], &pb.Block{}) != nil {
			require.True(t, checkAnyInput(t, sound[:size]), "cut to %d bytes", size)
		}
	}
	random := rand.New(rand.NewPCG(5, 5))
	for range 500 {
		damaged := slices.Clone(sound)
		for range 1 + random.IntN(4) {
			damaged[random.IntN(len(damaged))] = byte(random.Uint32())
		}
		checkAnyInput(t, damaged)
	}
}

func FuzzCompute(f *testing.F) {
	f.Add(encode(f, everyEvent(f).Block))
	f.Add(encode(f, everyEvent(f).base().Block))
	f.Fuzz(func(t *testing.T, input []byte) { checkAnyInput(t, input) })
}
