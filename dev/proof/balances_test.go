package proof

import (
	"cmp"
	"math/big"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
	"github.com/weir-data/weir/dev/testchain"
)

// findable is the tokens whose every change of balance must come out absolute.
var findable = map[testchain.Detail][]*testchain.Token{
	testchain.NoPreimages: {testchain.Plain, testchain.Quote, testchain.Vyper, testchain.Proxied, testchain.FeeOnTransfer},
	testchain.Extended:    {testchain.Plain, testchain.Quote, testchain.Vyper, testchain.Proxied, testchain.FeeOnTransfer, testchain.Namespaced, testchain.Solady},
}

type holding struct {
	pool *testchain.Pool
	side int
}

func (h holding) token() *testchain.Token { return h.pool.Tokens()[h.side] }

// balances returns the block's entries, which must be one for each holding with a Transfer, in token order.
func (b *block) balances(t *testing.T, detail testchain.Detail) map[holding]*pb.Balance {
	t.Helper()
	balances := map[holding]*pb.Balance{}
	for p, row := range b.changesets(t, detail) {
		entries := row.GetBalances()
		for side, net := range b.Activity[p].Transferred {
			if h := (holding{p, side}); net != nil {
				require.NotEmpty(t, entries, b.where(p))
				require.Equal(t, hexOf(h.token().Address), entries[0].GetToken(), b.where(p))
				balances[h], entries = entries[0], entries[1:]
			}
		}
		require.Empty(t, entries, b.where(p))
	}
	return balances
}

func TestAnAbsoluteIsBalanceOfAndADeltaIsTheNetOfTransfers(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		entries, absolutes := map[*testchain.Token]int{}, map[*testchain.Token]int{}
		for _, b := range blocks(t) {
			for h, entry := range b.balances(t, detail) {
				kind, amount := "delta", b.Activity[h.pool].Transferred[h.side]
				mustFind := slices.Contains(findable[detail], h.token()) && amount.Sign() != 0
				if mustFind || entry.GetKind() == "absolute" && detail != testchain.Base {
					kind, amount = "absolute", b.states[h.pool].Balances[h.side]
					absolutes[h.token()]++
				}
				entries[h.token()]++
				requireEqual(t, &pb.Balance{Token: entry.GetToken(), Kind: kind, Amount: amount.String()}, entry, b.where(h.pool))
			}
		}
		for _, token := range testchain.Tokens {
			require.Positive(t, entries[token], token.Name)
			t.Logf("%-16s %5d of %5d absolute", token.Name, absolutes[token], entries[token])
		}
	})
}

func TestFoldedBalancesTieOut(t *testing.T) {
	forEachDetail(t, func(t *testing.T, detail testchain.Detail) {
		folded := map[holding]*big.Int{}
		for _, b := range blocks(t) {
			for h, entry := range b.balances(t, detail) {
				amount := number(t, entry.GetAmount())
				if entry.GetKind() == "delta" && folded[h] != nil {
					amount.Add(amount, folded[h])
				}
				folded[h] = amount
			}
			for p, state := range b.states {
				for side, want := range state.Balances {
					h := holding{p, side}
					// One moves balances with no Transfer, the other reports Transfers that move nothing.
					if want == nil || h.token() == testchain.Rebasing || h.token() == testchain.Absurd {
						continue
					}
					if got := cmp.Or(folded[h], new(big.Int)); got.Cmp(want) != 0 {
						t.Fatalf("%s: %s folds to %s, and balanceOf says %s", b.where(p), h.token().Name, got, want)
					}
				}
			}
		}
	})
}

func TestAFlagBesideABalanceIsNoPartOfIt(t *testing.T) {
	chain, p := testchain.New(t, sceneStart).WithNarrowV3Pool()
	before, after := chain.Blocks[sceneStart].State(p), chain.Head().State(p)
	for _, detail := range []testchain.Detail{testchain.Extended, testchain.NoPreimages} {
		entries := rowOf(t, chain.Head(), p, detail).GetBalances()
		for side, token := range p.Tokens() {
			want := &pb.Balance{Token: hexOf(token.Address), Kind: "absolute", Amount: after.Balances[side].String()}
			if token == testchain.Narrow {
				want.Kind, want.Amount = "delta", new(big.Int).Sub(after.Balances[side], before.Balances[side]).String()
			}
			requireEqual(t, want, entries[side], token.Name)
		}
	}
}
