package extractor

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	segmentv1 "github.com/weir-data/weir/api/proto/weir/segment/v1"
	"github.com/weir-data/weir/pkg/ledger"
	"github.com/weir-data/weir/pkg/segment"
)

const instrumentation = "github.com/weir-data/weir/services/extractor"

var tracer = otel.Tracer(instrumentation)

// startSegmentTrace begins a segment's trace, at its first block.
func startSegmentTrace() trace.Span {
	_, building := tracer.Start(context.Background(), "build segment")
	return building
}

// describeSegment also stores the trace in the header, so that it goes on after any wait or restart.
func describeSegment(building trace.Span, h *segmentv1.Header) {
	step := ledger.StepOf(h)
	building.SetAttributes(attribute.String("weir.blocks", step.Added().String()), attribute.String("weir.undone", step.Undone().String()), attribute.Bool("weir.live", h.GetLive()))
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), building), carrier)
	h.Traceparent = carrier["traceparent"]
}

// startShipTrace goes on with the first segment's trace, and links to the others'.
func startShipTrace(ctx context.Context, shipped shipment) (context.Context, trace.Span) {
	traceOf := func(e segment.Entry) context.Context {
		return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": e.Header.GetTraceparent()})
	}
	var links []trace.Link
	for _, e := range shipped[1:] {
		links = append(links, trace.LinkFromContext(traceOf(e)))
	}
	return tracer.Start(traceOf(shipped[0]), "ship segment", trace.WithLinks(links...), trace.WithAttributes(attribute.Int64("weir.bytes", shipped.size())))
}
