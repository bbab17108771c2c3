package main

import (
	"math"
	"time"

	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

// rateWindow spans several commits, between which the count of rows stands still.
const rateWindow = 20 * time.Second

// reading is a run's progress, with what follows from its recent past.
type reading struct {
	extractor.Progress
	provider           stream.Progress
	blockRate, rowRate float64
	// blocksLeft and timeLeft are zero when there are none, or when they are unknown.
	blocksLeft uint64
	timeLeft   time.Duration
}

// preparing is false at the head, where a server goes on repeating its last report.
func (r reading) preparing() bool {
	return r.provider.Done < r.provider.Total && (r.Streamed == 0 || r.Block+1 < r.provider.Handoff)
}

// meter turns counts into rates.
type meter struct{ samples []sample }

type sample struct {
	at           time.Time
	blocks, rows uint64
}

// read takes a sample. provider is nil for a source that is no endpoint.
func (m *meter) read(now time.Time, p extractor.Progress, provider *stream.Progress) reading {
	if p.Streamed == 0 && p.Rows == 0 {
		m.samples = nil // the wait for the first block says nothing about the rate
	}
	m.samples = append(m.samples, sample{now, p.Streamed, p.Rows})
	for len(m.samples) > 1 && now.Sub(m.samples[1].at) >= rateWindow {
		m.samples = m.samples[1:]
	}

	r := reading{Progress: p, blocksLeft: p.Left}
	if provider != nil {
		r.provider = *provider
	}
	if p.Left == span.Open {
		r.blocksLeft = 0
		if p.Streamed > 0 {
			r.blocksLeft = span.Span{Start: p.Block + 1, Stop: r.provider.Handoff}.Len()
		}
	}
	if oldest := m.samples[0]; now.After(oldest.at) {
		seconds := now.Sub(oldest.at).Seconds()
		r.blockRate, r.rowRate = float64(p.Streamed-oldest.blocks)/seconds, float64(p.Rows-oldest.rows)/seconds
	}
	if r.blockRate > 0 {
		seconds := math.Ceil(float64(r.blocksLeft) / r.blockRate)
		r.timeLeft = time.Duration(min(seconds, math.MaxInt32)) * time.Second
	}
	return r
}

func roundRate(rate float64) float64 {
	if rate < 10 {
		return math.Round(rate*100) / 100
	}
	return math.Round(rate)
}
