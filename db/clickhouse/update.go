package clickhouse

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// firstPatience is how long an update waits for the lock before taking it by
// force. One that loses the lock so waits twice as long the next time.
const firstPatience = 3 * time.Second

// Update implements db.Database.
func (click *Database) Update(ctx context.Context, schema string, update func(*ledger.Ledger) error) (*ledger.Ledger, error) {
	l, err := updater{dataset: dataset{name: schema}, click: click, update: update}.commit(ctx)
	if err != nil || l.Adoption == nil {
		return l, err
	}
	return l, click.withDataset(ctx, schema, func(d dataset, _ state) error { return click.keepCursor(ctx, d, ledger.Step{}) })
}

// commit takes a connection, and runs the update until no rival gets in its way.
func (u updater) commit(ctx context.Context) (*ledger.Ledger, error) {
	for u.patience = firstPatience; ; u.patience *= 2 {
		var after state
		err := u.click.conns.with(ctx, func(c *conn) (err error) {
			u.conn, u.ended = c, nil
			after, err = u.run(ctx)
			return err
		})
		// A snapshot killed in mid-insert may have committed. The rules are safe to apply twice.
		if !errors.Is(err, errOvertaken) && !errors.Is(err, errFenced) {
			return after.Ledger, err
		}
	}
}

// updater makes one change to the ledger. Writing the snapshot commits it. What
// comes before does no harm if it never commits, and what comes after is done
// again by the next update.
type updater struct {
	dataset
	click  *Database
	update func(*ledger.Ledger) error
	// rowsAccepted lets a new dataset of edits begin with tables that have rows.
	rowsAccepted bool
	patience     time.Duration
	// stamp is higher than every lease and stamp before this update's lock.
	stamp uint64
	// ended is the ids of the leases that the update ends.
	ended []uint64
}

func (u *updater) run(ctx context.Context) (state, error) {
	// A rehearsal, so that a refusal neither creates anything nor holds up others.
	before, change, err := u.plan(ctx)
	if err != nil {
		return state{}, err
	}
	if err := u.checkTables(ctx, change); err != nil {
		return state{}, u.unlessMoved(ctx, before, err)
	}
	if before.LayoutRules == 0 { // It is new, or of format 1.
		if err := u.create(ctx); err != nil {
			return state{}, err
		}
	}
	if u.replicas != nil {
		return u.runOnReplicas(ctx)
	}

	if err := u.lock(ctx); err != nil {
		return state{}, err
	}
	if before, change, err = u.settle(ctx); err != nil {
		return state{}, err
	}
	if err := u.equip(ctx, change.After); err != nil {
		return state{}, err
	}
	// Weir's own rows of those blocks are swept below, like any that the ledger does not account for.
	if err := u.deleteRows(ctx, before.Layout, before.givenUp.Minus(before.Held()), 0, 0); err != nil {
		return state{}, err
	}
	after := state{Ledger: change.After, givenUp: change.Cleared, leases: u.assignLeases(before, change.After), stamp: u.stamp}
	if err := u.writeSnapshot(ctx, after); err != nil {
		return state{}, err
	}
	if err := u.clear(ctx, after.Layout, change.Cleared, u.stamp); err != nil {
		return state{}, err
	}
	return after, u.handOut(ctx, after)
}

func (u *updater) plan(ctx context.Context) (state, ledger.Change, error) {
	now, err := u.read(ctx)
	if err != nil {
		return state{}, ledger.Change{}, err
	}
	if u.replicas, err = u.click.replicasOf(ctx, u.dataset, now); err != nil {
		return state{}, ledger.Change{}, err
	}
	change, err := now.Plan(db.NextEpoch(now.Epoch), func(l *ledger.Ledger) error { return u.withinLimits(ctx, l) })
	return now, change, err
}

