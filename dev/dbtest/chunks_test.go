package dbtest

import (
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
)

var chunkCases = cases{
	"Unless Chunks reaches io.EOF, Apply fails and records nothing": func(w *world) {
		wr := w.loaded(w.db, tail, 101)
		whole := wr.draft(103, 0)
		for arrived := range len(whole.chunks) + 1 {
			d := whole
			d.chunks, d.beforeEnd = d.chunks[:arrived], func() error { return io.ErrUnexpectedEOF }
			require.Error(w, wr.send(d))
			w.requireRecorded(stretch{100, 101, 0})
		}
		wr.insist(whole)
		w.requireHolds(stretch{100, 103, 0})
	},

	"A chunk that does not hold the rows that it says is refused": func(w *world) {
		wr := w.claim(w.db, tail)
		for name, spoil := range map[string]func(*chunk){
			"a row more":  func(c *chunk) { c.Rows-- },
			"a row fewer": func(c *chunk) { c.Rows++ },
			"cut short":   func(c *chunk) { c.Data = c.Data[:len(c.Data)-1] },
			"a byte more": func(c *chunk) { c.Data = append(slices.Clip(c.Data), 0) },
		} {
			d := wr.draft(102, 0)
			spoil(&d.chunks[len(d.chunks)-1])
			err := wr.send(d)
			require.True(w, isRefusal(err), "%s: %v", name, err)
			w.requireRecorded()
		}
	},

	"Rows of a segment that failed may show, but only until its range takes another": func(w *world) {
		wr := w.loaded(w.db, tail, 102)
		require.Error(w, wr.send(wr.draft(108, 0).broken()))
		wr.load(104, 1)
		w.requireHolds(stretch{100, 102, 0}, stretch{102, 104, 1})

		require.Error(w, wr.send(wr.draft(108, 0).broken()))
		wr.db = w.process(w.dsn)
		wr.undo(101)
		w.requireHolds(stretch{100, 101, 0})
	},

	"Apply waits for a chunk that is slow to come": func(w *world) {
		wr := w.claim(w.db, tail)
		finish := wr.halfway(wr.draft(103, 0))
		time.Sleep(4 * time.Second) // Longer than ClickHouse is told to wait for a loader.
		require.NoError(w, finish())
		w.requireHolds(stretch{100, 103, 0})
	},

	// Every case lends its chunks in one buffer. This one has many, in a backfill and at the head.
	"It needs a chunk's Data only until it asks for the next": func(w *world) {
		w.loaded(w.db, blocks(100, 600), 600)
		wr := w.claim(w.db, blocks(600, tail.Stop))
		wr.load(1100, 0)
		w.requireHolds(stretch{100, 1100, 0})
	},

	"It is done with Chunks when it returns": func(w *world) {
		wire := w.newWire()
		wr := w.claim(wire.db, tail)
		d := wr.draft(103, 0)
		returned := make(chan struct{})
		var inNext atomic.Bool
		// The connection is lost while the end of the segment is slow to come.
		d.beforeEnd = func() error {
			inNext.Store(true)
			defer inNext.Store(false)
			wire.cut()
			select {
			case <-returned:
			case <-time.After(glance):
			}
			return nil
		}
		err := wr.send(d)
		stillReading := inNext.Load()
		close(returned)
		w.requirePassing(err)
		require.False(w, stillReading, "Apply returned while its call of Next was under way")
	},
}
