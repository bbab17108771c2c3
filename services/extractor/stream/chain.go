package stream

import (
	"context"
	"errors"
	"fmt"
	"strings"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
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
func (c *Client) CheckChain(ctx context.Context, info Info, chain Chain) error {
	refuse := func(format string, args ...any) error {
		return fmt.Errorf("%w: endpoint %s %s", ErrWrongChain, c.Address(), fmt.Sprintf(format, args...))
	}
	served := "another chain"
	if len(info.Names) > 0 {
		served = fmt.Sprintf("%q", info.Names[0])
	}

	if chain.Hash != "" {
		switch hash, err := c.hashOf(ctx, chain.Number, info); {
		case err != nil:
			return fmt.Errorf("asking for block %d, to check the chain: %w", chain.Number, err)
		case bareHex(hash) == bareHex(chain.Hash):
			return nil
		case hash != "":
			return refuse("serves %s, whose block %d is %s, and on %s it is %s: change --endpoint or --chain",
				served, chain.Number, hash, chain.Name, bareHex(chain.Hash))
		}
	}
	switch {
	case info.Serves(chain.Name):
		return nil
	case len(info.Names) > 0:
		return refuse("serves %s, not %q: change --endpoint or --chain, or give the chain's file a known block that the endpoint has", served, chain.Name)
	case chain.Custom && chain.Hash == "":
		c.log.Warn("cannot check the endpoint's chain: it gives no name, and the chain's file has no known block", "chain", chain.Name)
		return nil
	}
	return refuse("gives no chain name and has no known block of %s: change --endpoint, or give --chain a file with a known block that it has", chain.Name)
}

func bareHex(hash string) string { return strings.TrimPrefix(strings.ToLower(hash), "0x") }

// hashOf returns the empty string if the endpoint does not have the block.
func (c *Client) hashOf(ctx context.Context, number uint64, info Info) (string, error) {
	if number < info.First {
		return "", nil
	} else if number == info.First && info.firstHash != "" {
		return info.firstHash, nil
	}
	// A server would wait for a block above its head. One with no live source cannot say where that is.
	if t, err := await(ctx, c, func() (tip, error) { return c.tip(ctx) }); err == nil && t.head < number {
		return "", nil
	}
	req := probeRequest(int64(number))
	req.StopBlockNum = number + 1
	block, err := retry(ctx, c, func(func()) (*pbrpc.BlockScopedData, error) { return c.probe(ctx, req) })
	if isInvalid(err, "") || errors.Is(err, errNoBlock) {
		return "", nil
	}
	if err != nil || block.GetClock().GetNumber() != number {
		return "", err
	}
	return block.GetClock().GetId(), nil
}
