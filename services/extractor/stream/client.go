// Package stream is the extractor's Substreams source: a client of
// sf.substreams.rpc.v2.Stream/Blocks that resumes by cursor, and that hands on
// only an orderly stream, whatever the connection and the server do.
//
//	client, err := stream.New(config)
//	info, err := client.Info(ctx)
//	err = client.CheckChain(ctx, info, chain)
//	err = client.CheckHistory(ctx, info)
//	start, err := client.ResolveStart(ctx, -100)
//	err = client.Stream(ctx, extractor.Request{Start: start, Stop: span.Open}, receiver)
package stream

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	pbsubstreams "github.com/streamingfast/substreams/pb/sf/substreams/v1"
)

// Defaults for [Config]. Twenty retries outlast some five minutes of outage.
const (
	DefaultMaxRetries   = 20
	DefaultStallTimeout = 2 * time.Minute
)

// Config says what to stream, from where, and how patiently.
type Config struct {
	// Endpoint is host:port or https://host[:port] for TLS, or http://host[:port] for none.
	Endpoint string
	// Plaintext turns TLS off, and Insecure only its verification.
	Plaintext, Insecure bool
	// APIKey wins over Token.
	APIKey, Token string
	// Headers are extra metadata, each "Name: value".
	Headers []string
	// Compression is one of [Compressions]. Empty is [AutoCompression].
	Compression string
	UserAgent   string

	// Modules is OutputModule and its ancestors, with network and params applied.
	Modules         *pbsubstreams.Modules
	OutputModule    string
	DevelopmentMode bool
	// FirstBlock is where the chain itself begins, so that an endpoint lacks nothing
	// below it. It is at least 1: many chains count from 1, and block 0 holds no transaction.
	FirstBlock uint64

	// MaxRetries bounds the failures in a row that bring no progress. Negative is
	// no bound. To wait for a turn or for the chain is no failure.
	MaxRetries int
	// StallTimeout is how long the server may show no sign of work. Zero is [DefaultStallTimeout].
	StallTimeout time.Duration
	// LimitProcessedBlocks refuses a request that costs the provider more. Zero is no limit.
	LimitProcessedBlocks uint64

	Log *slog.Logger
	// OnProgress and OnRetry may be nil. They run on the streaming goroutine.
	OnProgress func(Progress)
	OnRetry    func(cause error, wait time.Duration)
}

// Client streams one module from one endpoint. It holds no connection between
// calls, so it needs no closing, and it is safe for concurrent use.
type Client struct {
	config   Config
	endpoint *endpoint
	output   *pbsubstreams.Module
	log      *slog.Logger
}

// New checks config. It does not connect.
func New(config Config) (*Client, error) {
	if config.StallTimeout < 0 {
		return nil, errors.New("--stall-timeout must be above zero")
	}
	config.StallTimeout = cmp.Or(config.StallTimeout, DefaultStallTimeout)
	config.FirstBlock = max(config.FirstBlock, 1)
	endpoint, err := newEndpoint(config)
	if err != nil {
		return nil, err
	}
	c := &Client{config: config, endpoint: endpoint, log: cmp.Or(config.Log, slog.New(slog.DiscardHandler))}
	for _, m := range config.Modules.GetModules() {
		if m.GetName() == config.OutputModule {
			c.output = m
		}
	}
	if c.output.GetKindMap() == nil {
		return nil, fmt.Errorf("the package has no map module %q", config.OutputModule)
	}
	return c, nil
}

// Address is the endpoint's host and port.
func (c *Client) Address() string { return c.endpoint.address }
