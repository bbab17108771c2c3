package editor

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/weir-data/weir/pkg/edits"
)

// What a batch spends on each of these, besides their texts.
const runCost, rowCost, keyCost = 200, 40, 80

const slabSize = 64 << 10

// batch is edits on their way, as runs that are written one after another. An
// edit joins the earliest run of its shape that comes after all that it must follow.
type batch struct {
	runs    []*run
	ofShape map[runKind][]*run
	groups  map[uint32]*group
	// floor is the first run that comes after the last edit or command which everything must follow.
	floor int

	size int
	// mayFold says that later edits may fold into some of these.
	mayFold bool

	// copies says that COPY may be used.
	copies bool

	slab, identity []byte
	// row is the edit being added.
	row row
	folder
}

// run is edits of one shape, or else a command.
type run struct {
	runKind
	place  int
	rows   []row
	folded bool

	command string
	block   uint64
}

// sortByKey is for a set that is not of inserts, whose rows all have different keys. Keys with
// like texts mostly lie together in the index, so the server jumps about in it far less.
func (r *run) sortByKey() {
	type keyed struct {
		identity []byte
		row
	}
	var values [][]byte
	var identity []byte
	sorted := make([]keyed, len(r.rows))
	for i, row := range r.rows {
		values = row.values(values)
		identity, _ = r.appendIdentity(identity[:0], values)
		sorted[i] = keyed{slices.Clone(identity), row}
	}
	slices.SortFunc(sorted, func(a, b keyed) int { return bytes.Compare(a.identity, b.identity) })
	for i := range sorted {
		r.rows[i] = sorted[i].row
	}
}

type runKind struct {
	*shape
	// set says that one statement may take all the rows.
	set bool
	// binary says that they are inserts in the server's binary format. Other rows have texts.
	binary bool
}

// group is where the edits of some tables that are tied together have gone.
type group struct {
	// floor is as the batch's, and last the latest run.
	floor int
	last  *run
	// Until an edit other than an insert comes, no key is noted, and afterInserts is the first run after them all.
	afterInserts int
	lastOfKey    map[string]position
}

type position struct {
	run *run
	row int
}

func newBatch(copies bool) *batch {
	return &batch{copies: copies, ofShape: map[runKind][]*run{}, groups: map[uint32]*group{}}
}

// command adds a statement that comes after all edits so far, and before all others.
func (b *batch) command(block uint64, sql string) {
	r := b.newRun(runKind{})
	r.block, r.command, b.floor = block, sql, len(b.runs)
}

func (b *batch) add(s *shape, block uint64, values [][]byte, singly bool) {
	t, inserts := s.table, s.operation == edits.Insert
	singly = singly || t.order == total
	kind := runKind{shape: s, set: !singly && s.goesInSets(values) && (t.order == byKey || inserts && t.insertsTogether)}
	if kind.set && inserts && b.copies {
		b.row, kind.binary = s.appendBinaryRow(b.row[:0], block, values)
	}
	if !kind.binary {
		b.row = appendRow(b.row[:0], block, values)
	}
	if singly {
		if n := len(b.runs); n == 0 || b.runs[n-1].runKind != kind {
			b.newRun(kind)
		}
		b.put(b.runs[len(b.runs)-1])
		b.floor = len(b.runs)
		return
	}

	g := b.groups[t.group]
	if g == nil {
		g = new(group)
		b.groups[t.group] = g
	}
	if t.order == byKey {
		if inserts && g.lastOfKey == nil {
			r := b.runFrom(g, kind, 0)
			g.afterInserts = max(g.afterInserts, r.place+1)
			b.put(r)
			return
		}
		var identified bool
		if b.identity, identified = s.appendIdentity(b.identity[:0], values); identified {
			b.addByKey(g, kind, values)
			return
		}
	}

	// It comes after all the group's edits so far, and before all others.
	kind.set = kind.set && inserts
	if g.last == nil || g.last.runKind != kind || g.last.place < b.floor {
		g.last = b.newRun(kind)
	}
	b.put(g.last)
	g.floor = g.last.place + 1
}

func (b *batch) addByKey(g *group, kind runKind, values [][]byte) {
	if g.lastOfKey == nil {
		g.lastOfKey = map[string]position{}
	}
	from := g.afterInserts
	if kind.operation == edits.Insert {
		from = 0
	}
	folds := kind.set && kind.table.folds && (kind.operation == edits.Upsert || kind.operation == edits.Update)
	b.mayFold = b.mayFold || folds
	if last, seen := g.lastOfKey[string(b.identity)]; !seen {
		b.size += keyCost + len(b.identity)
	} else if folds && last.run.runKind == kind && last.run.place >= max(b.floor, g.floor) && b.foldInto(last, values) {
		return
	} else {
		from = max(from, last.run.place+1)
	}
	r := b.runFrom(g, kind, from)
	g.lastOfKey[string(b.identity)] = position{r, len(r.rows)}
	b.put(r)
}

func (b *batch) foldInto(at position, values [][]byte) bool {
	earlier := &at.run.rows[at.row]
	folded, ok := b.fold(at.run.shape, *earlier, values)
	if !ok {
		return false
	}
	if len(folded) > cap(*earlier) {
		*earlier = b.room(len(folded) + len(folded)/8)
	}
	*earlier, at.run.folded = append((*earlier)[:0], folded...), true
	return true
}

// runFrom returns the earliest run of a kind that is at from or later, and above the floors.
func (b *batch) runFrom(g *group, kind runKind, from int) *run {
	runs := b.ofShape[kind]
	i, _ := slices.BinarySearchFunc(runs, max(from, g.floor, b.floor), func(r *run, place int) int { return cmp.Compare(r.place, place) })
	if i < len(runs) {
		return runs[i]
	}
	g.last = b.newRun(kind)
	b.ofShape[kind] = append(runs, g.last)
	return g.last
}

func (b *batch) newRun(kind runKind) *run {
	r := &run{runKind: kind, place: len(b.runs)}
	b.runs, b.size = append(b.runs, r), b.size+runCost
	return r
}

func (b *batch) put(r *run) {
	size := len(b.row)
	if b.mayFold {
		size += size / 16 // Sums grow.
	}
	r.rows, b.size = append(r.rows, append(b.room(size), b.row...)), b.size+rowCost
}

func (b *batch) room(size int) row {
	if size > len(b.slab) {
		b.slab = make([]byte, max(size, slabSize))
		b.size += len(b.slab)
	}
	room := b.slab[:0:size]
	b.slab = b.slab[size:]
	return room
}

// row is an edit's block and its values, each after its size, as in the server's binary formats.
type row []byte

const blockSize, null = 8, math.MaxUint32

func appendRow(r row, block uint64, values [][]byte) row {
	r = bigEndian.AppendUint64(r, block)
	for _, value := range values {
		r = appendValue(r, value)
	}
	return r
}

func appendValue(out, value []byte) []byte {
	if value == nil {
		return bigEndian.AppendUint32(out, null)
	}
	return append(bigEndian.AppendUint32(out, uint32(len(value))), value...)
}

func (r row) block() uint64 { return bigEndian.Uint64(r) }

// values reuses the memory of into.
func (r row) values(into [][]byte) [][]byte {
	into = into[:0]
	for rest := r[blockSize:]; len(rest) > 0; {
		size := bigEndian.Uint32(rest)
		if rest = rest[4:]; size == null {
			into = append(into, nil)
		} else {
			into, rest = append(into, rest[:size:size]), rest[size:]
		}
	}
	return into
}
