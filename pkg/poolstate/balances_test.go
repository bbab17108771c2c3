package poolstate_test

import (
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// balancesOf returns "kind amount" for each balance of the block, by pool and then by token.
func balancesOf(t *testing.T, b *builder) []string {
	t.Helper()
	var balances []string
	for _, row := range b.rows(t).GetChangesets() {
		for _, balance := range row.GetBalances() {
			balances = append(balances, balance.GetKind()+" "+balance.GetAmount())
		}
	}
	return balances
}

func TestBalanceSlots(t *testing.T) {
	namespace := keccak([]byte("a namespace"))
	own := abi(pair, 3)
	// Each case follows a Transfer of 10 into the pair.
	for name, c := range map[string]struct {
		writes func(b *builder)
		want   string
	}{
		"Solidity":   {func(b *builder) { b.write(tokenA, b.hash(own), 90, 100) }, "absolute 100"},
		"Vyper":      {func(b *builder) { b.write(tokenA, b.hash(abi(3, pair)), 90, 100) }, "absolute 100"},
		"namespaced": {func(b *builder) { b.write(tokenA, b.hash(abi(pair, namespace)), 90, 100) }, "absolute 100"},
		"Solady": {func(b *builder) {
			b.write(tokenA, b.hash(slices.Concat(pair[:], make([]byte, 8), []byte{0x87, 0xa2, 0x11, 0xa2})), 90, 100)
		}, "absolute 100"},
		"probed":              {func(b *builder) { b.write(tokenA, keccak(abi(pair, 0)), 90, 100) }, "absolute 100"},
		"probed, Vyper":       {func(b *builder) { b.write(tokenA, keccak(abi(50, pair)), 90, 100) }, "absolute 100"},
		"beyond the probe":    {func(b *builder) { b.write(tokenA, keccak(abi(pair, 51)), 90, 100) }, "delta 10"},
		"no write":            {func(*builder) {}, "delta 10"},
		"another contract's":  {func(b *builder) { b.write(tokenC, b.hash(own), 90, 100) }, "delta 10"},
		"shares":              {func(b *builder) { b.write(tokenA, b.hash(own), 90, 99) }, "delta 10"},
		"only the net agrees": {func(b *builder) { b.write(tokenA, b.hash(own), 90, 105).write(tokenA, b.hash(own), 105, 100) }, "delta 10"},
		"a flag in bit 255":   {func(b *builder) { b.write(tokenA, b.hash(own), pow2(255), plus(pow2(255), 10)) }, "delta 10"},
		"the widest unread":   {func(b *builder) { b.write(tokenA, b.hash(own), plus(pow2(96), -11), plus(pow2(96), -1)) }, "absolute 79228162514264337593543950335"},
		"a flag in bit 96":    {func(b *builder) { b.write(tokenA, b.hash(own), plus(pow2(96), 90), plus(pow2(96), 100)) }, "delta 10"},
		"wide, and read": {func(b *builder) {
			b.balanceOf(tokenA, pair, pow2(96)).write(tokenA, b.hash(own), pow2(96), plus(pow2(96), 10))
		}, "absolute 79228162514264337593543950346"},
		"an allowance alone": {func(b *builder) { b.write(tokenA, b.hash(abi(pair, b.hash(abi(alice, 4)))), 0, 10) }, "delta 10"},
		"beside an allowance": {func(b *builder) {
			b.write(tokenA, b.hash(abi(pair, b.hash(abi(alice, 4)))), 0, 10).write(tokenA, b.hash(own), 90, 100)
		}, "absolute 100"},
		"beside a counter": {func(b *builder) { b.write(tokenA, b.hash(abi(pair, 9)), 0, 10).write(tokenA, b.hash(own), 90, 100) }, "delta 10"},
		"beside a counter, and read": {func(b *builder) {
			b.write(tokenA, b.hash(abi(pair, 9)), 0, 10).write(tokenA, b.hash(own), 90, 100).balanceOf(tokenA, pair, 100)
		}, "absolute 100"},
		"read before and after": {func(b *builder) {
			b.balanceOf(tokenA, pair, 90).write(tokenA, b.hash(own), 90, 100).balanceOf(tokenA, pair, 100)
		}, "absolute 100"},
		"packed, and read": {func(b *builder) {
			b.write(tokenA, b.hash(own), plus(pow2(96), 90), plus(pow2(96), 100)).balanceOf(tokenA, pair, 100)
		}, "delta 10"},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBlock().transfer(tokenA, alice, pair, 10)
			c.writes(b)
			assert.Equal(t, []string{c.want}, balancesOf(t, b))
		})
	}
}

func TestSharesThatGoInAndOutAreNoBalance(t *testing.T) {
	b := newBlock().transfer(tokenA, alice, pair, 10).transfer(tokenA, pair, bob, 10)
	b.write(tokenA, b.hash(abi(pair, 0)), 50, 59).write(tokenA, b.hash(abi(pair, 0)), 59, 50)
	assert.Equal(t, []string{"delta 0"}, balancesOf(t, b))
}

func TestAReadingSpeaksForTheTokensOtherPools(t *testing.T) {
	// The v3 pool pays the pair 10, and only the pair asks for its balance.
	for name, c := range map[string]struct {
		unread, read, answer *big.Int // at the end
		want                 []string
	}{
		"against a low flag":    {plus(pow2(64), 40), plus(pow2(64), 10), big.NewInt(10), []string{"delta 10", "delta -10"}},
		"for a word as wide":    {plus(pow2(100), 1), pow2(100), pow2(100), []string{"absolute " + pow2(100).String(), "absolute " + plus(pow2(100), 1).String()}},
		"not for a higher flag": {plus(pow2(100), 40), big.NewInt(10), big.NewInt(10), []string{"absolute 10", "delta -10"}},
	} {
		b := newBlock().transfer(tokenA, v3Pool, pair, 10)
		b.write(tokenA, b.hash(abi(v3Pool, 0)), plus(c.unread, 10), c.unread)
		b.write(tokenA, b.hash(abi(pair, 0)), plus(c.read, -10), c.read).balanceOf(tokenA, pair, c.answer)
		assert.Equal(t, c.want, balancesOf(t, b), name)
	}
}

func TestPlainTokenBalancesWhateverTheOrderOfCalls(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	holders := []address{pair, v3Pool, alice}
	for round := range 200 {
		b, held, slot, vyper := newBlock(), []int{1000, 1000, 1000}, random.IntN(51), random.IntN(2) == 0
		hash := keccak
		if round%2 == 0 {
			hash = b.hash
		}
		add := func(holder, amount int) {
			key := abi(holders[holder], slot)
			if vyper {
				key = abi(slot, holders[holder])
			}
			b.newCall()
			b.write(tokenA, hash(key), held[holder], held[holder]+amount)
			held[holder] += amount
			if random.IntN(2) == 0 {
				b.balanceOf(tokenA, holders[holder], held[holder])
			}
		}
		for i := range 2 + random.IntN(8) {
			from, to, amount := i%3, random.IntN(3), 1+random.IntN(50)
			add(from, -amount)
			add(to, amount)
			b.transfer(tokenA, holders[from], holders[to], amount)
		}
		calls := b.tx.GetCalls()
		random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })

		text := func(kind string, n int) string { return kind + " " + big.NewInt(int64(n)).String() }
		require.Equal(t, []string{text("absolute", held[0]), text("absolute", held[1])}, balancesOf(t, b))
		require.Equal(t, []string{text("delta", held[0]-1000), text("delta", held[1]-1000)}, balancesOf(t, b.base()))
	}
}
