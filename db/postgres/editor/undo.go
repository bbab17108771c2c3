package editor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// silence stops foreign keys, and the triggers and rules that are not meant for replicas.
const silence = `SET LOCAL session_replication_role = replica`

var enabling = map[string]string{"O": "ENABLE", "R": "ENABLE REPLICA", "A": "ENABLE ALWAYS"}

// fires reports whether the reaction would fire in an undo by c's role, unless it were disabled.
func (c *Catalog) fires(r reaction) bool {
	return r.Mode == "A" || (r.Mode == "R") == (c.maySilence || c.replica)
}

// whyNotSilent says what an undo would set off in t. It only deletes and inserts, so no ON UPDATE matters.
func (c *Catalog) whyNotSilent(t *table) string {
	if i := slices.IndexFunc(t.Cascades, func(k cascade) bool { return k.OnDelete }); i >= 0 && !c.maySilence && !c.replica {
		return fmt.Sprintf("an undo must not set off the ON DELETE of foreign key %s, and role %s may not set session_replication_role", quote(t.Cascades[i].Name), quote(c.role))
	}
	if i := slices.IndexFunc(t.Reactions, c.fires); i >= 0 && !t.Owned {
		r := t.Reactions[i]
		return fmt.Sprintf("an undo must not fire %s %s, and role %s does not own table %s", strings.ToLower(r.Object), quote(r.Name), quote(c.role), t.Quoted)
	}
	return ""
}

// Undo puts back every row that some blocks have changed, the last block first.
func (ed *Editor) Undo(ctx context.Context, tx pgx.Tx, schema string, blocks span.Span) error {
	c, err := ed.Catalog(ctx, tx, schema)
	if err != nil {
		return err
	}
	journal, err := c.journalOf(ctx, tx, blocks.Start, blocks.Stop)
	if err != nil {
		return err
	}
	var byBlock [][]images
	var tables []*table
	for _, m := range journal {
		if n := len(byBlock); n == 0 || byBlock[n-1][0].Block != m.Block {
			byBlock = append(byBlock, nil)
		}
		byBlock[len(byBlock)-1] = append(byBlock[len(byBlock)-1], m)
		if !slices.Contains(tables, m.table) {
			tables = append(tables, m.table)
		}
	}
	err = c.silently(ctx, tx, tables, func() error {
		for _, block := range byBlock {
			if err := undoBlock(ctx, tx, block); err != nil {
				return fmt.Errorf("undo block %d: %w", block[0].Block, err)
			}
		}
		return nil
	})
	if ed.Lasts(err) {
		return cmp.Or(ed.rollBack(ctx, tx, c), err)
	}
	if err != nil {
		return err
	}
	if err := ed.checkUnchanged(ctx, tx, c, false); err != nil {
		return err
	}
	return Prune(ctx, tx, schema, blocks)
}

// silently runs do while nothing reacts to a change in the tables.
func (c *Catalog) silently(ctx context.Context, tx pgx.Tx, tables []*table, do func() error) error {
	// A table cannot be altered while a check of its rows is still due.
	before, after := []string{`SAVEPOINT edits`}, []string{`SET CONSTRAINTS ALL IMMEDIATE`}
	if c.maySilence {
		before, after = append(before, silence), append(after, `SET LOCAL session_replication_role = DEFAULT`)
	}
	for _, t := range tables {
		if why := c.whyNotSilent(t); why != "" {
			return ledger.Refusef("blocks that are not final cannot be undone, because %s: give the role that right, "+
				"or do without that until a run with --final-blocks-only has started", why)
		}
		for _, r := range t.Reactions {
			if table, object := "ALTER TABLE ONLY "+t.Quoted+" ", " "+r.Object+" "+quote(r.Name); c.fires(r) {
				before, after = append(before, table+"DISABLE"+object), append(after, table+enabling[r.Mode]+object)
			}
		}
	}
	if _, err := tx.Exec(ctx, strings.Join(before, "; ")); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, strings.Join(after, "; "))
	return err
}

// undoBlock is one statement, so that foreign keys which are not silenced see only its result.
func undoBlock(ctx context.Context, tx pgx.Tx, block []images) error {
	var steps []string
	for i, m := range block {
		inPlace, err := m.areInPlace(ctx, tx)
		if err != nil {
			return err
		}
		steps = append(steps, m.steps(fmt.Sprint("_weir_", i), inPlace)...)
	}
	_, err := tx.Exec(ctx, "WITH "+strings.Join(steps, ",\n")+" SELECT")
	return err
}
