package testchain

import (
	"encoding/binary"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/crypto"
)

const traderCount = 24

// generator makes one block.
type generator struct {
	*machine
	*rand.Rand
	block  *Block
	seed   uint64
	tracer *tracer
	traced *vm.EVM
}

// step is one call that the router makes.
type step struct {
	target contract
	method string
	input  []byte
	// tally runs, with the call's results, once its transaction has succeeded.
	tally func(values)
}

func generateBlock(parent *Block, seed uint64, traffic func(*generator)) *Block {
	b := &Block{
		Number: parent.Number + 1, Parent: parent.Hash, Time: parent.Time.Add(blockInterval),
		Pools: slices.Clip(parent.Pools), foreign: slices.Clip(parent.foreign), Positions: slices.Clone(parent.Positions),
		Activity:  map[*Pool]*Activity{},
		contracts: parent.contracts, db: parent.db, root: parent.root,
	}
	g := &generator{machine: newMachine(b), Rand: rand.New(rand.NewPCG(seed, b.Number)), block: b, seed: seed}
	g.tracer = &tracer{StateDB: g.state}
	g.traced = newEVM(b, g.tracer, g.tracer.config())
	defer g.evm.Release()
	defer g.traced.Release()

	traffic(g)
	g.tallyLogs()
	b.root = must(g.state.Commit(g.evm.GetRules(), b.Number))
	b.Hash = b.hash(seed)
	return b
}

func (g *generator) record(from, to common.Address, input []byte) ([]byte, error) {
	tx := &Tx{Index: uint32(len(g.block.Txs)), From: from}
	tx.Hash = crypto.Keccak256Hash(binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, g.seed), tx.Index), g.block.Parent[:])
	g.block.Txs = append(g.block.Txs, tx)
	g.tracer.begin(tx)
	defer g.tracer.end()
	return g.transact(g.traced, from, to, input)
}

func (g *generator) lastTx() *Tx { return g.block.Txs[len(g.block.Txs)-1] }

// deploy runs the creation code at the contract's own address, so that it can be
// any address and immutables such as NoDelegateCall's are still right.
func (g *generator) deploy(c contract, args ...any) {
	creation := append(common.FromHex(g.contracts[c.kind].Code), g.pack(c, "", args...)...)
	g.state.SetCode(c.address, creation, tracing.CodeChangeContractCreation)
	g.state.SetNonce(c.address, 1, tracing.NonceChangeNewContract)
	code := must(g.record(router.address, c.address, nil))
	g.state.SetCode(c.address, code, tracing.CodeChangeContractCreation)
	g.lastTx().calls[0].op = vm.CREATE
}

func (g *generator) step(target contract, method string, args ...any) step {
	return step{target: target, method: method, input: g.pack(target, method, args...), tally: func(values) {}}
}

// then adds to what is tallied if the step succeeds.
func (s step) then(tally func(values)) step {
	earlier := s.tally
	s.tally = func(out values) {
		earlier(out)
		tally(out)
	}
	return s
}

// send has a random trader run the steps in one transaction, and says whether it succeeded.
func (g *generator) send(steps ...step) bool {
	var targets []common.Address
	var inputs [][]byte
	for _, s := range steps {
		targets, inputs = append(targets, s.target.address), append(inputs, s.input)
	}
	// Some traders are much busier than others.
	from := trader(g.IntN(1 + g.IntN(traderCount)))
	output, err := g.record(from, router.address, g.pack(router, "run", targets, inputs))
	if err != nil {
		return false
	}
	for i, result := range g.unpack(router, "run", output)[0].([][]byte) {
		steps[i].tally(g.unpack(steps[i].target, steps[i].method, result))
	}
	return true
}

func (g *generator) mustSend(steps ...step) {
	if !g.send(steps...) {
		panic(fmt.Sprintf("block %d: %s failed: %q", g.block.Number, steps[0].method, g.lastTx().calls[0].output))
	}
}

// try sends the steps, and notes the case if they succeed.
func (g *generator) try(c Case, steps ...step) {
	g.sawIf(g.send(steps...), c)
}

func (g *generator) sawIf(happened bool, c Case) {
	if happened {
		g.block.Cases = append(g.block.Cases, c)
	}
}

func (g *generator) flip() bool { return g.IntN(2) == 0 }

// amount returns an odd-looking number whose magnitude is between 10^low and 10^high.
func (g *generator) amount(low, high int) *big.Int {
	scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(low+g.IntN(high-low))), nil)
	return scaled(scale, 1e17+g.Int64N(9e17), 1e17)
}

func scaled(x *big.Int, numerator, denominator int64) *big.Int {
	product := new(big.Int).Mul(x, big.NewInt(numerator))
	return product.Quo(product, big.NewInt(denominator))
}

func neg(x *big.Int) *big.Int { return new(big.Int).Neg(x) }

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }
