package clickhouse

import (
	"context"
	"fmt"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// liveTables is how many tables of a live segment are inserted side by side. Its
// time goes into waiting for fsync, where a backfill's goes into the server's CPU.
const liveTables = 4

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
	tables := 1
	if s.Step.Live {
		tables = min(liveTables, len(s.Layout.Tables))
	}
	err = click.conns.withSeveral(ctx, tables, func(conns []*conn) error {
		record, err = click.apply(ctx, conns, s)
		return err
	})
	return record, err
}

func (click *Database) apply(ctx context.Context, conns []*conn, s db.Segment) (ledger.Range, error) {
	d := dataset{conns[0], s.Schema}
	now, err := d.read(ctx)
	if err != nil {
		return ledger.Range{}, err
	}
	for renewed := false; ; renewed = true {
		record, _ := now.RangeAt(s.Step.From.Next)
		l := now.leases[record.Start]
		if record.Applied(s.Step) {
			// An undo is recorded before its DELETE, which may not have happened.
			if renewed || s.Step.Undone().Empty() {
				return record, nil
			}
		} else {
			next, err := record.Advance(s.Step)
			if err != nil {
				return ledger.Range{}, err
			}
			if t, ok := click.takeLease(s.Schema, l); ok {
				return next, click.write(ctx, conns, s, t, next)
			}
			if renewed {
				return ledger.Range{}, fmt.Errorf("%w: another segment is being applied to blocks %s", ledger.ErrStale, record.Span)
			}
		}
		// The lease is another process's, or a write under it failed or is still going on.
		u := updater{dataset: d, click: click, update: stillOpen(now.ID), patience: firstPatience, ended: []uint64{l.ID}}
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

// write takes one step, and gives the lease back only if all of it is confirmed.
func (click *Database) write(ctx context.Context, conns []*conn, s db.Segment, t tenure, next ledger.Range) error {
	d := dataset{conns[0], s.Schema}
	if t.justSwept {
		// A power cut, or a restored copy, can bring deleted rows back.
		if err := d.sweep(ctx, s.Layout, span.Union(span.Span{Start: s.Step.From.Next, Stop: next.Stop}), t.lease.ID); err != nil {
			return err
		}
	}
	if err := insertRows(ctx, conns, s, t.lease); err != nil {
		return err
	}
	t.lease.step++
	undone := span.Union(s.Step.Undone())
	if err := d.writeSlot(ctx, t.lease, slotRecord{next, undone}); err != nil {
		return err
	}
	// An undo's rows go after its record, so that the ledger never claims a block that is gone.
	if err := d.clear(ctx, s.Layout, undone, t.lease.ID); err != nil {
		return err
	}
	t.justSwept = len(undone) > 0
	click.idle.Store(slotKey{s.Schema, t.lease.Slot}, t)
	return nil
}
