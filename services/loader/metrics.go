package loader

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

const instrumentation = "github.com/weir-data/weir/services/loader"

// An instrument's only error is a malformed name, and even then it is usable.
var (
	tracer = otel.Tracer(instrumentation)
	meter  = otel.Meter(instrumentation)

	commitDuration, _ = meter.Float64Histogram("weir.loader.commit.duration", metric.WithUnit("s"),
		metric.WithDescription("How long the database took over a segment."),
		metric.WithExplicitBucketBoundaries(.005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60))
	connectionWait, _ = meter.Float64Counter("weir.loader.connection.wait", metric.WithUnit("s"),
		metric.WithDescription("Time that segments have waited for a database connection."))
)

func ofSchema(name string) metric.MeasurementOption {
	return metric.WithAttributes(attribute.String("schema", name))
}
