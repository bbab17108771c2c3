package deploytest

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/dev/workload"
)

func startOrders(t *testing.T) (chain *scripted.Server, extractor []string) {
	clock := func(number uint64, fork int) (string, time.Time) {
		hash, _ := scripted.Clock(number, fork)
		return hash, time.Now().Add(-time.Hour)
	}
	chain = scripted.Start(t, scripted.Options{Head: 19, FinalityLag: 5, Payload: workload.Nested.Blocks(10), Clock: clock})
	return chain, []string{"extractor", scripted.WritePackage(t, workload.Nested.Output(), 0), "-e", chain.Endpoint()}
}

// scrape returns each sample's value by its name and labels, or nothing if nobody answers.
func scrape(addr string) map[string]float64 {
	samples := map[string]float64{}
	resp, err := http.Get("http://" + addr + "/metrics")
	if err != nil {
		return samples
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	for line := range strings.Lines(string(text)) {
		if at := strings.LastIndex(line, " "); line[0] != '#' {
			samples[line[:at]], _ = strconv.ParseFloat(strings.TrimSpace(line[at:]), 64)
		}
	}
	return samples
}

func TestMetricsSayWhatHappened(t *testing.T) {
	t.Parallel()
	chain, args := startOrders(t)
	ofLoader, ofExtractor := harness.FreeAddr(t), harness.FreeAddr(t)
	loader := harness.StartLoader(t, testdb.Postgres(t), "--prometheus-addr", ofLoader)
	chain.FailAt(7, status.Error(codes.Unavailable, "restarting"))
	extractor := harness.Start(t, append(args, "--loader", loader.Addr, "--prometheus-addr", ofExtractor,
		"--schema", "s", "--spool-max-size", "1MB", "--apply-constraints", "manual")...)
	reaches := func(addr, name string, want float64) {
		t.Helper()
		extractor.Until(fmt.Sprint(name, " is ", want), func() bool {
			got, exported := scrape(addr)[name+`{schema="s"}`]
			return exported && got == want
		})
	}
	reaches(ofExtractor, "weir_extractor_loaded_rows_total", 200)
	reaches(ofLoader, "weir_loader_missing_constraints", 11)
	chain.Reorg(2, 3)
	reaches(ofExtractor, "weir_extractor_loaded_blocks_total", 23)
	reaches(ofExtractor, "weir_extractor_undos_total", 1)
	reaches(ofExtractor, "weir_extractor_block", 20)
	reaches(ofExtractor, "weir_extractor_spool_size_bytes", 0)
	reaches(ofExtractor, "weir_extractor_spool_budget_bytes", 1e6)
	samples := scrape(ofExtractor)
	require.Equal(t, 1.0, samples["weir_extractor_stream_retries_total"])
	require.InDelta(t, 3600, samples[`weir_extractor_head_lag_seconds{schema="s"}`], 600)
	for _, on := range []string{"stream", "disk", "database"} {
		require.Positive(t, samples[`weir_extractor_wait_seconds_total{on="`+on+`",schema="s"}`], on)
	}
	harness.Run(t, "constraints", "apply", "--schema", "s", "--loader", loader.Addr)
	reaches(ofLoader, "weir_loader_missing_constraints", 0)

	loader.Kill()
	chain.Push(1000)
	extractor.Logs("the database is falling behind")
	extractor.Until("the stream waits for room", func() bool {
		samples = scrape(ofExtractor)
		return samples[`weir_extractor_wait_seconds_total{on="budget",schema="s"}`] > 0 && samples[`weir_extractor_loader_retries_total{schema="s"}`] > 0
	})
	require.GreaterOrEqual(t, samples[`weir_extractor_spool_size_bytes{schema="s"}`], 1e6)
	require.Contains(t, chain.Requests()[0].Metadata.Get("user-agent")[0], "weir/")
}

// receiver is an OTLP endpoint.
type receiver struct {
	collector.UnimplementedTraceServiceServer
	mu sync.Mutex
	// spans are by trace, and then by id.
	spans map[string]map[string]receivedSpan
}

type receivedSpan struct{ service, name, parent string }

func (r *receiver) Export(ctx context.Context, req *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	if !slices.Contains(metadata.ValueFromIncomingContext(ctx, "team"), "data") {
		return nil, status.Error(codes.Unauthenticated, "OTEL_EXPORTER_OTLP_HEADERS was not sent")
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, process := range req.GetResourceSpans() {
		var service string
		for _, attribute := range process.GetResource().GetAttributes() {
			if attribute.GetKey() == "service.name" {
				service = attribute.GetValue().GetStringValue()
			}
		}
		for _, scope := range process.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				trace := hex.EncodeToString(s.GetTraceId())
				if r.spans[trace] == nil {
					r.spans[trace] = map[string]receivedSpan{}
				}
				r.spans[trace][string(s.GetSpanId())] = receivedSpan{service, s.GetName(), string(s.GetParentSpanId())}
			}
		}
	}
	return new(collector.ExportTraceServiceResponse), nil
}

