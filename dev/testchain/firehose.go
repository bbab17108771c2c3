package testchain

import (
	"encoding/hex"
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/vm"
	"google.golang.org/protobuf/encoding/protowire"
)

// Detail is how much of a block is written out.
type Detail int

// The details at which providers serve blocks.
const (
	// Extended has calls, storage writes and keccak preimages.
	Extended Detail = iota
	// NoPreimages is Extended less the preimages.
	NoPreimages
	// Base has only receipts, and numbers them as a block built from RPC answers does.
	Base
)

func (d Detail) String() string { return [...]string{"extended", "no-preimages", "base"}[d] }

var callTypes = map[vm.OpCode]uint64{vm.CALL: 1, vm.CALLCODE: 2, vm.DELEGATECALL: 3, vm.STATICCALL: 4, vm.CREATE: 5, vm.CREATE2: 5}

// Firehose returns every block as Block.Firehose does.
func (c *Chain) Firehose(detail Detail) [][]byte {
	blocks := make([][]byte, len(c.Blocks))
	for i, b := range c.Blocks {
		blocks[i] = b.Firehose(detail)
	}
	return blocks
}

// Firehose returns the block as an sf.ethereum.type.v2.Block. It holds no bytecode.
func (b *Block) Firehose(detail Detail) []byte {
	version, level := uint64(4), uint64(0)
	if detail == Base {
		version, level = 3, 2
	}
	header := message{}.bytes(1, b.Parent[:]).uint(9, b.Number).time(12, b.Time).bytes(16, b.Hash[:])
	m := message{}.uint(1, version).bytes(2, b.Hash[:]).uint(3, b.Number).bytes(5, header)
	for _, tx := range b.Txs {
		m = m.bytes(10, tx.firehose(detail))
	}
	return m.uint(12, level)
}

func (tx *Tx) firehose(detail Detail) message {
	root, status := tx.calls[0], uint64(1)
	if root.reverted() && detail != Base {
		status = 3
	} else if root.err != nil {
		status = 2
	}
	var receipt message
	for _, log := range tx.Logs {
		receipt = receipt.bytes(4, log.firehose(detail))
	}
	m := message{}.bytes(1, root.address[:]).uint(20, uint64(tx.Index)).bytes(21, tx.Hash[:]).bytes(22, tx.From[:]).
		uint(25, tx.BeginOrdinal.At(detail)).uint(26, tx.endOrdinal.At(detail)).uint(30, status).bytes(31, receipt)
	if detail != Base {
		for _, call := range tx.calls {
			m = m.bytes(32, call.firehose(detail))
		}
	}
	return m
}

func (f *frame) firehose(detail Detail) message {
	m := message{}.uint(1, uint64(f.index))
	if f.parent != nil {
		m = m.uint(2, uint64(f.parent.index))
	}
	m = m.uint(3, uint64(f.depth)).uint(4, callTypes[f.op]).bytes(5, f.caller[:]).bytes(6, f.address[:]).
		bool(10, f.err != nil).bool(12, f.reverted())
	if f.op != vm.CREATE && f.op != vm.CREATE2 {
		m = m.bytes(13, f.output).bytes(14, f.input)
	}
	if detail != NoPreimages {
		for _, hash := range slices.SortedFunc(maps.Keys(f.preimages), common.Hash.Cmp) {
			m = m.bytes(20, message{}.hex(1, hash[:]).hex(2, f.preimages[hash]))
		}
	}
	for _, w := range f.writes {
		m = m.bytes(21, message{}.bytes(1, w.address[:]).bytes(2, w.key[:]).bytes(3, w.old[:]).bytes(4, w.new[:]).uint(5, w.ordinal))
	}
	for _, log := range f.logs {
		m = m.bytes(25, log.firehose(detail))
	}
	return m.bool(30, f.stateReverted()).uint(31, f.begin).uint(32, f.end)
}

func (l *Log) firehose(detail Detail) message {
	m := message{}.bytes(1, l.Address[:])
	for _, topic := range l.Topics {
		m = m.bytes(2, topic[:])
	}
	index := l.index
	if detail == Base {
		index = l.BlockIndex
	}
	return m.bytes(3, l.Data).uint(4, uint64(index)).uint(6, uint64(l.BlockIndex)).uint(7, l.Ordinal.At(detail))
}

// message builds protobuf bytes. Like proto3, it leaves out zero values.
type message []byte

func (m message) uint(field protowire.Number, v uint64) message {
	if v == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), v)
}

func (m message) bytes(field protowire.Number, v []byte) message {
	if len(v) == 0 {
		return m
	}
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
}

func (m message) bool(field protowire.Number, v bool) message {
	return m.uint(field, protowire.EncodeBool(v))
}

func (m message) hex(field protowire.Number, v []byte) message {
	return m.bytes(field, hex.AppendEncode(nil, v))
}

func (m message) time(field protowire.Number, v time.Time) message {
	return m.bytes(field, message{}.uint(1, uint64(v.Unix())))
}
