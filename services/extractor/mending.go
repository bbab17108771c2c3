package extractor

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/weir-data/weir/pkg/codec"
)

// Mending reports, by column, the bytes that a run's text loses: NULs, and in lossy text what is not UTF-8.
// Lanes may share one. A nil Mending reports nothing.
type Mending struct {
	log     *slog.Logger
	counter metric.Int64Counter
	labels  metric.MeasurementOption

	mu sync.Mutex
	// totals are in the order first seen.
	totals []codec.Mended
}

// NewMending reports to log, and to a metric with these labels.
func NewMending(log *slog.Logger, labels ...attribute.KeyValue) (*Mending, error) {
	counter, err := otel.Meter(instrumentation).Int64Counter("weir.extractor.mended_text", metric.WithUnit("By"),
		metric.WithDescription("Bytes of text that were dropped as NUL or replaced as not UTF-8, by column."))
	if err != nil {
		return nil, fmt.Errorf("create the metric of mended text: %w", err)
	}
	return &Mending{log: log, counter: counter, labels: metric.WithAttributes(labels...)}, nil
}

func (m *Mending) add(block uint64, columns []codec.Mended) {
	if m == nil || len(columns) == 0 {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, c := range columns {
		i := slices.IndexFunc(m.totals, func(t codec.Mended) bool { return t.Table == c.Table && t.Column == c.Column })
		if i < 0 {
			i, m.totals = len(m.totals), append(m.totals, codec.Mended{Table: c.Table, Column: c.Column})
		}
		total := &m.totals[i]
		if total.NULs == 0 && c.NULs > 0 || total.Replaced == 0 && c.Replaced > 0 {
			m.log.Warn("a column's text is being mended", append(describeMended(c), "block", block)...)
		}
		total.NULs += c.NULs
		total.Replaced += c.Replaced
		m.measure(c, "dropped_nul", c.NULs)
		m.measure(c, "replaced", c.Replaced)
	}
}

func (m *Mending) measure(c codec.Mended, how string, count uint64) {
	m.counter.Add(context.Background(), int64(count), m.labels,
		metric.WithAttributes(attribute.String("table", c.Table), attribute.String("column", c.Column), attribute.String("how", how)))
}

// logTotals is called as each stream ends, and so also when the run does, however it ends.
func (m *Mending) logTotals() {
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, total := range m.totals {
		m.log.Warn("text mended in this run", describeMended(total)...)
	}
}

func describeMended(c codec.Mended) []any {
	return []any{"table", c.Table, "column", c.Column, "dropped_nuls", c.NULs, "replaced_bytes", c.Replaced}
}
