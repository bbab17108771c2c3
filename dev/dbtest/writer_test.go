package dbtest

import (
	"crypto/rand"
	"errors"
	"io"
	"sync"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

func blocks(start, stop uint64) span.Span { return span.Span{Start: start, Stop: stop} }

// tail is the range with no end. Its writers say that no block is final, unless a case sets writer.final.
var tail = blocks(100, span.Open)

// writer is an extractor's part, one call at a time.
type writer struct {
	w      *world
	db     database
	owner  string
	wanted span.Span
	// final is the lowest block that the tail's segments call reversible.
	final uint64
	// record is the writer's range, as the database last returned it.
	record ledger.Range
}

func (w *world) newWriter(db database, wanted span.Span) *writer {
	return &writer{w: w, db: db, owner: rand.Text(), wanted: wanted}
}

// claim returns a new writer that has the first hole in wanted, whoever had it before.
func (w *world) claim(db database, wanted span.Span) *writer {
	w.Helper()
	wr := w.newWriter(db, wanted)
	w.insist(func() error { return wr.update(wr.claim) })
	return wr
}

// loaded returns a writer that has loaded fork 0 of wanted, up to next.
func (w *world) loaded(db database, wanted span.Span, next uint64) *writer {
	w.Helper()
	wr := w.claim(db, wanted)
	wr.load(next, 0)
	return wr
}

// resume is the update that ends the writer's attempt, and gives it another.
func (wr *writer) resume(l *ledger.Ledger) error { return l.Resume(wr.owner, wr.wanted) }

func (wr *writer) claim(l *ledger.Ledger) error {
	if err := wr.w.open(l); err != nil {
		return err
	}
	return l.Claim(wr.owner, wr.wanted, false)
}

// repair is the update that resumes, and gives up some blocks to load them again.
func (wr *writer) repair(holes ...span.Span) func(*ledger.Ledger) error {
	return func(l *ledger.Ledger) error {
		if err := wr.resume(l); err != nil {
			return err
		}
		return l.Repair(wr.owner, holes)
	}
}

// update goes on from the writer's highest unfinished range, or from the zero one if it has none.
func (wr *writer) update(update func(*ledger.Ledger) error) error {
	l, err := wr.db.Update(wr.w.ctx, wr.w.schema, update)
	if err != nil {
		return err
	}
	wr.record = ledger.Range{}
	for _, r := range l.Ranges {
		if r.Owner == wr.owner {
			wr.record = r
		}
	}
	return nil
}

// draft is a segment that can be spoiled, and sent many times.
type draft struct {
	step   ledger.Step
	chunks []chunk
	// beforeEnd runs when the chunk after the last is asked for. Its error takes the place of io.EOF.
	beforeEnd func() error
}

// draft is the segment that takes the record to next: blocks of a fork, or an undo.
func (wr *writer) draft(next uint64, fork int) draft {
	to := ledger.Position{Next: next, Hash: hashOf(next-1, fork), ReversibleFrom: next}
	if wr.record.IsOpen() {
		to.ReversibleFrom = wr.final
	}
	return draft{
		step:   ledger.Step{Owner: wr.owner, Attempt: wr.record.Attempt, Segment: rand.Text(), From: wr.record.Position, To: to, Live: wr.record.IsOpen()},
		chunks: wr.w.encode(stretch{wr.record.Next, next, fork}),
	}
}

// lender hands out every chunk in one buffer, and wipes that at the next call.
type lender struct {
	draft
	buffer []byte
}

func (l *lender) Next() (chunk, error) {
	clear(l.buffer)
	if len(l.chunks) == 0 {
		if l.beforeEnd != nil {
			if err := l.beforeEnd(); err != nil {
				return chunk{}, err
			}
		}
		return chunk{}, io.EOF
	}
	next := l.chunks[0]
	l.chunks, l.buffer = l.chunks[1:], append(l.buffer[:0], next.Data...)
	next.Data = l.buffer
	return next, nil
}

func (w *world) segment(d draft) segment {
	return segment{Schema: w.schema, Layout: w.module.layout, Step: d.step, Chunks: &lender{draft: d}}
}

func (wr *writer) send(d draft) error {
	record, err := wr.db.Apply(wr.w.ctx, wr.w.segment(d))
	if err == nil {
		wr.record = record
	}
	return err
}

func (wr *writer) insist(d draft) {
	wr.w.Helper()
	wr.w.insist(func() error { return wr.send(d) })
}

func (wr *writer) load(next uint64, fork int) {
	wr.w.Helper()
	wr.insist(wr.draft(next, fork))
}

func (wr *writer) undo(next uint64) {
	wr.w.Helper()
	wr.load(next, 0)
}

// halfway returns when the database has taken all of a segment's chunks, and waits to hear that there are no more.
// The segment is not live, so its tables go one after the other and the first is written by then.
func (wr *writer) halfway(d draft) (finish func() error) {
	w, db := wr.w, wr.db
	w.Helper()
	reached, released := make(chan struct{}), make(chan struct{})
	d.step.Live, d.beforeEnd = false, sync.OnceValue(func() error {
		close(reached)
		select {
		case <-released:
			return nil
		case <-w.ctx.Done():
			return w.ctx.Err()
		}
	})
	var record ledger.Range
	s := w.segment(d)
	wait, done := w.begin(func() (err error) {
		record, err = db.Apply(w.ctx, s)
		return err
	})
	select {
	case <-reached:
	case <-done:
		require.FailNow(w, "the segment ended early", "%v", wait())
	}
	return func() error {
		close(released)
		err := wait()
		if err == nil {
			wr.record = record
		}
		return err
	}
}

// broken is d, but for its end, which never arrives.
func (d draft) broken() draft {
	d.step.Live, d.beforeEnd = false, func() error { return errors.New("the extractor has gone") }
	return d
}
