package verify

import (
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

// checkBlock compares what the tables hold of a block with what they say that they hold.
func (p *pass) checkBlock(b *block) {
	p.Rows += b.rows
	here, w := only(b.number), p.window
	switch {
	case b.headers == 0 && b.rows == 0:
		if w.poolState && w.module != poolstate.KeysOut {
			p.find(here, "missing from every table")
		}
		return
	case b.headers != 1:
		p.find(here, "_blocks_ has %s of it, not one", countRows(uint64(b.headers)))
	case b.rows != b.rowCount:
		p.find(here, "the tables have %s, and _blocks_ counts %d", countRows(b.rows), b.rowCount)
	}
	if !w.poolState || w.module == poolstate.KeysOut {
		return
	}
	p.checkManifest(b)
	p.checkParent(b)
	if w.module != poolstate.DigestOut {
		p.checkChangesets(b)
	}
	if w.module == poolstate.EventsOut {
		p.checkEvents(b)
	}
}

func countRows(n uint64) string { return english.Plural(int(n), "row", "") }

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

func (p *pass) checkManifest(b *block) {
	here := only(b.number)
	for i, r := range b.manifest {
		if slices.ContainsFunc(b.manifest[:i], func(earlier manifestRow) bool { return earlier.eventType == r.eventType }) {
			p.find(here, "the manifest's row for %s is doubled", r.eventType)
		}
		if r.unreadable {
			p.find(here, "the manifest's bitmap for %s does not hold the %d events that it counts", r.eventType, r.count)
		}
		if b.headers > 0 && !sameHash(r.hash, b.hash) {
			p.find(here, "the manifest's row for %s is of hash %s, and _blocks_ has %s", r.eventType, r.hash, b.hash)
		}
	}
	all, ok := b.row(poolstate.AllEvents)
	p.Events += uint64(len(all.indexes))
	switch typed := b.typedLogs(); {
	case !ok:
		p.find(here, "the manifest has no row for %s", poolstate.AllEvents)
	case !all.unreadable && !slices.Equal(typed, all.indexes):
		p.find(here, "the manifest's event types and its row for %s differ in log indexes %v",
			poolstate.AllEvents, append(without(all.indexes, typed), without(typed, all.indexes)...))
	}
}

func (p *pass) checkParent(b *block) {
	all, ok := b.row(poolstate.AllEvents)
	if !ok || b.number == 0 {
		return
	}
	// On ClickHouse a block that the ledger does not record may have rows.
	r, _ := p.ledger.RangeAt(b.number - 1)
	if before := p.window.at(b.number - 1); before.headers > 0 && r.Held().Contains(before.number) && !sameHash(all.parent, before.hash) {
		p.find(span.Span{Start: before.number, Stop: b.number + 1}, "they do not chain: %d has hash %s, and %d has parent %s",
			before.number, before.hash, b.number, all.parent)
	}
}

func (p *pass) checkChangesets(b *block) {
	here := only(b.number)
	switch counted, ok := b.row(poolstate.ChangesetRows); {
	case !ok:
		p.find(here, "the manifest has no row for %s", poolstate.ChangesetRows)
	case counted.count != b.changesets:
		p.find(here, "the changeset has %s, and the manifest counts %d", countRows(b.changesets), counted.count)
	}
	for _, pool := range b.repeatedPools {
		p.find(here, "the changeset's row for pool %s is doubled", pool)
	}
}

func (p *pass) checkEvents(b *block) {
	for _, eventType := range eventTypes {
		listed, _ := b.row(eventType)
		if listed.unreadable {
			continue
		}
		report := func(indexes []uint32, problem string) {
			for _, index := range slices.Compact(indexes) {
				p.find(only(b.number), "%s at log index %d %s", eventType, index, problem)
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