func TestATraceFollowsASegmentThroughBothServices(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server, received := grpc.NewServer(), &receiver{spans: map[string]map[string]receivedSpan{}}
	collector.RegisterTraceServiceServer(server, received)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	env := map[string]string{"OTEL_EXPORTER_OTLP_ENDPOINT": "http://" + listener.Addr().String(), "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_HEADERS": "team=data"}
	_, args := startOrders(t)
	addr := harness.FreeAddr(t)
	loader := startContainer(t, []string{"loader", "--dsn", testdb.Postgres(t), "--listen", addr}, env)
	loader.Logs("listening")
	startContainer(t, append(args, "--loader", addr, "-t", "10"), env).Succeeds()
	loader.Signal(syscall.SIGTERM)
	loader.Succeeds()

	received.mu.Lock()
	defer received.mu.Unlock()
	var ancestry []string
	for spans := range maps.Values(received.spans) {
		for _, s := range spans {
			for found := s.name == "commit"; found; s, found = spans[s.parent] {
				ancestry = append(ancestry, s.service+": "+s.name)
			}
		}
	}
	require.Equal(t, []string{
		"weir-loader: commit",
		"weir-loader: weir.loader.v1.LoaderService/Apply",
		"weir-extractor: weir.loader.v1.LoaderService/Apply",
		"weir-extractor: ship segment",
		"weir-extractor: build segment",
	}, ancestry)
}

// balance hands each new connection to the address in backend, as a Service does to one of its pods.
func balance(t *testing.T, backend *atomic.Pointer[string]) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", *backend.Load()); err == nil {
				go pump(server, client)
				go pump(client, server)
			}
		}
	}()
	return listener.Addr().String()
}

func TestAnExtractorMovesToAReplicaThatCameLater(t *testing.T) {
	t.Parallel()
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		chain, args := startOrders(t)
		var backend atomic.Pointer[string]
		backend.Store(&harness.StartLoader(t, dsn, "--max-connection-age", "1s").Addr)
		extractor := harness.Start(t, append(args, "--loader", balance(t, &backend), "--apply-constraints", "manual")...)
		awaitValue(t, extractor, dsn, "SELECT count(*) FROM fees", "80")

		metrics := harness.FreeAddr(t)
		backend.Store(&harness.StartLoader(t, dsn, "--prometheus-addr", metrics).Addr)
		extractor.Until("the new replica commits", func() bool {
			chain.Push(1)
			time.Sleep(200 * time.Millisecond)
			return slices.ContainsFunc(slices.Collect(maps.Keys(scrape(metrics))), func(name string) bool { return strings.HasPrefix(name, "weir_loader_commit") })
		})
		awaitValue(t, extractor, dsn, "SELECT count(*) FROM fees", fmt.Sprint(4*(chain.Head()+1)))
		require.NotContains(t, extractor.Stderr(), "trying again")
	})
}
