package poolstate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/weir-data/weir/pkg/wire"
)

// Values of the Firehose enums.
const (
	detailExtended = 0
	detailBase     = 2
	statusFailed   = 2
	statusReverted = 3
)

// block is a weir.poolstate.v1.Block without its failed transactions. It points
// into the input. Calls stay encoded until the logs have said which of their
// writes matter.
type block struct {
	Header
	logs  []receiptLog // in execution order
	calls [][]byte
	pools PoolSet
	// outlined is set when a log has lost its data to the digest cut.
	outlined bool
}

type transaction struct {
	index        uint64
	hash         Hash
	from         Address
	beginOrdinal uint64
}

// signature is the start of an event's first topic, which is all that the digest cut keeps.
type signature [8]byte

type receiptLog struct {
	tx         *transaction
	address    Address
	blockIndex uint64
	ordinal    uint64

	signature  signature
	topicCount int
	dataSize   int
	outlined   bool
	// An outline has no data, and at most the second topic.
	topics [4]*word
	data   []byte
}

// scanBlock decodes only what pool state reads. Most of a Firehose block is gas and
// balance changes, and stepping over them costs a small part of decoding them.
func scanBlock(input []byte) (*block, error) {
	// On mainnet a block has about one log for each 3 KB, and one call for each 1 KB.
	b := &block{pools: PoolSet{}, logs: make([]receiptLog, 0, len(input)>>11), calls: make([][]byte, 0, len(input)>>10)}
	if err := b.scan(input); err != nil {
		return nil, fmt.Errorf("not a well-formed Ethereum Firehose block: %w", err)
	}
	return b, nil
}

func (b *block) scan(input []byte) error {
	var hash, header []byte
	var systemCalls [][]byte
	f := wire.Scan(input)
	for f.Next() {
		switch f.Tag {
		case 1<<3 | wire.Varint:
			b.Version = int32(f.Value)
		case 2<<3 | wire.Bytes:
			hash = f.Bytes()
		case 3<<3 | wire.Varint:
			b.Number = f.Value
		case 5<<3 | wire.Bytes:
			header = f.Bytes()
		case 10<<3 | wire.Bytes:
			f.Err = b.scanTransaction(f.Bytes())
		case 12<<3 | wire.Varint:
			b.Base = f.Value == detailBase
			if !b.Base && f.Value != detailExtended {
				f.Err = fmt.Errorf("unknown detail level %d", f.Value)
			}
		case 21<<3 | wire.Bytes:
			systemCalls = append(systemCalls, f.Bytes())
		case 1000<<3 | wire.Bytes:
			f.Err = b.scanPool(f.Bytes())
		}
	}
	if f.Err != nil {
		return f.Err
	}
	if len(hash) != len(b.Hash) {
		return errors.New("it has no 32-byte hash")
	}
	b.Hash = Hash(hash)
	// Before version 4, system calls' ordinals overlap the transactions', so their writes cannot be ranked.
	if b.Version >= 4 {
		b.calls = append(b.calls, systemCalls...)
	}
	return b.scanHeader(header)
}

func (b *block) scanHeader(encoded []byte) error {
	if len(encoded) == 0 {
		return errors.New("it has no header")
	}
	var timestamp timestamppb.Timestamp
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case 1<<3 | wire.Bytes:
			padInto(&f, b.ParentHash[:])
		case 12<<3 | wire.Bytes:
			f.Err = proto.Unmarshal(f.Bytes(), &timestamp)
		}
	}
	b.Time = time.Unix(timestamp.GetSeconds(), int64(timestamp.GetNanos())).UTC()
	return errors.Join(f.Err, timestamp.CheckValid())
}

