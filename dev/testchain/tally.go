package testchain

import (
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// Activity is what the traffic did to one pool in one block. Swaps and changes of
// liquidity are counted from the calls made and what they returned, not from logs.
// Arrays are indexed by token.
type Activity struct {
	Swaps, Adds, Removes int
	In, Out              [2]big.Int
	// Swappers and Buyers are sorted, distinct and in hex.
	Swappers []string
	Buyers   [2][]string
	// LastSwapFee and Fees are for v4, from the fees in force before each swap.
	LastSwapFee *big.Int
	Fees        [2]big.Int
	// LiquidityChanges are in order; Liquidity is the signed change.
	LiquidityChanges []Position
	// Initialized is the state just after the pool got its first price, if that was in this block.
	Initialized *State
	// Transferred is the net of the Transfer logs into a v2 or v3 pool; nil if it has none.
	Transferred [2]*big.Int
}

// Event is a log of a canonical contract, named and decoded by Uniswap's published ABI.
type Event struct {
	*Log
	Tx       *Tx
	Protocol int
	// Type is the event's name as the tables have it, such as uniswap_v3_swap.
	Type string
	// Pool is nil for an event of no pool.
	Pool *Pool

	abi *abi.Event
}

// Argument is one field of an event. Value is a *big.Int, a small unsigned integer,
// a bool, a common.Address or a [32]byte.
type Argument struct {
	Name  string
	Value any
}

// Arguments decodes the event's fields, in the order of their declaration.
func (e Event) Arguments() []Argument {
	var arguments []Argument
	topics, data := e.Topics[1:], e.Data
	for _, input := range e.abi.Inputs {
		// Every field of these events is one word.
		var word []byte
		if input.Indexed {
			word, topics = topics[0][:], topics[1:]
		} else {
			word, data = data[:32], data[32:]
		}
		arguments = append(arguments, Argument{input.Name, must(abi.Arguments{{Type: input.Type}}.Unpack(word))[0]})
	}
	return arguments
}

var (
	transferTopic = crypto.Keccak256Hash([]byte("Transfer(address,address,uint256)"))
	wordStart     = regexp.MustCompile(`([a-z0-9])([A-Z])`)
)

// SnakeCase turns a Solidity name into a table's or a column's.
func SnakeCase(name string) string {
	return strings.ToLower(wordStart.ReplaceAllString(name, "${1}_$2"))
}

// touch returns the pool's tally. A fork's pool gets one that is thrown away.
func (g *generator) touch(p *Pool) *Activity {
	if p.foreign {
		return &Activity{}
	}
	if g.block.Activity[p] == nil {
		g.block.Activity[p] = &Activity{}
	}
	return g.block.Activity[p]
}

func (g *generator) noteInitialized(p *Pool) { g.touch(p).Initialized = new(g.slot0(p)) }

func (g *generator) noteSwap(p *Pool, in, out [2]*big.Int) {
	a, from := g.touch(p), Hex(g.lastTx().From[:])
	a.Swaps++
	a.Swappers = insert(a.Swappers, from)
	for i := range 2 {
		a.In[i].Add(&a.In[i], in[i])
		a.Out[i].Add(&a.Out[i], out[i])
		if out[i].Sign() > 0 {
			a.Buyers[i] = insert(a.Buyers[i], from)
		}
	}
}

func (g *generator) noteLiquidity(change Position) {
	a := g.touch(change.Pool)
	a.LiquidityChanges = append(a.LiquidityChanges, change)
	switch change.Liquidity.Sign() {
	case 1:
		a.Adds++
	case -1:
		a.Removes++
	}
	if change.Pool.foreign {
		return
	}
	g.block.Positions = slices.DeleteFunc(g.block.Positions, func(held Position) bool {
		same := held.Pool == change.Pool && held.TickLower == change.TickLower && held.TickUpper == change.TickUpper
		if same {
			change.Liquidity = new(big.Int).Add(held.Liquidity, change.Liquidity)
		}
		return same
	})
	if change.Liquidity.Sign() > 0 {
		g.block.Positions = append(g.block.Positions, change)
	}
}

// tallyLogs notes the block's events and token transfers.
func (g *generator) tallyLogs() {
	pools := map[string]*Pool{}
	for _, p := range g.block.Pools {
		pools[p.ID] = p
	}
	for _, tx := range g.block.Txs {
		for _, log := range tx.Logs {
			g.noteEvent(tx, log, pools)
			if log.Topics[0] == transferTopic && len(log.Topics) == 3 && len(log.Data) == 32 {
				amount := new(big.Int).SetBytes(log.Data)
				g.noteTransfer(pools[Hex(log.Topics[1][12:])], log.Address, neg(amount))
				g.noteTransfer(pools[Hex(log.Topics[2][12:])], log.Address, amount)
			}
		}
	}
}

func (g *generator) noteEvent(tx *Tx, log *Log, pools map[string]*Pool) {
	e := Event{Log: log, Tx: tx, Pool: pools[Hex(log.Address[:])]}
	var emitter contract
	if e.Pool != nil {
		e.Protocol, emitter = e.Pool.Protocol, e.Pool.contract()
	}
	for protocol, c := range canonical {
		if c.address == log.Address {
			e.Protocol, emitter = protocol, c
		}
	}
	if e.Protocol == 0 {
		return
	}
	e.abi = must(g.contracts[emitter.kind].ABI.EventByID(log.Topics[0]))
	e.Type = fmt.Sprintf("uniswap_v%d_%s", e.Protocol, SnakeCase(e.abi.Name))
	switch {
	case e.abi.Name == "PairCreated" || e.abi.Name == "PoolCreated":
		e.Pool = g.block.Pools[slices.IndexFunc(g.block.Pools, func(p *Pool) bool { return p.CreatedBy == tx.Hash })]
	case e.Protocol == 4 && e.abi.Inputs[0].Name == "id":
		e.Pool = pools[Hex(log.Topics[1][:])]
	}
	if e.Pool != nil {
		g.touch(e.Pool)
	}
	g.block.Events = append(g.block.Events, e)
}

func (g *generator) noteTransfer(p *Pool, token common.Address, amount *big.Int) {
	if p == nil {
		return
	}
	for i, held := range p.Tokens() {
		if held.Address != token {
			continue
		}
		a := g.touch(p)
		if a.Transferred[i] == nil {
			a.Transferred[i] = new(big.Int)
		}
		a.Transferred[i].Add(a.Transferred[i], amount)
	}
}

func insert(set []string, s string) []string {
	i, found := slices.BinarySearch(set, s)
	if found {
		return set
	}
	return slices.Insert(set, i, s)
}
