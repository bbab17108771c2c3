// Command engine is a Substreams endpoint for tests: the real tier1 and tier2 of
// github.com/streamingfast/substreams, with a relayer and a merger to feed them.
//
// It reads Firehose Ethereum blocks from standard input, each after its length as a
// varint. The first -history of them are the chain so far; once those are stored, it
// serves. Each later block is pushed live, and may fork. It exits when the input ends.
package main

import (
	"bufio"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/streamingfast/bstream"
	"github.com/streamingfast/dauth"
	null "github.com/streamingfast/dauth/null"
	"github.com/streamingfast/dauth/trust"
	"github.com/streamingfast/dmetering"
	"github.com/streamingfast/dmetrics"
	"github.com/streamingfast/dsession/local"
	"github.com/streamingfast/substreams/app"
	"go.uber.org/zap"
)

var (
	dir      = flag.String("dir", "", "folder for the blocks and the engine's cache")
	port     = flag.Int("port", 0, "loopback port of the endpoint")
	network  = flag.String("network", "test", "chain name that the endpoint reports")
	history  = flag.Int("history", 1, "blocks to store before serving")
	finality = flag.Uint64("finality", 12, "blocks below the head at which a block is final")
	streams  = flag.Int("streams", 100, "streams that a client may have open at once")
)

func main() {
	flag.Parse()
	if err := run(bufio.NewReader(os.Stdin)); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func run(input *bufio.Reader) error {
	chain, err := newChain(*dir, *finality)
	if err != nil {
		return err
	}
	for range *history {
		if _, err := chain.read(input); err != nil {
			return err
		}
	}
	bstream.GetProtocolFirstStreamableBlock = chain.first.Number

	relayer, err := startRelayer()
	if err != nil {
		return err
	}
	if err := serve(chain, relayer.address); err != nil {
		return err
	}
	<-relayer.subscribed
	for {
		block, err := chain.read(input)
		if err != nil {
			return err
		}
		if err := relayer.PushBlock(block); err != nil {
			return err
		}
	}
}

func serve(chain *chain, relayer string) error {
	null.Register()
	trust.Register()
	dmetering.RegisterNull()
	logger, err := zap.NewDevelopment(zap.IncreaseLevel(zap.WarnLevel), zap.AddStacktrace(zap.PanicLevel))
	if err != nil {
		return err
	}
	auth, err := dauth.New("null://", logger)
	if err != nil {
		return err
	}
	workers, err := freeAddress()
	if err != nil {
		return err
	}
	sessions, err := local.NewLocalSessionPool(fmt.Sprintf("local://?max_sessions=1000&max_sessions_per_organization=%d", *streams), logger)
	if err != nil {
		return err
	}
	metrics := dmetrics.NewSet()
	shuttingDown := func() bool { return false }
	config2 := app.NewDefaultTier2Config()
	config2.GRPCListenAddr, config2.TmpDir = workers, *dir
	tier2 := app.NewTier2(logger, config2, &app.Tier2Modules{CheckPendingShutDown: shuttingDown})
	tier1 := app.NewTier1(logger, &app.Tier1Config{
		GRPCListenAddr:        fmt.Sprintf("127.0.0.1:%d", *port),
		MeteringConfig:        "null://",
		MergedBlocksStoreURL:  filepath.Join(*dir, mergedFolder),
		OneBlocksStoreURL:     filepath.Join(*dir, singleFolder),
		ForkedBlocksStoreURL:  filepath.Join(*dir, singleFolder),
		BlockStreamAddr:       relayer,
		BlockType:             blockType,
		TmpDir:                *dir,
		StateStoreURL:         filepath.Join(*dir, "cache"),
		StateBundleSize:       bundleSize,
		MaxSubrequests:        2,
		SubrequestsEndpoint:   workers,
		SubrequestsPlaintext:  true,
		EnforceCompression:    true,
		BlockExecutionTimeout: time.Minute,
		OutputBufferSize:      100,
	}, &app.Tier1Modules{
		Authenticator:         auth,
		SessionPool:           sessions,
		CheckPendingShutDown:  shuttingDown,
		HeadTimeDriftMetric:   metrics.NewHeadTimeDrift("engine"),
		HeadBlockNumberMetric: metrics.NewHeadBlockNumber("engine"),
		InfoServer:            info{*network, chain.first},
	})
	stop := func(err error) { log.Fatal("the engine stopped: ", err) }
	tier1.OnTerminating(stop)
	tier2.OnTerminating(stop)
	return errors.Join(tier2.Run(), tier1.Run())
}

// freeAddress is for tier2, which takes an address and no listener.
func freeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
