// Package scripted is a Substreams server for tests and benchmarks. It runs no
// WebAssembly: a function gives each block's output, and the caller moves the
// chain and injects the faults.
//
//	server := scripted.Start(t, scripted.Options{Head: 1000, FinalityLag: 10, Payload: rows})
//	pkg := scripted.WritePackage(t, descriptor, 0)
//	server.FailAt(500, status.Error(codes.Unavailable, "restarting"))
//	// run: weir sink pkg -e server.Endpoint() ...
//	server.Reorg(3, 4)
//
// It follows a real server in what a client can see: cursors, the handoff,
// sparse cached output, undo on a forked-out cursor, and what it refuses.
package scripted

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/mostynb/go-grpc-compression/experimental/s2"
	"github.com/mostynb/go-grpc-compression/zstd"
	pbfirehose "github.com/streamingfast/pbgo/sf/firehose/v2"
	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// maxRequestSize is a provider's limit on a package's code.
const maxRequestSize = 300 << 20

// Options describes a chain and its endpoint.
type Options struct {
	// First and Head are the lowest and the highest block at the start.
	First, Head uint64
	// FinalityLag is how many blocks at the head a reorg could still remove.
	FinalityLag uint64
	// Payload is a block's output. Fork is 0 at first, and rises with each reorg
	// for the blocks made from then on. Streams call it concurrently, and never
	// change the result. A final block with no output is left out of a backfill.
	Payload func(number uint64, fork int) []byte
	// Clock is a block's hash and time. The default is [Clock].
	Clock func(number uint64, fork int) (hash string, at time.Time)
	// RealCursors gives cursors the form that a provider's have, which `substreams sink` insists on.
	RealCursors bool
	// Handoff, if set, caps where cached output ends. By default it ends at finality.
	Handoff uint64
	// Skips, if set, says which numbers the chain has no block for.
	Skips func(number uint64) bool
	// EndsAtHead ends a stream cleanly where it would wait for the chain, as a server with no live source does.
	EndsAtHead bool
	// Heartbeat, if set, is how often a stream that waits for the chain gets an empty progress message.
	Heartbeat time.Duration
	// Session, if set, may change the session of each call but the probes.
	Session func(*pbrpc.SessionInit)
	// MaxStreams, if set, is how many streams the plan allows at once, probes too.
	MaxStreams int

	// ChainName is what the info call answers. Empty leaves that call out.
	ChainName    string
	ChainAliases []string
	// Token and APIKey, if either is set, are the credentials that it accepts.
	Token, APIKey string
	// TLS serves [Server.Certificate].
	TLS bool
	// Compressions is those that it has. The default is s2, zstd and gzip.
	Compressions []string
	// NoCompression sends plain messages whatever the client accepts.
	NoCompression bool
}

// Server is a running endpoint on loopback. Its methods are safe for concurrent use.
type Server struct {
	options Options
	address string
	tls     *identity

	mu       sync.Mutex
	grpc     *grpc.Server
	chain    chain
	moved    chan struct{} // closed and replaced whenever the chain moves
	requests []*Request
	// streams counts the open ones, and turnedAway those that MaxStreams has refused.
	streams, turnedAway int
	refusesCursors      bool
	faults              map[uint64][]func(context.Context) error
	scripts             []func(*Call) error
}

// Start runs a server until the test ends.
func Start(t testing.TB, o Options) *Server {
	t.Helper()
	s, err := New(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Stop)
	return s
}

// New runs a server until Stop.
func New(o Options) (s *Server, err error) {
	if o.Payload == nil {
		return nil, errors.New("scripted: Options.Payload is required")
	}
	if o.Clock == nil {
		o.Clock = Clock
	}
	if o.Compressions == nil {
		o.Compressions = []string{s2.Name, zstd.Name, gzip.Name}
	}
	s = &Server{options: o, address: "127.0.0.1:0", moved: make(chan struct{}), faults: map[uint64][]func(context.Context) error{}}
	s.chain = chain{lag: o.FinalityLag, final: o.First}.withHead(o.Head)
	if o.TLS {
		if s.tls, err = newIdentity(); err != nil {
			return nil, err
		}
	}
	return s, s.Restart()
}

// Stop cuts every connection and stops listening. The chain can still move.
func (s *Server) Stop() {
	s.mu.Lock()
	running := s.grpc
	s.grpc = nil
	s.mu.Unlock()
	if running != nil {
		running.Stop()
	}
}

// Restart cuts every connection, and listens on the same address again.
func (s *Server) Restart() error {
	s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		return err
	}
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(newCodec()), grpc.MaxRecvMsgSize(maxRequestSize),
		grpc.WriteBufferSize(256 << 10), grpc.WaitForHandlers(true),
	}
	if s.tls != nil {
		options = append(options, grpc.Creds(s.tls.credentials))
	}
	server := grpc.NewServer(options...)
	pbrpc.RegisterStreamServer(server, service{s})
	if s.options.ChainName != "" {
		pbrpc.RegisterEndpointInfoServer(server, service{s})
	}
	s.grpc, s.address = server, listener.Addr().String()
	go func() { _ = server.Serve(listener) }() // it ends with Stop
	return nil
}

// Address is the server's host and port.
func (s *Server) Address() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.address
}

// Endpoint is the server as -e takes it, with http:// or https://.
func (s *Server) Endpoint() string {
	if s.tls != nil {
		return "https://" + s.Address()
	}
	return "http://" + s.Address()
}

// Certificate is the self-signed certificate, in PEM, of a server with TLS.
func (s *Server) Certificate() []byte { return s.tls.certificate }

// service keeps the gRPC methods out of Server's own.
type service struct{ *Server }

func (s service) Info(ctx context.Context, _ *pbfirehose.InfoRequest) (*pbfirehose.InfoResponse, error) {
	first, _ := s.options.Clock(s.options.First, 0)
	return &pbfirehose.InfoResponse{
		ChainName:               s.options.ChainName,
		ChainNameAliases:        s.options.ChainAliases,
		FirstStreamableBlockNum: s.options.First,
		FirstStreamableBlockId:  first,
	}, s.authenticate(ctx)
}

// admit takes one of the plan's streams, which release gives back.
func (s *Server) admit() (release func(), err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.options.MaxStreams > 0 && s.streams == s.options.MaxStreams {
		s.turnedAway++
		return nil, status.Error(codes.ResourceExhausted, "Concurrent stream limit exceeded")
	}
	s.streams++
	return func() { s.record(func() { s.streams-- }) }, nil
}

// TurnedAway counts the calls that MaxStreams has refused. They are in no other record.
func (s *Server) TurnedAway() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.turnedAway
}

// compression is the first that the server has of those that the client accepts.
func (s *Server) compression(ctx context.Context) string {
	accepted, _ := grpc.ClientSupportedCompressors(ctx) // It fails only outside a call.
	for _, name := range accepted {
		if slices.Contains(s.options.Compressions, name) && !s.options.NoCompression {
			return name
		}
	}
	return encoding.Identity
}

// authenticate echoes what it refuses, as a careless server would.
func (s *Server) authenticate(ctx context.Context) error {
	o := s.options
	tokens, keys := metadata.ValueFromIncomingContext(ctx, "authorization"), metadata.ValueFromIncomingContext(ctx, "x-api-key")
	if o.Token+o.APIKey == "" || slices.Contains(tokens, "Bearer "+o.Token) || slices.Contains(keys, o.APIKey) {
		return nil
	}
	return status.Errorf(codes.Unauthenticated, "invalid credentials %v", slices.Concat(tokens, keys))
}
