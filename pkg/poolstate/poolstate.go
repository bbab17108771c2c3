// Package poolstate turns one block into rows that say what Uniswap's v2, v3 and
// v4 pools held at its end, and which events it had.
//
// It is a pure function of the block and the known pools: it does no I/O and
// keeps nothing between blocks, so blocks can be computed in any order and in
// parallel. [Compute] takes a whole Firehose block, or the cut of one that the
// provider's modules make, and gives the same rows for both. The rows are a
// protobuf message, which [Module.Descriptor] describes.
//
//	chain, _ := poolstate.BuiltinChain("mainnet")
//	out, err := poolstate.Compute(chain, poolstate.DBOut, block, knownPools)
package poolstate

import (
	"fmt"
	"time"
)

// Header identifies a block.
type Header struct {
	Number     uint64
	Hash       Hash
	ParentHash Hash
	Time       time.Time
	// Version is the Firehose tracer's format.
	Version int32
	// Base is set for a block that has receipts but no calls or storage writes.
	Base bool
}

// Output is a module's result for one block.
type Output struct {
	Header
	// Message is the encoded rows. It shares no memory with the input.
	Message []byte
}

// Compute returns the rows of module m for one block.
//
// For a whole Firehose block, known is the pools created before it; those of the
// block itself are found here. For a provider's cut, which carries its own pools,
// known is nil. Compute is safe for concurrent use. It fails on an input that is
// not a well-formed block, and on one in which a contract of the chain or a known
// pool does what Uniswap's own code cannot.
func Compute(chain *Chain, m Module, input []byte, known Pools) (Output, error) {
	b, err := scanBlock(input)
	if err != nil {
		return Output{}, err
	}
	if known == nil {
		known = b.pools
	}
	if b.outlined && !m.ReadsDigest() {
		return Output{}, fmt.Errorf("%s needs whole logs, and this input is the digest cut", m)
	}
	pools := registry{known: known, created: NewPoolSet(createdPools(chain, b)...)}
	events, err := findEvents(chain, b, pools)
	if err != nil {
		return Output{}, err
	}

	w := newRowWriter(chain, b.Header)
	if m == KeysOut {
		w.writeKeys(events)
	} else {
		w.writeManifest(events)
	}
	if m == DBOut || m == EventsOut {
		changes, err := collectChanges(chain, b, pools, events)
		if err != nil {
			return Output{}, err
		}
		w.writeChangesets(changes)
	}
	if m == EventsOut {
		w.writeEvents(events)
	}
	if w.err != nil {
		return Output{}, fmt.Errorf("encode the rows of %s: %w", m, w.err)
	}
	return Output{Header: b.Header, Message: w.message}, nil
}

// Created returns a Firehose block's header, and the pools that it creates.
func Created(chain *Chain, input []byte) (Header, []Pool, error) {
	b, err := scanBlock(input)
	if err != nil {
		return Header{}, nil, err
	}
	return b.Header, createdPools(chain, b), nil
}
