package poolstate

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"math/big"
	"strings"

	"golang.org/x/crypto/sha3"
)

// Address is an account or a contract.
type Address [20]byte

// Hash is the hash of a block or a transaction.
type Hash [32]byte

// PoolID is a v4 pool's id, or a v2 or v3 pool's address padded as in a topic.
type PoolID [32]byte

// word is the EVM's unit: a topic, an argument, a storage key or its value.
type word [32]byte

// addressPadding is the zeros that fill a word before an address.
const addressPadding = len(word{}) - len(Address{})

// String is lower-case 0x hex.
func (a Address) String() string { return hexText(a[:]) }

// String is lower-case 0x hex.
func (h Hash) String() string { return hexText(h[:]) }

// String is the address or the id in lower-case 0x hex.
func (id PoolID) String() string { return hexText(id.Bytes()) }

// Bytes is the 20 bytes of an address, or the 32 of a v4 id.
func (id PoolID) Bytes() []byte {
	if id.isAddress() {
		return id[addressPadding:]
	}
	return id[:]
}

// isAddress tells the two kinds apart: a v4 id is a hash, and none starts with 96 zero bits.
func (id PoolID) isAddress() bool { return [addressPadding]byte(id[:]) == [addressPadding]byte{} }

// PoolID is the id of the v2 or v3 pool at a.
func (a Address) PoolID() (id PoolID) {
	copy(id[addressPadding:], a[:])
	return id
}

// ParsePoolID reads a pool's address or its v4 id, as hex in either case.
func ParsePoolID(text string) (PoolID, error) {
	var address Address
	if parseHex(address[:], text) == nil {
		return address.PoolID(), nil
	}
	var id PoolID
	if parseHex(id[:], text) != nil {
		return PoolID{}, fmt.Errorf("%.80q is neither an address (40 hex digits) nor a v4 pool id (64)", text)
	}
	return id, nil
}

// ParseAddress reads an address, as hex in either case.
func ParseAddress(text string) (a Address, err error) {
	err = parseHex(a[:], text)
	return a, err
}

func parseHex(dst []byte, text string) error {
	decoded, err := hex.DecodeString(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "0x"))
	if err != nil || len(decoded) != len(dst) {
		return fmt.Errorf("%.80q is not 0x and %d hex digits", text, 2*len(dst))
	}
	copy(dst, decoded)
	return nil
}

func hexText(b []byte) string {
	text := append(make([]byte, 0, 2+2*len(word{})), "0x"...)
	return string(hex.AppendEncode(text, b))
}

func (w *word) address() Address { return Address(w[addressPadding:]) }

func (w *word) unsigned() *big.Int { return new(big.Int).SetBytes(w[:]) }

func (w *word) signed() *big.Int { return signExtend(w.unsigned(), 256) }

// fits reports whether w is an integer of so many bits, a multiple of 8, as the ABI pads it.
func (w *word) fits(bits int, signed bool) bool {
	padding := len(w) - bits/8
	fill := []byte{0}
	if signed && w[padding] >= 0x80 {
		fill[0] = 0xff
	}
	return bytes.Count(w[:padding], fill) == padding
}

// wordOf is n modulo 2^256, for n >= 0.
func wordOf(n *big.Int) (w word) {
	new(big.Int).Mod(n, powerOfTwo(256)).FillBytes(w[:])
	return w
}

func powerOfTwo(exponent uint) *big.Int { return new(big.Int).Lsh(big.NewInt(1), exponent) }

// signExtend reads n, in place, as a two's complement number of so many bits.
func signExtend(n *big.Int, bits uint) *big.Int {
	if n.Bit(int(bits)-1) == 1 {
		n.Sub(n, powerOfTwo(bits))
	}
	return n
}

func keccak(parts ...[]byte) (sum word) {
	h := sha3.NewLegacyKeccak256()
	for _, part := range parts {
		h.Write(part)
	}
	h.Sum(sum[:0])
	return sum
}
