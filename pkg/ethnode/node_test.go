package ethnode_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/pkg/ethnode"
)

// serve returns a client of handle, at a URL in which HOST stands for the server's, and what it logs.
func serve(t *testing.T, url string, handle http.HandlerFunc) (*ethnode.Node, *bytes.Buffer) {
	server, log := httptest.NewServer(handle), new(bytes.Buffer)
	t.Cleanup(server.Close)
	node, err := ethnode.New(strings.Replace(url, "HOST", server.Listener.Addr().String(), 1), 1000, 5, slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, err)
	return node, log
}

func refuse(w http.ResponseWriter, message string) {
	fmt.Fprintf(w, `{"id": 1, "error": {"message": %q}}`, message)
}

func TestASecretThatTheNodeRepeatsIsHidden(t *testing.T) {
	t.Parallel()
	for url, repeat := range map[string]func(*http.Request) string{
		"http://HOST/v2/0123456789abcdef":      func(r *http.Request) string { return r.URL.Path[len("/v2/"):] },
		"http://HOST/abc.def.ghi":              func(r *http.Request) string { return r.URL.Path[1:] },
		"http://HOST/?key=abc%2Bdef%2Fgh%3D":   func(r *http.Request) string { return r.URL.Query().Get("key") },
		"http://HOST/?key=abc+def+ghi&other=1": func(r *http.Request) string { return r.URL.Query().Get("key") },
		"http://me:s3cr%40t@HOST":              func(r *http.Request) string { _, password, _ := r.BasicAuth(); return password },
		"http://me:hunter2@HOST":               func(r *http.Request) string { return r.Header.Get("Authorization")[len("Basic "):] },
	} {
		node, _ := serve(t, url, func(w http.ResponseWriter, r *http.Request) { refuse(w, "bad key <"+repeat(r)+">") })
		_, err := node.Number(t.Context(), "eth_chainId")
		require.EqualError(t, err, "the node refused eth_chainId: bad key <…>", url)
	}
}

func TestOneCallIsNoBatch(t *testing.T) {
	t.Parallel()
	node, _ := serve(t, "http://HOST", func(w http.ResponseWriter, r *http.Request) {
		var call struct{ ID int }
		if json.NewDecoder(r.Body).Decode(&call) != nil {
			fmt.Fprint(w, `{"error": {"message": "batches are not on this plan"}}`)
			return
		}
		fmt.Fprintf(w, `{"id": %d, "result": "0x2a"}`, call.ID)
	})
	number, err := node.Number(t.Context(), "eth_blockNumber")
	require.NoError(t, err)
	require.EqualValues(t, 42, number)
	require.ErrorContains(t, node.Each(t.Context(), make([]ethnode.Call, 2), nil), "(batches are not on this plan): try a lower --rpc-batch")
}

func TestARefusalThatNoWaitLiftsIsHandedOver(t *testing.T) {
	t.Parallel()
	for message, lacksState := range map[string]bool{"missing trie node 1a2b": true, "response size limit exceeded": false, "Gas limit reached": false} {
		node, log := serve(t, "http://me:trie@HOST", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			refuse(w, message)
		})
		var got ethnode.Answer
		require.NoError(t, node.Each(t.Context(), make([]ethnode.Call, 1), func(_ int, a ethnode.Answer) error { got = a; return nil }))
		require.Equal(t, strings.ReplaceAll(message, "trie", "…"), got.Error.Message)
		require.Equal(t, lacksState, got.LacksState())
		require.Empty(t, log.String())
	}
}

func TestTheNodeSaysHowLongToWait(t *testing.T) {
	t.Parallel()
	var requests atomic.Int32
	node, log := serve(t, "http://HOST", func(w http.ResponseWriter, _ *http.Request) {
		if requests.Add(1) == 1 {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		}
		fmt.Fprint(w, `{"id": 1, "result": "0x1"}`)
	})
	require.NoError(t, node.CheckChain(t.Context(), "mainnet", 1))
	require.Regexp(t, `HTTP 429.* wait=1s\n$`, log.String())
}
