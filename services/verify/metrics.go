package verify

import (
	"context"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// Making an instrument fails only for a bad name.
var (
	meter = otel.Meter("github.com/weir-data/weir/services/verify")

	standingFindings, _ = meter.Int64Gauge("weir.verify.findings", metric.WithDescription("Findings that still stand."))
	lastBlock, _        = meter.Int64Gauge("weir.verify.last_block", metric.WithDescription("The highest block checked."))
	checkedBlocks, _    = meter.Int64Counter("weir.verify.checked_blocks", metric.WithDescription("Blocks checked."))
	lag, _              = meter.Float64Gauge("weir.verify.lag", metric.WithUnit("s"), metric.WithDescription("The age of the highest block checked."))
	passed, _           = meter.Int64Gauge("weir.verify.passed",
		metric.WithDescription("1 if the last check ran, no finding stands and the lag is within its limit, and else 0."))
)

func (f *Follower) labels() metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("schema", f.Schema))
}

func (f *Follower) record(ctx context.Context, findings uint64, ok bool) {
	var one int64
	if ok {
		one = 1
	}
	standingFindings.Record(ctx, int64(findings), f.labels())
	lag.Record(ctx, time.Since(f.newest).Seconds(), f.labels())
	passed.Record(ctx, one, f.labels())
}
