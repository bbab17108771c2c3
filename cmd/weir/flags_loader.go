package main

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/spf13/pflag"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/services/loader"
)

// loaderConn is a connection to a loader, in this process or another.
type loaderConn struct {
	*grpc.ClientConn
	// The rest is set only for a loader in this process.
	database db.Database
	server   *loader.Server
	stop     func()
}

// drain lets a loader in this process finish what it does in the background, unless ctx ends.
func (c *loaderConn) drain(ctx context.Context) {
	if c.server != nil {
		defer context.AfterFunc(ctx, c.stop)()
		c.server.Drain()
	}
}

// Close also ends a loader in this process.
func (c *loaderConn) Close() {
	_ = c.ClientConn.Close()
	if c.stop != nil {
		c.stop()
	}
}

func dialLoader(target string, options ...grpc.DialOption) (*grpc.ClientConn, error) {
	reconnect := backoff.DefaultConfig
	reconnect.BaseDelay, reconnect.MaxDelay = 100*time.Millisecond, 3*time.Second
	return grpc.NewClient(target, append(options,
		grpc.WithUserAgent(userAgent()),
		grpc.WithWriteBufferSize(256<<10),
		// One replica at a time, because a ClickHouse range that changes its loader must be fenced anew.
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"pick_first": {"shuffleAddressList": true}}]}`),
		grpc.WithDisableServiceConfig(),
		grpc.WithStatsHandler(otelgrpc.NewClientHandler()),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: reconnect, MinConnectTimeout: 10 * time.Second}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 20 * time.Second}),
	)...)
}

// startLoader runs a loader in this process. It is reached through memory, so it opens no port.
func (f *databaseFlags) startLoader(ctx context.Context, a *app) (*loaderConn, error) {
	database, err := f.connect(ctx, a)
	if err != nil {
		return nil, err
	}
	listener := bufconn.Listen(1 << 20)
	conn, err := dialLoader("passthrough:loader",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	if err != nil {
		database.Close()
		return nil, err
	}
	// It outlives a signal, so that its client decides how the run ends.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	server, stopped := loader.New(f.loaderConfig(database, a)), make(chan struct{})
	go func() {
		defer close(stopped)
		defer database.Close()
		_ = server.Serve(serving, listener) // Accepting from memory cannot fail.
	}()
	return &loaderConn{ClientConn: conn, database: database, server: server, stop: func() { stopServing(); <-stopped }}, nil
}

// eitherLoaderFlags serve the commands that ask a running loader, or start one of their own.
type eitherLoaderFlags struct {
	remote                  remoteFlags
	local                   databaseFlags
	remoteGroup, localGroup *pflag.FlagSet
}

func (f *eitherLoaderFlags) register(flags *pflag.FlagSet) {
	f.remoteGroup = flagGroup(flags, f.remote.register)
	f.localGroup = flagGroup(flags, f.local.register)
}

func (f *eitherLoaderFlags) connect(ctx context.Context, a *app) (*loaderConn, error) {
	if f.remote.address != "" && (f.remoteGroup.Changed("loader") || !f.localGroup.Changed("dsn")) {
		if err := refuseTyped(f.localGroup, "with --loader"); err != nil {
			return nil, err
		}
		return f.remote.dial()
	}
	if err := refuseTyped(f.remoteGroup, "without --loader"); err != nil {
		return nil, err
	}
	return f.local.startLoader(ctx, a)
}

// plainly drops gRPC's wrapping from a loader's answer.
func plainly(err error) error { return errors.New(status.Convert(err).Message()) }
