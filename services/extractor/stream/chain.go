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

// ErrWrongChain matches an endpoint that serves another chain, or that cannot show that it does not.
var ErrWrongChain = errors.New("wrong chain")

// Chain is the chain that an endpoint should serve.
type Chain struct {
	Name string
	// Hash is the hash of block Number in hex, or empty if none is known.
	Number uint64
	Hash   string
	// Custom marks a user's own chain, which may go unchecked if it has no Hash.
	Custom bool
}

// CheckChain refuses an endpoint that serves another chain. The known block's
// hash decides. If there is none, or the endpoint's history lacks it, the name
// in the endpoint's info decides. An endpoint that can tell neither is refused,
// except for a custom chain with no known block, which gets a warning.
func (c *Client) CheckChain(ctx context.Context, chain Chain) error {
	info, err := c.info(ctx)
	if err != nil {
		return err
	}
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w: endpoint %s %s", ErrWrongChain, c.Address(), fmt.Sprintf(format, args...))
	}
	served := "another chain"
	if info.GetChainName() != "" {
		served = fmt.Sprintf("%q", info.GetChainName())
	}

	if chain.Hash != "" {
		switch hash, err := c.hashOf(ctx, chain.Number, info); {
		case err != nil:
			return err
		case bareHex(hash) == bareHex(chain.Hash):
			return nil
		case hash != "":
			return refuse("serves %s, whose block %d is %s, and on %s it is %s: change --endpoint or --chain",
				served, chain.Number, hash, chain.Name, bareHex(chain.Hash))
		}
	}
	names := append([]string{info.GetChainName()}, info.GetChainNameAliases()...)
	switch {
	case slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, chain.Name) }):
		return nil
	case info.GetChainName() != "":
		return refuse("serves %s, not %q: change --endpoint or --chain, or give the chain's file a known block that the endpoint has", served, chain.Name)
	case chain.Custom && chain.Hash == "":
		c.log.Warn("cannot check the endpoint's chain: it gives no name, and the chain's file has no known block", "chain", chain.Name)
		return nil
	}
	return refuse("gives no chain name and has no known block of %s: change --endpoint, or give --chain a file with a known block that it has", chain.Name)
}

func bareHex(hash string) string { return strings.TrimPrefix(strings.ToLower(hash), "0x") }

// info returns nil if the endpoint does not offer the call.
func (c *Client) info(ctx context.Context) (info *pbfirehose.InfoResponse, err error) {
	ask := func(ctx context.Context, conn *grpc.ClientConn) (err error) {
		ctx, cancel := context.WithTimeout(ctx, min(c.config.StallTimeout, probePatience))
		defer cancel()
		info, err = pbrpc.NewEndpointInfoClient(conn).Info(ctx, new(pbfirehose.InfoRequest))
		if slices.Contains([]codes.Code{codes.OK, codes.Unimplemented, codes.NotFound, codes.PermissionDenied}, status.Code(err)) {
			return nil
		}
		return c.endpoint.explain(err)
	}
	err = c.retry(ctx, func() (bool, error) { return false, c.endpoint.connect(ctx, ask) })
	return info, err
}

// hashOf returns the empty string if the endpoint does not have the block.
func (c *Client) hashOf(ctx context.Context, number uint64, info *pbfirehose.InfoResponse) (string, error) {
	if first := info.GetFirstStreamableBlockNum(); number < first {
		return "", nil
	} else if number == first && info.GetFirstStreamableBlockId() != "" {
		return info.GetFirstStreamableBlockId(), nil
	}
	// A server would wait for a block above its head. One with no live source cannot say where that is.
	if t, err := c.tip(ctx); err == nil && t.head < number {
		return "", nil
	}
	var block *pbrpc.BlockScopedData
	err := c.retry(ctx, func() (_ bool, err error) {
		block, err = c.probe(ctx, int64(number))
		return false, err
	})
	if refusal, ok := errors.AsType[*ServerError](err); ok && refusal.Code == codes.InvalidArgument || errors.Is(err, errNoBlock) {
		return "", nil
	}
	if err != nil || block.GetClock().GetNumber() != number {
		return "", err
	}
	return block.GetClock().GetId(), nil
}
