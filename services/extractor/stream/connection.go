package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/protobuf/proto"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
)

// finalityPatience stretches the stall timeout where the server waits for
// finality, which on Ethereum moves every six minutes, with silence between.
const finalityPatience = 10

// errAskAgain ends a call that has not failed, and whose place another takes at once.
var errAskAgain = errors.New("the request must be sent again")

// connection is what a run knows of one Blocks request, and forgets with it.
type connection struct {
	*run
	session   *pbrpc.SessionInit
	cost      cost
	firstUndo *pbrpc.BlockUndoSignal
	executed  uint64 // how often the server has run a module, by its last report
	advanced  bool   // whether this connection got anything done
	waiting   bool   // whether it has skipped blocks, to wait for finality
	linear    bool   // whether a block has come from the handoff on, where none is left out
}

func (c *connection) read(ctx context.Context, call *call) error {
	for c.rest.Start < c.rest.Stop {
		if c.session != nil && c.rest.FinalOnly && c.rest.Start >= c.session.GetLinearHandoffBlock() {
			call.patience = c.config.StallTimeout * finalityPatience
		}
		r, err := call.receive()
		switch {
		case errors.Is(err, io.EOF):
			return c.end()
		case err != nil:
		case r.GetSession() != nil:
			err = c.begin(r.GetSession())
		case r.GetProgress() != nil:
			if err = c.progress(r.GetProgress()); c.showsWork(r.GetProgress()) {
				call.sawWork()
			}
		case r.GetBlockScopedData() != nil:
			err = c.block(ctx, r.GetBlockScopedData(), r.payload)
		case r.GetBlockUndoSignal() != nil:
			err = c.undo(r.GetBlockUndoSignal())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// end judges a clean end that came before the last block of the range.
func (c *connection) end() error {
	handoff := c.session.GetLinearHandoffBlock()
	switch {
	case c.session == nil:
		return transient(errors.New("the server ended the stream before it began"))
	case c.waiting:
		return waitError{errors.New("the stream ended"), "finality"}
	case handoff >= c.rest.Stop:
		return nil // the blocks that did not come have no output
	case c.advanced && c.rest.Start < handoff:
		c.log.Info("the stream ended early; asking for the rest", "from", c.rest.Start)
		return errAskAgain // to see that the rest of the cache has none
	}
	c.advanced = c.advanced || handoff > max(c.rest.Start, c.cachedBelow)
	c.ended, c.cachedBelow = true, max(c.cachedBelow, handoff)
	next := max(c.rest.Start, c.cachedBelow)
	if !c.advanced && c.promised {
		return transient(fmt.Errorf("the server ended the stream before block %d, which it has", next))
	}
	c.log.Info("the stream ended early; asking for the chain's next block", "from", next)
	return errAskAgain
}

func (c *connection) begin(session *pbrpc.SessionInit) error {
	c.session = session
	switch start := session.GetResolvedStartBlock(); {
	case start <= c.rest.Start:
	case c.rest.Start > 0:
		return fmt.Errorf("asked for block %d, the server starts at %d, which would leave a gap", c.rest.Start, start)
	case start > c.config.FirstBlock: // To a server, block 0 means the first that it has.
		return fmt.Errorf("its history begins at block %d: start there with -s, or if the chain itself does, say so with --first-block %[1]d", start)
	}
	return c.estimate()
}

func (c *connection) block(ctx context.Context, data *pbrpc.BlockScopedData, payload []byte) error {
	clock := data.GetClock()
	b := extractor.Block{
		Number:         clock.GetNumber(),
		Hash:           clock.GetId(),
		Time:           clock.GetTimestamp().AsTime(),
		Cursor:         data.GetCursor(),
		ReversibleFrom: min(data.GetFinalBlockHeight(), clock.GetNumber()) + 1,
		Payload:        payload,
	}
	if c.rest.FinalOnly {
		b.ReversibleFrom = b.Number + 1
	}
	c.linear = b.Number >= c.session.GetLinearHandoffBlock()
	switch fresh := c.rest.Cursor == ""; {
	case b.Hash == "" || b.Cursor == "":
		return transient(errors.New("the server sent a block with no id or no cursor"))
	case fresh && b.Number < c.rest.Start:
		return nil // a reorg below a start that is still ahead makes the engine send early
	case b.Number < c.rest.Start:
		return transient(fmt.Errorf("the server sent block %d again, with no undo", b.Number))
	case fresh && c.rest.Stop == span.Open && b.ReversibleFrom < c.rest.Start:
		c.awaitFinality(b)
		return nil
	case c.waiting:
		return errAskAgain // from the start, which now follows a final block
	case b.Number >= c.rest.Stop:
		c.rest.Start = c.rest.Stop
		return nil
	}

	b.Live = c.isLive(ctx, b)
	if c.receiverErr = c.receiver.Block(b); c.receiverErr != nil {
		return c.receiverErr
	}
	c.rest.Start, c.rest.Cursor, c.advanced = b.Number+1, b.Cursor, true
	c.rest.ReversibleFrom, c.promised = max(c.rest.ReversibleFrom, b.ReversibleFrom), false
	return nil
}

// awaitFinality skips a block of a tail that a reorg could cut below its start.
func (c *connection) awaitFinality(b extractor.Block) {
	if !c.waiting {
		c.log.Info("waiting for the block before the start to be final", "start", c.rest.Start, "final", b.ReversibleFrom-1)
	}
	c.waiting, c.advanced = true, true
}

func (c *connection) undo(signal *pbrpc.BlockUndoSignal) error {
	valid := signal.GetLastValidBlock()
	u := extractor.Undo{Number: valid.GetNumber(), Hash: valid.GetId(), Cursor: signal.GetLastValidCursor()}
	switch {
	case u.Hash == "" || u.Cursor == "":
		return transient(errors.New("the server sent an undo with no block or no cursor"))
	case c.rest.Cursor == "" || u.Number+1 >= c.rest.Start:
		return nil // it removes nothing that the receiver has
	case u.Number+1 < c.rest.ReversibleFrom && proto.Equal(signal, c.firstUndo):
		// Resumed on an old fork, v1.10.8 sends its undo once more where cached
		// output ends. To obey it would drop the final blocks in between.
		return nil
	case u.Number+1 < c.rest.ReversibleFrom:
		return fmt.Errorf("the server undoes block %d, but blocks up to %d are final, so nothing is deleted: "+
			"use another endpoint, or run once with --final-blocks-only, which goes on after the last final block with no cursor",
			u.Number+1, c.rest.ReversibleFrom-1)
	}
	if c.firstUndo == nil {
		c.firstUndo = signal
	}
	c.advanced = true
	return c.rewind(u)
}

// showsWork tells a busy server from one that repeats its last report while its
// head is frozen. Parallel work can be long with no figure moving, as when
// stores are merged, so it is enough that some is left.
func (c *connection) showsWork(p *pbrpc.ModulesProgress) bool {
	before := c.executed
	c.executed = 0
	for _, module := range p.GetModulesStats() {
		c.executed += module.GetTotalProcessedBlockCount()
	}
	unmerged := func(stage *pbrpc.Stage) bool { return stageUnmerged.of(stage) > 0 }
	parallel := c.rest.Start < c.session.GetLinearHandoffBlock() || c.cost.storesLeft > 0 ||
		len(p.GetRunningJobs()) > 0 || slices.ContainsFunc(p.GetStages(), unmerged)
	return c.executed > before || parallel && !c.linear
}
