package poolstate_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/internal/testenv"
	"github.com/weir-data/weir/pkg/poolstate"
)

// realBlock is a real mainnet block.
type realBlock struct {
	*pb.Block
	encoded []byte
	path    string
	// pools is those known at the block's end.
	pools poolstate.PoolSet
}

// realBlocks reads the provider's blocks, the replayed ones, or with "*" both.
func realBlocks(t testing.TB, folders string) []realBlock {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(testenv.Mainnet(t), folders, "*.binpb.zst"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	decoder, err := zstd.NewReader(nil)
	require.NoError(t, err)
	defer decoder.Close()

	var blocks []realBlock
	pools := poolstate.PoolSet{}
	for _, path := range paths {
		b := realBlock{Block: &pb.Block{}, path: path}
		b.encoded, err = decoder.DecodeAll(readFile(t, path), nil)
		require.NoError(t, err)
		require.NoError(t, proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(b.encoded, b.Block))

		listed, err := poolstate.ParsePools(bytes.NewReader(readFile(t, filepath.Join(filepath.Dir(path), "pools.jsonl"))))
		require.NoError(t, err)
		_, created, err := poolstate.Created(mainnet, b.encoded)
		require.NoError(t, err)
		maps.Copy(pools, poolstate.NewPoolSet(slices.Concat(listed, created)...))
		b.pools = maps.Clone(pools)
		blocks = append(blocks, b)
	}
	return blocks
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// changesets returns the rows of the block, by pool, after edit has changed a copy of it.
func (b realBlock) changesets(t *testing.T, edit func(*pb.Block)) map[string]*pb.PoolChangeset {
	t.Helper()
	input := b.encoded
	if edit != nil {
		edited := proto.CloneOf(b.Block)
		edit(edited)
		input = encode(t, edited)
	}
	byPool := map[string]*pb.PoolChangeset{}
	for _, row := range compute(t, poolstate.DBOut, input, b.pools, &pb.DbOut{}).GetChangesets() {
		byPool[row.GetPool()] = row
	}
	return byPool
}

func toBase(b *pb.Block) {
	b.DetailLevel, b.SystemCalls = 2, nil
	for _, tx := range b.GetTransactionTraces() {
		tx.Calls = nil
	}
}

func withoutPreimages(b *pb.Block) {
	for _, tx := range b.GetTransactionTraces() {
		for _, call := range tx.GetCalls() {
			call.KeccakPreimages = nil
		}
	}
}

// countReceipts is the manifest, worked out from the receipts' emitters and first topics alone.
func (b realBlock) countReceipts() map[string]listing {
	factories := map[address]string{mainnet.V2Factory.Address: "v2", mainnet.V3Factory.Address: "v3", manager: "v4"}
	counts := map[string]listing{"all": {}}
	add := func(name string, ordinal uint64, index uint32) {
		if l := counts[name]; !slices.Contains(l.Indexes, index) {
			counts[name] = listing{l.Count + 1, append(l.Ordinals, uint32(ordinal)), append(l.Indexes, index)}
		}
	}
	for _, tx := range b.GetTransactionTraces() {
		for _, l := range tx.GetReceipt().GetLogs() {
			protocol := factories[address(l.GetAddress())]
			if pool, ok := b.pools[address(l.GetAddress()).PoolID()]; ok {
				protocol = pool.Protocol.String()
			}
			for name, topic := range topics {
				if protocol != "" && strings.HasPrefix(name, "uniswap_"+protocol) && topic == hex.EncodeToString(l.GetTopics()[0]) {
					add(name, l.GetOrdinal(), l.GetBlockIndex())
					add("all", l.GetOrdinal(), l.GetBlockIndex())
					add("uniswap_"+protocol+"_associated_evm_transaction", tx.GetBeginOrdinal(), tx.GetIndex())
				}
			}
		}
	}
	return counts
}

func TestMainnetManifestCountsTheReceipts(t *testing.T) {
	providerTotals := map[string]uint32{}
	for _, b := range realBlocks(t, "*") {
		want := b.countReceipts()
		digest := compute(t, poolstate.DigestOut, b.encoded, b.pools, &pb.DigestOut{}).GetManifest()
		require.Equal(t, want, manifestOf(t, digest), b.path)

		rows := compute(t, poolstate.DBOut, b.encoded, b.pools, &pb.DbOut{})
		requireSame(t, digest, rows.GetManifest()[:len(digest)])
		require.Equal(t, listing{Count: uint32(len(rows.GetChangesets()))}, manifestOf(t, rows.GetManifest())["pool_changeset"])
		require.Len(t, compute(t, poolstate.KeysOut, b.encoded, b.pools, &pb.KeysOut{}).GetKeys(), int(want["all"].Count))

		if strings.Contains(b.path, "provider") {
			for _, row := range digest {
				providerTotals[row.GetEventType()] += row.GetEventCount()
			}
		}
	}
	// The totals that were published with the provider's blocks.
	sum := func(protocol string, events ...string) (total uint32) {
		for _, event := range events {
			total += providerTotals["uniswap_"+protocol+"_"+event]
		}
		return total
	}
	assert.EqualValues(t, 2, sum("v2", "pair_created"))
	assert.EqualValues(t, 1691, sum("v2", "sync", "swap", "mint", "burn"))
	assert.EqualValues(t, 417, sum("v3", "swap", "mint", "burn", "collect"))
}

// lastStateWrites is the winning write to each state slot, as "pool key value".
func (b realBlock) lastStateWrites() []string {
	owners := map[string]string{}
	for id, pool := range b.pools {
		contract, keys := id.Bytes(), map[poolstate.Protocol][]any{poolstate.V2: {0, 8}, poolstate.V3: {0, 4}}[pool.Protocol]
		if pool.Protocol == poolstate.V4 {
			first := new(big.Int).SetBytes(keccak(abi(id, 6)))
			contract, keys = manager[:], []any{first, plus(first, 3)}
		}
		for _, key := range keys {
			owners[string(contract)+string(abi(key))] = id.String()
		}
	}
	winners := map[string]*pb.StorageChange{}
	for _, tx := range b.GetTransactionTraces() {
		for _, call := range tx.GetCalls() {
			for _, w := range call.GetStorageChanges() {
				slot := string(w.GetAddress()) + string(w.GetKey())
				if owners[slot] != "" && tx.GetStatus() == 1 && !call.GetStateReverted() && w.GetOrdinal() > winners[slot].GetOrdinal() {
					winners[slot] = w
				}
			}
		}
	}
	var writes []string
	for slot, w := range winners {
		writes = append(writes, fmt.Sprint(owners[slot], hex0x(w.GetKey()), hex0x(w.GetNewValue())))
	}
	return writes
}

func TestMainnetEverySurvivingWriteSetsItsColumns(t *testing.T) {
	columnsOf := map[string][]string{
		"v2 reserves": {"reserve0", "reserve1"}, "v2 total_supply": {"total_supply"},
		"v3 slot0": {"sqrt_price_x96", "tick", "protocol_fee"}, "v3 liquidity": {"liquidity"},
		"v4 slot0": {"sqrt_price_x96", "tick", "protocol_fee", "lp_fee"}, "v4 liquidity": {"liquidity"},
	}
	for _, b := range realBlocks(t, "*") {
		var writes []string
		for pool, row := range b.changesets(t, nil) {
			var want []string
			for _, slot := range row.GetSlots() {
				if slot.GetSource() == "storage" {
					writes = append(writes, fmt.Sprint(pool, slot.GetKey(), slot.GetValue()))
				} else if slot.GetName() == "slot0" { // A swap that moved nothing shows only these.
					want = append(want, "sqrt_price_x96", "tick")
					continue
				}
				want = append(want, columnsOf[row.GetProtocol()+" "+slot.GetName()]...)
			}
			require.ElementsMatch(t, want, slices.Collect(maps.Keys(stateOf(row))), pool)
		}
		require.NotEmpty(t, writes)
		require.ElementsMatch(t, b.lastStateWrites(), writes, b.path)
	}
}

func TestMainnetEqualsTheContractsAnswers(t *testing.T) {
	for name, edit := range map[string]func(*pb.Block){"as it came": nil, "base": toBase, "no preimages": withoutPreimages} {
		t.Run(name, func(t *testing.T) {
			compared := 0
			for _, b := range realBlocks(t, "replayed") {
				truths, err := os.ReadFile(strings.Replace(b.path, ".binpb.zst", ".truth.jsonl", 1))
				if !os.IsNotExist(err) {
					require.NoError(t, err)
					compared += compareWithTruths(t, b.changesets(t, edit), truths)
				}
			}
			require.Greater(t, compared, 100)
			t.Logf("%d values equal the contracts' own", compared)
		})
	}
}

func compareWithTruths(t *testing.T, rows map[string]*pb.PoolChangeset, truths []byte) (compared int) {
	t.Helper()
	require.Len(t, rows, bytes.Count(truths, []byte("\n")), "a row for each touched pool")
	for line := range bytes.Lines(truths) {
		var truth map[string]any
		require.NoError(t, json.Unmarshal(line, &truth))
		row := rows[truth["pool"].(string)]
		require.NotNil(t, row, "%s", line)
		if row.GetProtocol() != "v2" && row.GetSwapCount() > 0 {
			require.NotNil(t, row.Liquidity, "%s", line)
		}
		for column, value := range stateOf(row) {
			if want, ok := truth[column]; ok {
				require.Equal(t, want, value, "%s of %s", column, line)
				compared++
			}
		}
		for _, balance := range row.GetBalances() {
			if balance.GetKind() == "absolute" {
				require.Equal(t, truth["balances"].(map[string]any)[balance.GetToken()], balance.GetAmount(), "%s", line)
				compared++
			}
		}
	}
	return compared
}

func TestMainnetBalancesAreMostlyAbsolute(t *testing.T) {
	blocks := realBlocks(t, "*")
	share := func(edit func(*pb.Block)) (float64, map[string]int) {
		absolute, total, deltasByToken := 0, 0, map[string]int{}
		for _, b := range blocks {
			for _, row := range b.changesets(t, edit) {
				for _, balance := range row.GetBalances() {
					if total++; balance.GetKind() == "absolute" {
						absolute++
					} else {
						deltasByToken[balance.GetToken()]++
					}
				}
			}
		}
		t.Logf("%d of %d absolute; deltas by token: %v", absolute, total, deltasByToken)
		return float64(absolute) / float64(total), deltasByToken
	}
	decoded, _ := share(nil)
	assert.GreaterOrEqual(t, decoded, 0.95)

	probed, deltasByToken := share(withoutPreimages)
	assert.GreaterOrEqual(t, probed, 0.9)
	for name, plain := range map[string]string{
		"WETH":                 "0xc02aaa39b223fe8d0a0e5c4f27ead9083c756cc2",
		"USDC, behind a proxy": "0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48",
		"CRV, in Vyper":        "0xd533a949740bb3306d119cc777fa900ba034cd52",
	} {
		assert.Zero(t, deltasByToken[plain], name)
	}
}

func TestMainnetTripsNoCheckWhicheverPoolsAreKnown(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for _, b := range realBlocks(t, "*") {
		byID := slices.SortedFunc(maps.Values(b.pools), func(p, q poolstate.Pool) int { return bytes.Compare(p.ID[:], q.ID[:]) })
		for _, edit := range []func(*pb.Block){func(*pb.Block) {}, toBase, withoutPreimages} {
			edited := proto.CloneOf(b.Block)
			edit(edited)
			input := encode(t, edited)
			for _, share := range []float64{0, 0.3, 0.7, 1} {
				some := slices.DeleteFunc(slices.Clone(byID), func(poolstate.Pool) bool { return random.Float64() >= share })
				for _, m := range modules {
					_, err := poolstate.Compute(mainnet, m, input, poolstate.NewPoolSet(some...))
					require.NoError(t, err, b.path)
				}
			}
		}
	}
}

// The provider's blocks come with no answers, but 23 of them are consecutive.
func TestMainnetAbsoluteBalancesMoveByTheTransfers(t *testing.T) {
	var held map[string]*big.Int
	var previous uint64
	compared := 0
	for _, b := range realBlocks(t, "provider") {
		if b.GetNumber() != previous+1 {
			held = map[string]*big.Int{}
		}
		previous = b.GetNumber()
		base := b.changesets(t, toBase)
		for pool, row := range b.changesets(t, nil) {
			for i, balance := range row.GetBalances() {
				key := pool + " " + balance.GetToken()
				if before := held[key]; before != nil {
					delta, _ := new(big.Int).SetString(base[pool].GetBalances()[i].GetAmount(), 10)
					before.Add(before, delta)
				}
				if balance.GetKind() != "absolute" {
					continue
				}
				if held[key] != nil {
					assert.Equal(t, held[key].String(), balance.GetAmount(), "%s in %d", key, b.GetNumber())
					compared++
				}
				held[key], _ = new(big.Int).SetString(balance.GetAmount(), 10)
			}
		}
	}
	require.Greater(t, compared, 500)
	t.Logf("%d balances follow from the one before", compared)
}

// BenchmarkDBOut reports db_out's time as a share of proto.Unmarshal's on the same
// bytes. That decodes only the fields of weir.poolstate.v1.Block and copies the
// rest, which is less work than decoding a whole Firehose block.
func BenchmarkDBOut(b *testing.B) {
	blocks := realBlocks(b, "provider")
	var buffer []byte
	timed := func(block realBlock, decode func([]byte) error) time.Duration {
		// A source has just written the block, so both find it in the cache.
		buffer = append(buffer[:0], block.encoded...)
		start := time.Now()
		require.NoError(b, decode(buffer))
		return time.Since(start)
	}
	var computing, unmarshalling time.Duration
	for b.Loop() {
		for _, block := range blocks {
			computing += timed(block, func(input []byte) error {
				_, err := poolstate.Compute(mainnet, poolstate.DBOut, input, block.pools)
				return err
			})
			unmarshalling += timed(block, func(input []byte) error { return proto.Unmarshal(input, &pb.Block{}) })
		}
	}
	b.ReportMetric(float64(computing.Microseconds())/float64(b.N*len(blocks)), "µs/block")
	b.ReportMetric(float64(computing)/float64(unmarshalling), "of-unmarshal")
}
