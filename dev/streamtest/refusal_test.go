package streamtest

import (
	"errors"
	"strings"
	"testing"

	pbrpc "github.com/streamingfast/substreams/pb/sf/substreams/rpc/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weir-data/weir/dev/scripted"
	"github.com/weir-data/weir/pkg/span"
	"github.com/weir-data/weir/services/extractor"
	"github.com/weir-data/weir/services/extractor/stream"
)

func TestErrorsThatNoRetryMends(t *testing.T) {
	for _, code := range []codes.Code{
		codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument,
		codes.FailedPrecondition, codes.ResourceExhausted, codes.Unimplemented, codes.NotFound,
	} {
		t.Run(code.String(), func(t *testing.T) {
			r := newRig(t, scripted.Options{Head: 100})
			r.FailAt(3, status.Error(code, "Quota exceeded for now"))
			require.ErrorContains(t, r.backfill(0, 10), code.String()+": Quota exceeded for now")
			assert.Len(t, r.Requests(), 1)
		})
	}
}

func TestFailedModuleIsNoCleanEnd(t *testing.T) {
	r := newRig(t, scripted.Options{Head: 100})
	r.Script(func(c *scripted.Call) error {
		failure := &pbrpc.Error{Module: "map_rows", Reason: "divide by zero", Logs: []string{"pool 7"}}
		return c.Send(&pbrpc.Response{Message: &pbrpc.Response_FatalError{FatalError: failure}})
	})
	require.ErrorContains(t, r.backfill(0, 10), `module "map_rows" failed: divide by zero; its last logs: pool 7`)
}

func TestAccess(t *testing.T) {
	const secret, wrong = "right-s3cret", "wrong-s3cret"
	for name, c := range map[string]struct {
		server scripted.Options
		client func(*stream.Config)
		want   string
	}{
		"token":        {scripted.Options{Token: secret}, func(c *stream.Config) { c.Token = secret }, ""},
		"key":          {scripted.Options{APIKey: secret}, func(c *stream.Config) { c.APIKey, c.Token = secret, wrong }, ""},
		"header":       {scripted.Options{APIKey: secret}, func(c *stream.Config) { c.Headers = []string{"X-Api-Key: " + secret} }, ""},
		"none":         {scripted.Options{Token: secret}, func(*stream.Config) {}, "set SUBSTREAMS_API_KEY"},
		"wrong token":  {scripted.Options{Token: secret}, func(c *stream.Config) { c.Token = wrong }, "[Bearer [redacted]]"},
		"wrong header": {scripted.Options{Token: secret}, func(c *stream.Config) { c.Headers = []string{"x-api-key:" + wrong} }, "[[redacted]]"},
		"insecure":     {scripted.Options{TLS: true}, func(c *stream.Config) { c.Insecure = true }, ""},
		"unknown CA":   {scripted.Options{TLS: true}, func(c *stream.Config) { c.Token = secret }, "SSL_CERT_FILE"},
		"no fallback to plaintext": {scripted.Options{}, func(c *stream.Config) {
			c.Endpoint, c.Token = strings.TrimPrefix(c.Endpoint, "http://"), secret
		}, "give --plaintext"},
	} {
		t.Run(name, func(t *testing.T) {
			c.server.Head = 10
			r := newRig(t, c.server, c.client)
			err := r.backfill(0, 5)
			if c.want == "" {
				require.NoError(t, err)
				r.awaitChain(0, 4)
				return
			}
			require.ErrorContains(t, err, c.want)
			assert.NotContains(t, err.Error()+r.logged(), "s3cret")
			assert.NotContains(t, r.logged(), "trying again")
		})
	}
}

