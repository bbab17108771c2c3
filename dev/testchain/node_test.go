package testchain

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/stretchr/testify/assert"
)

func TestNode(t *testing.T) {
	chain := New(t, short)
	b := chain.Blocks[100]
	pair := b.Pools[4]
	state := b.State(pair)
	supply := func(block string) string {
		return fmt.Sprintf(`"method":"eth_getStorageAt","params":[%q,"0x0",%s]`, pair.ID, block)
	}
	word := fmt.Sprintf(`"result":%q`, common.BigToHash(state.TotalSupply))
	ask := func(body string) string {
		recorder := httptest.NewRecorder()
		(&Node{Chain: chain, PrunedBelow: 100}).ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)))
		return recorder.Body.String()
	}

	for request, want := range map[string]string{
		`"method":"eth_chainId"`: `"result":"0x539"`,
		`"method":"eth_mining"`:  `"code":-32601`,
		`"method":"eth_call"`:    `"code":-32602`,
		supply(`"0x64"`):         word,
		supply(`"0x63"`):         "missing trie node",
		supply(`"0xffff"`):       "header not found",

		supply(fmt.Sprintf(`{"blockHash":%q}`, b.Hash)):             word,
		`"method":"eth_getBlockByNumber","params":["0x64",false]`:   fmt.Sprintf(`"hash":%q`, b.Hash),
		`"method":"eth_getBlockByNumber","params":["0xffff",false]`: `"result":null`,

		fmt.Sprintf(`"method":"eth_call","params":[{"to":%q,"data":"0x70a08231%064x"},"0x64"]`, pair.Token0.Address, pair.Address.Big()): fmt.Sprintf(`"result":%q`, common.BigToHash(state.Balances[0])),
	} {
		assert.Contains(t, ask(`{"id":1,`+request+`}`), want, request)
	}
	assert.JSONEq(t,
		`[{"jsonrpc":"2.0","id":"b",`+word+`},{"jsonrpc":"2.0","id":1,"result":"0xc7"}]`,
		ask(`[{"id":1,"method":"eth_blockNumber"},{"id":"b",`+supply(`"0x64"`)+`}]`))
	assert.Contains(t, ask(`{`), `"code":-32700`)
}
