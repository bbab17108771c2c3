package audit

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"

	"github.com/weir-data/weir/db"
	"github.com/weir-data/weir/pkg/ethnode"
	"github.com/weir-data/weir/pkg/poolstate"
	"github.com/weir-data/weir/pkg/span"
)

const balanceOfSelector = "0x70a08231"

var (
	addressText = regexp.MustCompile(`^0x[0-9a-f]{40}$`)
	wordText    = regexp.MustCompile(`^0x[0-9a-f]{64}$`)
)

// value is a raw slot or an absolute balance, as a changeset row stores it.
type value struct {
	block          uint64
	pool, protocol string
	isSlot         bool
	// name is the slot's, and key is its key or the balance's token.
	name, key string
	stored    string
}

func (v value) String() string {
	if v.isSlot {
		return fmt.Sprintf("slot %s of pool %s", printable(v.name), printable(v.pool))
	}
	return fmt.Sprintf("the balance of pool %s in token %s", printable(v.pool), printable(v.key))
}

// printable keeps text from a damaged row to one short line.
func printable(text string) string {
	return fmt.Sprintf("%.200s", strings.Join(strings.Fields(text), " "))
}

// call returns the request that should give v, unless damage has left v with no address or key.
func (v value) call(chain *poolstate.Chain) (ethnode.Call, bool) {
	block, holder := fmt.Sprintf("%#x", v.block), v.pool
	if v.protocol == poolstate.V4.String() {
		holder = chain.PoolManager.Address.String()
	}
	switch {
	case !addressText.MatchString(holder):
		return ethnode.Call{}, false
	case v.isSlot:
		return ethnode.Call{Method: "eth_getStorageAt", Params: []any{holder, v.key, block}}, wordText.MatchString(v.key)
	}
	message := map[string]string{"to": v.key, "data": fmt.Sprintf("%s%064s", balanceOfSelector, holder[2:])}
	return ethnode.Call{Method: "eth_call", Params: []any{message, block}}, addressText.MatchString(v.key)
}

// spell writes a node's answer as v would be stored.
func (v value) spell(got ethnode.Answer) string {
	// A contract may return more than the one word.
	digits := strings.TrimPrefix(got.Text(), "0x")
	n, ok := new(big.Int).SetString("0"+digits[:min(len(digits), 64)], 16)
	switch {
	case got.Reverted():
		return "a revert"
	case !ok || !v.isSlot && len(digits) < 64:
		return "no number"
	case v.isSlot:
		return fmt.Sprintf("0x%064x", n)
	}
	return n.String()
}

// Each query takes the table, the first block and the stop.
const (
	postgresValues = `SELECT _block_number_, coalesce(pool, ''), coalesce(protocol, ''),
			is_slot, coalesce(name, ''), coalesce(key, ''), coalesce(stored, '')
		FROM %s, LATERAL (
			SELECT true, s ->> 'name', s ->> 'key', s ->> 'value' FROM unnest(slots) s WHERE s ->> 'source' = 'storage'
			UNION ALL
			SELECT false, '', b ->> 'token', b ->> 'amount' FROM unnest(balances) b WHERE b ->> 'kind' = 'absolute'
		) AS v (is_slot, name, key, stored)
		WHERE _block_number_ >= %d AND _block_number_ < %d`

	clickHouseValues = `SELECT _block_number_, pool, protocol, v.1 = 'storage', v.2, v.3, v.4
		FROM %s ARRAY JOIN arrayConcat(
			arrayMap((source, name, key, word) -> (source, name, ifNull(key, ''), word), "slots.source", "slots.name", "slots.key", "slots.value"),
			arrayMap((kind, token, amount) -> (kind, '', token, amount), "balances.kind", "balances.token", "balances.amount")) AS v
		WHERE _block_number_ >= %d AND _block_number_ < %d AND v.1 IN ('storage', 'absolute')`
)

func readValues(ctx context.Context, rows *db.Reader, blocks span.Span) (values []value, err error) {
	var v value
	query := fmt.Sprintf(map[string]string{"postgres": postgresValues, "clickhouse": clickHouseValues}[rows.Name], rows.Table(poolstate.ChangesetTable), blocks.Start, blocks.Stop)
	err = rows.Each(ctx, query, nil, []any{&v.block, &v.pool, &v.protocol, &v.isSlot, &v.name, &v.key, &v.stored}, func() error {
		values = append(values, v)
		return nil
	})
	slices.SortStableFunc(values, func(a, b value) int { return cmp.Or(cmp.Compare(a.block, b.block), cmp.Compare(a.pool, b.pool)) })
	return values, err
}
