package ledger_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/weir-data/weir/pkg/span"
)

// The simulation puts the package between a made-up chain and a map of rows, with all that can go wrong on the way.
// A seed gives one history: runs start, faults strike, the faults stop, and then everything must finish.
//
//	chain     the provider, and the streams that it serves
//	run       an extractor's command, its lanes and its spools
//	lane      services/extractor's two loops, on a stale copy of the ledger
//	spool     what a lane may stream, keep and drop
//	loader    services/loader's calls, each checked against what the model says of it
//	database  the stored ledger, and the model: the rows that it must describe
//	module    what fills a dataset, and which changes to that are allowed
//	faults    what goes wrong
//
// `make mutants` shows that it fails when a rule is taken out.

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the simulation's first history; each next one has the next seed")
	steps     = flag.Int("steps", 1_000_000, "how many steps to simulate; the last history is played to its end")
)

const (
	// history is where most commands find their blocks. It is short, so that they often meet.
	history = 48
	// stormySteps is the most steps that a history has before its faults stop, and patience the most after that.
	stormySteps, patience = 1200, 10_000
)

func TestSimulation(t *testing.T) {
	t.Logf("seed %d", *firstSeed)
	seed, taken := *firstSeed, 0
	for ; taken < *steps; seed++ {
		w := newWorld(seed)
		if err := w.play(); err != nil {
			var story strings.Builder
			again := newWorld(seed)
			again.story = &story
			t.Fatalf("seed %d: %v\nTo repeat it: go test ./pkg/ledger -run Simulation -seed %[1]d -steps 1\n%[3]s", seed, again.play(), &story)
		}
		taken += w.now
	}
	t.Logf("%d steps in %d histories", taken, seed-*firstSeed)
}

// world is one history.
type world struct {
	*rand.Rand
	// now counts the steps that did something.
	now   int
	story *strings.Builder
	names int

	chain    chain
	loader   loader
	db       database
	backups  []database
	machines []*machine
	// stalled is the calls that their senders have given up, and that may yet arrive.
	stalled []*call
	// horizon is above every stop block that has been named.
	horizon uint64
	// followers is how many commands in ten follow the head.
	followers int
	// calm is set once the faults have stopped.
	calm bool
}

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0))}
	w.horizon, w.followers = history, pick(w, []int{1, 4, 7, 9})
	w.chain = chain{byHash: map[string]*block{}, sparse: w.oneIn(3), lag: w.Uint64N(8)}
	for range w.IntN(history) {
		w.chain.grow()
	}
	w.finalize()
	w.db, w.loader.resumed = newDatabase(), map[string]int{}
	for range pick(w, []int{1, 1, 2, 2, 3, 4}) {
		w.machines = append(w.machines, &machine{name: w.name("machine")})
	}
	return w
}

// action does one thing, or reports that it has nothing to do.
type action func(*world) bool

// play returns the first guarantee that the history breaks.
func (w *world) play() (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = cause
		default:
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	deck := w.deal()
	for end := w.IntN(stormySteps); w.now < end; {
		if pick(w, deck)(w) {
			w.now++
		}
	}
	w.finishRuns()
	w.loadTheRest()
	return nil
}

// deal gives each history its own pace, and its own few faults. With all of them at once, little would get far.
func (w *world) deal() (deck []action) {
	add := func(times int, a action) { deck = append(deck, slices.Repeat([]action{a}, times)...) }
	add(40+w.IntN(160), func(w *world) bool { return w.withLane((*lane).produce) })
	add(pick(w, []int{20, 60, 150, 300}), func(w *world) bool { return w.withLane((*lane).ship) })
	add(5+w.IntN(20), (*world).growChain)
	add(1+w.IntN(10), (*world).finalize)
	add(5+w.IntN(15), (*world).startRun)
	add(1+w.IntN(4), (*world).wakeStalledCall)
	add(2, (*world).endOutage)
	add(2, (*world).backUp)
	add(12, onLane((*lane).rehearse))
	if !w.oneIn(4) {
		add(2+w.IntN(12), (*world).reorg)
	}
	rarity := 2 + w.IntN(3)
	for _, f := range faults {
		if w.oneIn(rarity) {
			add(1+w.IntN(f.weight), f.strike)
		}
	}
	return deck
}

