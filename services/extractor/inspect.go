package extractor

import (
	"context"
	"io"

	"github.com/weir-data/weir/pkg/codec"
	"github.com/weir-data/weir/pkg/span"
)

// Inspect writes the rows of final blocks to out as JSON lines, with no spool and no database.
func Inspect(ctx context.Context, source Source, module Module, blocks span.Set, workers int, out io.Writer) error {
	derived, err := module.Schema()
	if err != nil {
		return err
	}
	plan, err := codec.Compile(derived, codec.JSON)
	if err != nil {
		return err
	}
	for _, s := range blocks {
		enc := startEncoder(ctx, source, Request{Start: s.Start, Stop: s.Stop, FinalOnly: true}, module, plan, workers)
		err := printRows(enc, out)
		enc.close()
		if err != nil {
			return err
		}
	}
	return nil
}

func printRows(enc *encoder, out io.Writer) error {
	for ev := range enc.events {
		<-ev.encoded
		err := ev.err
		if err == nil && ev.rows != nil {
			err = ev.rows.Chunks(func(table, _ int, lines []byte) error {
				if table == 0 {
					return nil // _blocks_ is Weir's table, not the module's.
				}
				_, err := out.Write(lines)
				return err
			})
		}
		enc.release(ev)
		if err != nil {
			return err
		}
	}
	return enc.err
}
