package ledger_test

import (
	"cmp"
	"errors"
	"slices"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

var errCut = errors.New("the connection is cut")

// call is a request, and in time its answer. Other steps come between its sending, serving and hearing.
type call struct {
	serve, hear func(*call)
	// shipped counts its segments.
	shipped int

	answered bool
	at       int
	dataset  *loaderv1.Dataset
	record   ledger.Range
	err      error
}

// loader is the loader's process and the database's sessions.
type loader struct {
	down bool
	// epoch is the last that was given out. A restore does not take it back.
	epoch uint64
	// checked is the last writer that an Apply has checked. The loader does not check it again.
	checked ledger.Writer
	// commits are under way, each with its record locked.
	commits []commit
	// resumed is when each owner last opened the dataset, and restored when the database last went back.
	resumed  map[string]int
	restored int
}

type commit struct {
	*call
	start uint64
}

func (w *world) deliver(c *call) bool {
	if w.loader.down {
		w.answer(c, errCut)
	} else {
		c.serve(c)
	}
	return true
}

func (w *world) answer(c *call, err error) {
	c.answered, c.at, c.err = true, w.now, err
	w.loader.commits = slices.DeleteFunc(w.loader.commits, func(other commit) bool { return other.call == c })
	if err != nil {
		w.logf("  %v", err)
	}
}

// endCommits rolls back some of the commits under way.
func (w *world) endCommits(which func(start uint64) bool) {
	for _, c := range slices.Clone(w.loader.commits) {
		if which(c.start) {
			w.answer(c.call, errCut)
		}
	}
}

// outcome is how a call ends.
type outcome string

const (
	accepted outcome = "accepted"
	stale    outcome = "stale"
	refused  outcome = "refused"
)

func outcomeOf(err error) outcome {
	switch {
	case err == nil:
		return accepted
	case ledger.IsRefusal(err):
		return refused
	}
	return stale
}

// update does what Database.Update does, and checks its outcome. If that is a
// change, model hears of it while the rows are as they were, and makes its own.
func (w *world) update(c *call, want outcome, update func(*ledger.Ledger) error, model func(ledger.Change)) {
	for times := 1 + w.IntN(8)/7; times > 0; times-- { // It may run again on its own result.
		takeovers := slices.Clone(w.db.ledger.Takeovers)
		w.loader.epoch++
		change, err := w.db.ledger.Plan(w.loader.epoch, update)
		w.must(slices.Equal(takeovers, w.db.ledger.Takeovers), "a plan changes the ledger that it is made on")
		w.answer(c, err)
		w.must(outcomeOf(err) == want, "an update that should be %s is %s: %v", want, outcomeOf(err), err)
		if err != nil {
			return
		}
		for _, seized := range change.Seized() {
			w.must(!pending(seized).Empty(), "an update waits for the writer of a finished range")
			w.endCommits(func(start uint64) bool { return start == seized.Start })
		}
		w.db.store(change.After.Dataset, change.After.Epoch, change.Removed, change.Added...)
		w.logLedger()
		w.checkHandedOut(change)
		model(change)
		for _, blocks := range change.Cleared {
			w.db.delete(blocks)
		}
		w.checkRows()
		w.checkDataset()
	}
	c.dataset = w.db.ledger.Proto()
}

// updateAs is an update by a writer that has opened the dataset.
func (w *world) updateAs(c *call, writer ledger.Writer, want outcome, update func(*ledger.Ledger) error, model func(ledger.Change)) {
	if d := &w.db; d.layoutRules == 0 || writer.DatasetID != d.id || writer.ModuleHash != d.module.hash || writer.Layout != d.module.layout().Fingerprint() {
		want = stale
	}
	w.update(c, want, func(l *ledger.Ledger) error {
		if err := writer.Check(l.Dataset); err != nil {
			return err
		}
		return update(l)
	}, model)
}

func (w *world) logLedger() {
	if w.story == nil {
		return
	}
	for _, r := range w.db.ledger.Ranges {
		w.logf("  | %s at %s, %q attempt %d, repair: %t, last %q", r.Span, describe(r.Position), r.Owner, r.Attempt, r.Repair, r.LastSegment)
	}
}

func refusedIf(cause bool) outcome {
	if cause {
		return refused
	}
	return accepted
}

// opening is an Open request. That of `weir setup` has no owner.
type opening struct {
	module           module
	datasetID, owner string
	wanted           span.Span
	lowest           *uint64
	allowAdditions   bool
}

func (w *world) open(c *call, o opening) {
	w.logf("%q opens %q for blocks %s", o.owner, o.datasetID, o.wanted)
	d, described := &w.db, o.module.dataset(w.name("dataset"))
	described.Lowest, described.SetUp = o.lowest, o.owner == ""
	becomes, allowed := o.module, true
	if d.exists() {
		becomes, allowed = d.module.opened(o.module, o.allowAdditions)
	}
	vanished := o.datasetID != "" && o.datasetID != d.id && !d.setUp
	w.update(c, refusedIf(vanished || !allowed || d.fenced(o.owner, o.wanted)), func(l *ledger.Ledger) error {
		if err := l.CheckSpool(o.datasetID); err != nil {
			return err
		}
		if err := l.Open(described, o.allowAdditions); err != nil || o.owner == "" {
			return err
		}
		return l.Resume(o.owner, o.wanted)
	}, func(change ledger.Change) {
		w.must(len(change.Cleared) == 0, "opening a dataset deletes rows")
		if becomes.version == d.module.version {
			w.checkSpares(change, func(r ledger.Range) bool { return r.Owner != o.owner })
		}
		if !d.exists() {
			d.id, d.layoutRules = described.ID, layoutRules
		}
		d.module, d.setUp, d.layoutRules = becomes, d.setUp || described.SetUp, cmp.Or(d.layoutRules, schema.FirstRules)
		if d.lowest == nil || o.lowest != nil && *o.lowest < *d.lowest {
			d.lowest = o.lowest
		}
		if o.owner != "" {
			w.loader.resumed[o.owner] = w.now
			w.checkCompact()
		}
	})
}

// checkHandedOut holds what the writer is told to what is stored, and a claim that has changed to a new attempt.
func (w *world) checkHandedOut(change ledger.Change) {
	same := func(a, b ledger.Range) bool { return a.Span == b.Span && a.Owner == b.Owner }
	w.must(slices.EqualFunc(change.After.Ranges, w.db.ledger.Ranges, same), "an update returns other ranges than it stores")
	for _, r := range change.Added {
		if !pending(r).Empty() && !same(r, claimOn(change.Before, r.Next)) {
			w.must(r.Attempt > change.Before.Epoch, "the claim on blocks %s changes, under an attempt that is not new", pending(r))
		}
	}
}

// checkSpares is for the writers that an update has no reason to disturb.
func (w *world) checkSpares(change ledger.Change, bystander func(ledger.Range) bool) {
	for _, r := range change.Seized() {
		w.must(!bystander(r), "an update ends the attempt of %s on blocks %s, which are not in its way", r.Owner, pending(r))
	}
}

// claimOn returns the record that has yet to load a block, or the zero one.
func claimOn(l *ledger.Ledger, n uint64) ledger.Range {
	for _, r := range l.Ranges {
		if pending(r).Contains(n) {
			return r
		}
	}
	return ledger.Range{}
}

func (w *world) claim(c *call, writer ledger.Writer, wanted span.Span, finalOnly bool, siblings []string) {
	d, owner := &w.db, writer.Owner
	w.logf("%s claims blocks %s, final only: %t", owner, wanted, finalOnly)
	w.updateAs(c, writer, refusedIf(d.fenced(owner, wanted)), func(l *ledger.Ledger) error {
		return l.Claim(owner, wanted, finalOnly, siblings...)
	}, func(change ledger.Change) {
		var hole span.Span
		if missing := (span.Set{wanted}).Minus(d.blocks(anyRow)); len(missing) > 0 {
			hole = missing[0]
		}
		w.checkSpares(change, func(r ledger.Range) bool { return !pending(r).Overlaps(hole) })
		w.checkCut(change.Cleared, hole, finalOnly)
		if hole.Empty() {
			return
		}
		got := claimOn(d.ledger, hole.Start)
		w.must(got.Owner == owner && pending(got) == span.Union(append(change.Cleared.Within(wanted), hole)...).Hull(), "%s lacks blocks %s, and gets %s", owner, hole, pending(got))
		was := claimOn(change.Before, got.Next)
		goesOn := was.Owner != "" && was.Next == got.Next
		w.must(!goesOn || len(change.Cleared) > 0 || got.Position == was.Position, "a claim loses the cursor")
		w.must(got.Repair == (goesOn && was.Repair && was.Owner == owner && got.Stop <= was.Stop), "blocks %s are marked as a repair: %t, and should not be so", pending(got), got.Repair)
		w.must(!got.Live, "a claim is at the head before it has had a block")
		for _, r := range change.Before.Ranges {
			if pending(r).Overlaps(hole) && r.Owner != owner && !slices.Contains(siblings, r.Owner) {
				lost := change.Cleared.Within(r.Span).Plus(pending(r)).Hull()
				d.fences = append(slices.Clip(d.fences[max(0, len(d.fences)+1-rememberedFences):]), fence{r.Owner, lost})
			}
		}
		w.disturbOthers(owner)
		w.checkCompact()
	})
}

// checkCut allows a claim to delete only rows that are not final, and whose undo it would not hear of.
func (w *world) checkCut(cleared span.Set, hole span.Span, finalOnly bool) {
	if len(cleared) == 0 {
		return
	}
	reversible := w.db.blocks(reversibleRow)
	w.must(slices.Equal(cleared, reversible), "a claim deletes blocks %v, and those that are not final are %v", cleared, reversible)
	next := reversible.Hull().Stop
	w.must(hole.Stop > next && (finalOnly || hole != span.Span{Start: next, Stop: span.Open}), "a claim on blocks %s has blocks %v paid for again", hole, cleared)
}

func (w *world) repair(c *call, writer ledger.Writer, damaged span.Set) {
	d, owner := &w.db, writer.Owner
	w.logf("%s repairs blocks %v", owner, damaged)
	anothers := slices.ContainsFunc(d.ledger.Ranges, func(r ledger.Range) bool { return r.Owner != owner && len(damaged.Within(pending(r))) > 0 })
	reversible := len(damaged.Intersect(d.blocks(reversibleRow))) > 0
	w.updateAs(c, writer, refusedIf(anothers || reversible || damaged.Hull().IsOpen()), func(l *ledger.Ledger) error {
		return l.Repair(owner, damaged)
	}, func(change ledger.Change) {
		w.must(slices.Equal(change.Cleared, damaged.Intersect(d.blocks(anyRow))), "a repair of blocks %v deletes %v", damaged, change.Cleared)
		w.checkSpares(change, func(r ledger.Range) bool { return len(damaged.Within(held(r))) == 0 })
		for n := range w.horizon + 1 {
			switch was, is := claimOn(change.Before, n), claimOn(d.ledger, n); {
			case was.Owner == "" && damaged.Contains(n):
				w.must(is.Owner == owner && is.Repair, "a repair leaves block %d to nobody", n)
			default:
				w.must(is.Owner == was.Owner && is.Position == was.Position, "a repair changes the claim on block %d", n)
			}
		}
		w.disturbOthers(owner)
		w.checkCompact()
	})
}

// repairable is what `weir verify --repair` keeps of some damaged blocks.
func (w *world) repairable(damaged span.Set, resuming bool) span.Set {
	kept := w.db.ledger.Repairable(damaged, resuming)
	for n := range w.horizon {
		r := claimOn(w.db.ledger, n)
		w.must(kept.Contains(n) == (damaged.Contains(n) && (r.Owner == "" || r.Repair && resuming)), "Repairable is wrong about block %d", n)
	}
	return kept
}

// addNotes is by an author who has read some. They explain the format 1 rows of some blocks.
func (w *world) addNotes(c *call, writer ledger.Writer, read int, explains span.Set) {
	d, revision, want := &w.db, w.name("revision"), accepted
	w.logf("%s writes %s after %d others, which explains blocks %v", writer.Owner, revision, read, explains)
	if read != len(d.revisions) {
		want = stale
	}
	w.updateAs(c, writer, want, func(l *ledger.Ledger) error { return l.Revise(read, revision, explains) }, func(change ledger.Change) {
		d.revisions = append(d.revisions[:read:read], revision)
		for _, r := range change.Before.Ranges {
			for _, s := range r.Stretches {
				for n := s.Start; n < s.Stop && len(explains.Within(s.Span)) > 0; n++ {
					if old := d.rows[n][0]; old.origin == format1Origin {
						old.origin.Revision = revision
						d.rows[n] = []row{old}
					}
				}
			}
		}
	})
}

// shipment is an Apply request.
type shipment struct {
	writer   ledger.Writer
	attempt  uint64
	segments []*segment
	// learned is when the attempt was read from the ledger.
	learned int
}

func (s shipment) step() ledger.Step {
	step := s.segments[len(s.segments)-1].Step
	step.Owner, step.Attempt, step.From = s.writer.Owner, s.attempt, s.segments[0].From
	return step
}

// apply begins a commit, and leaves its end to a later step.
func (w *world) apply(c *call, s shipment) {
	step, dataset := s.step(), s.writer
	w.logf("%s ships %s under attempt %d", step.Owner, &segment{Step: step}, step.Attempt)
	if dataset.Owner = ""; dataset != w.loader.checked {
		if err := dataset.Check(w.db.ledger.Dataset); err != nil {
			w.answer(c, err)
			return
		}
		w.loader.checked = dataset
	}
	record, claimed := w.db.ledger.RangeAt(step.From.Next)
	if claimed && slices.ContainsFunc(w.loader.commits, func(other commit) bool { return other.start == record.Start }) {
		w.answer(c, errCut) // It has waited too long for the lock.
		return
	}
	if record.Applied(step) {
		w.must(s.segments[len(s.segments)-1].landed, "%s is confirmed, and was never written", step.Segment)
		c.record = record
		w.answer(c, nil)
		return
	}
	next, err := record.Advance(step)
	if err != nil {
		w.answer(c, err)
		w.must(outcomeOf(err) == stale || s.segments[0].stray, "a writer that kept the rules is refused: %v", err)
		return
	}
	w.loader.commits = append(w.loader.commits, commit{c, record.Start})
	c.serve = func(c *call) { w.commit(c, s, next) }
}

func (w *world) commit(c *call, s shipment, next ledger.Range) {
	d, step := &w.db, s.step()
	was := claimOn(d.ledger, step.From.Next)
	w.logf("%s lands", step.Segment)
	w.must(was.Owner == step.Owner, "%s writes blocks that are not its own", step.Owner)
	w.must(s.learned >= w.loader.resumed[step.Owner] || s.learned <= w.loader.restored, "a write of %s lands after it has begun a new attempt", step.Owner)
	w.must(s.writer.DatasetID == d.id && s.segments[0].module.version == d.module.version, "%s writes rows of another module or dataset", step.Owner)
	if was.Next == was.Start {
		w.checkStart(s.segments[0])
	}
	for n := step.To.Next; n < step.From.Next; n++ {
		w.must(d.holds(n) && !d.rows[n][0].final, "an undo removes block %d, which is final or not held", n)
	}
	d.delete(step.Undone())
	for _, segment := range s.segments {
		for _, b := range segment.blocks {
			d.rows[b.number] = append(slices.Clip(d.rows[b.number]), row{block: b, origin: cmp.Or(segment.Origin, format1Origin)})
		}
		segment.landed = true
	}
	for n := was.Start; n < min(step.To.ReversibleFrom, step.To.Next); n++ {
		if rows := d.rows[n]; len(rows) == 1 && !rows[0].final {
			d.rows[n] = []row{{rows[0].block, rows[0].origin, true}}
		}
	}
	w.must(next.Applied(step), "%s would not be confirmed if it came again", step.Segment)
	w.must(next.LastTime == cmp.Or(step.LastTime, was.LastTime), "the record has not the time of the last block loaded")
	w.must(next.Live == step.Live || next.Finished(), "the record does not say whether it is at the head")
	d.store(d.ledger.Dataset, d.ledger.Epoch, nil, next)
	w.checkRows()
	w.disturbOthers(step.Owner)

	c.record = ledger.RangeFromProto(next.Proto())
	w.answer(c, nil)
	if next.Finished() && !w.oneIn(4) { // If this fails, the next claim does it.
		w.updateAs(new(call), s.writer, accepted, func(l *ledger.Ledger) error {
			l.Compact()
			return nil
		}, func(change ledger.Change) {
			w.must(len(change.Cleared)+len(change.Seized()) == 0, "merging ranges deletes rows, or ends an attempt")
			w.checkCompact()
		})
	}
}
