package verify

import (
	"context"
	"fmt"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/ledger"
)

// checkTables checks the user's own tables, in a dataset of edits.
func (r *Run) checkTables(ctx context.Context) error {
	c := r.checker
	counter, counts := c.Database.(db.Counter)
	if !counts || !c.WholeTables {
		r.leaveOut("your own tables, which are read only whole: leave out -s, -t and --follow")
		return nil
	}
	counted, err := counter.CountRows(ctx, c.Schema)
	if err != nil {
		return fmt.Errorf("count the rows: %w", err)
	}
	r.Rows += counted.Rows
	r.take(counted)

	prover, replays := c.Database.(db.Prover)
	if !replays || len(r.Checked) == 0 {
		return nil
	}
	if c.Source == nil {
		r.leaveOut("the values in your own tables: give a source")
		return nil
	}
	if _, _, err := c.Source.versionIn(r.Ledger); err != nil {
		return err
	}
	replayed, err := prover.Replay(ctx, c.Schema, func(l *ledger.Ledger, yield func(db.Chunk) error) error { return r.streamEdits(ctx, l, yield) })
	if err != nil {
		return fmt.Errorf("replay the source: %w", err)
	}
	if r.Replayed = replayed.Tables; r.Replayed > 0 {
		r.Compared = r.Checked.Len()
	}
	r.take(replayed)
	return nil
}

// streamEdits is a db.EditSource.
func (r *Run) streamEdits(ctx context.Context, l *ledger.Ledger, yield func(db.Chunk) error) error {
	src, final := r.checker.Source, l.Final()
	if err := l.CheckIs(r.Ledger.ID); err != nil {
		return err
	}
	if lacking := final.Minus(src.Available); len(lacking) > 0 {
		return fmt.Errorf("it lacks blocks %s, on which later ones build: use another", lacking[0])
	}
	for _, s := range l.Stretches(final) {
		if l.WriterOf(s).Hash != src.Module.Identity.GetHash() {
			return fmt.Errorf("another version of the package wrote blocks %s, so this one would give other tables: verify with no source", s.Span)
		}
	}
	return src.Rows(ctx, final.Hull(), edits.Format, func(table, rows int, data []byte) error {
		if table != edits.Table {
			return nil
		}
		return yield(db.Chunk{Table: table, Rows: rows, Data: data})
	})
}

// take reports each problem for all the blocks, any of which may have written the table.
func (r *Run) take(report db.TableReport) {
	blocks := r.Ledger.Held().Hull()
	blocks.Stop = max(blocks.Stop, blocks.Start+1)
	for _, problem := range report.Problems {
		r.Find(blocks, "%s", problem)
	}
	r.LeftOut = append(r.LeftOut, report.LeftOut...)
}
