// Package testchain is a seeded Ethereum chain whose answers come from the real
// Uniswap contracts. go-ethereum's EVM runs their published bytecode, and a
// tracer records each block as Firehose would.
//
//	chain := testchain.New(t, 200)                  // blocks 0 to 199
//	chain.WriteMerged(dir, testchain.Extended)      // input for the code under test
//	block := chain.Blocks[150]
//	block.State(block.Pools[0])                     // what the getters return
//	block.Activity[block.Pools[0]]                  // what the traffic did
//	fork := chain.Fork(189, 12, 7)                  // other blocks from 190 on
//	httptest.NewServer(&testchain.Node{Chain: fork})
//
// The first use installs the contracts with npm into the user's cache folder.
// Chains and blocks never change once made, and goroutines may share them.
package testchain

import (
	"encoding/binary"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/stretchr/testify/require"
)

const (
	// ID is the chain id, one that no public chain uses.
	ID = 1337
	// DefaultSeed is the seed of the chain that New returns.
	DefaultSeed = 1
	// FinalityDepth is how far each block's last final block lies below it.
	FinalityDepth = 16

	blockInterval = 12 * time.Second
)

var (
	genesisTime = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
	genesisHash = crypto.Keccak256Hash([]byte(Name))
)

// Chain is consecutive blocks from 0: an empty block, one that deploys the
// contracts, and then traffic.
type Chain struct {
	// Blocks is indexed by block number.
	Blocks []*Block
	seed   uint64
}

// Block is one block, with what is known to be true of it.
type Block struct {
	Number       uint64
	Hash, Parent common.Hash
	Time         time.Time
	Txs          []*Tx

	// Pools is every canonical pool created so far, oldest first.
	Pools []*Pool
	// Positions is all the liquidity in v3 and v4 pools at the end of the block.
	Positions []Position
	// Events is the surviving logs of the canonical contracts, in order.
	Events []Event
	// Activity has an entry for exactly the pools that the block touched.
	Activity map[*Pool]*Activity
	// Cases is the kinds of traffic that took place.
	Cases []Case

	foreign   []*Pool
	contracts contracts
	db        state.Database
	root      common.Hash
}

var shared struct {
	sync.Mutex
	chain *Chain
}

// New returns the first n blocks of the default chain, which a test binary generates only once.
func New(t testing.TB, n int) *Chain {
	t.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.chain == nil {
		chain, err := Generate(DefaultSeed, 1)
		require.NoError(t, err)
		shared.chain = chain
	}
	shared.chain = shared.chain.Extend(n - len(shared.chain.Blocks))
	return &Chain{Blocks: shared.chain.Blocks[:n:n], seed: DefaultSeed}
}

// Generate returns blocks 0 to n-1. One seed always gives the same bytes, and a
// shorter chain is the start of a longer one.
func Generate(seed uint64, n int) (*Chain, error) {
	contracts, err := loadContracts()
	if err != nil {
		return nil, err
	}
	genesis := &Block{Hash: genesisHash, Time: genesisTime, contracts: contracts, db: state.NewDatabaseForTesting(), root: types.EmptyRootHash}
	return (&Chain{Blocks: []*Block{genesis}, seed: seed}).Extend(n - 1), nil
}

// Head returns the last block.
func (c *Chain) Head() *Block { return c.Blocks[len(c.Blocks)-1] }

// Extend returns a chain that is n blocks longer.
func (c *Chain) Extend(n int) *Chain { return c.Fork(c.Head().Number, n, c.seed) }

// Fork returns a chain that shares the blocks up to and including last, and goes
// on with n blocks of another seed's traffic.
func (c *Chain) Fork(last uint64, n int, seed uint64) *Chain {
	fork := &Chain{Blocks: slices.Clone(c.Blocks[:last+1]), seed: seed}
	for range n {
		fork.Blocks = append(fork.Blocks, generateBlock(fork.Head(), seed, (*generator).traffic))
	}
	return fork
}

// LastFinal returns the number of the last block that is final once b exists.
func (b *Block) LastFinal() uint64 { return b.Number - min(b.Number, FinalityDepth) }

// hash takes in the seed, so that even the empty blocks of two forks differ.
func (b *Block) hash(seed uint64) common.Hash {
	return crypto.Keccak256Hash(b.Parent[:], b.root[:], binary.BigEndian.AppendUint64(nil, seed))
}

// must is for errors that only a mistake in this package can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
