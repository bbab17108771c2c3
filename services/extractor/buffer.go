package extractor

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// sourceFor returns what a job streams from, and what it asks for.
func (c Config) sourceFor(j ledger.Job) (Source, Request) {
	req := Request{Start: j.From.Next, Cursor: j.From.Cursor, ReversibleFrom: j.From.ReversibleFrom, Stop: cmp.Or(j.Replay, j.Stop), FinalOnly: j.FinalOnly}
	switch {
	case req.Stop != span.Open:
	case c.UndoBuffer > 0 && !c.FinalOnly && (j.Appends || !j.FinalOnly):
		req.FinalOnly = false
		return bufferedSource{c.Source, c.UndoBuffer}, req
	case j.Appends && !j.FinalOnly:
		return bufferedSource{c.Source, math.MaxInt}, req
	}
	return c.Source, req
}

// bufferedSource holds each block back until it is final, or depth others follow it. Its streams have no end.
type bufferedSource struct {
	Source
	depth int
}

// Stream implements Source.
func (s bufferedSource) Stream(ctx context.Context, req Request, r Receiver) error {
	return s.Source.Stream(ctx, req, &undoBuffer{to: r, depth: s.depth, next: req.Start})
}

type undoBuffer struct {
	to    Receiver
	depth int
	held  []Block
	// next is the block after the last that was handed on.
	next uint64
}

// Block implements Receiver.
func (u *undoBuffer) Block(newest Block) error {
	u.held = append(u.held, newest)
	for len(u.held) > u.depth || len(u.held) > 0 && u.held[0].Number < newest.ReversibleFrom {
		b := u.held[0]
		u.held[0], u.held = Block{}, u.held[1:]
		if b.ReversibleFrom <= b.Number && b.Number < newest.ReversibleFrom {
			b.Cursor = "" // It says that the block is not final, which a stream of final blocks would refuse.
		}
		b.ReversibleFrom, u.next = min(newest.ReversibleFrom, b.Number+1), b.Number+1
		if err := u.to.Block(b); err != nil {
			return err
		}
	}
	return nil
}

// Undo implements Receiver.
func (u *undoBuffer) Undo(undo Undo) error {
	u.held = slices.DeleteFunc(u.held, func(b Block) bool { return b.Number > undo.Number })
	if undo.Number+1 >= u.next {
		return nil
	}
	u.next = undo.Number + 1
	return u.to.Undo(undo)
}
