package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

var _ extractor.Source = (*Client)(nil)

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
	if req.Cursor == "" {
		req.ReversibleFrom = req.Start
	}
	r := &run{Client: c, rest: req, receiver: receiver}
	_, err := retry(ctx, c, func(afresh func()) (any, error) { return nil, r.resume(ctx, afresh) })
	return cmp.Or(r.receiverErr, err)
}

// run is what one Stream keeps from one connection to the next.
type run struct {
	*Client
	// rest is what the receiver has yet to get. It is never empty when it is
	// sent, since servers refuse a cursor on the last block of the range.
	rest        extractor.Request
	receiver    extractor.Receiver
	receiverErr error
	head        headWatch
	estimated   bool // whether the cost has been logged

	// ended is set while a clean end short of the stop block is unexplained,
	// and promised once a probe has shown a block that the stream has yet to bring.
	ended, promised bool
	// cachedBelow is the highest handoff of a stream that ended cleanly.
	// The blocks below it that did not come have no output.
	cachedBelow uint64
}

// resume streams the rest, over as many connections as end with no failure. It calls healthy after each that shows the endpoint to work.
func (r *run) resume(ctx context.Context, healthy func()) error {
	if err := r.findHead(ctx); err != nil {
		return err
	}
	for {
		if r.ended {
			if covered, err := r.explainEnd(ctx); covered || err != nil {
				return err
			}
		}
		c := &connection{run: r}
		err := r.endpoint.call(ctx, r.request(), r.config.StallTimeout, func(call *call) error { return c.read(ctx, call) })
		// A server that answers and then has nothing to say may be waiting for its chain.
		if c.advanced || c.session != nil && errors.Is(err, errStalled) {
			healthy()
		}
		switch {
		case errors.Is(err, errAskAgain):
		case isInvalid(err, "cursor") && c.session == nil && r.rest.Cursor != "":
			if err := r.dropCursor(err); err != nil {
				return err
			}
		default:
			return err
		}
	}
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
		requestLimit.set(req, limit)
	}
	return req
}

// dropCursor goes back to the last final block, which every endpoint knows by its number.
func (r *run) dropCursor(cause error) error {
	from := min(r.rest.ReversibleFrom, r.rest.Start)
	r.log.Warn("the endpoint refuses the cursor; going on without it, after the last final block", "start", from, "error", cause)
	if from < r.rest.Start {
		return r.rewind(extractor.Undo{Number: from - 1})
	}
	r.rest.Cursor = ""
	return nil
}

func (r *run) rewind(u extractor.Undo) error {
	if r.receiverErr = r.receiver.Undo(u); r.receiverErr == nil {
		r.rest.Start, r.rest.Cursor = u.Number+1, u.Cursor
	}
	return r.receiverErr
}

// explainEnd finds out why the stream ended before its stop block. A server
// ends alike when its chain skips the last numbers of the range, and when it
// has run out of blocks. The chain's next block tells the two apart.
func (r *run) explainEnd(ctx context.Context) (covered bool, err error) {
	next := max(r.rest.Start, r.cachedBelow)
	req := probeRequest(int64(next))
	req.FinalBlocksOnly = r.rest.FinalOnly
	block, err := r.probe(ctx, req)
	switch {
	case errors.Is(err, errNoBlock):
		return false, waitError{fmt.Errorf("the stream ended, and the endpoint has no block from %d on", next), "the endpoint's chain"}
	case err != nil:
		return false, fmt.Errorf("asking for block %d, since the stream ended before it: %w", next, err)
	}
	r.ended, r.promised = false, true
	return block.GetClock().GetNumber() >= r.rest.Stop, nil
}
