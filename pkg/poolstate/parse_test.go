package poolstate_test

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/weir-data/weir/pkg/poolstate"
)

func poolLine(protocol string, id fmt.Stringer) string {
	return fmt.Sprintf(`{"protocol":%q,"id":"%s","token0":"%s","token1":"%s","note":3000}`, protocol, id, tokenA, tokenB)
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
		"must be the lower address":  strings.Replace(good, "0xaa", "0xcc", 1),
		"only a v4 pool":             strings.Replace(good, "0xaa", "0x00", 1),
		"already listed":             poolLine("v3", pair),
		"longer than 64 KiB":         strings.Repeat("x", 1<<17),
	} {
		_, err := poolstate.ParsePools(strings.NewReader(good + "\n\n" + line + "\n"))
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "line 3")
	}
}

// threePools fills in a template, whose %[1]s to %[3]s are pools of v2 to v4, and %[4]s and %[5]s their tokens.
func threePools(template string) string {
	return fmt.Sprintf(template, pair, v3Pool, v4Pool, tokenA, tokenB)
}

type listParser func(io.Reader) ([]poolstate.Pool, error)

func requireThreePools(t *testing.T, parse listParser, templates map[string]string) {
	t.Helper()
	for name, template := range templates {
		for form, text := range asSaved(t, threePools(template)) {
			pools, err := parse(strings.NewReader(text))
			require.NoError(t, err, "%s, %s", name, form)
			assert.Equal(t, []poolstate.Pool{known[pair.PoolID()], known[v3Pool.PoolID()], known[v4Pool]}, pools, "%s, %s", name, form)
		}
	}
}

func TestParsePoolsJSON(t *testing.T) {
	objects := []string{
		`{"pool":"%[1]s","protocol":"v2","token0":"%[4]s","token1":"%[5]s","fee":null}`,
		`{"id":"%[2]s","pool":"AA/BB","protocol":"v3","token0":"%[4]s","token1":"%[5]s"}`,
		`{"ID":"%[3]s","pool":{"name":7},"Protocol":"v4","token0":"%[4]s","token1":"%[5]s"}`,
	}
	lines := strings.Join(objects, "\n") + "\n"
	requireThreePools(t, poolstate.ParsePools, map[string]string{"lines": lines})
	requireThreePools(t, poolstate.ParsePoolsJSON, map[string]string{
		"lines":     lines,
		"an array":  "[" + strings.Join(objects, ",") + "]\n",
		"indented":  " [\n" + strings.ReplaceAll(strings.Join(objects, ","), ",", ",\n  ") + "\n]\n",
		"two pages": "[" + objects[0] + "]\n[" + strings.Join(objects, ",") + "]\n",
	})
}

func TestParsePoolsCSV(t *testing.T) {
	const header, rows = "pool,protocol,token0,token1,fee\n", "%[1]s,v2,%[4]s,%[5]s,\n%[2]s,v3,%[4]s,%[5]s,NULL\n%[3]s,v4,%[4]s,%[5]s,\\N\n"
	separatedBy := func(separator string) string { return strings.ReplaceAll(header+rows, ",", separator) }
	requireThreePools(t, poolstate.ParsePoolsCSV, map[string]string{
		"plain":           header + rows,
		"semicolons":      "sep=;\n" + separatedBy(";"),
		"tabs":            separatedBy("\t"),
		"padded":          separatedBy(" , "),
		"Macintosh":       strings.ReplaceAll(header+rows, "\n", "\r"),
		"sorted":          rows + header,
		"joined exports":  header + rows + header + rows,
		"title and blank": "\"Pools, by hand\",,,,\n,,,,\n" + header + rows + ",,,,\n",
		"typed": "Note,Token 1,Token 0,ID,Protocol\n\"a \"\"pair\"\",\nof two lines\",%[5]s,%[4]s,%[1]s,V2\n" +
			",\"%[5]s\", \"%[4]s\",%[2]s,v3\ncaf\u00e9,%[5]s,%[4]s,%[3]s,v4,more\n",
	})
}

func TestBadListsAreRefusedWithTheirPlace(t *testing.T) {
	const header, row = "pool,protocol,token0,token1\n", "%[1]s,v2,%[4]s,%[5]s\n"
	good := `{"pool":"%[1]s","protocol":"v2","token0":"%[4]s","token1":"%[5]s"}`
	for want, c := range map[string]struct {
		parse    listParser
		template string
	}{
		"it has no header": {poolstate.ParsePoolsCSV, row},
		"line 1: the header must have exactly one column protocol": {poolstate.ParsePoolsCSV, "pool,token0,token1\n" + row},
		"line 2: the header must have exactly one column token1":   {poolstate.ParsePoolsCSV, "\ntoken1," + header + row},
		`line 3: token1: ""`:             {poolstate.ParsePoolsCSV, strings.ReplaceAll(header+row+"%[2]s,v3,%[4]s\n", "\n", "\r\n")},
		`line 4: id, or pool: "1.9E+47"`: {poolstate.ParsePoolsCSV, header + row + "\n1.9E+47,v3,%[4]s,%[5]s\n"},
		"must be the lower address":      {poolstate.ParsePoolsCSV, header + "%[1]s,v2,%[5]s,%[4]s\n"},
		// An open quote must not swallow the rows below it.
		"record on line 2":      {poolstate.ParsePoolsCSV, header + "%[2]s,v3,%[4]s,%[5]s,\"note\n" + row},
		"entry 2: protocol":     {poolstate.ParsePoolsJSON, "[" + good + ",{}]"},
		"unexpected EOF":        {poolstate.ParsePoolsJSON, "[" + good + ","},
		"byte 2: invalid":       {poolstate.ParsePoolsJSON, "[," + good + "]"},
		"must be an array":      {poolstate.ParsePoolsJSON, "[[" + good + "]]"},
		"ends in .json or .csv": {poolstate.ParsePools, "[" + good + "]"},
	} {
		_, err := c.parse(strings.NewReader(threePools(c.template)))
		assert.ErrorContains(t, err, want)
	}
}

