package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	loaderv1 "github.com/weir-data/weir/api/proto/weir/loader/v1"
	"github.com/weir-data/weir/services/extractor/stream"
)

const (
	apiKeyVariable   = "SUBSTREAMS_API_KEY"   //nolint:gosec // A variable's name.
	apiTokenVariable = "SUBSTREAMS_API_TOKEN" //nolint:gosec // A variable's name.
)

// streamFlags say how to reach a Substreams endpoint. Credentials come from
// the environment, since any user of the machine can read a command line.
type streamFlags struct {
	stream.Config
	keyVariable, tokenVariable string
}

func (f *streamFlags) register(flags *pflag.FlagSet, recipe *loaderv1.Recipe) {
	flags.StringVarP(&f.Endpoint, "endpoint", "e", "", "Substreams endpoint: `HOST:PORT` or https://HOST for TLS, http://HOST:PORT for none")
	flags.BoolVar(&f.Plaintext, "plaintext", false, "reach the endpoint without TLS")
	flags.BoolVar(&f.Insecure, "insecure", false, "do not verify the endpoint's certificate")
	flags.StringArrayVarP(&f.Headers, "header", "H", nil, "extra `\"Name: value\"` header for the endpoint; repeatable")
	flags.StringVar(&f.keyVariable, "api-key-envvar", apiKeyVariable, "`variable` that holds the API key, which wins over a token")
	flags.StringVar(&f.tokenVariable, "api-token-envvar", apiTokenVariable, "`variable` that holds the API token")
	flags.StringVar(&f.Compression, "compression", stream.AutoCompression, "how the endpoint compresses the stream: s2, zstd, gzip or none; auto is the fastest that it has")
	flags.StringVar(&recipe.EndpointChain, "endpoint-chain", "", "the endpoint's `name` for the chain, where --network is another name for it")
	flags.Uint64Var(&recipe.FirstBlock, "first-block", 0, "the `block` at which the chain itself begins, so that an endpoint lacks nothing below it (default 1)")
	flags.BoolVar(&f.DevelopmentMode, "development-mode", false, "have the provider run blocks one by one, without its output cache")
	flags.IntVar(&f.MaxRetries, "max-retries", stream.DefaultMaxRetries, "reconnections in a row, with no progress, before giving up; -1 never gives up")
	flags.DurationVar(&f.StallTimeout, "stall-timeout", stream.DefaultStallTimeout, "reconnect when the endpoint has shown no block and no work for this long")
	flags.Uint64Var(&f.LimitProcessedBlocks, "limit-processed-blocks", 0, "refuse a range for which the provider must process more `blocks` than this; 0 is no limit")
}

// config returns what the flags say, for a stream that reports to a.
func (f *streamFlags) config(ctx context.Context, a *app) (stream.Config, error) {
	config := f.Config
	config.UserAgent = userAgent()
	config.OnProgress = func(p stream.Progress) { a.provider.Store(&p) }
	config.OnRetry = func(error, time.Duration) { streamRetries.Add(ctx, 1) }
	streamRetries.Add(ctx, 0) // So that the first retry is a rise.
	config.APIKey, config.Token = os.Getenv(f.keyVariable), os.Getenv(f.tokenVariable)
	// The flag's value is not shown: a common slip is to give it the secret itself.
	const unset = "--%s must name an environment variable that is set"
	if f.keyVariable != apiKeyVariable && f.keyVariable != "" && config.APIKey == "" {
		return config, fmt.Errorf(unset, "api-key-envvar")
	}
	if f.tokenVariable != apiTokenVariable && f.tokenVariable != "" && config.Token == "" {
		return config, fmt.Errorf(unset, "api-token-envvar")
	}
	return config, nil
}
