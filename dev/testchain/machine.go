package testchain

import (
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"
)

const gasLimit = 100_000_000

// machine runs calls, untraced, on a private copy of a block's state.
type machine struct {
	contracts contracts
	state     *state.StateDB
	evm       *vm.EVM
}

func newMachine(b *Block) *machine {
	db := must(state.New(b.root, b.db))
	return &machine{contracts: b.contracts, state: db, evm: newEVM(b, db, vm.Config{})}
}

func newEVM(b *Block, db vm.StateDB, config vm.Config) *vm.EVM {
	context := vm.BlockContext{
		CanTransfer: func(db vm.StateDB, from common.Address, amount *uint256.Int) bool {
			return !db.GetBalance(from).Lt(amount)
		},
		Transfer: func(db vm.StateDB, from, to common.Address, amount *uint256.Int, _ *params.Rules) {
			db.SubBalance(from, amount, tracing.BalanceChangeTransfer)
			db.AddBalance(to, amount, tracing.BalanceChangeTransfer)
		},
		BlockNumber: new(big.Int).SetUint64(b.Number),
		Time:        uint64(b.Time.Unix()),
		Random:      &b.Parent,
	}
	evm := vm.NewEVM(context, db, params.MergedTestChainConfig, config)
	evm.SetJumpDestCache(jumpDests)
	return evm
}

// jumpDests saves each new EVM from analysing the same code again.
var jumpDests = jumpDestCache{lru.NewCache[common.Hash, vm.BitVec](1024)}

type jumpDestCache struct {
	cache *lru.Cache[common.Hash, vm.BitVec]
}

func (c jumpDestCache) Load(code common.Hash) (vm.BitVec, bool) { return c.cache.Get(code) }
func (c jumpDestCache) Store(code common.Hash, v vm.BitVec)     { c.cache.Add(code, v) }

// transact runs one transaction on evm, which must be over the machine's state.
func (m *machine) transact(evm *vm.EVM, from, to common.Address, input []byte) ([]byte, error) {
	rules := evm.GetRules()
	m.state.Prepare(rules, from, common.Address{}, &to, nil, nil)
	defer m.state.Finalise(rules)
	output, _, err := evm.Call(from, to, input, vm.NewGasBudget(gasLimit, 0), new(uint256.Int))
	return output, err
}

// call calls a method that is not expected to fail, as the router.
func (m *machine) call(c contract, method string, args ...any) values {
	output, err := m.transact(m.evm, router.address, c.address, m.pack(c, method, args...))
	if err != nil {
		panic(fmt.Errorf("%s.%s%v: %w: %q", c.kind, method, args, err, output))
	}
	return m.unpack(c, method, output)
}

func (m *machine) pack(c contract, method string, args ...any) []byte {
	return must(m.contracts[c.kind].ABI.Pack(method, args...))
}

func (m *machine) unpack(c contract, method string, output []byte) values {
	return must(m.contracts[c.kind].ABI.Unpack(method, output))
}