// finishRuns stops the faults. Each run must then end, or be level with the head.
func (w *world) finishRuns() {
	w.logf("the faults stop")
	w.calm, w.loader.down = true, false
	for w.wakeStalledCall() {
		w.now++
	}
	w.settle()
	for _, m := range w.machines {
		if m.run != nil {
			m.run.checkAtHead()
			m.run.stop("is stopped", true)
		}
	}
}

// loadTheRest has a new run ask for everything, which must give the rows of an undisturbed one.
func (w *world) loadTheRest() {
	m := &machine{name: w.name("machine"), command: command{module: w.someModule(), blocks: span.Set{{Stop: span.Open}}, lanes: 1}}
	w.machines = []*machine{m}
	m.start(w)
	w.settle()
	w.must(m.run != nil, "a new run, alone and with no fault, has ended")
	for n, b := range w.chain.blocks {
		w.must(w.db.holds(uint64(n)) && w.db.rows[uint64(n)][0].block == b, "in the end the rows lack block %s", b.hash)
	}
	w.must(len(w.db.rows) == len(w.chain.blocks), "in the end there are rows above the head")
	w.must(len(w.db.ledger.Ranges) <= 2, "in the end the ledger has %d ranges", len(w.db.ledger.Ranges))
}

// settle lets the chain pass all that was asked for, and the runs do all that they can.
// It takes a few blocks: a run at the head learns of a change only when it has one to ship.
func (w *world) settle() {
	deadline := w.now + patience
	for range 3 {
		for w.chain.grow(); w.chain.head() < w.horizon; {
			w.chain.grow()
		}
		w.chain.final = w.chain.head()
		for busy := true; busy; {
			before := w.now
			for _, l := range w.lanes() {
				for _, loop := range []func(*lane) bool{(*lane).produce, (*lane).ship} {
					if l.running() && loop(l) {
						w.now++
					}
				}
			}
			busy = w.now > before
			w.must(w.now < deadline, "with no fault, the runs go round in circles")
		}
	}
}

func (w *world) lanes() (all []*lane) {
	for _, m := range w.machines {
		if m.run != nil {
			all = append(all, m.run.lanes...)
		}
	}
	return all
}

func (w *world) withLane(do func(*lane) bool) bool {
	r := pick(w, w.machines).run
	return r != nil && do(pick(w, r.lanes))
}

// violation is a broken guarantee.
type violation struct{ error }

func (w *world) must(holds bool, format string, args ...any) {
	if !holds {
		w.failf(format, args...)
	}
}

func (w *world) failf(format string, args ...any) { panic(violation{fmt.Errorf(format, args...)}) }

func (w *world) logf(format string, args ...any) {
	if w.story != nil {
		fmt.Fprintf(w.story, "%5d %s\n", w.now, fmt.Sprintf(format, args...))
	}
}

func (w *world) name(kind string) string {
	w.names++
	return fmt.Sprint(kind, w.names)
}

func (w *world) oneIn(n int) bool { return w.IntN(n) == 0 }

// between includes both ends.
func (w *world) between(low, high uint64) uint64 { return low + w.Uint64N(high-low+1) }

// someBlocks favours the head, and round numbers, so that spans often touch.
func (w *world) someBlocks() span.Span {
	if head := w.chain.head(); w.oneIn(3) {
		start := w.between(head-min(head, 16), head)
		w.horizon = max(w.horizon, start+12)
		return span.Span{Start: start, Stop: w.between(start+1, start+12)}
	}
	unit := pick(w, []uint64{1, 4, 8})
	start := w.Uint64N(history / unit)
	return span.Span{Start: start * unit, Stop: w.between(start+1, history/unit) * unit}
}

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }
