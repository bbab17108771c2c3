package extractor

import (
	"context"
	"time"
)

// Source streams blocks: a Substreams endpoint, or block files.
type Source interface {
	// Stream hands r the requested blocks in order, from one goroutine. It
	// returns nil only when it has covered the request to its stop. It retries
	// what a retry can mend, and ends with r's error or ctx's.
	Stream(ctx context.Context, req Request, r Receiver) error
}

// Request is one range of blocks to stream.
type Request struct {
	// Start is the first block wanted. Cursor, when set, resumes just below it.
	Start  uint64
	Cursor string
	// ReversibleFrom is the lowest block below Start that a reorg could still
	// remove, or Start if they are all final. It counts only with a Cursor.
	ReversibleFrom uint64
	// Stop is exclusive, and span.Open for a stream that follows the head.
	Stop uint64
	// FinalOnly asks for no block that a reorg could remove.
	FinalOnly bool
}

// Receiver takes a source's stream. Its methods wait while the spool is full,
// which says nothing about the stream's health.
type Receiver interface {
	Block(Block) error
	Undo(Undo) error
}

// Block is one block of a stream.
type Block struct {
	Number uint64
	// Hash is the block's id as Substreams writes it: for Ethereum, hex with no 0x.
	Hash   string
	Time   time.Time
	Cursor string
	// ReversibleFrom is the lowest block that a reorg could still remove:
	// Number+1 when this block is final.
	ReversibleFrom uint64
	// Live is set at the chain head, where each block is shipped at once.
	Live bool
	// Payload is a module's output, or a whole Firehose block. The receiver keeps it.
	Payload []byte
}

// Undo is a reorg: every block above Number is gone. Hash and Cursor are empty
// when a source that cannot use its cursor goes back to the last final block.
type Undo struct {
	Number uint64
	Hash   string
	Cursor string
}
