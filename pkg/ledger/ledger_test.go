package ledger

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/schema"
	"github.com/weir-data/weir/pkg/span"
)

func blocks(start, stop uint64) span.Span { return span.Span{Start: start, Stop: stop} }

// store stands in for a database: it does what a Change or a Step says to a table of block numbers.
type store struct {
	*Ledger
	rows     map[uint64]int
	segments int
}

func newStore() *store {
	return &store{Ledger: &Ledger{Dataset: Dataset{ID: "d"}}, rows: map[uint64]int{}}
}

func (s *store) update(update func(*Ledger) error) error {
	change, err := s.Plan(s.Epoch+1, update)
	if err != nil {
		return err
	}
	for _, cleared := range change.Cleared {
		s.delete(cleared)
	}
	s.Ledger = change.After
	return nil
}

func (s *store) delete(blocks span.Span) {
	for n := blocks.Start; n < blocks.Stop; n++ {
		delete(s.rows, n)
	}
}

func (s *store) claim(owner string, wanted span.Span) error {
	return s.update(func(l *Ledger) error { return l.Claim(owner, wanted, false) })
}

// step is what the writer of r would send to get to next, with the top lag blocks not final.
func (s *store) step(r Range, next, lag uint64) Step {
	s.segments++
	id := fmt.Sprint(s.segments)
	to := Position{Next: next, Hash: "h" + id, Cursor: "c" + id, ReversibleFrom: min(next, max(r.ReversibleFrom, next-min(lag, next)))}
	return Step{Owner: r.Owner, Attempt: r.Attempt, Segment: id, From: r.Position, To: to}
}

func (s *store) apply(step Step) error {
	r, _ := s.RangeAt(step.From.Next)
	if r.Applied(step) {
		return nil
	}
	after, err := r.Advance(step)
	if err != nil {
		return err
	}
	s.delete(step.Undone())
	for n := step.From.Next; n < step.To.Next; n++ {
		s.rows[n]++
	}
	for i := range s.Ranges {
		if s.Ranges[i].Start == r.Start {
			s.Ranges[i] = after
		}
	}
	return nil
}

// load claims wanted and loads it up to next.
func (s *store) load(t *testing.T, owner string, wanted span.Span, next, lag uint64) Range {
	t.Helper()
	require.NoError(t, s.claim(owner, wanted))
	r, _ := s.RangeAt(next - 1)
	require.NoError(t, s.apply(s.step(r, next, lag)))
	r, _ = s.RangeAt(next - 1)
	return r
}

func TestAdvanceRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		tail  bool
		spoil func(*Step)
		want  string
	}{
		"another owner":           {spoil: func(s *Step) { s.Owner = "b" }, want: "has no claim"},
		"an earlier attempt":      {spoil: func(s *Step) { s.Attempt-- }, want: "has no claim"},
		"a gap":                   {spoil: func(s *Step) { s.From.Next++ }, want: "the record is at 20"},
		"an overlap":              {spoil: func(s *Step) { s.From.Next-- }, want: "the record is at 20"},
		"another fork":            {spoil: func(s *Step) { s.From.Hash = "x" }, want: "the record is at 20"},
		"no predecessor":          {spoil: func(s *Step) { s.From.Hash = "" }, want: "the record is at 20"},
		"blocks past the claim":   {spoil: func(s *Step) { s.To = startOf(101) }, want: "does not fit the claim"},
		"reversible blocks":       {spoil: func(s *Step) { s.To.ReversibleFrom = 25 }, want: "final blocks only"},
		"an undo of final blocks": {spoil: func(s *Step) { s.To = startOf(15) }, want: "final blocks only"},
		"an undo below the tail":  {tail: true, spoil: func(s *Step) { s.To = startOf(9) }, want: "are final"},
	} {
		t.Run(name, func(t *testing.T) {
			s, wanted := newStore(), blocks(10, 100)
			if c.tail {
				wanted.Stop = span.Open
			}
			r := s.load(t, "a", wanted, 20, 0)
			step := s.step(r, 30, 0)
			_, err := r.Advance(step)
			require.NoError(t, err)
			c.spoil(&step)
			_, err = r.Advance(step)
			require.ErrorContains(t, err, c.want)
		})
	}
}

