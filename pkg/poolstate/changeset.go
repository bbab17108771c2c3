package poolstate

import (
	"bytes"
	"maps"
	"math/big"
	"slices"
	"strings"

	pb "github.com/weir-data/weir/api/proto/weir/poolstate/v1"
)

// changeset gathers what one block did to each pool.
type changeset struct {
	pools   registry
	changes map[PoolID]*change
	// tokens is those that a Transfer moved into or out of a pool.
	tokens map[Address]*token
}

// change is what the block did to one pool.
type change struct {
	Pool
	// row collects the columns that need no further work.
	row    *pb.PoolChangeset
	lastTx *transaction

	// fromEvents is the state that the events imply. It fills in for slots that were not written, and checks those that were.
	fromEvents state
	// writes is what the block did to each of the protocol's state slots.
	writes [2]*netWrite

	sides       [2]side
	swappers    []Address
	supplyDelta *big.Int
}

// side is a change's part for token0, or for token1.
type side struct {
	volumeIn, volumeOut, fees big.Int
	buyers                    []Address
	holding                   *holding
}

// collectChanges returns a row for each pool that b touches, sorted by pool.
func collectChanges(chain *Chain, b *block, pools registry, events []event) ([]*pb.PoolChangeset, error) {
	set := changeset{pools: pools, changes: map[PoolID]*change{}, tokens: map[Address]*token{}}
	for i := range events {
		set.addEvent(&events[i])
	}
	for i := range b.logs {
		set.addTransfer(&b.logs[i])
	}
	if !b.Base {
		if err := set.readStorage(chain.PoolManager.Address, b.calls); err != nil {
			return nil, err
		}
		for _, t := range set.tokens {
			t.findBalances()
		}
	}

	// Sorted first, so that of two bad pools the same one is always named.
	changes := slices.SortedFunc(maps.Values(set.changes), func(a, b *change) int { return bytes.Compare(a.ID.Bytes(), b.ID.Bytes()) })
	rows := make([]*pb.PoolChangeset, len(changes))
	for i, c := range changes {
		if err := c.check(b.Base); err != nil {
			return nil, err
		}
		rows[i] = c.finish(b.Base)
	}
	return rows, nil
}

func (set *changeset) touch(pool Pool) *change {
	c := set.changes[pool.ID]
	if c == nil {
		c = &change{Pool: pool, row: &pb.PoolChangeset{}}
		set.changes[pool.ID] = c
	}
	return c
}

func (set *changeset) addEvent(e *event) {
	// The PoolManager also emits for pools that a partial list leaves out.
	pool, ok := set.pools.Lookup(e.pool)
	if !ok || pool.Protocol != e.key.protocol {
		return
	}
	c := set.touch(pool)
	if c.lastTx != e.tx {
		c.lastTx = e.tx
		c.row.TxCount++
	}
	if e.apply != nil {
		e.apply(c, e)
	}
}

func (c *change) finish(base bool) *pb.PoolChangeset {
	row, side0, side1 := c.row, &c.sides[0], &c.sides[1]
	row.Protocol, row.Pool = c.Protocol.String(), c.ID.String()
	row.Token0, row.Token1 = c.Token0.String(), c.Token1.String()

	s := c.endState(base)
	row.SqrtPriceX96, row.Tick = uint256Text(s[sqrtPrice]), int256Text(s[tick])
	row.Liquidity, row.TotalSupply = uint256Text(s[liquidity]), uint256Text(s[totalSupply])
	row.ProtocolFee, row.LpFee = uint256Text(s[protocolFee]), uint256Text(s[lpFee])
	row.Reserve0, row.Reserve1 = uint256Text(s[reserve0]), uint256Text(s[reserve1])

	row.TotalSupplyDelta = int256Text(c.supplyDelta)
	row.Volume0In, row.Volume0Out = uint256Text(&side0.volumeIn), uint256Text(&side0.volumeOut)
	row.Volume1In, row.Volume1Out = uint256Text(&side1.volumeIn), uint256Text(&side1.volumeOut)
	row.Swappers, row.Buyers0, row.Buyers1 = distinct(c.swappers), distinct(side0.buyers), distinct(side1.buyers)
	if c.Protocol == V4 {
		row.Fees0, row.Fees1 = uint256Text(&side0.fees), uint256Text(&side1.fees)
	}

	for i, token := range c.tokens() {
		if h := c.sides[i].holding; h != nil {
			row.Balances = append(row.Balances, h.balance(token))
		}
	}
	slices.SortFunc(row.Balances, func(a, b *pb.Balance) int { return strings.Compare(a.GetToken(), b.GetToken()) })
	return row
}

// uint256Text is n for a UInt256 column: NULL if n is unknown, or would wrap.
func uint256Text(n *big.Int) *string {
	if n == nil || n.Sign() < 0 || n.BitLen() > 256 {
		return nil
	}
	return new(n.String())
}

var minInt256 = new(big.Int).Neg(powerOfTwo(255))

// int256Text is n for an Int256 column: NULL if n is unknown, or would wrap.
func int256Text(n *big.Int) *string {
	if n == nil || n.BitLen() > 255 && n.Cmp(minInt256) != 0 {
		return nil
	}
	return new(n.String())
}

func distinct(addresses []Address) []string {
	slices.SortFunc(addresses, func(a, b Address) int { return bytes.Compare(a[:], b[:]) })
	var texts []string
	for _, a := range slices.Compact(addresses) {
		texts = append(texts, a.String())
	}
	return texts
}
