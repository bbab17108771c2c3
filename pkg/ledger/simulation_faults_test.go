package ledger_test

import (
	"slices"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// faults are what may happen beside reorgs. Takeovers, shards and repairs come of the commands that they are given.
var faults = []struct {
	weight int
	strike action
}{
	{2, onLane((*lane).undoFinalBlocks)},
	{3, onLane((*lane).refuseCursor)},

	{12, onLane((*lane).cutConnection)},
	{4, (*world).beginOutage},
	{8, onLane((*lane).kill)},
	{20, onLane((*lane).shipAnything)},

	{8, (*world).damageSegment},
	{2, (*world).loseSpools},
	{3, (*world).bringBackOlderSpools},
	{1, onLane((*lane).crashLoop)},

	{3, (*world).restore},
	{1, (*world).dropDataset},
	{4, (*world).setUp},
	{3, onLane((*lane).writeNotes)},
	{2, onLane((*lane).repairAnything)},
	{3, (*world).storeAsFormat1},
}

func onLane(strike func(*lane) bool) action {
	return func(w *world) bool { return w.withLane(strike) }
}

// disturb gives some spools one of the stated causes to pay for a block again.
func (w *world) disturb(which func(*spool) bool) {
	for _, m := range w.machines {
		for _, s := range m.spools {
			if which(s) {
				s.disturbed = w.now + 1
			}
		}
	}
}

// disturbOthers follows a writer's taking or loading some blocks.
func (w *world) disturbOthers(owner string) {
	w.disturb(func(s *spool) bool { return s.owner != owner })
}

func (w *world) reorg() bool {
	c := &w.chain
	head, lowest := c.head(), max(c.final, 1)
	if lowest >= head {
		return false
	}
	c.blocks, c.fork = c.blocks[:w.between(lowest, head-1)], c.fork+1
	w.logf("fork %d begins at block %d", c.fork, c.head())
	for range w.between(1, head-c.head()+1) {
		c.grow()
	}
	return true
}

func (l *lane) followsHead() bool {
	return l.stream != nil && !l.stream.FinalOnly && !l.stream.replanned && l.stream.to.Cursor != ""
}

// undoFinalBlocks is a provider that is wrong, and a source that does not notice.
func (l *lane) undoFinalBlocks() bool {
	if !l.followsHead() || l.stream.to.ReversibleFrom < 2 {
		return false
	}
	l.logf("the provider of %s undoes final blocks", l.spool.owner)
	final := l.stream.to.ReversibleFrom
	l.undo(after(l.chain.blocks[l.between(final-min(final, 5), final-2)], final))
	l.stream.sealed.stray, l.spool.disturbed = true, l.now+1
	return true
}

// refuseCursor has a stream go back to its last final block, which it names by number alone.
func (l *lane) refuseCursor() bool {
	if !l.followsHead() || l.stream.to.Final() {
		return false
	}
	l.logf("the provider of %s refuses its cursor", l.spool.owner)
	final := l.stream.to.ReversibleFrom
	l.undo(ledger.Position{Next: final, ReversibleFrom: final})
	l.stream.sealed.stray = true // The record may know of more finality than this stream.
	return true
}

// cutConnection loses an answer, or leaves a request or a commit to stall.
func (l *lane) cutConnection() bool {
	c := l.call
	if c == nil {
		return false
	}
	l.logf("%s loses its connection", l.spool.owner)
	l.abandonCall()
	l.reconnect(c)
	return true
}

func (w *world) wakeStalledCall() bool {
	if len(w.stalled) == 0 {
		return false
	}
	i := w.IntN(len(w.stalled))
	c := w.stalled[i]
	if !c.answered {
		w.logf("a stalled call wakes")
		w.deliver(c)
		if c.dataset != nil { // To its sender, a late update is another extractor's.
			w.disturb(func(*spool) bool { return true })
		}
	}
	if c.answered {
		w.stalled = slices.Delete(w.stalled, i, i+1)
	}
	return true
}

func (w *world) beginOutage() bool {
	w.logf("the loader is killed")
	w.loader.down, w.loader.checked = true, ledger.Writer{}
	w.endCommits(func(uint64) bool { return true })
	return true
}

func (w *world) endOutage() bool {
	was := w.loader.down
	w.loader.down = false
	return was
}

func (l *lane) kill() bool {
	l.run.stop("is killed", l.oneIn(2))
	return true
}

// shipAnything is a writer that does not ask NextMove, since the database must not rely on that.
func (l *lane) shipAnything() bool {
	if !l.connected || l.call != nil || l.done || len(l.known().Ranges) == 0 {
		return false
	}
	r, c := pick(l.world, l.known().Ranges), &l.chain
	start, end := r.Next+l.Uint64N(3)/2, l.between(r.Next-min(r.Next, 3), r.Next+6)
	if start == 0 || end == 0 || start == end || max(start, end) > c.head() {
		return false
	}
	s := &segment{Step: ledger.Step{Segment: l.name("segment"), From: after(c.blocks[start-1], 0), To: after(c.blocks[end-1], 0)}, module: l.run.module, stray: true}
	s.To.ReversibleFrom, s.blocks = l.between(c.final-min(c.final, 8), c.final), slices.Clone(c.blocks[start:max(start, end)])
	if start != r.Next && l.oneIn(2) { // As after blocks with no output.
		s.From.Hash = r.Hash
	}
	// The database takes the writer's word for two things: that a range starts after a final block, and that an undo goes far enough.
	if last := c.byHash[r.Hash]; last == nil && start > c.final || last != nil && end < start && !c.has(last) {
		return false
	}
	sent := shipment{writer: l.spool.writer, attempt: r.Attempt, segments: []*segment{s}, learned: l.learned}
	l.call = &call{serve: func(c *call) { l.apply(c, sent) }, hear: l.reconnect}
	l.spool.disturbed = l.now + 1
	return true
}

func (w *world) someSpool() (*machine, *spool) {
	m := pick(w, w.machines)
	if len(m.spools) == 0 {
		return m, new(spool)
	}
	return m, pick(w, m.spools)
}

// damageSegment is found when the segment is shipped, or when its spool is next opened.
func (w *world) damageSegment() bool {
	m, s := w.someSpool()
	if len(s.segments) == 0 {
		return false
	}
	if w.oneIn(2) {
		damaged := pick(w, s.segments)
		w.logf("%s is damaged", damaged.Segment)
		damaged.damaged = true
		return true
	}
	m.powerOff()
	w.logf("some segments of %s are torn", s.owner)
	torn := 1 + w.IntN(3)
	s.segments, s.disturbed = slices.DeleteFunc(slices.Clone(s.segments), func(*segment) bool { return w.IntN(5) < torn }), w.now+1
	return true
}

func (m *machine) powerOff() {
	if m.run != nil {
		m.run.stop("loses power", false)
	}
}

func (w *world) loseSpools() bool {
	m := pick(w, w.machines)
	m.powerOff()
	w.logf("the spools of %s are lost", m.name)
	m.spools = nil
	return true
}

// bringBackOlderSpools is a restored disk, or a power cut, after which deleted segments and an older ledger may be back.
func (w *world) bringBackOlderSpools() bool {
	m := pick(w, w.machines)
	if len(m.copies) == 0 {
		return false
	}
	m.powerOff()
	older, newer, powerCut := pick(w, m.copies), m.spools, w.oneIn(2)
	w.logf("older spools come back to %s, with the newer segments: %t", m.name, powerCut)
	m.spools = nil
	for i, s := range older {
		if powerCut && len(older) == len(newer) && newer[i].writer == s.writer && newer[i].module == s.module {
			for _, segment := range newer[i].segments {
				if !slices.Contains(s.segments, segment) {
					s.segments = append(slices.Clip(s.segments), segment)
				}
			}
		}
		s.disturbed = w.now + 1
		m.spools = append(m.spools, &s)
	}
	return true
}

// crashLoop is an extractor with no disk of its own, which comes back as a new owner until the ledger must forget some.
func (l *lane) crashLoop() bool {
	if !l.oneIn(100) {
		return false
	}
	writer, blocks := l.spool.writer, l.someBlocks()
	for range rememberedFences + 2 {
		writer.Owner = l.name("writer")
		l.claim(new(call), writer, blocks, true, nil)
	}
	return true
}

func (w *world) backUp() bool {
	w.logf("backup %d is made", len(w.backups))
	w.backups = append(w.backups, w.db.clone())
	m := pick(w, w.machines)
	var spools []spool
	for _, s := range m.spools {
		spools = append(spools, *s)
		spools[len(spools)-1].segments = slices.Clip(s.segments)
	}
	m.copies = append(m.copies, spools)
	return true
}

func (w *world) restore() bool {
	if len(w.backups) == 0 {
		return false
	}
	i := max(w.IntN(len(w.backups)), w.IntN(len(w.backups)))
	w.logf("backup %d is restored", i)
	w.replaceDatabase(w.backups[i].clone())
	return true
}

func (w *world) dropDataset() bool {
	w.logf("the dataset is dropped")
	w.replaceDatabase(newDatabase())
	return true
}

func (w *world) replaceDatabase(d database) {
	w.endCommits(func(uint64) bool { return true })
	w.db, w.loader.restored = d, w.now
	w.disturb(func(*spool) bool { return true })
	w.logLedger()
	w.checkRows()
}

func (w *world) setUp() bool {
	m := w.someModule()
	if w.oneIn(2) {
		m = w.vary(m)
	}
	w.open(new(call), opening{module: m, lowest: new(w.someBlocks().Start), allowAdditions: w.oneIn(2)})
	return true
}

// writeNotes reads the notes now, and writes some later.
func (l *lane) writeNotes() bool {
	writer, read, explains := l.spool.writer, len(l.db.revisions), span.Set{l.someBlocks()}
	l.stalled = append(l.stalled, &call{serve: func(c *call) { l.addNotes(c, writer, read, explains) }})
	return true
}

// repairAnything is a repair that has not asked what is repairable.
func (l *lane) repairAnything() bool {
	writer, blocks := l.spool.writer, l.someBlocks()
	if writer.Owner = l.name("writer"); l.oneIn(4) {
		blocks.Stop = span.Open
	}
	l.repair(new(call), writer, span.Set{blocks})
	return true
}

// storeAsFormat1 makes the dataset one that the last release has left, if it could be.
func (w *world) storeAsFormat1() bool {
	if !w.db.exists() || len(w.db.revisions) > 0 || len(w.db.blocks(func(r row) bool { return r.origin != format1Origin })) > 0 {
		return false
	}
	w.beginOutage()
	w.logf("the ledger is of format 1")
	old := *w.db.ledger
	old.LayoutRules, old.Layout, old.Versions, old.Ranges = 0, old.Current().Layout, nil, nil
	for _, r := range w.db.ledger.Ranges {
		r.Stretches = nil
		old.Ranges = append(old.Ranges, r.Upgraded())
	}
	w.db.ledger, w.db.layoutRules = &old, 0
	w.checkRows()
	return true
}
