package pools

import (
	"context"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir-data/weir/kinds"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/verify"
)

// checks implements verify.Checks. The manifest says what each block must hold.
type checks struct {
	kinds.Inspection
	module poolstate.Module
	// blocks is what the tables hold of the window's blocks.
	blocks map[uint64]*block
	// lacking is the blocks that lack events of the source's, and otherDetail counts those that it has at another detail level.
	lacking     []block
	otherDetail int
}

// block is a verify.Block with its rows of pool state.
type block struct {
	*verify.Block
	manifest   []manifestRow
	changesets uint64
	// repeatedPools is those with more than one changeset row.
	repeatedPools []string
	// events is the log index of each row, by table.
	events map[string][]uint32
}

func newChecks(in kinds.Inspection) verify.Checks {
	module, _ := moduleOf(in.Dataset)
	return &checks{Inspection: in, module: module}
}

// Outdated implements verify.Checks.
func (c *checks) Outdated(ctx context.Context) ([]verify.Finding, error) {
	book, err := c.Notes(ctx)
	if err != nil {
		return nil, err
	}
	return findOutdated(ctx, book)
}

// Read implements verify.Checks.
func (c *checks) Read(ctx context.Context, w verify.Window) (err error) {
	c.blocks = map[uint64]*block{}
	for n := w.Start; n < w.Stop; n++ {
		c.blocks[n] = &block{Block: w.At(n), events: map[string][]uint32{}}
	}
	var (
		row    manifestRow
		bitmap []byte
		pool   string
		index  uint32
	)
	for _, table := range c.Layout.Tables {
		each := func(columns, rest string, add func(*block), targets ...any) {
			if err == nil {
				err = w.Each(ctx, table, columns, rest, targets, func(n uint64) { add(c.blocks[n]) })
			}
		}
		switch {
		case table.Name == poolstate.ManifestTable:
			column, _ := table.Column("index_bitmap")
			each(`coalesce(event_type, ''), coalesce(block_hash, ''), coalesce(parent_hash, ''), coalesce(detail_level, ''), coalesce(event_count, 0), index_bitmap`, ``,
				func(b *block) { b.manifest = append(b.manifest, row.withBitmap(decode(column.Encoding, bitmap))) },
				&row.eventType, &row.hash, &row.parent, &row.detail, &row.count, &bitmap)
		case table.Name == poolstate.ChangesetTable:
			each(`count(*)`, `GROUP BY 1`, func(b *block) { b.changesets = row.count }, &row.count)
			each(`coalesce(pool, '')`, `GROUP BY 1, 2 HAVING count(*) > 1`, func(b *block) { b.repeatedPools = append(b.repeatedPools, pool) }, &pool)
		case slices.Contains(eventTypes, table.Name):
			each(`coalesce(block_index, 4294967295)`, ``, func(b *block) { b.events[table.Name] = append(b.events[table.Name], index) }, &index)
		}
	}
	return err
}

// Check implements verify.Checks.
func (c *checks) Check(run *verify.Run, stored *verify.Block) {
	switch b := c.blocks[stored.Number]; {
	case c.module == poolstate.KeysOut:
	case b.Absent():
		run.Find(span.Only(b.Number), verify.Missing)
	default:
		b.checkManifest(run)
		b.checkParent(run)
		if c.module != poolstate.DigestOut {
			b.checkChangesets(run)
		}
		if c.module == poolstate.EventsOut {
			b.checkEvents(run)
		}
	}
}

// row returns the block's manifest row of a type, or the zero row.
func (b *block) row(eventType string) (manifestRow, bool) {
	i := slices.IndexFunc(b.manifest, func(r manifestRow) bool { return r.eventType == eventType })
	if i < 0 {
		return manifestRow{}, false
	}
	return b.manifest[i], true
}

var eventTypes = poolstate.EventTypes()

