package snapshot

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/weir-data/weir/pkg/ethnode"
	"github.com/weir-data/weir/pkg/poolstate"
)

// A pool's ticks take thousands of reads, and a node bills each call. So reads go in bulk: an
// eth_call with no recipient runs its data as a contract's creation code, and answers with the
// code that it would deploy. Nothing is deployed. Here the data is a small program and a list
// of reads, and the "code" is their answers.

const (
	wordSize = 32
	// A read is the sizes of its answer and of its input, the contract, and the input.
	readSize, inputAt = 58, 22
	// The answers begin at this place in the program's memory, after the read that is being made.
	answersAt = 64

	// The EVM's limits on creation code, and on what that returns.
	maxData, maxAnswers = 49152, 24576
)

// program makes each read in turn. It returns, for each, a byte that says whether a word or more
// came back, and then as many bytes as were asked for. A read gets a million gas, and changes
// nothing, so a contract that reverts, runs for ever or returns a megabyte spoils only its own.
var program = func() []byte {
	const (
		add, sub, lt, gt, and, byteOf, shr   = 0x01, 0x03, 0x10, 0x11, 0x16, 0x1a, 0x1c
		codeSize, codeCopy, returnDataSize   = 0x38, 0x39, 0x3d
		pop, mload, mstore8, jumpIf, landing = 0x50, 0x51, 0x53, 0x57, 0x5b
		push, push3, dup1, dup2, dup3, swap  = 0x60, 0x62, 0x80, 0x81, 0x82, 0x90
		ret, staticCall                      = 0xf3, 0xfa
	)
	code := []byte{ // The comments show the stack: where the next answer goes, and where the next read is.
		push, answersAt, push, 0, // out in; the second is set below
		landing,
		push, readSize, dup2, push, 0, codeCopy, // The read is now at 0.
		push, readSize, add, swap, // in out
		push, 0, mload, push, 0, byteOf, // in out size
		dup1, dup3, push, 1, add, // … the answer's size and place
		push, 0, mload, push, 1, byteOf, push, inputAt, // … the input's
		push, 0, mload, push, 8 * (wordSize - inputAt), shr, // … the contract, whose upper bytes the EVM drops
		push3, 0x0f, 0x42, 0x40, staticCall, // in out size succeeded
		push, wordSize - 1, returnDataSize, gt, and, dup3, mstore8, // in out size
		add, push, 1, add, swap, // out in
		codeSize, dup2, lt, push, 4, jumpIf,
		pop, push, answersAt, swap, sub, push, answersAt, ret,
	}
	code[3] = byte(len(code))
	return code
}()

// errNoState is a node that has let go of a block's state, or of the block.
var errNoState = errors.New("the node lacks the state")

// read is one call of a contract's getter.
type read struct {
	contract poolstate.Address
	// input is a selector, and at most one word.
	input []byte
	// words is how many of the answer's are wanted, up to 7.
	words int
	// take is given those, with zeros for any that did not come. If none did, it is given nil.
	take func(answer)
}

func (r read) answerSize() int { return 1 + r.words*wordSize }

// answer is some words.
type answer []byte

func (a answer) unsigned(word int) *big.Int {
	return new(big.Int).SetBytes(a[word*wordSize:][:wordSize])
}

// bits returns some bits of a word, counted from its lowest.
func (a answer) bits(word int, offset, width uint) *big.Int {
	n := a.unsigned(word)
	return n.Mod(n.Rsh(n, offset), powerOfTwo(width))
}

// signed is bits, in two's complement.
func (a answer) signed(word int, offset, width uint) *big.Int {
	n := a.bits(word, offset, width)
	if n.Bit(int(width)-1) == 1 {
		n.Sub(n, powerOfTwo(width))
	}
	return n
}

func powerOfTwo(exponent uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), exponent) }

// readAll makes the reads at r.at, in as few calls as they fit in.
func (r *run) readAll(ctx context.Context, reads []read) error {
	var bulks [][]read
	for len(reads) > 0 {
		n := 0
		for size := 0; n < min(len(reads), (maxData-len(program))/readSize) && size+reads[n].answerSize() <= maxAnswers; n++ {
			size += reads[n].answerSize()
		}
		bulks, reads = append(bulks, reads[:n]), reads[n:]
	}
	return r.readBulks(ctx, bulks)
}

func (r *run) readBulks(ctx context.Context, bulks [][]read) error {
	calls := make([]ethnode.Call, len(bulks))
	for i, bulk := range bulks {
		message := map[string]string{"data": "0x" + hex.EncodeToString(encode(bulk))}
		calls[i] = ethnode.Call{Method: "eth_call", Params: []any{message, map[string]string{"blockHash": "0x" + r.at.hash}}}
	}
	return r.Node.Each(ctx, calls, func(i int, got ethnode.Answer) error {
		r.Calls++
		r.progress.Do(func() { r.logProgress(ctx) })
		switch bulk := bulks[i]; {
		case got.LacksState():
			return fmt.Errorf("%w of block %d (%s)", errNoState, r.at.number, got.Error.Message)
		case got.Error == nil:
			return decode(bulk, got.Text())
		case len(bulk) == 1:
			return fmt.Errorf("the node refused an eth_call that has no recipient and names its block by hash (%s): use another", got.Error.Message)
		default: // Nodes differ in how much gas and time they give a call, and in their words for that.
			r.Log.DebugContext(ctx, "the node refused a call, so it is halved", "reads", len(bulk), "error", got.Error.Message)
			return r.readBulks(ctx, [][]read{bulk[:len(bulk)/2], bulk[len(bulk)/2:]})
		}
	})
}

func encode(bulk []read) []byte {
	data := slices.Clone(program)
	for _, r := range bulk {
		encoded := [readSize]byte{byte(r.words * wordSize), byte(len(r.input))}
		copy(encoded[2:], r.contract[:])
		copy(encoded[inputAt:], r.input)
		data = append(data, encoded[:]...)
	}
	return data
}

func decode(bulk []read, result string) error {
	size := 0
	for _, r := range bulk {
		size += r.answerSize()
	}
	answers, err := hex.DecodeString(strings.TrimPrefix(result, "0x"))
	if err != nil || len(answers) != size {
		return errors.New("the node does not run an eth_call that has no recipient as Ethereum's do: use another")
	}
	for _, r := range bulk {
		if answers[0] == 1 {
			r.take(answers[1:r.answerSize()])
		} else {
			r.take(nil)
		}
		answers = answers[r.answerSize():]
	}
	return nil
}
