package poolstate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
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
	f := fields{message: input}
	for f.next() {
		switch f.tag {
		case 1<<3 | varint:
			b.Version = int32(f.number)
		case 2<<3 | delimited:
			hash = f.bytes()
		case 3<<3 | varint:
			b.Number = f.number
		case 5<<3 | delimited:
			header = f.bytes()
		case 10<<3 | delimited:
			f.err = b.scanTransaction(f.bytes())
		case 12<<3 | varint:
			b.Base = f.number == detailBase
			if !b.Base && f.number != detailExtended {
				f.err = fmt.Errorf("unknown detail level %d", f.number)
			}
		case 21<<3 | delimited:
			systemCalls = append(systemCalls, f.bytes())
		case 1000<<3 | delimited:
			f.err = b.scanPool(f.bytes())
		}
	}
	if f.err != nil {
		return f.err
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
	f := fields{message: encoded}
	for f.next() {
		switch f.tag {
		case 1<<3 | delimited:
			f.padInto(b.ParentHash[:])
		case 12<<3 | delimited:
			f.err = proto.Unmarshal(f.bytes(), &timestamp)
		}
	}
	b.Time = time.Unix(timestamp.GetSeconds(), int64(timestamp.GetNanos())).UTC()
	return errors.Join(f.err, timestamp.CheckValid())
}

func (b *block) scanTransaction(encoded []byte) error {
	tx := new(transaction)
	var status uint64
	var receipt []byte
	earlierCalls := len(b.calls)
	f := fields{message: encoded}
	for f.next() {
		switch f.tag {
		case 20<<3 | varint:
			tx.index = f.number
		case 21<<3 | delimited:
			f.padInto(tx.hash[:])
		case 22<<3 | delimited:
			f.padInto(tx.from[:])
		case 25<<3 | varint:
			tx.beginOrdinal = f.number
		case 30<<3 | varint:
			status = f.number
		case 31<<3 | delimited:
			receipt = f.bytes()
		case 32<<3 | delimited:
			b.calls = append(b.calls, f.bytes())
		}
	}
	// An unknown status is not a failure: the receipt has logs only if they survived.
	if f.err != nil || status == statusFailed || status == statusReverted {
		b.calls = b.calls[:earlierCalls]
		return f.err
	}
	for f = (fields{message: receipt}); f.next(); {
		if f.tag == 4<<3|delimited {
			f.err = b.scanLog(tx, f.bytes())
		}
	}
	return f.err
}

func (b *block) scanLog(tx *transaction, encoded []byte) error {
	l := receiptLog{tx: tx}
	f := fields{message: encoded}
	for f.next() {
		switch f.tag {
		case 1<<3 | delimited:
			f.padInto(l.address[:])
		case 2<<3 | delimited:
			if l.topicCount < len(l.topics) {
				l.topics[l.topicCount] = asWord(f.bytes())
			}
			l.topicCount++
		case 3<<3 | delimited:
			l.data, l.dataSize = f.bytes(), int(f.number)
		case 6<<3 | varint:
			l.blockIndex = f.number
		case 7<<3 | varint:
			l.ordinal = f.number
		case 1000<<3 | delimited:
			f.err = l.scanOutline(f.bytes())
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
	return f.err
}

func (l *receiptLog) scanOutline(encoded []byte) error {
	l.outlined = true
	f := fields{message: encoded}
	for f.next() {
		switch f.tag {
		case 1<<3 | delimited:
			copy(l.signature[:], f.bytes())
		case 2<<3 | varint:
			l.topicCount = int(f.number)
		case 3<<3 | varint:
			l.dataSize = int(f.number)
		case 4<<3 | delimited:
			l.topics[1] = asWord(f.bytes())
		}
	}
	return f.err
}

func (b *block) scanPool(encoded []byte) error {
	var pool Pool
	f := fields{message: encoded}
	for f.next() {
		switch f.tag {
		case 1<<3 | varint:
			pool.Protocol = Protocol(f.number)
		case 2<<3 | delimited:
			f.padInto(pool.ID[:])
		case 3<<3 | delimited:
			f.padInto(pool.Token0[:])
		case 4<<3 | delimited:
			f.padInto(pool.Token1[:])
		}
	}
	if f.err != nil {
		return f.err
	}
	b.pools[pool.ID] = pool
	return pool.checkID()
}

// asWord returns b itself as a word, or nil if it has another length.
func asWord(b []byte) *word {
	if len(b) != len(word{}) {
		return nil
	}
	return (*word)(b)
}
