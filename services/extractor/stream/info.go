package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	pbfirehose "github.com/streamingfast/pbgo/sf/firehose/v2"
	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Info is what an endpoint says of itself. The zero value is one that says nothing.
type Info struct {
	// Names is its chain's name and then the aliases, in lower case.
	Names []string
	// First is the lowest block that it can stream.
	First uint64

	firstHash string
	answered  bool
}

// Serves reports whether chain is one of the names, in any letter case.
func (i Info) Serves(chain string) bool { return slices.Contains(i.Names, ChainName(chain)) }

// ChainName writes a name as [Info] does.
func ChainName(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// Info asks the endpoint about itself, which takes no stream.
func (c *Client) Info(ctx context.Context) (Info, error) {
	var answer *pbfirehose.InfoResponse
	ask := func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		ctx, cancel := context.WithTimeout(ctx, min(c.config.StallTimeout, probePatience))
		defer cancel()
		answer, err = pbrpc.NewEndpointInfoClient(conn).Info(ctx, new(pbfirehose.InfoRequest))
		if slices.Contains([]codes.Code{codes.OK, codes.Unimplemented, codes.NotFound, codes.PermissionDenied}, status.Code(err)) {
			return nil
		}
		return c.endpoint.explain(err)
	}
	if _, err := retry(ctx, c, func(func()) (any, error) { return nil, c.endpoint.connect(ctx, ask) }); err != nil {
		return Info{}, fmt.Errorf("asking for the endpoint's info: %w", err)
	}
	info := Info{First: answer.GetFirstStreamableBlockNum(), firstHash: answer.GetFirstStreamableBlockId(), answered: answer != nil}
	for _, name := range append([]string{answer.GetChainName()}, answer.GetChainNameAliases()...) {
		if ChainName(name) != "" && !info.Serves(name) {
			info.Names = append(info.Names, ChainName(name))
		}
	}
	return info, nil
}

// ShortHistoryError is an endpoint that lacks a store's first blocks. A server
// would build the store from those that it has, and say nothing.
type ShortHistoryError struct {
	Store string
	// Initial is the store's first block, and First the endpoint's.
	Initial, First uint64
}

func (e *ShortHistoryError) Error() string {
	return fmt.Sprintf("the endpoint's history begins at block %d, so store %s would lack all from block %d up to there", e.First, e.Store, e.Initial)
}

// CheckHistory returns a [*ShortHistoryError] unless the endpoint has every block that the stores need.
func (c *Client) CheckHistory(ctx context.Context, info Info) (err error) {
	var lowest *ShortHistoryError
	for _, m := range c.config.Modules.GetModules() {
		if m.GetKindStore() != nil && (lowest == nil || m.GetInitialBlock() < lowest.Initial) {
			lowest = &ShortHistoryError{Store: m.GetName(), Initial: m.GetInitialBlock(), First: info.First}
		}
	}
	if lowest == nil {
		return nil
	}
	if !info.answered {
		if lowest.First, err = c.firstBlock(ctx); err != nil {
			return fmt.Errorf("finding where the endpoint's history begins: %w", err)
		}
	}
	if lowest.First > max(lowest.Initial, c.config.FirstBlock) {
		return lowest
	}
	return nil
}

// firstBlock asks for block 0, which to a server means the first that it has.
func (c *Client) firstBlock(ctx context.Context) (uint64, error) {
	return retry(ctx, c, func(func()) (uint64, error) {
		block, err := c.probe(ctx, probeRequest(0))
		if errors.Is(err, errNoBlock) {
			err = transient(err)
		}
		return block.GetClock().GetNumber(), err
	})
}
