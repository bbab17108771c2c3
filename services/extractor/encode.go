package extractor

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/codec"
)

const (
	queuedPerWorker = 4
	// queuedBytes bounds the payloads in flight. A larger block goes through alone.
	queuedBytes = 32 << 20
)

// event is a block or an undo on its way through the encoder.
type event struct {
	block Block
	undo  *Undo

	// The rest may be read once encoded is closed.
	encoded chan struct{}
	message []byte
	rows    *blockRows
	parent  string
	err     error
}

// blockRows is one block's rows, with their sums if they get any.
type blockRows struct {
	*codec.Batch
	sums checksum.Sums
}

func (ev *event) weight() int64 { return min(int64(len(ev.block.Payload)), queuedBytes) }

// encoder is a Receiver that encodes blocks on several workers, and hands them
// on in the stream's order.
type encoder struct {
	module  Module
	batches sync.Pool
	room    *semaphore.Weighted
	work    chan *event

	streaming context.Context
	stop      context.CancelFunc
	// events is closed when the stream has ended, and then err says how. What
	// had arrived when the context ended is still delivered: it is paid for.
	events chan *event
	err    error
}

// startEncoder streams req. The caller reads events, releases each, and closes the encoder.
func startEncoder(ctx context.Context, source Source, req Request, module Module, format rowFormat, workers int) *encoder {
	workers = max(workers, 1)
	e := &encoder{
		module:  module,
		batches: sync.Pool{New: func() any { return &blockRows{Batch: format.NewBatch()} }},
		room:    semaphore.NewWeighted(queuedBytes),
		work:    make(chan *event, workers*queuedPerWorker),
		events:  make(chan *event, workers*queuedPerWorker),
	}
	e.streaming, e.stop = context.WithCancel(ctx)
	for range workers {
		go func() {
			var summer *checksum.Summer
			if format.newSummer != nil {
				summer = format.newSummer()
			}
			for ev := range e.work {
				if ev.err = e.encode(ev); ev.rows != nil && summer != nil {
					ev.rows.sums = summer.Block(ev.rows.sums[:0], ev.rows.Batch)
				}
				close(ev.encoded)
			}
		}()
	}
	go func() {
		defer close(e.events)
		defer close(e.work)
		e.err = source.Stream(e.streaming, req, e)
	}()
	return e
}

// Block implements Receiver.
func (e *encoder) Block(b Block) error { return e.enqueue(&event{block: b}) }

// Undo implements Receiver.
func (e *encoder) Undo(u Undo) error { return e.enqueue(&event{undo: &u}) }

func (e *encoder) enqueue(ev *event) error {
	if err := e.room.Acquire(e.streaming, ev.weight()); err != nil {
		return err
	}
	huge := ev.weight() == queuedBytes
	if huge {
		// What it arrived in is kept for reuse, until the second collection.
		runtime.GC()
		debug.FreeOSMemory()
	}
	ev.encoded = make(chan struct{})
	e.work <- ev
	e.events <- ev
	if !huge {
		return nil
	}
	// The next one is not received before this one has gone.
	err := e.room.Acquire(e.streaming, queuedBytes)
	if err == nil {
		e.room.Release(queuedBytes)
	}
	return err
}

func (e *encoder) encode(ev *event) error {
	if ev.undo != nil {
		return nil
	}
	b := ev.block
	if ev.message = b.Payload; e.module.Map != nil {
		mapped, err := e.module.Map(b)
		if err != nil {
			return fmt.Errorf("block %d: %w", b.Number, err)
		}
		ev.message, ev.parent = mapped.Message, mapped.Parent
	}
	ev.rows = e.batches.Get().(*blockRows)
	return ev.rows.Encode(codec.Block{Number: b.Number, Hash: b.Hash, Time: b.Time}, ev.message)
}

// release ends an event that has been dealt with.
func (e *encoder) release(ev *event) {
	if <-ev.encoded; ev.rows != nil {
		e.module.Mending.add(ev.block.Number, ev.rows.Mended())
	}
	e.discard(ev)
}

// discard gives back an event's memory.
func (e *encoder) discard(ev *event) {
	<-ev.encoded
	if ev.rows != nil {
		ev.rows.Reset()
		e.batches.Put(ev.rows)
	}
	weight := ev.weight()
	// Left to itself, the collector would let the heap grow to twice the last block and its rows.
	if weight == queuedBytes {
		ev.block.Payload, ev.message = nil, nil
		debug.FreeOSMemory()
	}
	e.room.Release(weight)
}

// close ends the stream, and waits for it.
func (e *encoder) close() {
	e.stop()
	for ev := range e.events {
		e.discard(ev)
	}
	e.module.Mending.logTotals()
}
