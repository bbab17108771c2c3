package ledger_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/span"
)

// appendWorld is writers of overlapping ranges, and a table that drops a repeated insert and deletes nothing.
type appendWorld struct {
	*testing.T
	*rand.Rand
	*ledger.Ledger
	// inserts has the blocks of each token.
	inserts map[string]span.Span
	names   int
}

type appendWriter struct {
	owner  string
	wanted span.Span
	spool  []ledger.Step
}

func TestWritersThatDieInMidSegmentAppendEachBlockOnce(t *testing.T) {
	const blocks = 40
	for seed := range uint64(1000) {
		w := &appendWorld{T: t, Rand: rand.New(rand.NewPCG(seed, 0)), inserts: map[string]span.Span{}}
		w.Ledger = &ledger.Ledger{Dataset: ledger.Dataset{ID: "id", Limits: ledger.Limits{AppendOnly: "so"}}}
		writers := make([]*appendWriter, 3)
		for range 150 {
			i := w.IntN(len(writers))
			if writers[i] == nil || w.IntN(15) == 0 {
				start := w.Uint64N(blocks)
				writers[i] = &appendWriter{owner: w.name(), wanted: span.Span{Start: start, Stop: start + 1 + w.Uint64N(blocks-start)}}
			}
			if w.IntN(2) == 0 {
				w.produce(writers[i])
			} else if !w.move(writers[i], w.IntN(2) == 0) {
				writers[i] = nil
			}
		}

		last := &appendWriter{owner: w.name(), wanted: span.Span{Stop: blocks}}
		for steps := 0; w.move(last, false); steps++ {
			require.Less(t, steps, 1000, "seed %d goes round in circles", seed)
			w.produce(last)
		}
		var appended span.Set
		for _, inserted := range w.inserts {
			require.Empty(t, appended.Within(inserted), "seed %d", seed)
			appended = appended.Plus(inserted)
		}
		require.Equal(t, span.Set{last.wanted}, appended, "seed %d", seed)
		require.Equal(t, appended, w.Held(), "seed %d", seed)
		require.Empty(t, w.Intended(), "seed %d", seed)
	}
}

func (w *appendWorld) name() string {
	w.names++
	return fmt.Sprint(w.names)
}

func (w *appendWorld) produce(p *appendWriter) {
	job := w.NextJob(span.Set{p.wanted}, p.spool, false)
	if !job.Runnable() {
		return
	}
	stop := min(job.From.Next+1+w.Uint64N(4), job.Stop)
	if job.Replay != 0 {
		stop = job.Replay
	}
	p.spool = append(p.spool, ledger.Step{
		Segment: w.name(), Stop: job.Stop, From: job.From, To: ledger.Position{Next: stop, Hash: fmt.Sprint(stop), ReversibleFrom: stop},
	})
}

// move reports whether the writer goes on. One that dies has inserted its rows, and leaves its intent.
func (w *appendWorld) move(p *appendWriter, dies bool) bool {
	switch move := w.NextMove(p.owner, span.Set{p.wanted}, p.spool, false); {
	case move.Drop > 0:
		p.spool = p.spool[move.Drop:]
	case !move.Claim.Empty():
		w.Epoch++
		return w.Claim(p.owner, move.Claim, move.FinalOnly) == nil
	case move.Ship > 0:
		n := move.Ship
		if !move.Replay {
			n = 1 + w.IntN(n)
		}
		step := p.spool[n-1]
		step.From, step.Owner, step.Attempt = p.spool[0].From, p.owner, move.Attempt
		record := &w.Ranges[slices.IndexFunc(w.Ranges, func(r ledger.Range) bool { return r.Contains(step.From.Next) })]
		next, err := record.Advance(step)
		require.NoError(w, err)
		if record.Intent == nil {
			record.Intent = &ledger.Intent{ID: w.name(), Stop: step.To.Next}
			w.inserts[record.Intent.ID] = step.Added()
		}
		require.Equal(w, w.inserts[record.Intent.ID], step.Added())
		if !dies {
			*record, p.spool = next, p.spool[n:]
		}
	default:
		return move.Wait
	}
	return true
}
