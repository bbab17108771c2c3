package poolstate

import (
	"bytes"
	"encoding/hex"
	"slices"
	"sort"

	"github.com/weir-data/weir/pkg/wire"
)

// The Firehose call types that run one contract's code on another's storage.
const (
	callCode     = 2
	callDelegate = 3
)

// balanceOfSelector starts the input of a call to balanceOf(address).
var balanceOfSelector = []byte{0x70, 0xa0, 0x82, 0x31}

// call is one frame of a transaction. One value is scanned into again and again.
type call struct {
	kind       uint64
	address    Address
	input      []byte
	returned   []byte
	reverted   bool
	endOrdinal uint64

	encodedWrites    [][]byte
	encodedPreimages [][]byte
	preimages        preimages // see decodePreimages
}

// preimages is what a call hashed, sorted by hash.
type preimages []preimage

// preimage is in lower-case hex.
type preimage struct{ hash, input []byte }

// write is one change to a storage slot.
type write struct {
	address       Address
	key           word
	before, after word
	ordinal       uint64
}

func (c *call) scan(encoded []byte) error {
	*c = call{encodedWrites: c.encodedWrites[:0], encodedPreimages: c.encodedPreimages[:0], preimages: c.preimages[:0]}
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case 4<<3 | wire.Varint:
			c.kind = f.Value
		case 6<<3 | wire.Bytes:
			padInto(&f, c.address[:])
		case 13<<3 | wire.Bytes:
			c.returned = f.Bytes()
		case 14<<3 | wire.Bytes:
			c.input = f.Bytes()
		case 20<<3 | wire.Bytes:
			c.encodedPreimages = append(c.encodedPreimages, f.Bytes())
		case 21<<3 | wire.Bytes:
			c.encodedWrites = append(c.encodedWrites, f.Bytes())
		case 30<<3 | wire.Varint:
			c.reverted = f.Value != 0
		case 32<<3 | wire.Varint:
			c.endOrdinal = f.Value
		}
	}
	return f.Err
}

func scanWrite(encoded []byte) (w write, err error) {
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case 1<<3 | wire.Bytes:
			padInto(&f, w.address[:])
		case 2<<3 | wire.Bytes:
			padInto(&f, w.key[:])
		case 3<<3 | wire.Bytes:
			padInto(&f, w.before[:])
		case 4<<3 | wire.Bytes:
			padInto(&f, w.after[:])
		case 5<<3 | wire.Varint:
			w.ordinal = f.Value
		}
	}
	return w, f.Err
}

// decodePreimages fills c.preimages, once. Only a call that writes to a pool's
// token or to the PoolManager needs them.
func (c *call) decodePreimages() error {
	if len(c.encodedPreimages) == 0 {
		return nil
	}
	for _, entry := range c.encodedPreimages {
		var key, value []byte
		f := wire.Scan(entry)
		for f.Next() {
			switch f.Tag {
			case 1<<3 | wire.Bytes:
				key = f.Bytes()
			case 2<<3 | wire.Bytes:
				value = f.Bytes()
			}
		}
		if f.Err != nil {
			return f.Err
		}
		c.preimages = append(c.preimages, preimage{key, value})
	}
	c.encodedPreimages = c.encodedPreimages[:0]
	slices.SortFunc(c.preimages, func(a, b preimage) int { return bytes.Compare(a.hash, b.hash) })
	return nil
}

// of returns the input, in hex, that hashes to hash.
func (sorted preimages) of(hash word) (input []byte, ok bool) {
	var text [2 * len(hash)]byte
	hex.Encode(text[:], hash[:])
	i := sort.Search(len(sorted), func(i int) bool { return bytes.Compare(sorted[i].hash, text[:]) >= 0 })
	if i == len(sorted) || !bytes.Equal(sorted[i].hash, text[:]) {
		return nil, false
	}
	return sorted[i].input, true
}

// balanceOf returns whom the call asked its token about and the answer, if it is such a call.
func (c *call) balanceOf() (holder PoolID, balance word, ok bool) {
	argument, ok := bytes.CutPrefix(c.input, balanceOfSelector)
	if !ok || len(argument) != len(holder) || len(c.returned) < len(balance) || c.kind == callCode || c.kind == callDelegate {
		return PoolID{}, word{}, false
	}
	return PoolID(argument), word(c.returned), true
}

func hexWord(text []byte) (w word, ok bool) {
	if len(text) != 2*len(w) {
		return w, false
	}
	_, err := hex.Decode(w[:], text)
	return w, err == nil
}

// hexWordPair decodes the preimage of a mapping's slot: a key and a base slot, in either order.
func hexWordPair(text []byte) (first, second word, ok bool) {
	first, firstOK := hexWord(text[:len(text)/2])
	second, secondOK := hexWord(text[len(text)/2:])
	return first, second, firstOK && secondOK
}
