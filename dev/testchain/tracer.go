package testchain

import (
	"bytes"
	"errors"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
)

// Firehose drops longer preimages.
const maxPreimageSize = 256

// Tx is one transaction.
type Tx struct {
	Index        uint32
	Hash         common.Hash
	From         common.Address
	BeginOrdinal Ordinal
	// Logs is the receipt: the logs that survived, in order.
	Logs []*Log

	endOrdinal Ordinal
	calls      []*frame
}

// Log is one log, surviving or not.
type Log struct {
	Address    common.Address
	Topics     []common.Hash
	Data       []byte
	BlockIndex uint32
	Ordinal    Ordinal

	index uint32
}

// Ordinal is a position in a block, which each detail level counts in its own way.
type Ordinal struct{ extended, base uint64 }

// At returns the ordinal as a block of that detail has it.
func (o Ordinal) At(detail Detail) uint64 {
	if detail == Base {
		return o.base
	}
	return o.extended
}

type frame struct {
	index, depth    int
	parent          *frame
	op              vm.OpCode
	caller, address common.Address
	input, output   []byte
	err             error
	begin, end      uint64
	preimages       map[common.Hash][]byte
	writes          []write
	logs            []*Log
}

type write struct {
	address       common.Address
	key, old, new common.Hash
	ordinal       uint64
}

func (f *frame) stateReverted() bool {
	return f != nil && (f.err != nil || f.parent.stateReverted())
}

func (f *frame) reverted() bool { return errors.Is(f.err, vm.ErrExecutionReverted) }

// tracer records one block. It stands between the EVM and the state, where it sees
// writes, logs and preimages without the cost of a hook on every opcode.
type tracer struct {
	vm.StateDB

	tx      *Tx
	current *frame
	emitted []emittedLog

	ordinal, baseOrdinal uint64
	logCount             uint32
}

type emittedLog struct {
	*Log
	by *frame
}

func (t *tracer) config() vm.Config {
	return vm.Config{EnablePreimageRecording: true, Tracer: &tracing.Hooks{OnEnter: t.enter, OnExit: t.exit}}
}

func (t *tracer) next() uint64 {
	t.ordinal++
	return t.ordinal
}

func (t *tracer) nextBase() uint64 {
	t.baseOrdinal++
	return t.baseOrdinal - 1
}

func (t *tracer) begin(tx *Tx) {
	t.tx, t.emitted = tx, nil
	tx.BeginOrdinal = Ordinal{t.next(), t.nextBase()}
}

func (t *tracer) end() {
	for _, log := range t.emitted {
		if !log.by.stateReverted() {
			log.BlockIndex, log.Ordinal.base = t.logCount, t.nextBase()
			t.logCount++
			t.tx.Logs = append(t.tx.Logs, log.Log)
		}
	}
	t.tx.endOrdinal = Ordinal{t.next(), t.nextBase()}
}

func (t *tracer) enter(depth int, op byte, from, to common.Address, input []byte, _ uint64, _ *big.Int) {
	t.current = &frame{
		index: len(t.tx.calls) + 1, depth: depth, parent: t.current, op: vm.OpCode(op),
		caller: from, address: to, input: bytes.Clone(input), begin: t.next(),
		preimages: map[common.Hash][]byte{},
	}
	t.tx.calls = append(t.tx.calls, t.current)
}

func (t *tracer) exit(_ int, output []byte, _ uint64, err error, _ bool) {
	t.current.output, t.current.err, t.current.end = bytes.Clone(output), err, t.next()
	t.current = t.current.parent
}

// SetState also records writes that change nothing, as some Firehose tracers do.
func (t *tracer) SetState(address common.Address, key, value common.Hash) common.Hash {
	old := t.StateDB.SetState(address, key, value)
	t.current.writes = append(t.current.writes, write{address, key, old, value, t.next()})
	return old
}

func (t *tracer) AddLog(l *types.Log) {
	log := &Log{Address: l.Address, Topics: l.Topics, Data: l.Data, Ordinal: Ordinal{extended: t.next()}, index: uint32(len(t.emitted))}
	t.current.logs = append(t.current.logs, log)
	t.emitted = append(t.emitted, emittedLog{log, t.current})
}

func (t *tracer) AddPreimage(hash common.Hash, preimage []byte) {
	if len(preimage) <= maxPreimageSize {
		t.current.preimages[hash] = bytes.Clone(preimage)
	}
}
