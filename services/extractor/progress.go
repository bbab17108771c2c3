package extractor

import (
	"sync"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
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

	SpoolBytes, SpoolBudget int64
}

// Progress may be called at any time, from any goroutine.
func (e *Extractor) Progress() Progress {
	e.tally.mu.Lock()
	defer e.tally.mu.Unlock()
	p := e.tally.progress
	p.SpoolBytes, p.SpoolBudget = e.spool.Size(), e.spool.MaxSize()
	return p
}

// tally keeps a Progress up to date.
type tally struct {
	mu       sync.Mutex
	progress Progress
	next     uint64
}

func (t *tally) begin(j job, missing span.Set) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.next, t.progress.Left = j.from.GetNextBlock(), missing.Len()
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

func (t *tally) loaded(h *segmentv1.Header, chunks []*segmentv1.Chunk) {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &t.progress
	p.Segments++
	p.LoadedBlocks += added(h).Len()
	if !undone(h).Empty() {
		p.Undos++
	}
	for _, c := range chunks {
		if c.GetTable() > 0 {
			p.Rows += uint64(c.GetRows())
		}
	}
}

func (t *tally) retried() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.progress.Retries++
}
