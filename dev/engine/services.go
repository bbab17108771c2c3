package main

import (
	"context"
	"log"
	"net"
	"sync"

	"github.com/streamingfast/bstream/blockstream"
	"github.com/streamingfast/bstream/hub"
	pbbstream "github.com/streamingfast/bstream/pb/sf/bstream/v1"
	"github.com/streamingfast/dstore"
	pbfirehose "github.com/streamingfast/pbgo/sf/firehose/v2"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
)

// relayer hands live blocks to tier1.
type relayer struct {
	*blockstream.Server
	address string
	// subscribed is closed once tier1 listens. A block pushed before then is lost.
	subscribed chan struct{}
}

func startRelayer() (*relayer, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &relayer{address: listener.Addr().String(), subscribed: make(chan struct{})}
	// The server tells of a subscriber only in its log.
	notify := sync.OnceFunc(func() { close(r.subscribed) })
	core, _ := observer.New(zap.InfoLevel)
	r.Server = blockstream.NewUnmanagedServer(blockstream.ServerOptionWithLogger(zap.New(core, zap.Hooks(func(e zapcore.Entry) error {
		if e.Message == "subscribed" {
			notify()
		}
		return nil
	}))))
	server := grpc.NewServer()
	pbbstream.RegisterBlockStreamServer(server, r.Server)
	go func() { log.Fatal("the relayer stopped: ", server.Serve(listener)) }()
	return r, nil
}

// info answers the call by which a client learns which chain it is talking to.
type info struct {
	network string
	first   *pbbstream.Block
}

func (info) Init(context.Context, *hub.ForkableHub, dstore.Store, dstore.Store, *zap.Logger) error {
	return nil
}

func (i info) Info(context.Context, *pbfirehose.InfoRequest) (*pbfirehose.InfoResponse, error) {
	return &pbfirehose.InfoResponse{
		ChainName:               i.network,
		FirstStreamableBlockNum: i.first.Number,
		FirstStreamableBlockId:  i.first.Id,
		BlockIdEncoding:         pbfirehose.InfoResponse_BLOCK_ID_ENCODING_HEX,
	}, nil
}
