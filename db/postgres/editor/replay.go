package editor

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/jackc/pgx/v5"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/edits"
	"github.com/weir-data/weir/pkg/span"
)

// replaySize is how much of a source is held, and then applied as one segment.
const replaySize = 16 << 20

// Replay makes some tables afresh, in its session's temporary schema. The server removes that
// however the session ends, and lets a transaction that is read-only write there and nowhere else.
type Replay struct {
	*Originals
	// Between is called after each segment.
	Between func() error

	tx      pgx.Tx
	editor  Editor
	scratch string
	pending heldChunks
	size    int
	// named has the columns that edits have named, by their table.
	named map[string]map[string]bool
}

// Replay copies the tables' definitions, without their triggers, and makes tx read-only.
func (ed *Editor) Replay(ctx context.Context, tx pgx.Tx, originals *Originals) (*Replay, error) {
	r := &Replay{Originals: originals, tx: tx, editor: Editor{WriteMode: ed.WriteMode, Lasts: ed.Lasts}, named: map[string]map[string]bool{}}
	r.editor.takes = r.takes
	var tables, keys []string
	for _, o := range originals.tables {
		tables = append(tables, fmt.Sprintf(`CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING GENERATED INCLUDING IDENTITY INCLUDING INDEXES)`, o.copyName(), o.Quoted))
		for _, name := range o.traits.Serial {
			sequence := fmt.Sprint("pg_temp._weir_serial_", len(tables))
			tables = append(tables, `CREATE SEQUENCE `+sequence, fmt.Sprintf(`ALTER TABLE %s ALTER %s SET DEFAULT nextval('%s')`, o.copyName(), quote(name), sequence))
		}
		for _, action := range o.traits.Actions {
			keys = append(keys, `ALTER TABLE `+o.copyName()+` ADD `+action.Definition)
		}
	}
	if _, err := tx.Exec(ctx, strings.Join(slices.Concat(tables, keys, []string{`SET TRANSACTION READ ONLY`}), ";\n")); err != nil {
		return nil, fmt.Errorf("make temporary copies of the tables: %w", err)
	}
	return r, tx.QueryRow(ctx, `SELECT pg_my_temp_schema()::regnamespace::text`).Scan(&r.scratch)
}

func (o *original) copyName() string { return qualify("pg_temp", o.Name) }

// Empty reports whether every table is left out.
func (all *Originals) Empty() bool { return len(all.tables) == 0 }

// LeftOut says which tables are, and why.
func (all *Originals) LeftOut() []string { return all.omitted.lines("the values in") }

// takes notes what an edit names, and passes over one whose table has no copy.
func (r *Replay) takes(c *Catalog, e *edits.Edit) bool {
	columns := r.named[string(e.Table)]
	if columns == nil {
		columns = map[string]bool{}
		r.named[string(e.Table)] = columns
	}
	for _, fields := range [...][]edits.Field{e.Key, e.Fields} {
		for _, f := range fields {
			if !columns[string(f.Column)] {
				columns[string(f.Column)] = true
			}
		}
	}
	return c.byName[string(e.Table)] != nil
}

// Add takes the next edits.
func (r *Replay) Add(ctx context.Context, chunk db.Chunk) error {
	chunk.Data = bytes.Clone(chunk.Data)
	if r.pending, r.size = append(r.pending, chunk), r.size+len(chunk.Data); r.size < replaySize {
		return nil
	}
	return r.flush(ctx)
}

func (r *Replay) flush(ctx context.Context) error {
	if len(r.pending) == 0 {
		return nil
	}
	apply := func(singly bool) error {
		rest := r.pending[1:]
		return r.editor.Apply(ctx, r.tx, db.Segment{Schema: r.scratch, Chunks: &rest, Singly: singly}, r.pending[0], span.Open)
	}
	err := apply(false)
	if errors.Is(err, db.ErrTogether) {
		err = apply(true)
	}
	if r.pending, r.size = nil, 0; err != nil {
		return err
	}
	return r.Between()
}

// heldChunks implements db.Chunks.
type heldChunks []db.Chunk

func (h *heldChunks) Next() (chunk db.Chunk, _ error) {
	if len(*h) == 0 {
		return chunk, io.EOF
	}
	chunk, *h = (*h)[0], (*h)[1:]
	return chunk, nil
}

// Compare ends the replay.
func (r *Replay) Compare(ctx context.Context) (report db.TableReport, _ error) {
	if err := r.flush(ctx); err != nil {
		return report, err
	}
	if _, err := r.tx.Exec(ctx, settings, r.scratch); err != nil {
		return report, err
	}
	for _, o := range r.tables {
		if slices.ContainsFunc(o.family, func(t *table) bool { return t != o.table && r.named[t.Name] != nil }) {
			r.omitted.add("changes name a partition", o.Name)
			continue
		}
		if r.runCode && r.named[o.Name] == nil && !o.sum[0].IsZero() {
			r.omitted.add(byCode, o.Name)
			continue
		}
		fresh, err := o.digestOfTable(ctx, r.tx, o.copyName())
		if err != nil {
			return report, fmt.Errorf("table %s: %w", o.Quoted, err)
		}
		if report.Tables++; !fresh[0].Equal(o.sum[0]) {
			report.Problems = append(report.Problems, fmt.Sprintf("table %s has %s, and the source gives %s", o.Name, english.Plural(int(o.sum[0].IntPart()), "row", ""), fresh[0]))
		} else if differing := r.differing(o, fresh); len(differing) > 0 {
			report.Problems = append(report.Problems, fmt.Sprintf("table %s has other values than the source gives, in %s", o.Name, strings.Join(differing, ", ")))
		}
	}
	report.LeftOut = r.LeftOut()
	return report, nil
}

// differing leaves out the columns that the module does not write, which may be the user's.
func (r *Replay) differing(o *original, fresh digest) (names []string) {
	for _, c := range o.Columns {
		switch i := slices.Index(o.compared, c); {
		case c.Generated || fresh[0].IsZero():
		case i < 0:
			r.omitted.add("a default may differ from run to run", o.Name+"."+c.Name)
		case !c.InKey && !r.named[o.Name][c.Name]:
			r.omitted.add("no change writes there", o.Name+"."+c.Name)
		case !fresh[1+i].Equal(o.sum[1+i]):
			names = append(names, c.Name)
		}
	}
	return names
}
