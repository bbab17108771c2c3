package querytest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weir-data/weir/dev/harness"
	"github.com/weir-data/weir/dev/testchain"
	"github.com/weir-data/weir/dev/testdb"
	"github.com/weir-data/weir/pkg/span"
)

const nodeKey = "k3y-0f-the-n0de"

func serveNode(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL + "/v2/" + nodeKey
}

func TestAuditSamplesAndFindsAWrongBalance(t *testing.T) {
	t.Parallel()
	p := startProvider(t, providerOptions{})
	node := serveNode(t, (&testchain.Node{Chain: testchain.New(t, chainLength)}).ServeHTTP)
	harness.EachDatabase(t, func(t *testing.T, dsn string) {
		p.load(t, dsn, "db_out", span.Span{Stop: 50}, span.Span{Start: 120, Stop: 170})
		audit := []string{"audit", "--dsn", dsn, "--rpc", node, "--rpc-rate", "1e6"}
		require.Regexp(t, `Compared \d+ slots and \d+ balances in [56] blocks with the node: 0 findings`, harness.Run(t, append(audit, "--sample", "6")...))
		require.Contains(t, harness.Fail(t, append(audit, "-s", "60", "-t", "70")...), "nothing was compared")

		set := `balances = ARRAY(SELECT jsonb_set(b, '{amount}', '"-1"') FROM unnest(balances) b)`
		if harness.IsClickHouse(dsn) {
			set = "`balances.amount` = arrayMap(a -> '-1', `balances.amount`)"
		}
		damager{t, dsn}.update(changeset, set, "_block_number_ >= 120")
		require.Regexp(t, `block 1\d\d: the balance of pool 0x\w+ in token 0x\w+ is "-1", and the node has \d+`, findings(t, append(audit, "--sample", "6")...))
	})
}

func TestAuditAndItsNode(t *testing.T) {
	t.Parallel()
	chain, dsn := testchain.New(t, chainLength), testdb.Postgres(t)
	startProvider(t, providerOptions{}).load(t, dsn, "db_out", span.Span{Stop: 40})
	audit := func(t *testing.T, node http.HandlerFunc, args ...string) *harness.Process {
		return harness.Start(t, append([]string{"audit", "--dsn", dsn, "--rpc", serveNode(t, node), "--all", "--rpc-rate", "1e6"}, args...)...)
	}
	sound := &testchain.Node{Chain: chain}

	t.Run("lacks old state", func(t *testing.T) {
		p := audit(t, (&testchain.Node{Chain: chain, PrunedBelow: 30}).ServeHTTP)
		require.Regexp(t, `the node lacks the state for \d+ values, within blocks \d+-2\d, which is no mismatch`, p.Fails())
		require.Regexp(t, `^Compared [1-9].*: 0 findings`, p.Stdout())
		audit(t, (&testchain.Node{Chain: chain, PrunedBelow: 30}).ServeHTTP, "-s", "30").Succeeds()
	})

	t.Run("says so in its own words", func(t *testing.T) {
		const erigon = "old data not available due to pruning"
		p := audit(t, func(w http.ResponseWriter, r *http.Request) {
			reply := httptest.NewRecorder()
			(&testchain.Node{Chain: chain, PrunedBelow: 30}).ServeHTTP(reply, r)
			fmt.Fprint(w, regexp.MustCompile(`"message":"[^"]*"`).ReplaceAllString(reply.Body.String(), `"message":"`+erigon+`"`))
		})
		require.Contains(t, p.Fails(), "which is no mismatch")
		require.Regexp(t, `^Compared [1-9].*: 0 findings`, p.Stdout())
	})

	t.Run("is sent batches at the rate, and asked again", func(t *testing.T) {
		var mu sync.Mutex
		var requests, calls, largest int
		began := time.Now()
		audit(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			var batch []any
			_ = json.Unmarshal(body, &batch)
			mu.Lock()
			defer mu.Unlock()
			switch requests, calls, largest = requests+1, calls+len(batch), max(largest, len(batch)); requests {
			case 2:
				w.WriteHeader(http.StatusTooManyRequests)
			case 4:
				fmt.Fprint(w, `{"id": null, "error": {"code": -32005, "message": "rate limit exceeded"}}`)
			default:
				r.Body = io.NopCloser(bytes.NewReader(body))
				sound.ServeHTTP(w, r)
			}
		}, "--rpc-rate", "200", "--rpc-batch", "10").Succeeds()
		mu.Lock()
		defer mu.Unlock()
		require.Equal(t, 10, largest)
		require.Greater(t, calls, 400)
		require.LessOrEqual(t, float64(calls), 10+200*time.Since(began).Seconds())
	})

	for want, reply := range map[string]string{
		"is of chain 1,":      `[{"id": 1, "result": "0x1"}]`,
		"refused eth_chainId": `[{"id": 1, "error": {"message": "bad key ` + nodeKey + `"}}]`,
		"no plan for …":       `{"error": {"message": "no plan for ` + nodeKey + `"}}`,
		"is not JSON-RPC":     `<html>` + nodeKey,
	} {
		t.Run(want, func(t *testing.T) {
			p := audit(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, reply) })
			require.Contains(t, p.Fails(), want)
			require.False(t, strings.Contains(p.Stdout()+p.Stderr(), nodeKey), p.Stderr())
		})
	}
}
