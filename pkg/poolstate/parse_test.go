package poolstate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-data/weir/pkg/poolstate"
)

func poolLine(protocol string, id fmt.Stringer) string {
	return fmt.Sprintf(`{"protocol":%q,"id":"%s","token0":"%s","token1":"%s","fee":3000}`, protocol, id, tokenA, tokenB)
}

// asSaved returns text in the forms that editors and shells give it.
func asSaved(t *testing.T, text string) map[string]string {
	t.Helper()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	return map[string]string{
		"clean": text, "BOM": "\ufeff" + text, "UTF-16": utf16, "no last newline": strings.TrimSpace(text),
		"CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "blank lines": strings.ReplaceAll(text, "\n", " \n\n"),
		"upper-case hex": strings.NewReplacer("0xaa", "0XAA", "0xbb", "0xBB").Replace(text),
	}
}

func TestParsePools(t *testing.T) {
	list := poolLine("v2", pair) + "\n" + poolLine("V3", v3Pool) + "\n" + poolLine("v4", v4Pool) + "\n" + poolLine("v2", pair) + "\n"
	for form, text := range asSaved(t, list) {
		pools, err := poolstate.ParsePools(strings.NewReader(text))
		require.NoError(t, err, form)
		assert.Equal(t, []poolstate.Pool{known[pair.PoolID()], known[v3Pool.PoolID()], known[v4Pool]}, pools, form)
	}
}

func TestParsePoolsNamesTheBadLine(t *testing.T) {
	good := poolLine("v2", pair)
	for want, line := range map[string]string{
		"must be one object":         good[:40],
		`"v5" is not v2, v3 or v4`:   poolLine("v5", pair),
		"is an address":              poolLine("v4", pair),
		"too long":                   poolLine("v3", v4Pool),
		"cannot be zero":             poolLine("v2", address{}),
		"neither an address":         strings.Replace(good, "0x22", "0x2", 1),
		"token1: \"0xzz":             strings.Replace(good, "0xbb", "0xzz", 1),
		`token0: "" is not`:          strings.Replace(good, "token0", "tokenA", 1),
		"token0 and token1 are both": strings.Replace(good, "0xbb", "0xaa", 1),
		"already listed":             poolLine("v3", pair),
		"longer than 64 KiB":         strings.Repeat("x", 1<<17),
	} {
		_, err := poolstate.ParsePools(strings.NewReader(good + "\n\n" + line + "\n"))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "line 3")
	}
}

func TestParseChain(t *testing.T) {
	hash := poolstate.Hash{0x77}
	want := &poolstate.Chain{
		Name: "own", ID: 1337, V2Factory: poolstate.Contract{Address: tokenA, StartBlock: 5}, PoolManager: poolstate.Contract{Address: address{19: 1}},
		KnownBlock: &poolstate.BlockRef{Number: 9, Hash: hash}, Pools: []poolstate.Pool{known[v3Pool.PoolID()]},
	}
	for _, template := range []string{
		"name: own\nid: 1337\nv2_factory:\n  address: %s\n  start_block: 5\npool_manager: {address: %s}\nknown_block: {number: 9, hash: %s}\npools:\n- %s\n",
		"{\n\t\"name\":\"own\",\"id\":1337,\n\t\"v2_factory\":{\"address\":\"%s\",\"start_block\":5},\"pool_manager\":{\"address\":\"%s\"},\n" +
			"\t\"known_block\":{\"number\":9,\"hash\":\"%s\"},\"pools\":[%s]\n}\n",
	} {
		for form, text := range asSaved(t, fmt.Sprintf(template, tokenA, address{19: 1}, hash, poolLine("v3", v3Pool))) {
			chain, err := poolstate.ParseChain([]byte(text))
			require.NoError(t, err, form)
			assert.Equal(t, want, chain, form)
		}
	}
}

func TestParseChainRefusals(t *testing.T) {
	factory := fmt.Sprintf("id: 5\nv2_factory: {address: %s}\n", tokenA)
	for want, text := range map[string]string{
		"id is missing":                       "",
		"has none of":                         "id: 5",
		"line 3: field v3_factroy not found":  factory + "v3_factroy: {}",
		`v3_factory: address: "0x12" is not`:  factory + "v3_factory: {address: 0x12}",
		"leave the key out":                   factory + fmt.Sprintf("v3_factory: {address: %s}", address{}),
		"v2_factory and v3_factory have the":  factory + fmt.Sprintf("v3_factory: {address: %s}", tokenA),
		"each with address and start_block":   factory + fmt.Sprintf("v3_factory: %s", tokenB),
		"known_block: hash":                   factory + "known_block: {number: 1}",
		"pools: entry 1: protocol: \"\" is n": factory + "pools: [{}]",
	} {
		_, err := poolstate.ParseChain([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}
