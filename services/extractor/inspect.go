package extractor

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/weir-data/weir/pkg/checksum"
	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/span"
)

// Inspection streams final blocks and makes their rows, with no spool and no database.
type Inspection struct {
	Source  Source
	Module  Module
	Workers int
}

// Inspected is one block, and is valid until the next.
type Inspected struct {
	Block
	// Message is the module's output.
	Message []byte
	Sums    checksum.Sums
}

// Print writes the rows to out as JSON lines.
func (in Inspection) Print(ctx context.Context, blocks span.Set, out io.Writer) error {
	for _, s := range blocks {
		if err := in.Rows(ctx, s, codec.JSON, func(table, _ int, lines []byte) error {
			if table == 0 {
				return nil // _blocks_ is Weir's table, not the module's.
			}
			_, err := out.Write(lines)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

// Rows yields the chunks of some blocks, in order.
func (in Inspection) Rows(ctx context.Context, blocks span.Span, format codec.Format, yield func(table, rows int, data []byte) error) error {
	derived, err := in.Module.Schema()
	if err != nil {
		return err
	}
	plan, err := codec.Compile(derived, format)
	if err != nil {
		return err
	}
	return in.each(ctx, blocks, rowFormat{Plan: plan}, func(ev *event) error { return ev.rows.Chunks(yield) })
}

// Sum yields each block that the source sends, with the sums of its rows in a database's format.
func (in Inspection) Sum(ctx context.Context, blocks span.Span, format codec.Format, ignored []string, yield func(Inspected) error) error {
	derived, err := in.Module.Schema()
	if err != nil {
		return err
	}
	plan, err := codec.Compile(derived, format)
	if err != nil {
		return err
	}
	newSummer := func() *checksum.Summer { return checksum.NewSummer(derived.Layout.Tables, format, ignored...) }
	next := blocks.Start
	err = in.each(ctx, blocks, rowFormat{Plan: plan, newSummer: newSummer}, func(ev *event) error {
		if n := ev.block.Number; n < next || n >= blocks.Stop || n > next && in.Module.EveryBlock {
			return fmt.Errorf("the source gave block %d in place of %d: use another", n, next)
		}
		next = ev.block.Number + 1
		return yield(Inspected{ev.block, ev.message, ev.rows.sums})
	})
	if err == nil && next < blocks.Stop && in.Module.EveryBlock {
		return fmt.Errorf("the source ended before block %d: use another", next)
	}
	return err
}

func (in Inspection) each(ctx context.Context, blocks span.Span, format rowFormat, take func(*event) error) error {
	enc := startEncoder(ctx, in.Source, Request{Start: blocks.Start, Stop: blocks.Stop, FinalOnly: true}, in.Module, format, in.Workers)
	defer enc.close()
	for ev := range enc.events {
		<-ev.encoded
		err := ev.err
		if ev.undo != nil {
			err = errors.New("the source undid a final block: use another")
		} else if err == nil {
			err = take(ev)
		}
		if enc.release(ev); err != nil {
			return err
		}
	}
	return enc.err
}