func TestClaimTakesOnlyWhatIsMissing(t *testing.T) {
	s := newStore()
	s.load(t, "a", blocks(10, 20), 20, 0)
	s.load(t, "a", blocks(0, 30), 10, 0)
	require.Equal(t, span.Set{blocks(0, 20)}, s.Held())
	s.load(t, "a", blocks(0, 30), 30, 0)
	require.NoError(t, s.update(func(l *Ledger) error { return l.Resume("a", blocks(0, 30)) }))
	require.Len(t, s.Ranges, 1, "finished neighbours merge")
	require.Empty(t, s.Ranges[0].Cursor)
}

func TestTakeover(t *testing.T) {
	s := newStore()
	first := s.load(t, "a", blocks(0, 100), 30, 0)
	require.NoError(t, s.claim("b", blocks(0, 30)), "blocks that are held are in nobody's way")
	require.Equal(t, []Range{first}, s.Ranges)

	require.NoError(t, s.claim("b", blocks(0, 100)))
	require.Equal(t, first.Position, s.Ranges[0].Position, "the new owner resumes from the cursor")
	require.ErrorIs(t, s.apply(s.step(first, 40, 0)), ErrStale)
	require.ErrorContains(t, s.claim("a", blocks(0, 100)), "fenced")
	s.load(t, "b", blocks(0, 100), 100, 0)
	require.ErrorContains(t, s.update(func(l *Ledger) error { return l.Resume("a", blocks(0, 100)) }), "took over blocks 30-99")
	require.NoError(t, s.claim("a", blocks(100, 200)), "it lost only those blocks")
}

func TestATailThatIsNotResumedIsCutBackToFinality(t *testing.T) {
	for name, c := range map[string]struct {
		wanted    span.Span
		finalOnly bool
		held      span.Span
		next      uint64
	}{
		"resumed":             {wanted: blocks(0, span.Open), held: blocks(0, 50), next: 50},
		"for final blocks":    {wanted: blocks(0, span.Open), finalOnly: true, held: blocks(0, 45), next: 45},
		"by a bounded range":  {wanted: blocks(0, 80), held: blocks(0, 45), next: 45},
		"by a tail far above": {wanted: blocks(70, span.Open), held: blocks(0, 45), next: 70},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore()
			s.load(t, "a", blocks(0, span.Open), 50, 5)
			require.NoError(t, s.update(func(l *Ledger) error { return l.Claim("b", c.wanted, c.finalOnly) }))
			require.Equal(t, span.Set{c.held}, s.Held())
			require.Len(t, s.rows, int(c.held.Len()))
			require.Equal(t, blocks(c.next, c.wanted.Stop), s.Ranges[len(s.Ranges)-1].Pending())
		})
	}
}

func TestRepairSplitsTheTail(t *testing.T) {
	s := newStore()
	tail := s.load(t, "a", blocks(0, span.Open), 50, 5)
	require.ErrorContains(t, s.update(func(l *Ledger) error { return l.Repair("r", span.Set{blocks(44, 46)}) }), "block 45 is not final")
	require.NoError(t, s.update(func(l *Ledger) error { return l.Repair("r", span.Set{blocks(10, 12), blocks(20, 21)}) }))
	require.Equal(t, span.Set{blocks(10, 12), blocks(20, 21)}, s.Gaps())
	rest, _ := s.Tail()
	require.Equal(t, tail.Position, rest.Position)
	require.Equal(t, "a", rest.Owner)
}

