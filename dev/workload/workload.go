// Package workload makes the outputs of two modules, for benchmarks and for tests
// that need many rows. A block's output follows from its number and fork alone.
package workload

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/weir-data/weir/pkg/protofile"
)

// Workload is a module's output type, with a generator for it.
type Workload struct {
	Name string
	// RowsPerItem is how many rows each item of a block makes, in all tables together.
	RowsPerItem int

	message protoreflect.Name
	item    func(m message, random *rand.Rand, ordinal int) message
}

var (
	// Flat is one table, shaped like ERC-20 balance changes.
	Flat = Workload{Name: "flat", RowsPerItem: 1, message: "BalanceChanges", item: balanceChange}
	// Nested is orders with two fills each, and those with a fee each. It has keys of every kind.
	Nested = Workload{Name: "nested", RowsPerItem: 5, message: "Orders", item: order}
)

var file = sync.OnceValue(func() protoreflect.FileDescriptor {
	_, here, _, _ := runtime.Caller(0)
	compiled, err := protofile.Compile(context.Background(), filepath.Join(filepath.Dir(here), "workload.proto"), nil)
	if err != nil {
		panic(err)
	}
	return compiled
})

// Output is the module's output type.
func (w Workload) Output() protoreflect.MessageDescriptor { return file().Messages().ByName(w.message) }

// Blocks returns the output of any block, with about so many rows in each.
func (w Workload) Blocks(rows int) func(number uint64, fork int) []byte {
	return func(number uint64, fork int) []byte {
		random := rand.New(rand.NewPCG(number, uint64(fork)))
		var block, item message
		for ordinal := range rows / w.RowsPerItem {
			item = w.item(item[:0], random, ordinal)
			block = block.bytes(1, item)
		}
		return block
	}
}

func balanceChange(m message, random *rand.Rand, ordinal int) message {
	return m.hex(1, random, 20).hex(2, random, 20).hex(3, random, 32).amount(4, random).amount(5, random).varint(6, uint64(ordinal))
}

func order(m message, random *rand.Rand, _ int) message {
	expires := message{}.varint(1, 1_700_000_000+random.Uint64N(1e8))
	m = m.hex(1, random, 16).hex(2, random, 32).hex(3, random, 20).varint(4, 1+random.Uint64N(2)).bytes(5, expires)
	for range 2 {
		fee := message{}.hex(1, random, 20).varint(2, random.Uint64N(1e15)).varint(3, random.Uint64N(2))
		m = m.bytes(6, message{}.hex(1, random, 16).hex(2, random, 20).amount(3, random).double(4, random.Float64()*4000).bytes(5, fee))
	}
	return m
}

// message is protobuf bytes. Writing them by hand makes millions of rows in seconds.
type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) varint(field protowire.Number, value uint64) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), value)
}

func (m message) double(field protowire.Number, value float64) message {
	return protowire.AppendFixed64(protowire.AppendTag(m, field, protowire.Fixed64Type), math.Float64bits(value))
}

func (m message) hex(field protowire.Number, random *rand.Rand, size int) message {
	var raw [32]byte
	for i := 0; i < size; i += 8 {
		binary.LittleEndian.PutUint64(raw[i:], random.Uint64())
	}
	return m.bytes(field, hex.AppendEncode(append(make([]byte, 0, 66), "0x"...), raw[:size]))
}

// amount is a number of up to 25 digits, as a token of 18 decimals has.
func (m message) amount(field protowire.Number, random *rand.Rand) message {
	digits := strconv.AppendUint(make([]byte, 0, 32), 1+random.Uint64N(1e7), 10)
	return m.bytes(field, strconv.AppendUint(digits, random.Uint64N(1e18), 10))
}
