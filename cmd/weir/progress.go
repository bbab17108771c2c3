package main

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/weir-data/weir/services/extractor"
)

const (
	drawInterval = 250 * time.Millisecond
	logInterval  = 15 * time.Second
)

// console is standard error. While a progress display is drawn, lines go above it.
type console struct {
	mu  sync.Mutex
	out io.Writer
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Write(p)
}

// watchProgress reports on a run until stop is called: with a display on a
// terminal, and elsewhere with a periodic log line.
func (a *app) watchProgress(progress func() extractor.Progress) (stop func()) {
	interval, show, hide := logInterval, a.logProgress, func() {}
	if a.terminal {
		d := newDisplay(a.stderr)
		interval, show, hide = drawInterval, d.show, d.close
	}
	ctx, cancel := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		var m meter
		m.read(time.Now(), progress(), a.provider.Load())
		for tick := time.Tick(interval); ; {
			select {
			case now := <-tick:
				show(m.read(now, progress(), a.provider.Load()))
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
		hide()
	}
}

func (a *app) logProgress(r reading) {
	var attrs []any
	if r.Streamed > 0 {
		attrs = append(attrs, "block", r.Block)
	}
	attrs = append(attrs, "live", r.Live, "blocks_per_second", roundRate(r.blockRate), "rows_per_second", roundRate(r.rowRate))
	if r.blocksLeft > 0 {
		attrs = append(attrs, "blocks_left", r.blocksLeft)
	}
	if r.timeLeft > 0 {
		attrs = append(attrs, "time_left", r.timeLeft.String())
	}
	attrs = append(attrs, "rows", r.Rows, "spool_bytes", r.SpoolBytes, "spool_budget", r.SpoolBudget)
	if r.preparing() {
		attrs = append(attrs, "provider_done", r.provider.Done, "provider_total", r.provider.Total, "provider_jobs", r.provider.Jobs)
	}
	a.log.Info("progress", attrs...)
}

// display is up to three lines at the foot of a terminal, each under 80 columns.
type display struct {
	console  *console
	terminal io.Writer
	bars     *mpb.Progress

	stream, spool, provider *line
}

// line is a label, a bar, and the figures after it.
type line struct {
	bar  *mpb.Bar
	mu   sync.Mutex
	text string
}

func newDisplay(c *console) *display {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := &display{console: c, terminal: c.out}
	d.bars = mpb.New(mpb.WithOutput(d.terminal), mpb.WithRefreshRate(drawInterval))
	d.stream, d.spool = d.addLine("stream"), d.addLine("spool")
	c.out = d.bars
	return d
}

func (d *display) addLine(label string) *line {
	l := new(line)
	l.bar = d.bars.AddBar(0, mpb.BarWidth(14), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(fmt.Sprintf("%-8s", label))),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
			l.mu.Lock()
			defer l.mu.Unlock()
			return l.text
		})))
	return l
}

func (l *line) set(done, total uint64, figures ...string) {
	l.mu.Lock()
	l.text = strings.Join(figures, ", ")
	l.mu.Unlock()
	l.bar.SetTotal(int64(total), false)
	l.bar.SetCurrent(int64(done))
}

func (l *line) remove() {
	if l != nil {
		l.bar.Abort(true)
	}
}

func (d *display) show(r reading) {
	block, rate := "block "+count(r.Block), perSecond(r.blockRate)
	switch {
	case r.Streamed == 0:
		d.stream.set(0, 1, "waiting for the first block")
	case r.Live && r.blocksLeft == 0:
		d.stream.set(1, 1, block, rate, "at the head")
	case r.timeLeft > 0:
		d.stream.set(r.Streamed, r.Streamed+r.blocksLeft, block, rate, r.timeLeft.String()+" left")
	default:
		d.stream.set(r.Streamed, r.Streamed+r.blocksLeft, block, rate)
	}

	used, budget := uint64(r.SpoolBytes), uint64(r.SpoolBudget)
	d.spool.set(min(used, budget), budget, humanize.IBytes(used)+" of "+humanize.IBytes(budget), count(r.Rows)+" rows", perSecond(r.rowRate))

	if !r.preparing() {
		d.provider.remove()
		d.provider = nil
		return
	}
	if d.provider == nil {
		d.provider = d.addLine("provider")
	}
	work := "output"
	if r.provider.Stores > 0 {
		work = "stores"
	}
	d.provider.set(r.provider.Done, r.provider.Total, work, count(r.provider.Done)+" of "+count(r.provider.Total)+" blocks", fmt.Sprint(r.provider.Jobs, " jobs"))
}

// close holds the console, so that no line is written while the display is taken down.
func (d *display) close() {
	d.console.mu.Lock()
	defer d.console.mu.Unlock()
	for _, l := range []*line{d.stream, d.spool, d.provider} {
		l.remove()
	}
	d.bars.Wait()
	d.console.out = d.terminal
}

func count(n uint64) string { return humanize.Comma(int64(n)) }

func perSecond(rate float64) string { return humanize.Commaf(roundRate(rate)) + "/s" }
