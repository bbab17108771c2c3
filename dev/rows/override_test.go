package rows

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/weir-data/weir/dev/harness"
)

const trades = `message Out { repeated Trade trades = 1; }
	message Trade { option (schema.table) = {name: "trades"};
	  string sold = 1; string bought = 2; sint32 tick = 3; bytes memo = 4; Fee fee = 5 [(schema.field).inline = true]; Side side = 6; }
	message Fee { uint32 bps = 1; } enum Side { BUY = 0; SELL = 1; }`

const trade = `trades {sold: "ETH" bought: "DAI" tick: -3 memo: "gm\xff" fee {bps: 30} side: SELL}`

func overriding(t *testing.T, replacements ...string) string {
	return "--proto-file-override=" + saveProto(t, strings.NewReplacer(replacements...).Replace(trades))
}

func TestAnOverrideThatWouldMisreadTheOutputIsRefused(t *testing.T) {
	s := serveText(t, trades, trade)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		for field, replacements := range map[string][]string{
			"Trade.sold":   {"sold = 1", "sold = 2", "bought = 2", "bought = 1"},
			"Trade.bought": {"bought = 2", "bought = 20"},
			"Trade.tick":   {"sint32 tick", "int32 tick"},
			"Fee.bps":      {"uint32 bps", "string bps"},
			"Trade.side":   {"BUY = 0; SELL = 1", "SELL = 0; BUY = 1"},
		} {
			assert.Contains(t, harness.Fail(t, s.sink(dsn, "1", overriding(t, replacements...))...), "field test."+field+" ")
			assert.Empty(t, harness.Dump(t, dsn, ""))
		}
	})
	swapped := overriding(t, "sold = 1", "sold = 2", "bought = 2", "bought = 1")
	assert.Contains(t, harness.Fail(t, s.command("inspect", "-t", "1", swapped)...), "field test.Trade.sold has number 2")
	assert.Contains(t, harness.Fail(t, "setup", s.pkg, "--print", swapped), "field test.Trade.sold has number 2")
}

func TestAnOverrideMayAddRenameAndReadBytesAsText(t *testing.T) {
	s := serveText(t, trades, trade)
	override := overriding(t, "string sold", "bytes sold", "bought", "received", "bytes memo", "optional int32 gas = 9; string memo", "sint32 tick = 3;", "")
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		run := harness.Start(t, s.sink(dsn, "1", override, "--bytes-encoding", "hex")...)
		run.Succeeds()
		assert.Equal(t, [][]string{{"455448", "DAI", "gm\ufffd", "NULL"}}, harness.Query(t, dsn, "SELECT sold, received, memo, gas FROM trades"))
		assert.Contains(t, run.Stderr(), `"table":"trades","column":"memo","dropped_nuls":0,"replaced_bytes":1}`)
	})
}

func TestAnOverrideMayCorrectAStalePackage(t *testing.T) {
	s := serveText(t, trades, trade)
	s.pkg = serveText(t, strings.Replace(trades, "sint32 tick", "uint64 tick", 1)).pkg
	override := overriding(t)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		assert.Contains(t, harness.Fail(t, s.sink(dsn, "1", override)...), "--trust-override")
		harness.Run(t, s.sink(dsn, "1", override, "--trust-override", "test.Trade.tick")...)
		target{dsn: dsn}.eraseBlock(t, "trades", "0")
		harness.Run(t, "verify", "--dsn", dsn, "--repair", "-e", s.endpoint)
		assert.Equal(t, "-3", harness.Value(t, dsn, "SELECT tick FROM trades"))
	})
}
