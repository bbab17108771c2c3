package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"go.opentelemetry.io/contrib/exporters/autoexport"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/prometheus"
	api "go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"
)

// flushTimeout keeps a collector that is down from holding up the exit.
const flushTimeout = 3 * time.Second

var streamRetries, _ = otel.Meter("github.com/weir-data/weir/cmd/weir").Int64Counter("weir.extractor.stream_retries",
	api.WithDescription("Reconnections to the endpoint."))

// telemetry is what a process tells others of itself. All of it is off until asked for.
type telemetry struct {
	prometheusAddr, pprofAddr string
	traces                    *trace.TracerProvider
}

// register is for the commands that run long. A short one may share their environment, and would find the port taken.
func (t *telemetry) register(flags *pflag.FlagSet) {
	flags.StringVar(&t.prometheusAddr, "prometheus-addr", "", "serve /metrics at this `HOST:PORT`")
	flags.StringVar(&t.pprofAddr, "pprof-listen-addr", "", "serve Go's profiles at this `HOST:PORT`")
}

func (t *telemetry) start(ctx context.Context, a *app, service string) error {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { a.log.Warn("telemetry", "error", err) }))
	// The OTEL_* variables are often set for a whole machine, so a bad one is no reason to stop.
	self, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", service), attribute.String("service.version", version())), resource.WithFromEnv())
	if err != nil && (tracesAreAskedFor() || t.prometheusAddr != "") {
		a.log.WarnContext(ctx, "part of OTEL_RESOURCE_ATTRIBUTES is left out: write it as key=value,key=value", "error", err)
	}
	if tracesAreAskedFor() {
		if err := t.startTraces(ctx, self); err != nil {
			a.log.WarnContext(ctx, "no traces will be sent: correct the OTEL_* variables", "error", err)
		}
	}
	if t.prometheusAddr != "" {
		exporter, err := prometheus.New(prometheus.WithoutScopeInfo())
		if err != nil {
			return err
		}
		otel.SetMeterProvider(metric.NewMeterProvider(metric.WithReader(exporter), metric.WithResource(self)))
		if err := serveHTTP("--prometheus-addr", t.prometheusAddr, map[string]http.Handler{"/metrics": promhttp.Handler()}); err != nil {
			return err
		}
	}
	if t.pprofAddr == "" {
		return nil
	}
	// Not /cmdline, which may hold a DSN.
	return serveHTTP("--pprof-listen-addr", t.pprofAddr, map[string]http.Handler{
		"/debug/pprof/": http.HandlerFunc(pprof.Index), "/debug/pprof/profile": http.HandlerFunc(pprof.Profile),
	})
}

func (t *telemetry) startTraces(ctx context.Context, self *resource.Resource) error {
	exporter, err := autoexport.NewSpanExporter(ctx)
	if err != nil {
		return err
	}
	t.traces = trace.NewTracerProvider(trace.WithBatcher(exporter), trace.WithResource(self))
	otel.SetTracerProvider(t.traces)
	otel.SetTextMapPropagator(propagation.TraceContext{})
	return nil
}

// tracesAreAskedFor keeps the exporter from its default of dialling localhost.
func tracesAreAskedFor() bool {
	asked := cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT"), os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), os.Getenv("OTEL_TRACES_EXPORTER"))
	return asked != "" && !strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true")
}

// serveHTTP serves until the process ends.
func serveHTTP(flag, address string, routes map[string]http.Handler) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w: choose another address with %s", err, flag)
	}
	mux := http.NewServeMux()
	for path, handler := range routes {
		mux.Handle(path, handler)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { otel.Handle(server.Serve(listener)) }()
	return nil
}

// flush sends the spans that are still queued.
func (t *telemetry) flush() {
	if t.traces == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.traces.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
