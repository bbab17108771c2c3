package clickhouse

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

type slotKey struct {
	schema string
	slot   uint32
}

// tenure is a lease at the step where this process left it, with every write confirmed.
type tenure struct {
	lease lease
	// justSwept says that the last thing done was a DELETE, which no record vouches for.
	justSwept bool
}

// Apply implements db.Database.
func (click *Database) Apply(ctx context.Context, s db.Segment) (record ledger.Range, err error) {
	err = click.conns.withSegment(ctx, func(c *conn) error {
		record, err = click.apply(ctx, c, s)
		return err
	})
	return record, err
}

func (click *Database) apply(ctx context.Context, c *conn, s db.Segment) (ledger.Range, error) {
	d := dataset{conn: c, name: s.Schema}
	now, err := d.read(ctx)
	if err != nil {
		return ledger.Range{}, err
	}
	if d.replicas = now.replicas; now.Adoption == nil {
		return click.take(ctx, d, now, s)
	}
	if _, err := d.keptCursors(ctx, now.Adoption); err != nil {
		return ledger.Range{}, err
	}
	record, err := click.take(ctx, d, now, s)
	if err != nil {
		return record, err
	}
	return record, click.keepCursor(ctx, d, s.Step)
}

// take writes a segment in the way that the dataset's tables allow.
func (click *Database) take(ctx context.Context, d dataset, now state, s db.Segment) (ledger.Range, error) {
	if now.Limits.AppendOnly != "" {
		return (&appender{dataset: d, click: click, segment: s}).run(ctx, now)
	}
	if watched, err := d.hasViews(ctx, s.Layout); err != nil || watched {
		return ledger.Range{}, cmp.Or(err, errNewLimits)
	}
	return click.leased(ctx, d, now, s.Step, func(_ state, t *tenure, next ledger.Range) error { return write(ctx, d.conn, s, t, next) })
}

// leased has write take a step under its range's lease, which is given back only if all of that is confirmed.
func (click *Database) leased(ctx context.Context, d dataset, now state, step ledger.Step, write func(state, *tenure, ledger.Range) error) (ledger.Range, error) {
	for renewed := false; ; renewed = true {
		record, _ := now.RangeAt(step.From.Next)
		l := now.leases[record.Start]
		if record.Applied(step) {
			// An undo is recorded before its DELETE, which may not have happened.
			if renewed || step.Undone().Empty() {
				return record, nil
			}
		} else {
			next, err := record.Advance(step)
			if err != nil {
				return ledger.Range{}, err
			}
			if t, ok := click.takeLease(d.name, l); ok {
				if err = write(now, &t, next); err == nil {
					click.idle.Store(slotKey{d.name, l.Slot}, t)
				}
				return next, err
			}
			if renewed {
				return ledger.Range{}, fmt.Errorf("%w: another segment is being applied to blocks %s", ledger.ErrStale, record.Span)
			}
		}
		// The lease is another process's, or a write under it failed or is still going on.
		u := updater{dataset: d, click: click, update: stillOpen(now.ID), patience: firstPatience, ended: []uint64{l.ID}}
		var err error
		if now, err = u.run(ctx); err != nil {
			return ledger.Range{}, err
		}
	}
}

// stillOpen is an update that changes nothing.
func stillOpen(datasetID string) func(*ledger.Ledger) error {
	return func(l *ledger.Ledger) error {
		if l.ID != datasetID {
			return ledger.ErrStale
		}
		return nil
	}
}

// takeLease gives one caller the use of l, if this process left it as the ledger has it now.
func (click *Database) takeLease(schema string, l lease) (tenure, bool) {
	key := slotKey{schema, l.Slot}
	value, _ := click.idle.Load(key)
	t, ok := value.(tenure)
	return t, ok && t.lease == l && click.idle.CompareAndDelete(key, t)
}

// write takes one step where rows can be deleted again.
func write(ctx context.Context, c *conn, s db.Segment, t *tenure, next ledger.Range) error {
	d := dataset{conn: c, name: s.Schema}
	if err := d.sweepAgain(ctx, s.Layout, span.Span{Start: s.Step.From.Next, Stop: next.Stop}, t); err != nil {
		return err
	}
	if err := insertRows(ctx, c, s, t.lease); err != nil {
		return err
	}
	undone := span.Union(s.Step.Undone())
	if err := d.writeRecord(ctx, t, slotRecord{next, undone}); err != nil {
		return err
	}
	// An undo's rows go after its record, so that the ledger never claims a block that is gone.
	t.justSwept = len(undone) > 0
	return d.clear(ctx, s.Layout, undone, t.lease.ID)
}

// sweepAgain is for a power cut, or a restored copy, which can bring deleted rows back.
func (d dataset) sweepAgain(ctx context.Context, layout schema.Layout, pending span.Span, t *tenure) error {
	if !t.justSwept {
		return nil
	}
	t.justSwept = false
	return d.sweep(ctx, layout, span.Union(pending), t.lease.ID)
}

func (d dataset) writeRecord(ctx context.Context, t *tenure, record slotRecord) error {
	t.lease.step++
	return d.writeSlot(ctx, t.lease, record)
}
