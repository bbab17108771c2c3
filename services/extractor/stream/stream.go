package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

const (
	// limitField is Request.limit_processed_blocks, which servers after v1.10.8 read.
	limitField = 12
	// finalityPatience stretches the stall timeout where the server waits for
	// finality, which on Ethereum moves every six minutes, with silence between.
	finalityPatience = 10
)

var _ extractor.Source = (*Client)(nil)

// errStartIsFinal ends a call that was only waiting for finality.
var errStartIsFinal = errors.New("the start block follows a final block")

// Stream implements [extractor.Source].
func (c *Client) Stream(ctx context.Context, req extractor.Request, receiver extractor.Receiver) error {
	switch initial := c.output.GetInitialBlock(); {
	case req.Start >= req.Stop:
		return nil
	case req.Start < initial:
		return fmt.Errorf("module %q begins at block %d, so it cannot start at %d: raise --start-block", c.output.GetName(), initial, req.Start)
	case req.Start > math.MaxInt64:
		return fmt.Errorf("no chain has a block %d: lower --start-block", req.Start)
	}
	r := &run{Client: c, rest: req, receiver: receiver}
	err := c.retry(ctx, func() (bool, error) {
		for {
			a := &attempt{run: r}
			err := c.endpoint.call(ctx, r.request(), c.config.StallTimeout, func(call *call) error { return a.read(ctx, call) })
			if !errors.Is(err, errStartIsFinal) {
				// A server that answers and then has nothing to say may be waiting for its chain.
				return a.advanced || a.session != nil && errors.Is(err, errStalled), err
			}
		}
	})
	if r.refusal != nil {
		return r.refusal
	}
	return err
}

// run is what one Stream keeps from one connection to the next.
type run struct {
	*Client
	// rest is what the receiver has yet to get. It is never empty when it is
	// sent, since servers refuse a cursor on the last block of the range.
	rest           extractor.Request
	reversibleFrom uint64
	receiver       extractor.Receiver
	refusal        error // the receiver's
	estimated      bool  // whether the cost has been logged
}

func (r *run) request() *pbrpc.Request {
	req := &pbrpc.Request{
		StartBlockNum:   int64(r.rest.Start),
		StartCursor:     r.rest.Cursor,
		FinalBlocksOnly: r.rest.FinalOnly,
		ProductionMode:  !r.config.DevelopmentMode,
		OutputModule:    r.config.OutputModule,
		Modules:         r.config.Modules,
	}
	if r.rest.Stop != span.Open {
		req.StopBlockNum = r.rest.Stop
	}
	if limit := r.config.LimitProcessedBlocks; limit > 0 {
		req.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, limitField, protowire.VarintType), limit))
	}
	return req
}

// attempt is one connection of a run.
type attempt struct {
	*run
	session   *pbrpc.SessionInit
	cost      cost
	head      headWatch
	firstUndo *pbrpc.BlockUndoSignal
	advanced  bool // whether this connection got anything done
	waiting   bool // whether it has passed over blocks, to wait for finality
}

