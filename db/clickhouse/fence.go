package clickhouse

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/ClickHouse/ch-go"
	"github.com/ClickHouse/ch-go/proto"

	"github.com/weir-data/weir/pkg/ledger"
)

const pollInterval = 15 * time.Millisecond

// A guard is a constraint whose name ends in the stamp of the update that set
// it. A table has one of a kind, and its stamp never goes down.
type guard string

const (
	// lockGuard, on the ledger, refuses the snapshots of earlier updates.
	lockGuard guard = ownPrefix + "lock_"
	// fenceGuard, on every table, refuses the rows of leases that have ended.
	fenceGuard guard = ownPrefix + "fence_"
)

func (g guard) name(stamp uint64) string { return string(g) + number(stamp) }

// guardPattern also matches quoted text, to step over a name that only looks like a guard.
var guardPattern = regexp.MustCompile("(?s)`(?:[^`\\\\]|\\\\.)*`|'(?:[^'\\\\]|\\\\.)*'|CONSTRAINT (" + ownPrefix + `[a-z]+_)(\d+) CHECK`)

// stampIn finds the guard in a table's CREATE statement.
func (g guard) stampIn(definition string) (uint64, bool) {
	for _, match := range guardPattern.FindAllStringSubmatch(definition, -1) {
		if match[1] == string(g) {
			stamp, err := strconv.ParseUint(match[2], 10, 64)
			return stamp, err == nil
		}
	}
	return 0, false
}

// stampOf returns the stamp of a table's guard.
func (d dataset) stampOf(ctx context.Context, g guard, table string) (uint64, error) {
	found, err := d.describe(ctx, table)
	if err != nil {
		return 0, err
	}
	if t := found[table]; t != nil {
		if stamp, ok := g.stampIn(t.definition); ok {
			return stamp, nil
		}
	}
	return 0, ledger.Refusef("table %s or its constraint %s* has been dropped: restore it", d.table(table), g)
}

// swap replaces a guard, if its stamp is still from. Of several that try, one succeeds.
func (d dataset) swap(ctx context.Context, g guard, table string, from, to uint64, check string) (swapped bool, err error) {
	err = d.exec(ctx, fmt.Sprintf(`ALTER TABLE %s DROP CONSTRAINT %s, ADD CONSTRAINT %s CHECK %s`,
		d.table(table), g.name(from), g.name(to), check))
	if ch.IsErr(err, proto.ErrBadArguments) { // There is no constraint of that name.
		if now, readErr := d.stampOf(ctx, g, table); readErr != nil || now != from {
			return false, readErr
		}
	}
	return err == nil, err
}

// insertQuery is an insert that the server never takes for a repeat.
func (d dataset) insertQuery(table string, l lease, input proto.Input) ch.Query {
	q := d.nativeInsert(table, input)
	// A table set up to drop repeated inserts must not drop a block loaded again after an undo.
	return d.underLease(q, l, rand.Text())
}

func (d dataset) nativeInsert(table string, input proto.Input) ch.Query {
	columns := list(input, func(c proto.InputColumn) string { return quoteName(c.Name) })
	return ch.Query{Body: `INSERT INTO ` + d.table(table) + ` (` + columns + `) VALUES`, Input: input}
}

// underLease names an insert after its lease, so that evict can find it.
func (d dataset) underLease(q ch.Query, l lease, token string) ch.Query {
	q.QueryID = fmt.Sprintf("%s%d/%d/%s", d.queryPrefix(), l.Slot, l.ID, rand.Text())
	q.Settings = append(q.Settings, ch.Setting{Key: "insert_deduplication_token", Value: token}, ch.SettingInt("receive_timeout", int(receiveTimeout.Seconds())))
	return q
}

func (d dataset) queryPrefix() string {
	sum := sha256.Sum256([]byte(d.name))
	return fmt.Sprintf("weir-%x/", sum[:8])
}

// evict ends the dataset's running inserts that fail check, a guard's condition
// on the slot and the lease. A guard binds only the inserts that begin after it.
func (d dataset) evict(ctx context.Context, check func(slot, lease string) string) error {
	const part = `toUInt64OrZero(splitByChar('/', query_id)[%d])`
	where := `WHERE startsWith(query_id, ` + literal(d.queryPrefix()) + `) AND NOT (` + check(fmt.Sprintf(part, 2), fmt.Sprintf(part, 3)) + `)`
	for {
		// A killed insert may still be committing a part. It is over when it has left the list.
		running, err := d.any(ctx, `system.processes `+where)
		if err != nil || !running {
			return err
		}
		if err := d.exec(ctx, `KILL QUERY `+where+` ASYNC`); err != nil {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}
