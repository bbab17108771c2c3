package loader

import (
	"context"
	"net"
	"runtime/debug"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/auth"
	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/recovery"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
)

const (
	// maxMessageSize bounds an OpenRequest's descriptors. Rows come in smaller pieces.
	maxMessageSize = 16 << 20
	// streamWindow is what an extractor may send ahead of the database.
	streamWindow            = 4 << 20
	readBuffer              = 256 << 10
	maxStreamsPerConnection = 64
	// shutdownGrace is how long segments in flight get to commit. One that is cut off is sent again.
	shutdownGrace = 10 * time.Second
)

// Serve answers on listener until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener, options ...grpc.ServerOption) error {
	defer s.constraints.Start(ctx)()
	recovered := recovery.WithRecoveryHandler(func(p any) error {
		s.log.Error("panic in a request", "panic", p, "stack", string(debug.Stack()))
		return status.Error(codes.Internal, "the loader failed: see its log")
	})
	server := grpc.NewServer(append([]grpc.ServerOption{
		grpc.ForceServerCodecV2(newWireCodec()),
		grpc.ReadBufferSize(readBuffer),
		grpc.MaxRecvMsgSize(maxMessageSize),
		grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(2 * streamWindow),
		// An extractor that vanishes in mid-segment must not keep a connection for long.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 15 * time.Second, Timeout: 20 * time.Second, MaxConnectionAge: s.config.ConnectionAge}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.WaitForHandlers(true),
		grpc.StatsHandler(otelgrpc.NewServerHandler(otelgrpc.WithFilter(filters.Not(filters.HealthCheck())))),
		grpc.ChainUnaryInterceptor(recovery.UnaryServerInterceptor(recovered), auth.UnaryServerInterceptor(s.authenticate)),
		grpc.ChainStreamInterceptor(recovery.StreamServerInterceptor(recovered), auth.StreamServerInterceptor(s.authenticate)),
	}, options...)...)

	loaderv1.RegisterLoaderServiceServer(server, s)
	loaderv1.RegisterConstraintsServiceServer(server, s.constraints)
	reflection.Register(server)
	healthServer := health.NewServer()
	for service := range server.GetServiceInfo() {
		healthServer.SetServingStatus(service, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(server, healthServer)

	served := make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	select {
	case err := <-served:
		return err
	case <-ctx.Done():
	}
	healthServer.Shutdown()
	defer time.AfterFunc(shutdownGrace, server.Stop).Stop()
	server.GracefulStop()
	return nil
}