func TestDisorderNeverReachesTheReceiver(t *testing.T) {
	block := func(n uint64) scripted.Ref { return scripted.Ref{Number: n} }
	for name, script := range map[string]func(*scripted.Call) error{
		"a clean end of the tail": func(c *scripted.Call) error { return c.SendBlock(block(5), 5) },
		"a block twice":           func(c *scripted.Call) error { return errors.Join(c.SendBlock(block(5), 5), c.SendBlock(block(5), 5)) },
		"a reorg below the start": func(c *scripted.Call) error { return errors.Join(c.SendUndo(block(2)), c.Serve()) },
		"a block with no clock": func(c *scripted.Call) error {
			return c.Send(&pbrpc.Response{Message: &pbrpc.Response_BlockScopedData{BlockScopedData: &pbrpc.BlockScopedData{}}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, scripted.Options{Head: 20})
			r.Script(script)
			r.follow(extractor.Request{Start: 5})
			r.awaitChain(5, 20)
			assert.Empty(t, r.undos)
		})
	}
}

func TestUndoOfFinalBlocks(t *testing.T) {
	// The client comes back on block 20 of a fork that ended long ago.
	resume := func(t *testing.T, secondUndo uint64) (*rig, extractor.Request) {
		r := newRig(t, scripted.Options{Head: 20, FinalityLag: 5})
		req := extractor.Request{Start: 21, Cursor: r.Canonical(20).Cursor(), Stop: span.Open}
		r.Reorg(3, 30)
		r.Script(func(c *scripted.Call) error {
			return errors.Join(
				c.SendUndo(r.Canonical(17)), c.SendBlock(r.Canonical(18), 18), c.SendBlock(r.Canonical(19), 19),
				c.SendUndo(r.Canonical(secondUndo)), c.SendBlock(r.Canonical(20), 20), c.Serve())
		})
		return r, req
	}
	t.Run("repeated at the handoff", func(t *testing.T) {
		r, req := resume(t, 17)
		r.follow(req)
		r.awaitChain(18, 47)
		assert.Equal(t, []uint64{17}, r.undos)
	})
	t.Run("otherwise", func(t *testing.T) {
		r, req := resume(t, 18)
		require.ErrorContains(t, r.client.Stream(t.Context(), req, r), "undoes block 19, but blocks up to 19 are final")
	})
}

func TestCheckChain(t *testing.T) {
	ours, _ := scripted.Clock(50, 0)
	theirs, _ := scripted.Clock(50, 1)
	known := func(hash string) stream.Chain { return stream.Chain{Name: "base", Number: 50, Hash: hash} }
	for name, c := range map[string]struct {
		server scripted.Options
		chain  stream.Chain
		want   string
	}{
		"the hash agrees":          {scripted.Options{Head: 99}, known("0x" + strings.ToUpper(ours)), ""},
		"the hash beats the name":  {scripted.Options{Head: 99, ChainName: "base-one"}, known(ours), ""},
		"the name hides a fork":    {scripted.Options{Head: 99, ChainName: "base"}, known(theirs), "whose block 50 is " + ours},
		"the first block differs":  {scripted.Options{First: 50, Head: 99, ChainName: "optimism"}, known(theirs), `serves "optimism"`},
		"short history, same name": {scripted.Options{First: 60, Head: 99, ChainName: "Base"}, known(ours), ""},
		"short history, no name":   {scripted.Options{First: 60, Head: 99}, known(ours), "gives no chain name"},
		"a lower head":             {scripted.Options{Head: 40, ChainName: "sepolia"}, known(ours), `serves "sepolia", not "base"`},
		"nothing to go by":         {scripted.Options{Head: 99}, stream.Chain{Name: "base"}, "gives no chain name"},
		"own chain, unchecked":     {scripted.Options{Head: 99}, stream.Chain{Name: "mine", Custom: true}, ""},
		"own chain, another name":  {scripted.Options{Head: 99, ChainName: "base"}, stream.Chain{Name: "mine", Custom: true}, `not "mine"`},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.server)
			if err := r.checkChain(c.chain); c.want == "" {
				require.NoError(t, err)
				assert.Equal(t, c.chain.Custom, r.hasLogged("cannot check"))
			} else {
				require.ErrorIs(t, err, stream.ErrWrongChain)
				require.ErrorContains(t, err, c.want)
			}
			assert.Empty(t, r.Requests(), "the user's module must not run")
		})
	}
}
