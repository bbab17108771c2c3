package streamtest

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

var errUnavailable = status.Error(codes.Unavailable, "restarting")

func label(number uint64, fork int) []byte { return fmt.Appendf(nil, "%d/%d", number, fork) }

const storeName = "store_totals"

func store(initialBlock uint64) *pbsubstreams.Module {
	return &pbsubstreams.Module{Name: storeName, InitialBlock: initialBlock, Kind: &pbsubstreams.Module_KindStore_{KindStore: new(pbsubstreams.Module_KindStore)}}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	require.Eventually(t, holds, harness.Patience, 2*time.Millisecond, what)
}

// rig is a client, its server, and a receiver that keeps the chain that it is given.
type rig struct {
	*scripted.Server
	t      *testing.T
	client *stream.Client
	before func(extractor.Block) error

	mu     sync.Mutex
	blocks []extractor.Block
	undos  []uint64
	log    bytes.Buffer
}

func newRig(t *testing.T, o scripted.Options, configure ...func(*stream.Config)) *rig {
	t.Helper()
	t.Parallel()
	if o.Payload == nil {
		o.Payload = label
	}
	r := &rig{Server: scripted.Start(t, o), t: t}
	config := stream.Config{
		Endpoint:     r.Endpoint(),
		Modules:      scripted.Package(new(wrapperspb.StringValue).ProtoReflect().Descriptor(), o.First).GetModules(),
		OutputModule: scripted.Module,
		MaxRetries:   2,
		Log:          slog.New(slog.NewTextHandler(r, nil)),
	}
	for _, change := range configure {
		change(&config)
	}
	var err error
	r.client, err = stream.New(config)
	require.NoError(t, err)
	return r
}

func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) hasLogged(text string) bool { return strings.Contains(r.logged(), text) }

func (r *rig) Block(b extractor.Block) error {
	if r.before != nil {
		if err := r.before(b); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blocks = append(r.blocks, b)
	return nil
}

func (r *rig) Undo(u extractor.Undo) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.undos = append(r.undos, u.Number)
	r.blocks = slices.DeleteFunc(r.blocks, func(b extractor.Block) bool { return b.Number > u.Number })
	return nil
}

func (r *rig) received() []extractor.Block {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.blocks)
}

func (r *rig) backfill(start, stop uint64) error {
	return r.client.Stream(r.t.Context(), extractor.Request{Start: start, Stop: stop, FinalOnly: true}, r)
}

func (r *rig) checkChain(chain stream.Chain) error {
	info, err := r.client.Info(r.t.Context())
	require.NoError(r.t, err)
	return r.client.CheckChain(r.t.Context(), info, chain)
}

// follow streams with no stop until the test ends.
func (r *rig) follow(req extractor.Request) {
	req.Stop = span.Open
	done := make(chan error)
	go func() { done <- r.client.Stream(r.t.Context(), req, r) }()
	r.t.Cleanup(func() { assert.ErrorIs(r.t, <-done, context.Canceled) })
}

// awaitChain waits for the canonical block last, and requires the canonical chain up to it.
func (r *rig) awaitChain(first, last uint64) {
	r.t.Helper()
	var want, got []string
	for n := first; n <= last; n++ {
		want = append(want, string(label(n, r.Canonical(n).Fork)))
	}
	eventually(r.t, "block "+want[len(want)-1], func() bool {
		got = nil
		for _, b := range r.received() {
			got = append(got, string(b.Payload))
		}
		return slices.Contains(got, want[len(want)-1])
	})
	require.Equal(r.t, want, got)
}

func (r *rig) starts() (from []uint64) {
	for _, req := range r.Requests() {
		from = append(from, req.From)
	}
	return from
}

func (r *rig) firstLive() uint64 {
	blocks := r.received()
	i := slices.IndexFunc(blocks, func(b extractor.Block) bool { return b.Live })
	require.GreaterOrEqual(r.t, i, 0, "no block is live")
	require.False(r.t, slices.ContainsFunc(blocks[i:], func(b extractor.Block) bool { return !b.Live }))
	return blocks[i].Number
}
