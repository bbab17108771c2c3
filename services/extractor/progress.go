package extractor

import (
	"sync"
	"time"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// Progress is how far a run has got. Counts are of this run alone.
type Progress struct {
	// Block is the last block that the source sent, if Streamed is not zero.
	Block uint64
	// Live is set while the stream is at the chain head.
	Live bool
	// Streamed counts the blocks covered, with those that a backfill leaves out.
	Streamed uint64
	// Left is the blocks still to stream. It is span.Open when the run follows the head.
	Left uint64

	// What the database has confirmed. Rows leaves out those of _blocks_.
	LoadedBlocks, Rows, Segments, Undos uint64
	// Retries counts the calls to the loader that failed.
	Retries uint64

	// LoadedTime is the time of the last block that the database holds, whichever run loaded it, or zero.
	LoadedTime time.Time

	SpoolBytes, SpoolBudget int64
	// Waited is where the time went. The wait on the database runs beside the others.
	Waited [nothing]time.Duration
}

// Wait is something that an extractor waits on.
type Wait int

// What an extractor waits on. Budget is room in a full spool.
const (
	Stream Wait = iota
	Encoder
	Disk
	Budget
	Database
	nothing
)

func (w Wait) String() string {
	return [...]string{"stream", "encoder", "disk", "budget", "database"}[w]
}

// plus is the progress of two lanes together.
func (p Progress) plus(o Progress) Progress {
	p.Block, p.Live = max(p.Block, o.Block), p.Live || o.Live
	if o.LoadedTime.After(p.LoadedTime) {
		p.LoadedTime = o.LoadedTime
	}
	p.Streamed += o.Streamed
	p.Left += o.Left
	p.LoadedBlocks += o.LoadedBlocks
	p.Rows += o.Rows
	p.Segments += o.Segments
	p.Undos += o.Undos
	p.Retries += o.Retries
	p.SpoolBytes += o.SpoolBytes
	p.SpoolBudget += o.SpoolBudget
	for w := range nothing {
		p.Waited[w] += o.Waited[w]
	}
	return p
}

func (l *lane) progress() Progress {
	loaded := l.agenda.lastTime()
	l.tally.mu.Lock()
	defer l.tally.mu.Unlock()
	l.tally.lap(&l.tally.producer)
	l.tally.lap(&l.tally.shipper)
	p := l.tally.progress
	p.LoadedTime = loaded
	p.SpoolBytes, p.SpoolBudget = l.spool.Size(), l.spool.MaxSize()
	return p
}

// tally keeps a Progress up to date.
type tally struct {
	mu       sync.Mutex
	progress Progress
	next     uint64

	producer, shipper stopwatch
}

// stopwatch is what one loop is waiting on now.
type stopwatch struct {
	on    Wait
	since time.Time
}

func (t *tally) producerWaitsOn(w Wait) { t.turn(&t.producer, w) }
func (t *tally) shipperWaitsOn(w Wait)  { t.turn(&t.shipper, w) }

func (t *tally) turn(watch *stopwatch, w Wait) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lap(watch)
	watch.on = w
}

func (t *tally) lap(watch *stopwatch) {
	now := time.Now()
	if watch.on != nothing {
		t.progress.Waited[watch.on] += now.Sub(watch.since)
	}
	watch.since = now
}

func (t *tally) begin(j ledger.Job, missing span.Set) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next, t.progress.Left = j.From.Next, missing.Len()
	if n := len(missing); n > 0 && missing[n-1].IsOpen() {
		t.progress.Left = span.Open
	}
}

func (t *tally) streamed(b Block) {
	t.mu.Lock()
	defer t.mu.Unlock()
	covered := max(span.Span{Start: t.next, Stop: b.Number + 1}.Len(), 1)
	p := &t.progress
	t.next, p.Block, p.Live = b.Number+1, b.Number, b.Live
	p.Streamed += covered
	if p.Left != span.Open {
		p.Left -= min(covered, p.Left)
	}
}

func (t *tally) loaded(shipped shipment, rows uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p, step := &t.progress, ledger.StepOf(shipped.header())
	p.Segments += uint64(len(shipped))
	p.Rows += rows
	p.LoadedBlocks += step.Added().Len()
	if !step.Undone().Empty() {
		p.Undos++
	}
}

func (t *tally) retried() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.Retries++
}
