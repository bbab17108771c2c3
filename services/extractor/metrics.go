package extractor

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// reading is a metric that Progress gives.
type reading struct {
	name, unit, description string
	// counter is false for a gauge.
	counter bool
	value   func(Progress) uint64
}

var readings = []reading{
	{"block", "", "The last block that the source sent.", false, func(p Progress) uint64 { return p.Block }},
	{"spool.size", "By", "What the spool holds.", false, func(p Progress) uint64 { return uint64(p.SpoolBytes) }},
	{"spool.budget", "By", "What the spool may hold before the stream waits.", false, func(p Progress) uint64 { return uint64(p.SpoolBudget) }},
	{"streamed_blocks", "", "Blocks that the source has covered.", true, func(p Progress) uint64 { return p.Streamed }},
	{"loaded_blocks", "", "Blocks that the database has confirmed.", true, func(p Progress) uint64 { return p.LoadedBlocks }},
	{"loaded_rows", "", "Rows that the database has confirmed.", true, func(p Progress) uint64 { return p.Rows }},
	{"undos", "", "Reorgs that the database has confirmed.", true, func(p Progress) uint64 { return p.Undos }},
	{"loader_retries", "", "Calls to the loader that failed and were tried again.", true, func(p Progress) uint64 { return p.Retries }},
}

// Measure exports the run's progress as metrics, until the result is unregistered.
func (e *Extractor) Measure(labels ...attribute.KeyValue) (metric.Registration, error) {
	const prefix = "weir.extractor."
	meter, began := otel.Meter(instrumentation), time.Now()
	lag, lagErr := meter.Float64ObservableGauge(prefix+"head_lag", metric.WithUnit("s"),
		metric.WithDescription("The age of the last block that the database holds, or of the run if it holds none. Only for a run that follows the head."))
	waits, waitsErr := meter.Float64ObservableCounter(prefix+"wait", metric.WithUnit("s"), metric.WithDescription("Time spent waiting, by what for."))
	if err := errors.Join(lagErr, waitsErr); err != nil {
		return nil, err
	}
	all := []metric.Observable{lag, waits}
	instruments := make([]metric.Int64Observable, len(readings))
	for i, r := range readings {
		var err error
		if name, unit, description := prefix+r.name, metric.WithUnit(r.unit), metric.WithDescription(r.description); r.counter {
			instruments[i], err = meter.Int64ObservableCounter(name, unit, description)
		} else {
			instruments[i], err = meter.Int64ObservableGauge(name, unit, description)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, instruments[i])
	}

	labelled := metric.WithAttributes(labels...)
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		p := e.Progress()
		for i, r := range readings {
			o.ObserveInt64(instruments[i], int64(r.value(p)), labelled)
		}
		for w, waited := range p.Waited {
			o.ObserveFloat64(waits, waited.Seconds(), labelled, metric.WithAttributes(attribute.Stringer("on", Wait(w))))
		}
		if p.LoadedTime.IsZero() {
			p.LoadedTime = began
		}
		if e.config.followsHead() {
			o.ObserveFloat64(lag, time.Since(p.LoadedTime).Seconds(), labelled)
		}
		return nil
	}, all...)
}
