package proof

import (
	"cmp"
	"fmt"
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/require"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testchain"
)

// column is a state column, and the getter's answer for it.
type column struct {
	name   string
	value  *string
	getter *big.Int
}

func columns(row *pb.PoolChangeset, s testchain.State) []column {
	row = cmp.Or(row, &pb.PoolChangeset{})
	return []column{
		{"sqrt_price_x96", row.SqrtPriceX96, s.SqrtPriceX96},
		{"tick", row.Tick, s.Tick},
		{"liquidity", row.Liquidity, s.Liquidity},
		{"protocol_fee", row.ProtocolFee, s.ProtocolFee},
		{"lp_fee", row.LpFee, s.LPFee},
		{"reserve0", row.Reserve0, s.Reserve0},
		{"reserve1", row.Reserve1, s.Reserve1},
		{"total_supply", row.TotalSupply, s.TotalSupply},
	}
}

// mayBeStale names the two values that can change unseen. Where they are given, they must still be right.
func mayBeStale(p *testchain.Pool, column string, detail testchain.Detail) bool {
	return detail == testchain.Base && column == "liquidity" || // Logs show it only with a swap; the curve always has it.
		detail == testchain.NoPreimages && column == "lp_fee" && p.Fee == testchain.DynamicFee
}

func TestTheLastValueOfEachColumnIsTheGetters(t *testing.T) {
	type key struct {
		pool   *testchain.Pool
		column string
	}
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		last, compared := map[key]string{}, 0
		for _, b := range blocks(t) {
			rows := b.changesets(t, detail)
			for p, state := range b.states {
				for _, c := range columns(rows[p], state) {
					unknowable := detail == testchain.Base && (c.name == "total_supply" || c.name == "lp_fee" && p.Fee == testchain.DynamicFee)
					if c.getter == nil || unknowable {
						require.Nil(t, c.value, "%s: %s", b.where(p), c.name)
						continue
					}
					if c.name == "liquidity" && rows[p].GetSwapCount() > 0 {
						require.NotNil(t, c.value, "%s: a swap shows the liquidity", b.where(p))
					}
					if c.value != nil {
						last[key{p, c.name}] = *c.value
					} else if mayBeStale(p, c.name, detail) {
						continue
					}
					// Storage that was never written is zero.
					if got := cmp.Or(last[key{p, c.name}], "0"); got != c.getter.String() {
						t.Fatalf("%s: %s is %s, and the getter says %s", b.where(p), c.name, got, c.getter)
					}
					compared++
				}
			}
		}
		t.Logf("%d values compared", compared)
	})
}

func TestSupplyDeltasSumToTheTotalSupply(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		sums := map[*testchain.Pool]*big.Int{}
		for _, b := range blocks(t) {
			rows := b.changesets(t, detail)
			for p, state := range b.states {
				if p.Protocol != 2 {
					continue
				}
				sums[p] = new(big.Int).Add(cmp.Or(sums[p], new(big.Int)), number(t, cmp.Or(rows[p].GetTotalSupplyDelta(), "0")))
				require.Equal(t, state.TotalSupply.String(), sums[p].String(), b.where(p))
			}
		}
	})
}

// slotKey is where the contract keeps a slot, by the layout of its source.
func slotKey(p *testchain.Pool, name string) common.Hash {
	key := big.NewInt(map[int]map[string]int64{2: {"reserves": 8}, 3: {"liquidity": 4}, 4: {"liquidity": 3}}[p.Protocol][name])
	if p.Protocol == 4 {
		key.Add(key, crypto.Keccak256Hash(common.FromHex(p.ID), common.Hash{31: 6}.Bytes()).Big())
	}
	return common.BigToHash(key)
}

// slotNames returns the slots that a row's state columns must have come from.
func slotNames(row *pb.PoolChangeset, detail testchain.Detail) []string {
	var names []string
	for name, observed := range map[string]bool{
		"reserves": row.Reserve0 != nil, "total_supply": row.TotalSupply != nil, "slot0": row.SqrtPriceX96 != nil,
		"liquidity": row.Liquidity != nil, "protocol_fee": row.ProtocolFee != nil && (detail == testchain.Base || row.GetProtocol() == "v4" && row.LpFee == nil),
		"parameters": row.GetProtocol() != "v2",
	} {
		if observed {
			names = append(names, name)
		}
	}
	return names
}

func TestSlotsEqualStorage(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		compared := 0
		for _, b := range blocks(t) {
			for p, row := range b.changesets(t, detail) {
				var names []string
				for _, slot := range row.GetSlots() {
					names = append(names, slot.GetName())
					want := b.wantSlot(p, slot.GetName(), detail, slot.GetSource() == "storage")
					requireEqual(t, want, slot, b.where(p))
					compared++
				}
				require.ElementsMatch(t, slotNames(row, detail), names, b.where(p))
			}
		}
		require.Greater(t, compared, longChain)
		t.Logf("%d slots compared", compared)
	})
}

func (b *block) wantSlot(p *testchain.Pool, name string, detail testchain.Detail, written bool) *pb.Slot {
	if name == "parameters" {
		return &pb.Slot{Name: name, Source: "creation", Value: fmt.Sprintf("0x%012x%06x%06x%x", 0, p.Fee, p.TickSpacing, p.Hooks[:]), Exact: true}
	}
	key := slotKey(p, name)
	word := b.Storage(p.Address, key)
	// A slot whose value has changed must have been written.
	if detail != testchain.Base && (written || name != "protocol_fee" && word != b.parent.Storage(p.Address, key)) {
		return &pb.Slot{Name: name, Source: "storage", Key: new(key.Hex()), Value: word.Hex(), Exact: true}
	}
	// Events show only the low fields of a word: not the time of the reserves, nor what follows the tick.
	switch name {
	case "reserves":
		clear(word[:32-224/8])
	case "slot0":
		clear(word[:32-184/8])
	case "protocol_fee":
		word = common.BigToHash(b.states[p].ProtocolFee)
	}
	return &pb.Slot{Name: name, Source: "event", Value: word.Hex(), Exact: name != "liquidity" || detail != testchain.Base}
}