// equip gives a dataset's own tables the settings and the views that go with them.
func (u *updater) equip(ctx context.Context, l *ledger.Ledger) error {
	own := tableNames(l.Layout)[1:]
	found, err := u.describe(ctx, append(own, bootTable)...)
	if err != nil {
		return err
	}
	var statements []string
	appends := l.Limits.AppendOnly != ""
	if appends && u.replicas == nil && found[bootTable] == nil {
		statements = append(statements, createBoot(u.name))
	}
	for _, name := range own {
		if t := found[name]; t != nil {
			settings := slices.DeleteFunc(slices.Clone(undoSettings), func(s string) bool { return strings.Contains(t.definition, s) })
			if appends && ownWindow(t.engine, t.definition) < leastWindow {
				settings = append(settings, windowSettings(t.engine))
			}
			if len(settings) > 0 {
				statements = append(statements, modifySettings(u.table(name), settings...))
			}
		}
	}
	if err := u.execAll(ctx, statements); err != nil {
		return err
	}
	return u.makeViews(ctx, u.click.extras(dialect, u.name, l.Dataset))
}

// unlessMoved withdraws a refusal of the tables if the ledger has changed since
// it was read: what looked foreign may be another update's work.
func (u *updater) unlessMoved(ctx context.Context, before state, err error) error {
	if !ledger.IsRefusal(err) {
		return err
	}
	now, readErr := u.read(ctx)
	switch {
	case readErr != nil:
		return readErr
	case now.stamp != before.stamp:
		return errOvertaken
	}
	return err
}

// settle plans, stops the writers that the plan seizes, and plans again on what
// they left, until a plan seizes only what stands still. The tables are then ready for it.
func (u *updater) settle(ctx context.Context) (state, ledger.Change, error) {
	fenced, made := 0, false
	for {
		now, change, err := u.plan(ctx)
		if err != nil {
			return now, change, err
		}
		if now.stamp > u.stamp {
			return now, change, errOvertaken
		}
		for _, seized := range change.Seized() {
			if id := now.leases[seized.Start].ID; !slices.Contains(u.ended, id) {
				u.ended = append(u.ended, id)
			}
		}
		mustMake := !change.Layout.Empty() && !made
		if len(u.ended) == fenced && !mustMake {
			return now, change, nil
		}
		// No value may arrive between the check that a column can be converted and its conversion.
		if mustMake && len(change.Layout.Columns) > 0 {
			if err := u.fence(ctx, tableNames(change.Before.Layout), u.spared(now)); err != nil {
				return now, change, err
			}
		}
		if mustMake {
			if err := u.makeTables(ctx, change); err != nil {
				return now, change, u.unlessMoved(ctx, now, err)
			}
		}
		if err := u.fence(ctx, tableNames(change.After.Layout), u.spared(now)); err != nil {
			return now, change, err
		}
		fenced, made = len(u.ended), true
	}
}

func (u *updater) spared(now state) (ids []uint64) {
	for _, r := range now.Ranges {
		if id := now.leases[r.Start].ID; !r.Finished() && !slices.Contains(u.ended, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// assignLeases keeps the leases that were spared, and gives every other
// unfinished range a new one, in the lowest slot that is free.
func (u *updater) assignLeases(before state, after *ledger.Ledger) map[uint64]lease {
	leases, taken := map[uint64]lease{}, map[uint32]bool{snapshotSlot: true}
	spared := u.spared(before)
	for start, l := range before.leases {
		if slices.Contains(spared, l.ID) {
			leases[start], taken[l.Slot] = l, true
		}
	}
	var slot uint32
	for _, r := range after.Ranges {
		if _, kept := leases[r.Start]; kept || r.Finished() {
			continue
		}
		for taken[slot] {
			slot++
		}
		leases[r.Start], taken[slot] = lease{ID: u.stamp + uint64(slot), Slot: slot}, true
	}
	return leases
}

// handOut deletes the rows that the committed ledger does not account for,
// whichever writer left them, and then lets this process write under the new leases.
func (u *updater) handOut(ctx context.Context, after state) error {
	var accounted []span.Span
	var made []lease
	for _, r := range after.Ranges {
		if l := after.leases[r.Start]; l.ID > u.stamp {
			accounted, made = append(accounted, r.Held(), r.Intended()), append(made, l)
		} else {
			accounted = append(accounted, r.Span) // Finished, or its writer is still at work.
		}
	}
	stray := span.Union(span.Span{Stop: span.Open}).Minus(span.Union(accounted...))
	if err := u.sweep(ctx, after.Layout, stray, u.stamp); err != nil {
		return err
	}
	for _, l := range made {
		u.click.idle.Store(slotKey{u.name, l.Slot}, tenure{lease: l, justSwept: true})
	}
	return nil
}