// typedLogs returns the log indexes that the rows of the event types list, in ascending order.
func (b *block) typedLogs() []uint32 {
	var indexes []uint32
	for _, r := range b.manifest {
		if slices.Contains(eventTypes, r.eventType) {
			indexes = append(indexes, r.indexes...)
		}
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

func (b *block) checkManifest(run *verify.Run) {
	here := span.Only(b.Number)
	for i, r := range b.manifest {
		if slices.ContainsFunc(b.manifest[:i], func(earlier manifestRow) bool { return earlier.eventType == r.eventType }) {
			run.Find(here, "the manifest's row for %s is doubled", r.eventType)
		}
		if r.unreadable {
			run.Find(here, "the manifest's bitmap for %s does not hold the %d events that it counts", r.eventType, r.count)
		}
		if b.Headers > 0 && !sameHash(r.hash, b.Hash) {
			run.Find(here, "the manifest's row for %s is of hash %s, and _blocks_ has %s", r.eventType, r.hash, b.Hash)
		}
	}
	all, ok := b.row(poolstate.AllEvents)
	run.Events += uint64(len(all.indexes))
	switch typed := b.typedLogs(); {
	case !ok:
		run.Find(here, "the manifest has no row for %s", poolstate.AllEvents)
	case !all.unreadable && !slices.Equal(typed, all.indexes):
		run.Find(here, "the manifest's event types and its row for %s differ in log indexes %v",
			poolstate.AllEvents, append(without(all.indexes, typed), without(typed, all.indexes)...))
	}
}

func (b *block) checkParent(run *verify.Run) {
	all, ok := b.row(poolstate.AllEvents)
	if !ok || b.Number == 0 {
		return
	}
	// On ClickHouse a block that the ledger does not record may have rows.
	r, _ := run.Ledger.RangeAt(b.Number - 1)
	if before := run.Window.At(b.Number - 1); before.Headers > 0 && r.Held().Contains(before.Number) && !sameHash(all.parent, before.Hash) {
		run.Find(span.Span{Start: before.Number, Stop: b.Number + 1}, "they do not chain: %d has hash %s, and %d has parent %s",
			before.Number, before.Hash, b.Number, all.parent)
	}
}

func (b *block) checkChangesets(run *verify.Run) {
	here := span.Only(b.Number)
	switch counted, ok := b.row(poolstate.ChangesetRows); {
	case !ok:
		run.Find(here, "the manifest has no row for %s", poolstate.ChangesetRows)
	case counted.count != b.changesets:
		run.Find(here, "the changeset has %s, and the manifest counts %d", english.Plural(int(b.changesets), "row", ""), counted.count)
	}
	for _, pool := range b.repeatedPools {
		run.Find(here, "the changeset's row for pool %s is doubled", pool)
	}
}

func (b *block) checkEvents(run *verify.Run) {
	for _, eventType := range eventTypes {
		listed, _ := b.row(eventType)
		if listed.unreadable {
			continue
		}
		report := func(indexes []uint32, problem string) {
			for _, index := range slices.Compact(indexes) {
				run.Find(span.Only(b.Number), "%s at log index %d %s", eventType, index, problem)
			}
		}
		stored := b.events[eventType]
		slices.Sort(stored)
		report(without(listed.indexes, stored), "is missing")
		report(repeated(stored), "is doubled")
		report(without(stored, listed.indexes), "is extra: the manifest does not list it")
	}
}

// sameHash allows for _blocks_, which has a hash as Substreams writes it.
func sameHash(a, b string) bool { return strings.TrimPrefix(a, "0x") == strings.TrimPrefix(b, "0x") }

// without returns the indexes that are not in sorted.
func without(indexes, sorted []uint32) (rest []uint32) {
	for _, index := range indexes {
		if _, found := slices.BinarySearch(sorted, index); !found {
			rest = append(rest, index)
		}
	}
	return rest
}

func repeated(sorted []uint32) (repeats []uint32) {
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			repeats = append(repeats, sorted[i])
		}
	}
	return repeats
}