func (b *block) scanTransaction(encoded []byte) error {
	tx := new(transaction)
	var status uint64
	var receipt []byte
	earlierCalls := len(b.calls)
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case 20<<3 | wire.Varint:
			tx.index = f.Value
		case 21<<3 | wire.Bytes:
			padInto(&f, tx.hash[:])
		case 22<<3 | wire.Bytes:
			padInto(&f, tx.from[:])
		case 25<<3 | wire.Varint:
			tx.beginOrdinal = f.Value
		case 30<<3 | wire.Varint:
			status = f.Value
		case 31<<3 | wire.Bytes:
			receipt = f.Bytes()
		case 32<<3 | wire.Bytes:
			b.calls = append(b.calls, f.Bytes())
		}
	}
	// An unknown status is not a failure: the receipt has logs only if they survived.
	if f.Err != nil || status == statusFailed || status == statusReverted {
		b.calls = b.calls[:earlierCalls]
		return f.Err
	}
	for f = wire.Scan(receipt); f.Next(); {
		if f.Tag == 4<<3|wire.Bytes {
			f.Err = b.scanLog(tx, f.Bytes())
		}
	}
	return f.Err
}

func (b *block) scanLog(tx *transaction, encoded []byte) error {
	l := receiptLog{tx: tx}
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case 1<<3 | wire.Bytes:
			padInto(&f, l.address[:])
		case 2<<3 | wire.Bytes:
			if l.topicCount < len(l.topics) {
				l.topics[l.topicCount] = asWord(f.Bytes())
			}
			l.topicCount++
		case 3<<3 | wire.Bytes:
			l.data, l.dataSize = f.Bytes(), int(f.Value)
		case 6<<3 | wire.Varint:
			l.blockIndex = f.Value
		case 7<<3 | wire.Varint:
			l.ordinal = f.Value
		case 1000<<3 | wire.Bytes:
			f.Err = l.scanOutline(f.Bytes())
			b.outlined = true
		}
	}
	switch {
	case l.outlined:
	case l.topicCount == 0 || l.topicCount > len(l.topics) || slices.Contains(l.topics[:l.topicCount], nil):
		l.topicCount = 0 // It fits no event.
	default:
		l.signature = signature(l.topics[0][:])
	}
	b.logs = append(b.logs, l)
	return f.Err
}

func (l *receiptLog) scanOutline(encoded []byte) error {
	l.outlined = true
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case 1<<3 | wire.Bytes:
			copy(l.signature[:], f.Bytes())
		case 2<<3 | wire.Varint:
			l.topicCount = int(f.Value)
		case 3<<3 | wire.Varint:
			l.dataSize = int(f.Value)
		case 4<<3 | wire.Bytes:
			l.topics[1] = asWord(f.Bytes())
		}
	}
	return f.Err
}

func (b *block) scanPool(encoded []byte) error {
	var pool Pool
	f := wire.Scan(encoded)
	for f.Next() {
		switch f.Tag {
		case 1<<3 | wire.Varint:
			pool.Protocol = Protocol(f.Value)
		case 2<<3 | wire.Bytes:
			padInto(&f, pool.ID[:])
		case 3<<3 | wire.Bytes:
			padInto(&f, pool.Token0[:])
		case 4<<3 | wire.Bytes:
			padInto(&f, pool.Token1[:])
		case 5<<3 | wire.Varint:
			pool.Fee = int32(f.Value)
		case 6<<3 | wire.Varint:
			pool.TickSpacing = int32(f.Value)
		case 7<<3 | wire.Bytes:
			padInto(&f, pool.Hooks[:])
		}
	}
	if f.Err != nil {
		return f.Err
	}
	b.pools[pool.ID] = pool
	return pool.checkID()
}

// padInto sets dst, which must be zeros, to the field's value as a big-endian number. One that is too long ends the scan.
func padInto(f *wire.Scanner, dst []byte) {
	value := f.Bytes()
	if len(value) > len(dst) {
		f.Err = fmt.Errorf("field %d has %d bytes where %d are expected", f.Number(), len(value), len(dst))
		return
	}
	copy(dst[len(dst)-len(value):], value)
}

// asWord returns b itself as a word, or nil if it has another length.
func asWord(b []byte) *word {
	if len(b) != len(word{}) {
		return nil
	}
	return (*word)(b)
}