func TestAListGivesParameters(t *testing.T) {
	// The id is that of mainnet's pool of ether and USDC.
	const (
		v3 = `{"protocol":"v3","id":"0x3300000000000000000000000000000000000000","token0":"0xaa00000000000000000000000000000000000000","token1":"0xbb00000000000000000000000000000000000000"`
		v4 = `{"protocol":"v4","id":"0x21c67e77068de97969ba93d4aab21826d33ca12bb9f565d8496e8fda8a82ca27",` +
			`"token0":"0x0000000000000000000000000000000000000000","token1":"0xa0b86991c6218b36c1d19d4a2e9eb0ce3606eb48"`
		noHooks = `,"hooks":"0x0000000000000000000000000000000000000000"}`
	)
	for lines, want := range map[string]poolstate.Parameters{
		v3 + `,"fee":100,"tick_spacing":1}`:                   {Fee: 100, TickSpacing: 1},
		v3 + `,"fee":" 200.0","tick_spacing":4.0,"hooks":""}`: {Fee: 200, TickSpacing: 4},
		v3 + `,"fee":3000}`:                                   {Fee: 3000, TickSpacing: 60},
		v3 + `,"fee":"0.3%"}`:                                 {},
		v3 + `,"fee":100}`:                                    {},
		v3 + `,"fee":null,"tick_spacing":"\\N"}`:              {},
		v3 + "}\n" + v3 + `,"fee":500}` + "\n" + v3 + "}":     {Fee: 500, TickSpacing: 10},
		v4 + `,"fee":500,"tick_spacing":10` + noHooks:         {Fee: 500, TickSpacing: 10},
		v4 + `,"fee":500,"tick_spacing":10}`:                  {},
	} {
		pools, err := poolstate.ParsePools(strings.NewReader(lines))
		require.NoError(t, err, lines)
		require.Len(t, pools, 1, lines)
		assert.Equal(t, want, pools[0].Parameters, lines)
	}
	for want, lines := range map[string]string{
		`"0.3%" is no fee in millionths`:   v3 + `,"fee":"0.3%","tick_spacing":60}`,
		`"0.003" is no fee in millionths`:  v3 + `,"fee":0.003,"tick_spacing":60}`,
		`"8388608" is no fee`:              v3 + `,"fee":8388608,"tick_spacing":60}`,
		`tick_spacing: "0" is not a whole`: v3 + `,"fee":100,"tick_spacing":0}`,
		"or another fee":                   v3 + `,"fee":500}` + "\n" + v3 + `,"fee":3000}`,
		"so one of them is wrong":          v4 + `,"fee":3000,"tick_spacing":10` + noHooks,
		"hooks: ":                          v4 + `,"fee":500,"tick_spacing":10,"hooks":"none"}`,
	} {
		_, err := poolstate.ParsePools(strings.NewReader(lines))
		assert.ErrorContains(t, err, want)
	}

	pools, err := poolstate.ParsePoolsCSV(strings.NewReader(threePools("Pool;Protocol;Token 0;Token 1;Fee;Tick Spacing\r\n%[2]s;v3;%[4]s;%[5]s;100;1\r\n")))
	require.NoError(t, err)
	assert.Equal(t, poolstate.Parameters{Fee: 100, TickSpacing: 1}, pools[0].Parameters)
}

func TestParseChain(t *testing.T) {
	hash := poolstate.Hash{0x77}
	want := &poolstate.Chain{
		Name: "own", ID: 1337, V2Factory: poolstate.Contract{Address: tokenA, StartBlock: 5}, PoolManager: poolstate.Contract{Address: address{19: 1}},
		KnownBlock: &poolstate.BlockRef{Number: 9, Hash: hash}, Pools: []poolstate.Pool{known[v3Pool.PoolID()]},
	}
	for _, template := range []string{
		"name: own\nid: 1337\nv2_factory:\n  address: %s\n  start_block: 5\npool_manager: {address: %s}\nknown_block: {number: 9, hash: %s}\npools:\n- %s\n",
		"name: own\nid: '1337'\nv2_factory: {address: %s, start_block: \" 5\"}\npool_manager: {address: %s}\nknown_block: {number: \"0x9\", hash: %s}\npools:\n- %s\n",
		"name: own\nid: 01337\nv2_factory: {address: %s, start_block: 0000000005}\npool_manager: {address: %s}\nknown_block: {number: 09, hash: %s}\npools:\n- %s\n",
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
		`line 1: "1,337" is not a whole`:      `id: "1,337"`,
		`line 1: "1.337" is not a whole`:      `id: 1.337`,
		`line 1: "-1" is not a whole`:         `id: "-1"`,
		"known_block: hash":                   factory + "known_block: {number: 1}",
		"pools: entry 1: protocol: \"\" is n": factory + "pools: [{}]",
	} {
		_, err := poolstate.ParseChain([]byte(text))
		assert.ErrorContains(t, err, want)
	}
}
