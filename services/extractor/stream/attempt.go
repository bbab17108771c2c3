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

// attempt is one connection of a run.
type attempt struct {
	*run
	session   *pbrpc.SessionInit
	cost      cost
	firstUndo *pbrpc.BlockUndoSignal
	executed  uint64 // how often the server has run a module, by its last report
	advanced  bool   // whether this connection got anything done
	waiting   bool   // whether it has passed over blocks, to wait for finality
	linear    bool   // whether a block has come from the handoff on, where none is left out
}

func (a *attempt) read(ctx context.Context, call *call) error {
	for a.rest.Start < a.rest.Stop {
		if a.session != nil && a.rest.FinalOnly && a.rest.Start >= a.session.GetLinearHandoffBlock() {
			call.patience = a.config.StallTimeout * finalityPatience
		}
		r, err := call.receive()
		switch {
		case errors.Is(err, io.EOF):
			return a.end()
		case err != nil:
		case r.GetSession() != nil:
			err = a.begin(r.GetSession())
		case r.GetProgress() != nil:
			if err = a.progress(r.GetProgress()); a.showsWork(r.GetProgress()) {
				call.sawWork()
			}
		case r.GetBlockScopedData() != nil:
			err = a.block(ctx, r.GetBlockScopedData(), r.payload)
		case r.GetBlockUndoSignal() != nil:
			err = a.undo(r.GetBlockUndoSignal())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// end judges a clean end that came before the last block of the range.
func (a *attempt) end() error {
	handoff := a.session.GetLinearHandoffBlock()
	switch {
	case a.session == nil:
		return transient(errors.New("the server ended the stream before it began"))
	case a.waiting:
		return waitError{errors.New("the stream ended"), "finality"}
	case handoff >= a.rest.Stop:
		return nil // the blocks that did not come have no output
	case a.advanced && a.rest.Start < handoff:
		a.log.Info("the stream ended early; asking for the rest", "from", a.rest.Start)
		return errAskAgain // to see that the rest of the cache has none
	}
	a.advanced = a.advanced || handoff > max(a.rest.Start, a.cachedBelow)
	a.ended, a.cachedBelow = true, max(a.cachedBelow, handoff)
	next := max(a.rest.Start, a.cachedBelow)
	if !a.advanced && a.promised {
		return transient(fmt.Errorf("the server ended the stream before block %d, which it has", next))
	}
	a.log.Info("the stream ended early; asking for the chain's next block", "from", next)
	return errAskAgain
}

func (a *attempt) begin(session *pbrpc.SessionInit) error {
	a.session = session
	switch start := session.GetResolvedStartBlock(); {
	case start <= a.rest.Start:
	case a.rest.Start > 0:
		return fmt.Errorf("asked for block %d, the server starts at %d, which would leave a gap", a.rest.Start, start)
	case start > a.config.FirstBlock: // To a server, block 0 means the first that it has.
		return fmt.Errorf("its history begins at block %d: start there with -s, or if the chain itself does, say so with --first-block %[1]d", start)
	}
	return a.estimate()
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
	a.linear = b.Number >= a.session.GetLinearHandoffBlock()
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
		return errAskAgain // from the start, which now follows a final block
	case b.Number >= a.rest.Stop:
		a.rest.Start = a.rest.Stop
		return nil
	}

	b.Live = a.isLive(ctx, b)
	if a.receiverErr = a.receiver.Block(b); a.receiverErr != nil {
		return a.receiverErr
	}
	a.rest.Start, a.rest.Cursor, a.advanced = b.Number+1, b.Cursor, true
	a.rest.ReversibleFrom, a.promised = max(a.rest.ReversibleFrom, b.ReversibleFrom), false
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
	case u.Number+1 < a.rest.ReversibleFrom && proto.Equal(signal, a.firstUndo):
		// Resumed on an old fork, v1.10.8 sends its undo once more where cached
		// output ends. To obey it would drop the final blocks in between.
		return nil
	case u.Number+1 < a.rest.ReversibleFrom:
		return fmt.Errorf("the server undoes block %d, but blocks up to %d are final, so nothing is deleted: "+
			"use another endpoint, or run once with --final-blocks-only, which goes on after the last final block with no cursor",
			u.Number+1, a.rest.ReversibleFrom-1)
	}
	if a.firstUndo == nil {
		a.firstUndo = signal
	}
	a.advanced = true
	return a.rewind(u)
}

// showsWork tells a busy server from one that repeats its last report while its
// head is frozen. Parallel work can be long with no figure moving, as when
// stores are merged, so it is enough that some is left.
func (a *attempt) showsWork(p *pbrpc.ModulesProgress) bool {
	before := a.executed
	a.executed = 0
	for _, module := range p.GetModulesStats() {
		a.executed += module.GetTotalProcessedBlockCount()
	}
	unmerged := func(stage *pbrpc.Stage) bool { return stageUnmerged.of(stage) > 0 }
	parallel := a.rest.Start < a.session.GetLinearHandoffBlock() || a.cost.storesLeft > 0 ||
		len(p.GetRunningJobs()) > 0 || slices.ContainsFunc(p.GetStages(), unmerged)
	return a.executed > before || parallel && !a.linear
}