func (a *attempt) read(ctx context.Context, call *call) error {
	for a.rest.Start < a.rest.Stop {
		if a.session != nil && a.rest.FinalOnly && a.rest.Start >= a.session.GetLinearHandoffBlock() {
			call.patience = a.config.StallTimeout * finalityPatience
		}
		r, err := call.receive()
		if errors.Is(err, io.EOF) {
			if a.session == nil || a.waiting || a.rest.Stop == span.Open {
				return transient(errors.New("the server ended the stream early"))
			}
			return nil // the blocks that did not come have no output
		}
		if err == nil {
			err = a.handle(ctx, r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) handle(ctx context.Context, r response) error {
	switch {
	case r.GetSession() != nil:
		return a.begin(ctx, r.GetSession())
	case r.GetProgress() != nil:
		return a.progress(r.GetProgress())
	case r.GetBlockScopedData() != nil:
		return a.block(ctx, r.GetBlockScopedData(), r.payload)
	case r.GetBlockUndoSignal() != nil:
		return a.undo(r.GetBlockUndoSignal())
	}
	return nil
}

func (a *attempt) begin(ctx context.Context, session *pbrpc.SessionInit) error {
	a.session = session
	if start := session.GetResolvedStartBlock(); start > a.rest.Start {
		// To a server, block 0 means the first that its chain has.
		if a.rest.Start > 0 {
			return fmt.Errorf("asked for block %d, the server starts at %d, which would leave a gap", a.rest.Start, start)
		}
		a.log.Info("the endpoint's chain begins above block 0", "first_block", start)
	}
	return a.estimate(ctx)
}

func (a *attempt) block(ctx context.Context, data *pbrpc.BlockScopedData, payload []byte) error {
	clock := data.GetClock()
	b := extractor.Block{
		Number:         clock.GetNumber(),
		Hash:           clock.GetId(),
		Time:           clock.GetTimestamp().AsTime(),
		Cursor:         data.GetCursor(),
		ReversibleFrom: min(data.GetFinalBlockHeight(), clock.GetNumber()) + 1,
		Payload:        payload,
	}
	if a.rest.FinalOnly {
		b.ReversibleFrom = b.Number + 1
	}
	switch fresh := a.rest.Cursor == ""; {
	case b.Hash == "" || b.Cursor == "":
		return transient(errors.New("the server sent a block with no id or no cursor"))
	case fresh && b.Number < a.rest.Start:
		return nil // a reorg below a start that is still ahead makes the engine send early
	case b.Number < a.rest.Start:
		return transient(fmt.Errorf("the server sent block %d again, with no undo", b.Number))
	case fresh && a.rest.Stop == span.Open && b.ReversibleFrom < a.rest.Start:
		a.awaitFinality(b)
		return nil
	case a.waiting:
		return errStartIsFinal
	case b.Number >= a.rest.Stop:
		a.rest.Start = a.rest.Stop
		return nil
	}

	b.Live = a.isLive(ctx, b)
	if a.refusal = a.receiver.Block(b); a.refusal != nil {
		return a.refusal
	}
	a.rest.Start, a.rest.Cursor, a.advanced = b.Number+1, b.Cursor, true
	a.reversibleFrom = max(a.reversibleFrom, b.ReversibleFrom)
	return nil
}

// awaitFinality passes over a block of a tail that a reorg could cut below its start.
func (a *attempt) awaitFinality(b extractor.Block) {
	if !a.waiting {
		a.log.Info("waiting for the block before the start to be final", "start", a.rest.Start, "final", b.ReversibleFrom-1)
	}
	a.waiting, a.advanced = true, true
}

func (a *attempt) undo(signal *pbrpc.BlockUndoSignal) error {
	valid := signal.GetLastValidBlock()
	u := extractor.Undo{Number: valid.GetNumber(), Hash: valid.GetId(), Cursor: signal.GetLastValidCursor()}
	switch {
	case u.Hash == "" || u.Cursor == "":
		return transient(errors.New("the server sent an undo with no block or no cursor"))
	case a.rest.Cursor == "" || u.Number+1 >= a.rest.Start:
		return nil // it removes nothing that the receiver has
	case u.Number+1 < a.reversibleFrom && proto.Equal(signal, a.firstUndo):
		// Resumed on an old fork, v1.10.8 sends its undo once more where cached
		// output ends. To obey it would drop the final blocks in between.
		return nil
	case u.Number+1 < a.reversibleFrom:
		return fmt.Errorf("the server undoes block %d, having said that blocks up to %d are final", u.Number+1, a.reversibleFrom-1)
	}
	if a.refusal = a.receiver.Undo(u); a.refusal != nil {
		return a.refusal
	}
	if a.firstUndo == nil {
		a.firstUndo = signal
	}
	a.rest.Start, a.rest.Cursor, a.advanced = u.Number+1, u.Cursor, true
	return nil
}
