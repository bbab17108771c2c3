package clickhouse

import (
	"context"
	"fmt"
	"time"

	"github.com/weir-data/weir/pkg/ledger"
)

// stampGap leaves room above each update's stamp for the ids of its leases.
const stampGap = 1 << 20

var errOvertaken = fmt.Errorf("%w: another update of the ledger took its lock", ledger.ErrStale)

// lock takes the dataset-wide lock at a new stamp. When it returns, no earlier
// update can commit any more.
//
// The lock is free once its holder has committed. Nothing frees that of a holder
// who died or stalled, so it is taken by force after a while. That is always
// safe, and waiting at all is only so that rivals do not undo each other's work.
func (u *updater) lock(ctx context.Context) error {
	var holder uint64
	var since time.Time
	for {
		held, err := u.stampOf(ctx, lockGuard, ledgerTable)
		if err != nil {
			return err
		}
		if held != holder || since.IsZero() {
			holder, since = held, time.Now()
		}
		now, err := u.read(ctx)
		if err != nil {
			return err
		}
		if now.stamp >= held || time.Since(since) > u.patience {
			// The clock keeps stamps new even in a database that was restored, or dropped and made again.
			u.stamp = max(max(held, now.stamp, u.stamp)+stampGap, uint64(time.Now().UnixNano()))
			check := func(slot, lease string) string {
				return fmt.Sprintf("%s != %d OR %s >= %d", slot, snapshotSlot, lease, u.stamp)
			}
			won, err := u.swap(ctx, lockGuard, ledgerTable, held, u.stamp, check("slot", leaseColumn))
			if err != nil {
				return err
			}
			if won {
				return u.evict(ctx, check)
			}
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// fence ends every lease older than this update, except the spared. When it
// returns, no row or record of theirs can land any more.
//
// It lists the leases that go on, and not those that ended, so it is never
// longer than the list of unfinished ranges, and forgets nothing.
func (u *updater) fence(ctx context.Context, tables []string, spared []uint64) error {
	check := func(_, lease string) string {
		// Lease 0 is anyone's own INSERT.
		return fmt.Sprintf("%s >= %d OR %[1]s IN (%[3]s)", lease, u.stamp, list(append([]uint64{0}, spared...), number))
	}
	for _, table := range tables {
		for swapped := false; !swapped; {
			current, err := u.stampOf(ctx, fenceGuard, table)
			if err != nil {
				return err
			}
			if current > u.stamp {
				u.stamp = current
				return errOvertaken
			}
			if swapped, err = u.swap(ctx, fenceGuard, table, current, u.stamp, check("", leaseColumn)); err != nil {
				return err
			}
		}
	}
	return u.evict(ctx, check)
}