func TestOpen(t *testing.T) {
	dataset := func(change func(*Dataset)) Dataset {
		lowest := uint64(100)
		d := Dataset{ID: "new", LayoutRules: 2, Module: Module{Name: "m", Hash: "1", Chain: "base"}, Lowest: &lowest,
			Layout: schema.Layout{Tables: []schema.Table{{Name: "t", Columns: []schema.Column{{Name: "a", Type: schema.Bool}}}}}}
		change(&d)
		return d
	}
	for name, c := range map[string]struct {
		change           func(*Dataset)
		want             string
		allowedAsAnExtra bool
	}{
		"chain":  {change: func(d *Dataset) { d.Module.Chain = "bnb" }, want: `chain "base", not "bnb"`},
		"module": {change: func(d *Dataset) { d.Module.Name = "n" }, want: `module "m", not "n"`},
		"type":   {change: func(d *Dataset) { d.Layout.Tables[0].Columns[0].Type = schema.Int32 }, want: "the tables differ"},
		"hash":   {change: func(d *Dataset) { d.Module.Hash = "2" }, want: "has hash 2", allowedAsAnExtra: true},
		"table":  {change: func(d *Dataset) { d.Layout.Tables = append(d.Layout.Tables, schema.Table{Name: "u"}) }, want: `adds table "u": give --allow-additions`, allowedAsAnExtra: true},
	} {
		t.Run(name, func(t *testing.T) {
			l := &Ledger{Dataset: dataset(func(d *Dataset) { d.ID = "old" })}
			require.ErrorContains(t, l.Open(dataset(c.change), false), c.want)
			require.Equal(t, c.allowedAsAnExtra, l.Open(dataset(c.change), true) == nil)
			require.Equal(t, "old", l.ID)
		})
	}
}

// Three owners claim, repair and write at random, and also send segments from long ago.
func TestNoHistoryLosesOrDoublesABlock(t *testing.T) {
	var applied, refused int
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := newStore()
		var sent []Step
		for range 100 {
			owner, start := fmt.Sprint("o", random.IntN(3)), random.Uint64N(200)
			wanted := blocks(start, start+1+random.Uint64N(60))
			var err error
			switch op := random.IntN(10); {
			case op == 0:
				err = s.update(func(l *Ledger) error { return l.Repair(owner, span.Union(wanted)) })
			case op == 1:
				err = s.update(func(l *Ledger) error { return l.Resume(owner, wanted) })
			case op == 2:
				err = s.update(func(l *Ledger) error { return l.Claim(owner, blocks(start, span.Open), random.IntN(2) == 0) })
			case op == 3 || len(s.Ranges) == 0:
				err = s.claim(owner, wanted)
			case op == 4 && len(sent) > 0:
				err = s.apply(sent[random.IntN(len(sent))])
			default:
				r := s.Ranges[random.IntN(len(s.Ranges))]
				step := s.step(r, min(r.Stop, r.Next+1+random.Uint64N(20)), 0)
				if r.IsOpen() {
					step = s.step(r, r.ReversibleFrom+random.Uint64N(20), 5)
				}
				if sent = append(sent, step); random.IntN(4) > 0 {
					err = s.apply(step)
				}
			}
			if applied++; err != nil {
				refused++
			}
			s.requireSound(t, seed)
		}
	}
	require.Greater(t, refused, applied/10)
	require.Less(t, refused, applied*2/3)
}

func (s *store) requireSound(t *testing.T, seed uint64) {
	held := s.Held()
	if uint64(len(s.rows)) != held.Len() {
		t.Fatalf("seed %d: %d blocks have rows, and the ledger claims %v", seed, len(s.rows), held)
	}
	for i, r := range s.Ranges {
		if i > 0 && s.Ranges[i-1].Stop > r.Start || !r.IsOpen() && !r.Final() {
			t.Fatalf("seed %d: range %d of %+v overlaps, or is bounded and can reorg", seed, i, s.Ranges)
		}
		for n := r.Start; n < r.Next; n++ {
			if s.rows[n] != 1 {
				t.Fatalf("seed %d: block %d was loaded %d times", seed, n, s.rows[n])
			}
		}
	}
}
